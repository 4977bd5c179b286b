// Package resource renders ManagedResources: any manifests, written inline or held in Secrets.
package resource

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	templates, catalog, err := load(spec, input.Sources)
	if err != nil {
		return nil, err
	}
	if len(templates) == 0 && !spec.AllowEmpty {
		return nil, errors.New("the bundle has no objects; set spec.allowEmpty to remove all that was delivered")
	}
	c := &compiled{name: resource.Name, catalog: catalog, canonical: wire.Equivalences(spec.Equivalences).Canonical()}
	if c.annotations, err = workAnnotations(spec); err != nil {
		return nil, err
	}
	var used variables
	for _, template := range templates {
		if spec.SubstituteVariables && used.collect(template.json) {
			c.templates = append(c.templates, template)
			continue
		}
		object, err := c.finish(template, nil)
		if err != nil {
			return nil, err
		}
		c.fixed = append(c.fixed, object)
	}
	// What is wrong with the fixed objects is wrong on every cluster, so it stalls the object.
	bundle, err := c.bundle(c.fixed)
	if err != nil {
		return nil, err
	}
	if len(c.templates) == 0 {
		return kind.Always(bundle), nil
	}
	if used.clusterName {
		return c.render, nil
	}
	return c.renderByLabels(&used), nil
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
		object, err := c.finish(template, cluster)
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

// renderByLabels renders once for all clusters that agree on the labels in use.
func (c *compiled) renderByLabels(used *variables) kind.Renderer {
	var renderings sync.Map
	return func(cluster *fleet.Cluster) (*kind.Bundle, error) {
		once, _ := renderings.LoadOrStore(used.labelValues(cluster), sync.OnceValues(func() (*kind.Bundle, error) {
			return c.render(cluster)
		}))
		return once.(func() (*kind.Bundle, error))()
	}
}
