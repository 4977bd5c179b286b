package module

import (
	"cmp"
	"encoding/json"
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/images"
	"muster.dev/muster/hub/kind"
)

const spec = `
spokeNamespace: drivers
moduleSpec:
  imageRebuildTriggerGeneration: 1
  moduleLoader:
    container:
      modprobe: {moduleName: nic}
      kernelMappings:
        - {literal: prebuilt, containerImage: "nic:prebuilt"}
        - {regexp: "^[^u]", containerImage: "nic:${KERNEL_VERSION}", inTreeModulesToRemove: [old], build: {dockerfileConfigMap: {name: d}}}
`

// byName answers by what a kernel is called, and notes what it was asked.
type byName struct{ asked []string }

func (s *byName) Subscribe(func(string)) {}

func (s *byName) Reference(r *images.Request) (string, error) {
	s.asked = append(s.asked, r.Kernel)
	switch r.Kernel {
	case "existing":
		return r.Image, nil
	case "building":
		return "", kind.Waiting("Building", "")
	case "failed":
		return "", kind.Degraded("BuildFailed", "")
	case "generic":
		return "nic@" + string(rune('a'+len(s.asked))), nil
	}
	return "nic@" + r.Kernel, nil
}

func on(architecture string, releases ...string) (kernels []wire.Kernel) {
	for _, release := range releases {
		kernels = append(kernels, wire.Kernel{Release: release, Architecture: architecture})
	}
	return kernels
}

func TestWhatAClusterGets(t *testing.T) {
	for name, test := range map[string]struct {
		kernels          []wire.Kernel
		upcoming, pinned []string
		asked            []string
		reason           string
	}{
		"nothing to make":      {kernels: on("", "prebuilt", "unmapped")},
		"an image that exists": {kernels: on("", "existing"), asked: []string{"existing"}},
		"built images":         {kernels: on("", "b+", "a", "prebuilt"), asked: []string{"b", "a"}, pinned: []string{"a", "b"}},
		"one of two missing":   {kernels: on("", "building", "a"), asked: []string{"building", "a"}, reason: "Building"},
		"the worst of two":     {kernels: on("", "building", "failed"), asked: []string{"building", "failed"}, reason: "BuildFailed"},
		"no kernel mapped":     {kernels: on("", "unmapped"), reason: "KernelNotMapped"},
		"a release with words": {kernels: on("", "a", "6.1.0 --flag"), reason: "InvalidKernel"},
		"an odd architecture":  {kernels: on("amd64,linux/arm64", "a"), reason: "InvalidKernel"},
		"a release with signs": {kernels: on("", "6.1.0~rc1+rpt_v8"), asked: []string{"6.1.0~rc1+rpt_v8"}, pinned: []string{"6.1.0~rc1+rpt_v8"}},
		"kernels unknown":      {reason: "KernelsUnknown"},
		"upcoming kernels": {
			kernels: on("amd64", "existing"), upcoming: []string{"failed", "building", "next", "next.aarch64", "unmapped"},
			asked: []string{"existing", "failed", "building", "next", "next.aarch64"}, pinned: []string{"next"},
		},
		"one image for two architectures":  {kernels: append(on("amd64", "existing"), on("arm64", "existing")...), asked: []string{"existing", "existing"}},
		"two images for two architectures": {kernels: append(on("amd64", "generic"), on("arm64", "generic")...), asked: []string{"generic", "generic"}, reason: "MixedArchitectures"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			object, source := &kmmhubv1.ManagedClusterModule{}, &byName{}
			g.Expect(yaml.UnmarshalStrict([]byte(spec), &object.Spec)).To(Succeed())
			object.Name, object.Spec.UpcomingKernels = "nic", test.upcoming
			render, err := Kind(source).Compile(kind.Input{Object: object})
			g.Expect(err).NotTo(HaveOccurred())

			bundle, err := render(&fleet.Cluster{Report: wire.Report{Kernels: test.kernels}})
			g.Expect(source.asked).To(Equal(test.asked))
			problem, _ := errors.AsType[*kind.Problem](err)
			g.Expect(cmp.Or(problem, &kind.Problem{}).Reason).To(Equal(test.reason))
			if err != nil {
				return
			}
			var want []kmmv1.KernelMapping
			for _, kernel := range test.pinned {
				want = append(want, kmmv1.KernelMapping{Literal: kernel, ContainerImage: kmmv1.ModuleImage("nic@" + kernel), InTreeModulesToRemove: []string{"old"}})
			}
			want = append(want, kmmv1.KernelMapping{Literal: "prebuilt", ContainerImage: "nic:prebuilt"},
				kmmv1.KernelMapping{Regexp: "^[^u]", ContainerImage: "nic:${KERNEL_VERSION}", InTreeModulesToRemove: []string{"old"}})
			module := bundle.Works[0].Workload.Manifests[0].Object.(*kmmv1.Module)
			g.Expect(module.Spec.ModuleLoader.Container.KernelMappings).To(Equal(want))
			g.Expect(json.Marshal(module)).NotTo(ContainSubstring("imageRebuildTriggerGeneration"))
			g.Expect(render(&fleet.Cluster{Name: "alike", Report: wire.Report{Kernels: test.kernels}})).To(BeIdenticalTo(bundle))
		})
	}
}
