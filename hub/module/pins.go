package module

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/images"
	"muster.dev/muster/hub/kind"
)

// need is what one kernel calls for.
type need struct {
	// resolved is nil if no mapping matches, and request unless the mapping builds or signs.
	resolved *kmmv1.Resolved
	request  *images.Request
	// err is a *kind.Problem.
	err error
}

// A cluster's word for its kernel goes into a build that runs as root on the hub, and into its RUN lines.
var (
	fitRelease      = regexp.MustCompile(`^[A-Za-z0-9][-\w.+~]{0,127}$`)
	fitArchitecture = regexp.MustCompile(`^[a-z0-9]{0,32}$`)
)

func (c *compiled) needOf(kernel wire.Kernel) need {
	n, known := c.needs[kernel]
	if !known {
		n = c.resolve(kernel)
		c.needs[kernel] = n
	}
	return n
}

func (c *compiled) resolve(kernel wire.Kernel) need {
	resolved, err := c.mapper.Resolve(kernel.Release)
	switch {
	case err != nil:
		return need{err: kind.Degraded("InvalidMapping", "%v", err)}
	case resolved == nil || resolved.Build == nil && resolved.Sign == nil:
		return need{resolved: resolved}
	case !fitRelease.MatchString(kernel.Release) || !fitArchitecture.MatchString(kernel.Architecture):
		return need{err: kind.Degraded("InvalidKernel", "no image is made for kernel %q on architecture %q, which is not how they are named", kernel.Release, kernel.Architecture)}
	}
	return need{resolved: resolved, request: images.NewRequest(c.module.Name, &c.spec.ModuleSpec, resolved, architectureOf(kernel))}
}

func architectureOf(kernel wire.Kernel) string {
	return cmp.Or(kernel.Architecture, images.ArchitectureOf(kernel.Release))
}

// pin gives one kernel an image that Muster made.
type pin struct {
	kernel, image string
	// mapping is the index of the mapping that it stands in for.
	mapping int
}

// pins returns, in the order of their kernels, the pins of a cluster with those kernels. It asks for every image
// before it fails for any, so that they are all made at once.
//
// One image that is missing holds back the whole cluster: a Module is one object, and nodes that got it early would
// unload what they have for an image that they cannot pull.
func (c *compiled) pins(kernels []wire.Kernel) ([]pin, error) {
	if len(kernels) == 0 && c.makesImages() {
		return nil, kind.Waiting("KernelsUnknown", "the cluster has not said which kernels it runs: that takes Muster's agent, or the ClusterClaim %s", wire.KMMKernelClaim)
	}
	byKernel := map[string]pin{}
	var worst error
	for _, release := range releases(kernels) {
		p, err := c.pinOf(release)
		if err != nil && (worst == nil || isWaiting(worst) && !isWaiting(err)) {
			worst = err
		}
		byKernel[p.kernel] = p
	}
	// Pinned ahead of time, a node that boots an upcoming kernel loads the right image at once, even with the hub down.
	for _, upcoming := range c.spec.UpcomingKernels {
		candidates, local := upcomingOn(kernels, upcoming)
		if p, err := c.pinOf(candidates); err == nil && local {
			if _, running := byKernel[p.kernel]; !running {
				byKernel[p.kernel] = p
			}
		}
	}
	maps.DeleteFunc(byKernel, func(_ string, p pin) bool { return p.image == "" })
	return slices.SortedFunc(maps.Values(byKernel), func(a, b pin) int { return cmp.Compare(a.kernel, b.kernel) }), worst
}

// pinOf takes one release on each of its architectures. The pin has no image if the mapping serves as it is written.
func (c *compiled) pinOf(release []wire.Kernel) (pin, error) {
	var (
		p          pin
		references []string
		failure    error
	)
	for _, kernel := range release {
		n := c.needOf(kernel)
		if n.request == nil {
			return pin{}, nil
		}
		reference, err := c.images.Reference(n.request)
		references, failure = append(references, reference), cmp.Or(failure, err)
		if p = (pin{kernel: n.resolved.Kernel, mapping: n.resolved.Mapping}); reference != n.resolved.Image {
			p.image = reference
		}
	}
	if failure == nil && len(slices.Compact(references)) > 1 {
		failure = kind.Degraded("MixedArchitectures",
			"kernel %s runs on several architectures in this cluster, and a mapping has one image: push a multi-architecture image under a new tag", p.kernel)
	}
	return p, failure
}

// releases groups kernels that one mapping cannot tell apart.
func releases(kernels []wire.Kernel) [][]wire.Kernel {
	var groups [][]wire.Kernel
	for _, kernel := range kernels {
		at := slices.IndexFunc(groups, func(group []wire.Kernel) bool {
			return strings.TrimSuffix(group[0].Release, "+") == strings.TrimSuffix(kernel.Release, "+")
		})
		if at < 0 {
			at, groups = len(groups), append(groups, nil)
		}
		groups[at] = append(groups[at], kernel)
	}
	return groups
}

// upcomingOn returns an upcoming release on the architecture that it names, or else on each of the cluster's.
// local is false if the cluster is known to have no node that could run it.
func upcomingOn(kernels []wire.Kernel, release string) (candidates []wire.Kernel, local bool) {
	named := images.ArchitectureOf(release)
	for _, kernel := range kernels {
		architecture := architectureOf(kernel)
		local = local || named == "" || architecture == "" || architecture == named
		if candidate := (wire.Kernel{Release: release, Architecture: cmp.Or(named, architecture)}); !slices.Contains(candidates, candidate) {
			candidates = append(candidates, candidate)
		}
	}
	return candidates, local
}

func isWaiting(err error) bool {
	problem, ok := errors.AsType[*kind.Problem](err)
	return ok && problem.State == hubv1.StateWaiting
}

func (c *compiled) makesImages() bool {
	container := &c.spec.ModuleSpec.ModuleLoader.Container
	return container.Build != nil || container.Sign != nil ||
		slices.ContainsFunc(container.KernelMappings, func(m kmmv1.KernelMapping) bool { return m.Build != nil || m.Sign != nil })
}

// pinned puts a literal mapping for each pin ahead of the mappings as written, which go on serving a node that
// boots a kernel the hub has not heard of.
func pinned(module *kmmv1.Module, pins []pin) *kmmv1.Module {
	if len(pins) == 0 {
		return module
	}
	module = module.DeepCopy()
	container := &module.Spec.ModuleLoader.Container
	literals := make([]kmmv1.KernelMapping, len(pins))
	for i, p := range pins {
		literals[i] = container.KernelMappings[p.mapping]
		literals[i].Literal, literals[i].Regexp, literals[i].ContainerImage = p.kernel, "", kmmv1.ModuleImage(p.image)
	}
	container.KernelMappings = slices.Concat(literals, container.KernelMappings)
	return module
}
