// Package module is the hub kind ManagedClusterModule.
package module

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/images"
	"muster.dev/muster/hub/kind"
)

// Kind describes ManagedClusterModule. The source provides the images that have a build or sign section.
func Kind(source images.Source) *kind.Kind {
	return &kind.Kind{
		GVK: kmmhubv1.GroupVersion.WithKind("ManagedClusterModule"),
		New: func() hubv1.Object { return &kmmhubv1.ManagedClusterModule{} },
		Compile: func(input kind.Input) (kind.Renderer, error) {
			return compile(input.Object.(*kmmhubv1.ManagedClusterModule), source)
		},
		Observe:            kind.ObserveReport,
		Subscribe:          source.Subscribe,
		NodeTotals:         wire.ModuleNodeTotals(),
		BareWorkName:       true,
		OutlivesMembership: true,
	}
}

// compiled is one revision of a module.
type compiled struct {
	spec *kmmhubv1.ManagedClusterModuleSpec
	// module is what spokes get, before any image is pinned.
	module *kmmv1.Module
	// mapper is nil without a moduleLoader.
	mapper *kmmv1.Mapper
	images images.Source

	mutex   sync.Mutex
	needs   map[wire.Kernel]need
	bundles map[variant]*kind.Bundle
}

const maxRememberedKernels = 4096

// variant is all by which the bundles of two clusters can differ.
type variant struct {
	pins     string
	forAgent bool
}

func compile(object *kmmhubv1.ManagedClusterModule, source images.Source) (kind.Renderer, error) {
	if err := object.Spec.ModuleSpec.Validate(); err != nil {
		return nil, fmt.Errorf("spec.moduleSpec: %w", err)
	}
	module, err := shipped(object)
	if err != nil {
		return nil, err
	}
	c := &compiled{spec: &object.Spec, module: module, images: source, needs: map[wire.Kernel]need{}, bundles: map[variant]*kind.Bundle{}}
	if loader := object.Spec.ModuleSpec.ModuleLoader; loader != nil {
		if c.mapper, err = kmmv1.NewMapper(module.Namespace, module.Name, &loader.Container); err != nil {
			return nil, fmt.Errorf("spec.moduleSpec.moduleLoader.container.%w", err)
		}
	}
	return c.render, nil
}

func (c *compiled) render(cluster *fleet.Cluster) (*kind.Bundle, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	// A spoke that keeps inventing kernels must not fill the hub's memory.
	if len(c.needs) > maxRememberedKernels {
		clear(c.needs)
		clear(c.bundles)
	}
	var pins []pin
	if c.mapper != nil {
		if err := c.checkKernels(cluster.Kernels); err != nil {
			return nil, err
		}
		var err error
		if pins, err = c.pins(cluster.Kernels); err != nil {
			return nil, err
		}
	}
	key := variant{pins: fmt.Sprint(pins), forAgent: cluster.HasAgent()}
	if c.bundles[key] == nil {
		c.bundles[key] = bundle(pinned(c.module, pins), key.forAgent)
	}
	return c.bundles[key], nil
}

// checkKernels refuses a revision that would be of no use to a cluster, so that it keeps the one it has.
func (c *compiled) checkKernels(kernels []wire.Kernel) error {
	var unmapped []string
	for _, kernel := range kernels {
		switch need := c.needOf(kernel); {
		case need.err != nil:
			return need.err
		case need.resolved == nil:
			unmapped = append(unmapped, kernel.Release)
		}
	}
	if len(kernels) > 0 && len(unmapped) == len(kernels) {
		return kind.Degraded("KernelNotMapped", "no mapping for kernel %s", strings.Join(slices.Compact(unmapped), ", "))
	}
	return nil
}
