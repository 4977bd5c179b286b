package resource

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
)

// templatePaths leads from each workload to the templates of what it creates.
var templatePaths = map[schema.GroupKind][]string{
	{Kind: "ReplicationController"}:      {"spec.template"},
	{Group: "apps", Kind: "Deployment"}:  {"spec.template"},
	{Group: "apps", Kind: "DaemonSet"}:   {"spec.template"},
	{Group: "apps", Kind: "ReplicaSet"}:  {"spec.template"},
	{Group: "apps", Kind: "StatefulSet"}: {"spec.template", "spec.volumeClaimTemplates"},
	{Group: "batch", Kind: "Job"}:        {"spec.template"},
	{Group: "batch", Kind: "CronJob"}:    {"spec.jobTemplate", "spec.jobTemplate.spec.template"},
}

var canonicalByDefault = wire.Equivalences(nil).Canonical()

func checkInjectLabels(spec *hubv1.ManagedResourceSpec) error {
	for _, key := range slices.Sorted(maps.Keys(spec.InjectLabels)) {
		value := spec.InjectLabels[key]
		if spec.SubstituteVariables {
			value = variablePattern.ReplaceAllString(value, "x")
		}
		if problems := slices.Concat(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)); len(problems) > 0 {
			return fmt.Errorf("spec.injectLabels[%s]: %s", key, problems[0])
		}
	}
	return nil
}

func injectLabels(object *unstructured.Unstructured, labels map[string]string) error {
	if len(labels) == 0 {
		return nil
	}
	targets := []any{object.Object}
	for _, path := range templatePaths[schema.GroupKind(canonicalByDefault(groupKind(object)))] {
		found, _, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(path, ".")...)
		if list, isList := found.([]any); isList {
			targets = append(targets, list...)
		} else if found != nil {
			targets = append(targets, found)
		}
	}
	bytes := len(`"metadata":{"labels":{}}`)
	for key, value := range labels {
		bytes += len(key) + len(value) + len(`"":"",`)
	}
	if len(targets)*bytes > maxWorkBytes {
		return fmt.Errorf("cannot inject labels: on this %s they alone would fill a work", object.GetKind())
	}
	for _, target := range targets {
		existing := child(child(target, "metadata"), "labels")
		if existing == nil {
			return fmt.Errorf("cannot inject labels: a template, metadata or labels of this %s is not a mapping", object.GetKind())
		}
		for key, value := range labels {
			existing[key] = value
		}
	}
	return nil
}

// child returns the mapping under a key, which it makes if the key is absent or null. It returns nil if either the
// parent or the child is something else.
func child(parent any, key string) map[string]any {
	fields, _ := parent.(map[string]any)
	if fields != nil && fields[key] == nil {
		fields[key] = map[string]any{}
	}
	mapping, _ := fields[key].(map[string]any)
	return mapping
}
