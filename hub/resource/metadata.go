package resource

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// checkMetadata refuses what would make the hub's API server refuse the whole work, without saying which manifest
// of which Secret is at fault.
func checkMetadata(manifest *unstructured.Unstructured) error {
	if version, err := schema.ParseGroupVersion(manifest.GetAPIVersion()); err != nil || version.Version == "" {
		return errors.New("apiVersion must be a version, or group/version")
	}
	if len(validation.IsDNS1035Label(strings.ToLower(manifest.GetKind()))) > 0 {
		return errors.New("kind must be one word of letters and digits")
	}
	if manifest.GetGenerateName() != "" {
		return errors.New("metadata.generateName cannot be used: an object that is kept in place needs a name")
	}
	if manifest.GetName() == "" {
		return errors.New("metadata.name must be set, as text")
	}
	if problems := content.IsPathSegmentName(manifest.GetName()); len(problems) > 0 {
		return fmt.Errorf("metadata.name %s", problems[0])
	}
	metadata := child(manifest.Object, "metadata")
	for _, field := range slices.Sorted(maps.Keys(metadata)) {
		var err error
		switch value := metadata[field]; field {
		case "name", "generateName":
		case "finalizers":
			names, _, notText := unstructured.NestedStringSlice(metadata, field)
			if value != nil && notText != nil || len(apivalidation.ValidateFinalizers(names, nil)) > 0 {
				err = errors.New("not a list of finalizers")
			}
		case "namespace":
			if name, isText := value.(string); value != nil && !isText || name != "" && len(validation.IsDNS1123Label(name)) > 0 {
				err = errors.New("not the name of a namespace")
			}
		case "labels":
			err = checkEntries(value, validation.IsQualifiedName, validation.IsValidLabelValue)
		case "annotations":
			checkKey := func(key string) []string { return validation.IsQualifiedName(strings.ToLower(key)) }
			if err = checkEntries(value, checkKey, func(string) []string { return nil }); err == nil {
				err = apivalidation.ValidateAnnotationsSize(manifest.GetAnnotations())
			}
		default:
			if isSecret(manifest) { // the field may be its data, wrongly indented
				return errors.New("metadata has an unknown field")
			}
			err = errors.New("unknown field")
		}
		if err != nil {
			return fmt.Errorf("metadata.%s: %w", field, err)
		}
	}
	return nil
}

// checkEntries checks labels or annotations, and makes null values empty as the API server does.
func checkEntries(value any, checkKey, checkValue func(string) []string) error {
	entries, isMapping := value.(map[string]any)
	if value != nil && !isMapping {
		return errors.New("not a mapping")
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if problems := checkKey(key); len(problems) > 0 {
			return fmt.Errorf("a key is invalid: %s", problems[0])
		}
		text, isText := entries[key].(string)
		if entries[key] != nil && !isText {
			return fmt.Errorf("the value of %s is not text; put it in quotes", key)
		}
		if problems := checkValue(text); len(problems) > 0 {
			return fmt.Errorf("the value of %s is invalid: %s", key, problems[0])
		}
		entries[key] = text
	}
	return nil
}
