// Package module is the hub kind ManagedClusterModule.
package module

import (
	"fmt"
	"strings"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/kind"
)

// Kind describes ManagedClusterModule.
func Kind() *kind.Kind {
	return &kind.Kind{
		GVK:                kmmhubv1.GroupVersion.WithKind("ManagedClusterModule"),
		New:                func() hubv1.Object { return &kmmhubv1.ManagedClusterModule{} },
		Compile:            compile,
		Observe:            kind.ObserveReport,
		NodeTotals:         wire.ModuleNodeTotals(),
		BareWorkName:       true,
		OutlivesMembership: true,
	}
}

func compile(input kind.Input) (kind.Renderer, error) {
	source, ok := input.Object.(*kmmhubv1.ManagedClusterModule)
	if !ok {
		return nil, fmt.Errorf("%T is not a ManagedClusterModule", input.Object)
	}
	if err := source.Spec.ModuleSpec.Validate(); err != nil {
		return nil, fmt.Errorf("spec.moduleSpec: %w", err)
	}
	module, err := shipped(source)
	if err != nil {
		return nil, err
	}
	var mapper *kmmv1.Mapper
	if loader := source.Spec.ModuleSpec.ModuleLoader; loader != nil {
		if mapper, err = kmmv1.NewMapper(module.Namespace, module.Name, &loader.Container); err != nil {
			return nil, fmt.Errorf("spec.moduleSpec.moduleLoader.container.%w", err)
		}
	}

	forAgent, forKlusterlet := bundle(module, true), bundle(module, false)
	return func(cluster *fleet.Cluster) (*kind.Bundle, error) {
		if mapper != nil {
			if err := checkKernels(mapper, cluster.Kernels); err != nil {
				return nil, err
			}
		}
		if cluster.HasAgent() {
			return forAgent, nil
		}
		return forKlusterlet, nil
	}, nil
}

// checkKernels refuses a revision that would be of no use to a cluster, so that it keeps the one it has.
func checkKernels(mapper *kmmv1.Mapper, kernels []wire.Kernel) error {
	var unmapped []string
	for _, kernel := range kernels {
		resolved, err := mapper.Resolve(kernel.Release)
		switch {
		case err != nil:
			return kind.Degraded("InvalidMapping", "%v", err)
		case resolved == nil:
			unmapped = append(unmapped, kernel.Release)
		case resolved.Build != nil || resolved.Sign != nil:
			return kind.Degraded("BuildUnsupported", "kernel %s needs an image built or signed, which this hub cannot do", kernel.Release)
		}
	}
	if len(kernels) > 0 && len(unmapped) == len(kernels) {
		return kind.Degraded("KernelNotMapped", "no mapping for kernel %s", strings.Join(unmapped, ", "))
	}
	return nil
}
