package install

import (
	"encoding/json"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	workv1 "open-cluster-management.io/api/work/v1"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
)

func TestReloads(t *testing.T) {
	type container = kmmv1.LoaderContainer
	for name, test := range map[string]struct {
		// change is given the container as written on the hub, and as KMM-hub shipped it.
		change func(written, shipped *container)
		want   string
	}{
		"a regexp that resolves to the literal": {func(_, _ *container) {}, ""},
		"in-tree modules that the literal inherited": {func(written, shipped *container) {
			written.InTreeModulesToRemove, shipped.KernelMappings[0].InTreeModulesToRemove = []string{"a"}, []string{"a"}
		}, ""},
		"a build, which never ships": {func(written, _ *container) { written.Build = &kmmv1.Build{} }, ""},
		"another kind of insecure": {func(written, shipped *container) {
			shipped.RegistryTLS.Insecure, written.KernelMappings[0].RegistryTLS = true, &kmmv1.TLS{InsecureSkipTLSVerify: true}
		}, ""},
		"a digest for the tag":  {func(_, shipped *container) { shipped.KernelMappings[0].ContainerImage = "driver@sha256:01" }, "the image"},
		"a mapping's own TLS":   {func(written, _ *container) { written.KernelMappings[0].RegistryTLS = &kmmv1.TLS{Insecure: true} }, "registryTLS"},
		"unshipped parameters":  {func(written, _ *container) { written.Modprobe.Parameters = []string{"a=1"} }, "modprobe"},
		"an unshipped version":  {func(written, _ *container) { written.Version = "2" }, "version"},
		"an unshipped in-tree":  {func(written, _ *container) { written.InTreeModuleToRemove = "a" }, "inTreeModulesToRemove"},
		"a kernel now unmapped": {func(written, _ *container) { written.KernelMappings[0].Regexp = "^5" }, "no mapping"},
		"a broken regexp":       {func(written, _ *container) { written.KernelMappings[0].Regexp = "(" }, "regexp"},
	} {
		t.Run(name, func(t *testing.T) {
			written := container{KernelMappings: []kmmv1.KernelMapping{{Regexp: "^6", ContainerImage: "driver:$KERNEL_XYZ"}}}
			shipped := container{KernelMappings: []kmmv1.KernelMapping{{Literal: "6.1.0-18", ContainerImage: "driver:6.1.0"}}}
			test.change(&written, &shipped)
			module, work := &kmmhubv1.ManagedClusterModule{}, &workv1.ManifestWork{}
			module.Spec.ModuleSpec.ModuleLoader = &kmmv1.ModuleLoader{Container: written}
			raw, err := json.Marshal(kmmv1.Module{Spec: kmmv1.ModuleSpec{ModuleLoader: &kmmv1.ModuleLoader{Container: shipped}}})
			if err != nil {
				t.Fatal(err)
			}
			work.Spec.Workload.Manifests = []workv1.Manifest{{RawExtension: runtime.RawExtension{Raw: raw}}}
			if got := reloads(module, work); !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
