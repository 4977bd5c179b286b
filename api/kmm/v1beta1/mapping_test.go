package v1beta1

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

func resolve(g Gomega, container *LoaderContainer, kernel string) (*Resolved, error) {
	mapper, err := NewMapper("drivers", "nic", container)
	g.Expect(err).NotTo(HaveOccurred())
	return mapper.Resolve(kernel)
}

func TestResolveImage(t *testing.T) {
	container := &LoaderContainer{ContainerImage: "shared:${KERNEL_XYZ}", KernelMappings: []KernelMapping{
		{Literal: "6.1.0-18-amd64", ContainerImage: "literal:1"},
		{Regexp: `^6\.1\.`, ContainerImage: "$MOD_NAMESPACE/${MOD_NAME}:${KERNEL_FULL_VERSION}"},
		{Regexp: `el9`, ContainerImage: "x:${KERNEL_X}_${KERNEL_Y}_${KERNEL_Z}_$KERNEL_VERSION"},
		{Regexp: `^5`},
		{Regexp: `^4`, ContainerImage: "x:${KERNEL_TYPO}"},
	}}
	for kernel, want := range map[string]struct{ image, err string }{
		"6.1.0-18-amd64":    {image: "literal:1"},
		"6.1.0-18-amd64+":   {image: "literal:1"},
		"6.1.0-18-amd64-rt": {image: "drivers/nic:6.1.0-18-amd64-rt"},
		"6.1.0+rpt~1++":     {image: "drivers/nic:6.1.0_rpt_1_"},
		"5.14.0-70.el9":     {image: "x:5_14_0_5.14.0-70.el9"},
		"5.10-rc1":          {image: "shared:5.10.rc1"},
		"6.10.0":            {},
		"5.10":              {err: "variable KERNEL_XYZ has no value for kernel 5.10"},
		"4.19.0":            {err: "variable KERNEL_TYPO has no value"},
	} {
		t.Run(kernel, func(t *testing.T) {
			g := NewWithT(t)
			resolved, err := resolve(g, container, kernel)
			switch {
			case want.err != "":
				g.Expect(err).To(MatchError(ContainSubstring(want.err)))
			case want.image == "":
				g.Expect(resolved, err).To(BeNil())
			default:
				g.Expect(resolved, err).To(HaveField("Image", want.image))
			}
		})
	}
}

func TestResolveMerges(t *testing.T) {
	ref := func(name string) corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: name} }
	refs := func(names ...string) (list []corev1.LocalObjectReference) {
		for _, name := range names {
			list = append(list, ref(name))
		}
		return list
	}
	insecure := TLS{Insecure: true}
	for name, test := range map[string]struct {
		container LoaderContainer
		mapping   KernelMapping
		want      Resolved
	}{
		"the container's settings serve a mapping without its own": {
			container: LoaderContainer{RegistryTLS: insecure, InTreeModulesToRemove: []string{"a"}, Build: &Build{DockerfileConfigMap: ref("c")}},
			want:      Resolved{RegistryTLS: insecure, InTreeModulesToRemove: []string{"a"}, Build: &Build{DockerfileConfigMap: ref("c")}},
		},
		"a mapping's replace them, even when empty": {
			container: LoaderContainer{RegistryTLS: insecure, InTreeModulesToRemove: []string{"a"}},
			mapping:   KernelMapping{RegistryTLS: &TLS{}, InTreeModulesToRemove: []string{}},
			want:      Resolved{InTreeModulesToRemove: []string{}},
		},
		"the singular in-tree field": {
			container: LoaderContainer{InTreeModuleToRemove: "a"},
			mapping:   KernelMapping{InTreeModuleToRemove: "b"},
			want:      Resolved{InTreeModulesToRemove: []string{"b"}},
		},
		"build secrets append, and build arguments merge by name": {
			container: LoaderContainer{Build: &Build{
				DockerfileConfigMap: ref("c"), Secrets: refs("s1"), BuildArgs: []BuildArg{{"A", "1"}, {"B", "1"}},
				BaseImageRegistryTLS: insecure, Selector: map[string]string{"big": "yes"},
			}},
			mapping: KernelMapping{Build: &Build{DockerfileConfigMap: ref("m"), Secrets: refs("s2"), BuildArgs: []BuildArg{{"B", "2"}}}},
			want: Resolved{Build: &Build{
				DockerfileConfigMap: ref("m"), Secrets: refs("s1", "s2"), BuildArgs: []BuildArg{{"A", "1"}, {"B", "2"}},
				BaseImageRegistryTLS: insecure, Selector: map[string]string{"big": "yes"},
			}},
		},
		"files to sign append, and are expanded with the unsigned image": {
			container: LoaderContainer{Sign: &Sign{KeySecret: ref("c"), UnsignedImage: "u:$KERNEL_X", FilesToSign: []string{"/opt/$KERNEL_VERSION/a.ko"}}},
			mapping:   KernelMapping{Sign: &Sign{KeySecret: ref("m"), FilesToSign: []string{"/opt/b.ko"}}},
			want:      Resolved{Sign: &Sign{KeySecret: ref("m"), UnsignedImage: "u:6", FilesToSign: []string{"/opt/6.1.0/a.ko", "/opt/b.ko"}}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			test.mapping.Literal, test.want.Kernel = "6.1.0", "6.1.0"
			test.container.KernelMappings = []KernelMapping{test.mapping}
			before := test.container.DeepCopy()
			resolved, err := resolve(g, &test.container, "6.1.0")
			g.Expect(err).NotTo(HaveOccurred())
			resolved.Variables = nil
			g.Expect(*resolved).To(Equal(test.want))
			g.Expect(&test.container).To(Equal(before), "the spec is shared between kernels and clusters")
		})
	}
}

func TestNewMapperNamesABadRegexp(t *testing.T) {
	_, err := NewMapper("drivers", "nic", &LoaderContainer{KernelMappings: []KernelMapping{{Literal: "6"}, {Regexp: "("}}})
	NewWithT(t).Expect(err).To(MatchError(HavePrefix("kernelMappings[1].regexp: ")))
}
