// Package resource renders ManagedResources: any manifests, written inline or held in Secrets.
package resource

import (
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/lru"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/kind"
)

// The limits of one cluster's bundle.
const (
	// MaxBytes bounds its objects as compact JSON.
	MaxBytes = 16 << 20
	// MaxObjects bounds their number.
	MaxObjects = 10_000
)

var errTooLarge = fmt.Errorf("the bundle is larger than %d MiB; divide it among several ManagedResources", MaxBytes>>20)

// gardenerMainClass is what Gardener calls the class of the main agent.
const gardenerMainClass = "resources"

// Kind describes ManagedResource.
func Kind() *kind.Kind {
	return &kind.Kind{
		GVK:                hubv1.GroupVersion.WithKind("ManagedResource"),
		New:                func() hubv1.Object { return &hubv1.ManagedResource{} },
		Compile:            compile,
		Observe:            kind.ObserveHealth,
		Sources:            sourceNames,
		OutlivesMembership: true,
	}
}

func sourceNames(object hubv1.Object) []string {
	var names []string
	for _, source := range object.(*hubv1.ManagedResource).Spec.SecretRefs {
		names = append(names, source.Name)
	}
	return names
}

// compiled is one revision, with all done that does not depend on the cluster.
type compiled struct {
	name string
	// fixed are the objects that are the same everywhere, and templates those that use variables.
	fixed       []*object
	templates   []template
	variables   variables
	catalog     catalog
	canonical   func(metav1.GroupKind) metav1.GroupKind
	annotations map[string]string
}

func compile(input kind.Input) (kind.Renderer, error) {
	resource := input.Object.(*hubv1.ManagedResource)
	spec := &resource.Spec
	if err := checkInjectLabels(spec); err != nil {
		return nil, err
	}
	annotations, err := workAnnotations(spec)
	if err != nil {
		return nil, err
	}
	c := &compiled{
		name: resource.Name, annotations: annotations, canonical: wire.Equivalences(spec.Equivalences).Canonical(),
		catalog: catalog{}, variables: variables{labels: sets.New[string]()},
	}
	if err := c.load(spec, input.Sources); err != nil {
		return nil, err
	}
	// What is wrong with the fixed objects is wrong on every cluster, so it stalls the object.
	bundle, err := c.bundle(c.fixed)
	if err != nil {
		return nil, err
	}
	if len(c.templates) == 0 {
		return kind.Always(bundle), nil
	}
	if c.variables.clusterName {
		return c.render, nil
	}
	return c.renderByLabels(), nil
}

func workAnnotations(spec *hubv1.ManagedResourceSpec) (map[string]string, error) {
	annotations := map[string]string{}
	if spec.Class != "" && spec.Class != gardenerMainClass {
		annotations[wire.ClassAnnotation] = spec.Class
	}
	if len(spec.Equivalences) > 0 {
		encoded, err := json.Marshal(spec.Equivalences)
		if err != nil {
			return nil, err
		}
		annotations[wire.EquivalencesAnnotation] = string(encoded)
	}
	return annotations, nil
}

func (c *compiled) render(cluster *fleet.Cluster) (*kind.Bundle, error) {
	objects := append(make([]*object, 0, len(c.fixed)+len(c.templates)), c.fixed...)
	for _, template := range c.templates {
		object, err := c.instantiate(template, cluster)
		if errors.Is(err, errMissingLabel) {
			return nil, kind.Degraded("MissingLabel", "%v", err)
		}
		if err != nil {
			return nil, kind.Degraded("InvalidManifest", "%v", err)
		}
		objects = append(objects, object)
	}
	bundle, err := c.bundle(objects)
	if err != nil {
		return nil, kind.Degraded("InvalidManifest", "%v", err)
	}
	return bundle, nil
}

// renderByLabels renders once for all clusters that agree on the labels in use. A label may differ on every
// cluster, so it keeps only as many renderings as take about the memory of one full bundle.
func (c *compiled) renderByLabels() kind.Renderer {
	const bytesPerManifest = 100
	bytes := bytesPerManifest * (len(c.fixed) + len(c.templates))
	for _, template := range c.templates {
		bytes += len(template.json)
	}
	renderings := lru.New(1 + MaxBytes/bytes)
	return func(cluster *fleet.Cluster) (*kind.Bundle, error) {
		key := c.variables.labelValues(cluster)
		if bundle, found := renderings.Get(key); found {
			return bundle.(*kind.Bundle), nil
		}
		bundle, err := c.render(cluster)
		if err == nil {
			renderings.Add(key, bundle)
		}
		return bundle, err
	}
}
