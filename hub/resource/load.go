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

// loader gathers the objects of a spec into a revision.
type loader struct {
	*compiled
	spec   *hubv1.ManagedResourceSpec
	reader documents.Reader
	// custom are the objects without variables whose scope a CRD further on may tell.
	custom       []template
	count, bytes int
}

func (c *compiled) load(spec *hubv1.ManagedResourceSpec, sources map[string]map[string][]byte) error {
	l := loader{compiled: c, spec: spec}
	for i, manifest := range spec.Manifests {
		if err := l.addInline(fmt.Sprintf("spec.manifests[%d]", i), manifest.Raw); err != nil {
			return err
		}
	}
	for i, source := range spec.SecretRefs {
		data, found := sources[source.Name]
		if !found {
			return fmt.Errorf("spec.secretRefs[%d]: Secret %s/%s does not exist", i, wire.SystemNamespace, source.Name)
		}
		if err := l.addSecret(source.Name, data); err != nil {
			return err
		}
	}
	if l.count == 0 && !spec.AllowEmpty {
		return errors.New("the bundle has no objects; set spec.allowEmpty to remove all that was delivered")
	}
	for _, template := range l.custom {
		o, err := c.instantiate(template, nil)
		if err != nil {
			return err
		}
		c.fixed = append(c.fixed, o)
	}
	return nil
}

// addSecret refuses the empty file that a failed `helm template` leaves. It must not remove the chart just because
// another key or Secret has the chart's Namespace. Beside other keys, one with only comments is meant to be so.
func (l *loader) addSecret(name string, data map[string][]byte) error {
	const remedy = "set spec.allowEmpty to remove the objects that it had"
	count := l.count
	for _, key := range slices.Sorted(maps.Keys(data)) {
		source, read := fmt.Sprintf("Secret %s, key %s", name, key), l.reader.Bytes()
		if err := l.addStored(source, data[key]); err != nil {
			return err
		}
		if l.reader.Bytes() == read && !l.spec.AllowEmpty {
			return fmt.Errorf("%s is empty; %s", source, remedy)
		}
	}
	if l.count == count && !l.spec.AllowEmpty {
		return fmt.Errorf("spec.secretRefs: Secret %s has no objects; %s", name, remedy)
	}
	return nil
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

func (l *loader) add(origin string, manifest *unstructured.Unstructured) error {
	if isHookForAnotherTime(manifest) {
		return nil
	}
	if l.count++; l.count > MaxObjects {
		return fmt.Errorf("the bundle has more than %d objects; divide it among several ManagedResources", MaxObjects)
	}
	dropServerFields(manifest)
	honourHelmsKeep(manifest)
	if err := injectLabels(manifest, l.spec.InjectLabels); err != nil {
		return err
	}
	if err := checkText(manifest); err != nil {
		return err
	}
	l.catalog.learn(manifest)
	varies := l.spec.SubstituteVariables && l.variables.collect(manifest.Object)
	if !varies && builtInKinds().Has(groupKind(manifest)) {
		o, err := l.finish(origin, manifest)
		if err != nil {
			return err
		}
		l.fixed = append(l.fixed, o)
		return l.grow(o.bytes())
	}
	encoded, err := json.Marshal(manifest.Object)
	if err != nil {
		return err
	}
	if varies {
		l.templates = append(l.templates, template{origin: origin, json: encoded})
	} else {
		l.custom = append(l.custom, template{origin: origin, json: encoded})
	}
	return l.grow(len(encoded))
}

func (l *loader) grow(bytes int) error {
	if l.bytes += bytes; l.bytes > MaxBytes {
		return errTooLarge
	}
	return nil
}

// checkText refuses, before it is encoded, an object that cannot fit: JSON takes up to six bytes for one of text.
func checkText(manifest *unstructured.Unstructured) error {
	const most = 2 << 20 // more than a full work and a full Secret in base64
	bytes := 0
	eachText(manifest.Object, func(text string) { bytes += len(text) })
	if bytes > most {
		return fmt.Errorf("the object has %d bytes of text, and a work holds at most %d", bytes, maxWorkBytes)
	}
	return nil
}

// eachText visits the strings and keys of a parsed value.
func eachText(value any, visit func(string)) {
	switch value := value.(type) {
	case string:
		visit(value)
	case []any:
		for _, item := range value {
			eachText(item, visit)
		}
	case map[string]any:
		for key, field := range value {
			visit(key)
			eachText(field, visit)
		}
	}
}

// honourHelmsKeep spares what Helm would never delete, which is usually a chart's volumes and CRDs.
func honourHelmsKeep(manifest *unstructured.Unstructured) {
	policy, _, _ := unstructured.NestedString(manifest.Object, "metadata", "annotations", "helm.sh/resource-policy")
	if !strings.EqualFold(strings.TrimSpace(policy), "keep") {
		return
	}
	if annotations := child(manifest.Object["metadata"], "annotations"); annotations[wire.KeepObjectAnnotation] == nil {
		annotations[wire.KeepObjectAnnotation] = "true"
	}
}

// isHookForAnotherTime spots what `helm template` prints though Helm would neither install nor upgrade it. A chart's
// uninstall Job must not run on delivery.
func isHookForAnotherTime(object *unstructured.Unstructured) bool {
	events, _, _ := unstructured.NestedString(object.Object, "metadata", "annotations", "helm.sh/hook")
	return events != "" && !strings.Contains(events, "-install") && !strings.Contains(events, "-upgrade")
}

// dropServerFields makes what `kubectl get` prints fit to apply elsewhere. The last applied configuration of a
// Secret repeats its data, and an owner is named by a UID that no other cluster has.
func dropServerFields(object *unstructured.Unstructured) {
	delete(object.Object, "status")
	for _, field := range []string{
		"uid", "resourceVersion", "generation", "selfLink", "managedFields", "ownerReferences",
		"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
	} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
}
