package v1beta1

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

func TestValidateNamesTheField(t *testing.T) {
	hostPath := func(path string) func(*ModuleSpec, *LoaderContainer) {
		return func(s *ModuleSpec, _ *LoaderContainer) {
			s.DevicePlugin = &Plugin{Volumes: []corev1.Volume{{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}}}}
		}
	}
	for name, test := range map[string]struct {
		change func(*ModuleSpec, *LoaderContainer)
		field  string
	}{
		"an alias":              {func(_ *ModuleSpec, c *LoaderContainer) { c.Modprobe.ModuleName = "fs-9p" }, ""},
		"a device":              {hostPath("/dev"), ""},
		"a name like an option": {func(_ *ModuleSpec, c *LoaderContainer) { c.Modprobe.ModuleName = "-r" }, "modprobe.moduleName"},
		"a name of two lines": {
			func(_ *ModuleSpec, c *LoaderContainer) { c.Modprobe.ModulesLoadingOrder = []string{"a", "b\nc"} }, "modprobe.modulesLoadingOrder",
		},
		"a path for a name": {
			func(_ *ModuleSpec, c *LoaderContainer) {
				c.KernelMappings = []KernelMapping{{InTreeModuleToRemove: "../a"}}
			},
			"kernelMappings[0].inTreeModulesToRemove",
		},
		"a version unfit for a label": {func(_ *ModuleSpec, c *LoaderContainer) { c.Version = "1 2" }, "container.version"},
		"a bad selector":              {func(s *ModuleSpec, _ *LoaderContainer) { s.Selector = map[string]string{"a b": ""} }, "selector"},
		"a path that only looks it":   {hostPath("/devices"), "devicePlugin.volumes[0].hostPath.path"},
		"a path that climbs out":      {hostPath("/var/../etc"), "devicePlugin.volumes[0].hostPath.path"},
	} {
		t.Run(name, func(t *testing.T) {
			spec := &ModuleSpec{ModuleLoader: &ModuleLoader{}}
			test.change(spec, &spec.ModuleLoader.Container)
			if test.field == "" {
				NewWithT(t).Expect(spec.Validate()).To(Succeed())
			} else {
				NewWithT(t).Expect(spec.Validate()).To(MatchError(ContainSubstring(test.field + ": Invalid value")))
			}
		})
	}
}
