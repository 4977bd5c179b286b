package resource

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/documents"
)

// template is an object as its author meant it, before variables. As JSON it takes a fraction of the memory.
type template struct {
	// origin says where it was written.
	origin string
	json   []byte
}

// loader gathers the objects of a spec.
type loader struct {
	labels    map[string]string
	reader    documents.Reader
	templates []template
	catalog   catalog
	bytes     int
}

func load(spec *hubv1.ManagedResourceSpec, sources map[string]map[string][]byte) ([]template, catalog, error) {
	l := loader{labels: spec.InjectLabels, catalog: catalog{}}
	for i, manifest := range spec.Manifests {
		if err := l.addInline(fmt.Sprintf("spec.manifests[%d]", i), manifest.Raw); err != nil {
			return nil, nil, err
		}
	}
	for i, source := range spec.SecretRefs {
		data, found := sources[source.Name]
		if !found {
			return nil, nil, fmt.Errorf("spec.secretRefs[%d]: Secret %s/%s does not exist", i, wire.SystemNamespace, source.Name)
		}
		before := len(l.templates)
		for _, key := range slices.Sorted(maps.Keys(data)) {
			if err := l.addStored(fmt.Sprintf("Secret %s, key %s", source.Name, key), data[key]); err != nil {
				return nil, nil, err
			}
		}
		// A failed `helm template` leaves an empty file, which must not remove the chart just because the bundle
		// also has its Namespace.
		if len(l.templates) == before && !spec.AllowEmpty {
			return nil, nil, fmt.Errorf("spec.secretRefs[%d]: Secret %s has no objects; set spec.allowEmpty to remove those that it had", i, source.Name)
		}
	}
	return l.templates, l.catalog, nil
}

func (l *loader) addInline(origin string, text []byte) error {
	for document, err := range l.reader.Read(bytes.NewReader(text)) {
		if err == nil && isSecret(document.Object) {
			err = errors.New("a Secret may come only from secretRefs")
		}
		if err == nil {
			err = l.add(origin, document.Object)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", origin, err)
		}
	}
	return nil
}

func (l *loader) addStored(source string, text []byte) error {
	for document, err := range l.reader.Read(bytes.NewReader(text)) {
		if err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
		origin := source + ": " + document.Position
		if err := l.add(origin, document.Object); err != nil {
			return fmt.Errorf("%s: %w", origin, err)
		}
	}
	return nil
}

func (l *loader) add(origin string, object *unstructured.Unstructured) error {
	if isHookForAnotherTime(object) {
		return nil
	}
	dropServerFields(object)
	if err := injectLabels(object, l.labels); err != nil {
		return err
	}
	l.catalog.learn(object)
	encoded, err := json.Marshal(object.Object)
	if err != nil {
		return err
	}
	if l.bytes += len(encoded); l.bytes > MaxBytes {
		return errTooLarge
	}
	if l.templates = append(l.templates, template{origin: origin, json: encoded}); len(l.templates) > MaxObjects {
		return fmt.Errorf("the bundle has more than %d objects; divide it among several ManagedResources", MaxObjects)
	}
	return nil
}

// isHookForAnotherTime spots what `helm template` prints though Helm would neither install nor upgrade it. A chart's
// uninstall Job must not run on delivery.
func isHookForAnotherTime(object *unstructured.Unstructured) bool {
	events, _, _ := unstructured.NestedString(object.Object, "metadata", "annotations", "helm.sh/hook")
	return events != "" && !strings.Contains(events, "-install") && !strings.Contains(events, "-upgrade")
}

// dropServerFields makes what `kubectl get` prints fit to apply elsewhere. The last applied configuration of a
// Secret repeats its data.
func dropServerFields(object *unstructured.Unstructured) {
	delete(object.Object, "status")
	for _, field := range []string{
		"uid", "resourceVersion", "generation", "selfLink", "managedFields",
		"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
	} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
}
