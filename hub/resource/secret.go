package resource

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"muster.dev/muster/api/wire"
)

// travellingSecret is the data of a Secret, which goes beside the work and never in it.
type travellingSecret struct {
	name  string
	data  map[string][]byte
	bytes int
}

// isSecret also knows a Secret by the usual misspellings, whose data must no more get into a work.
func isSecret(object *unstructured.Unstructured) bool {
	kind := groupKind(object)
	return (kind.Group == "" || kind.Group == "core") && slices.Contains([]string{"secret", "secrets", "secretlist"}, strings.ToLower(kind.Kind))
}

// detachSecretData replaces a Secret's data with a reference to it. It returns nil for a Secret that has none.
func detachSecretData(owner string, manifest *unstructured.Unstructured) (*travellingSecret, error) {
	if manifest.GroupVersionKind() != corev1.SchemeGroupVersion.WithKind("Secret") {
		return nil, errors.New("must have apiVersion v1 and kind Secret")
	}
	if _, found := manifest.GetAnnotations()[wire.DataFromAnnotation]; found {
		return nil, fmt.Errorf("the annotation %s is Muster's own", wire.DataFromAnnotation)
	}
	secret := &travellingSecret{data: map[string][]byte{}}
	if err := secret.take(manifest, "data", base64.StdEncoding.DecodeString); err != nil {
		return nil, err
	}
	if err := secret.take(manifest, "stringData", func(text string) ([]byte, error) { return []byte(text), nil }); err != nil {
		return nil, err
	}
	for field := range manifest.Object {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "type", "immutable"}, field) {
			return nil, errors.New("has a field other than metadata, type, immutable, data and stringData")
		}
	}
	if len(secret.data) == 0 {
		return nil, nil
	}
	for _, value := range secret.data {
		secret.bytes += len(value)
	}
	if secret.bytes > corev1.MaxSecretSize {
		return nil, errors.New("has more than 1 MiB of data")
	}
	// With its owner in the hash, no two hub objects share a Secret that one of them might delete.
	content, err := json.Marshal([]any{owner, manifest.GetNamespace(), manifest.GetName(), secret.data})
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(content)
	secret.name = "managedresource-" + owner + "-" + hex.EncodeToString(sum[:16])
	child(manifest.Object["metadata"], "annotations")[wire.DataFromAnnotation] = secret.name
	return secret, nil
}

// take moves the entries of one field out of the manifest.
func (s *travellingSecret) take(manifest *unstructured.Unstructured, field string, decode func(string) ([]byte, error)) error {
	entries := child(manifest.Object, field)
	if entries == nil {
		return fmt.Errorf("%s is not a mapping", field)
	}
	delete(manifest.Object, field)
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if len(validation.IsConfigMapKey(key)) > 0 {
			return fmt.Errorf("a key of %s has characters other than letters, digits, '-', '_' and '.'", field)
		}
		text, isText := entries[key].(string)
		if entries[key] != nil && !isText {
			return fmt.Errorf("a value of %s is not text; put it in quotes", field)
		}
		var err error
		if s.data[key], err = decode(text); err != nil {
			return fmt.Errorf("a value of %s is not base64; plain text belongs in stringData", field)
		}
	}
	return nil
}
