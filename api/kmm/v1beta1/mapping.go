package v1beta1

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

// Mapper finds a module's settings for a kernel. The hub and the agent share it so that they cannot disagree.
// +kubebuilder:object:generate=false
type Mapper struct {
	namespace, name string
	container       *LoaderContainer
	regexps         []*regexp.Regexp // by mapping; nil for a literal one
}

// Resolved is the mapping for one kernel, merged with the container's settings and with variables expanded.
// +kubebuilder:object:generate=false
type Resolved struct {
	// Mapping is the index of the mapping that matched.
	Mapping int
	// Kernel is the release without its trailing plus sign.
	Kernel                string
	Image                 string
	RegistryTLS           TLS
	InTreeModulesToRemove []string
	Build                 *Build
	Sign                  *Sign
	// Variables are those that images, files to sign and builds may use.
	Variables map[string]string
}

// NewMapper compiles the kernel mappings of the Module with that namespace and name.
func NewMapper(namespace, name string, container *LoaderContainer) (*Mapper, error) {
	regexps := make([]*regexp.Regexp, len(container.KernelMappings))
	for i, mapping := range container.KernelMappings {
		if mapping.Regexp == "" {
			continue
		}
		var err error
		if regexps[i], err = regexp.Compile(mapping.Regexp); err != nil {
			return nil, fmt.Errorf("kernelMappings[%d].regexp: %w", i, err)
		}
	}
	return &Mapper{namespace: namespace, name: name, container: container, regexps: regexps}, nil
}

// Resolve returns the settings of the first mapping that matches a kernel release, or nil if none does.
func (m *Mapper) Resolve(release string) (*Resolved, error) {
	kernel := strings.TrimSuffix(release, "+")
	for i, pattern := range m.regexps {
		mapping := &m.container.KernelMappings[i]
		if pattern != nil && pattern.MatchString(kernel) || pattern == nil && mapping.Literal == kernel {
			return m.merge(kernel, i)
		}
	}
	return nil, nil
}

func (m *Mapper) merge(kernel string, index int) (*Resolved, error) {
	mapping := &m.container.KernelMappings[index]
	resolved := &Resolved{
		Mapping:               index,
		Kernel:                kernel,
		Image:                 string(cmp.Or(mapping.ContainerImage, m.container.ContainerImage)),
		RegistryTLS:           *cmp.Or(mapping.RegistryTLS, &m.container.RegistryTLS),
		InTreeModulesToRemove: m.inTreeModules(mapping),
		Build:                 mergeBuild(m.container.Build, mapping.Build),
		Sign:                  mergeSign(m.container.Sign, mapping.Sign),
		Variables:             m.variables(kernel),
	}
	templates := []*string{&resolved.Image}
	if sign := resolved.Sign; sign != nil {
		templates = append(templates, &sign.UnsignedImage)
		for i := range sign.FilesToSign {
			templates = append(templates, &sign.FilesToSign[i])
		}
	}
	for _, template := range templates {
		var unknown string
		expanded := os.Expand(*template, func(variable string) string {
			value, known := resolved.Variables[variable]
			if !known {
				unknown = variable
			}
			return value
		})
		if unknown != "" {
			return nil, fmt.Errorf("%q: variable %s has no value for kernel %s", *template, unknown, kernel)
		}
		*template = expanded
	}
	return resolved, nil
}

var unfitForTag = regexp.MustCompile(`[^A-Za-z0-9._-]`)

func (m *Mapper) variables(kernel string) map[string]string {
	version := unfitForTag.ReplaceAllString(kernel, "_")
	variables := map[string]string{
		"KERNEL_FULL_VERSION": version, "KERNEL_VERSION": version, "MOD_NAME": m.name, "MOD_NAMESPACE": m.namespace,
	}
	if parts := strings.Split(strings.ReplaceAll(version, "-", "."), "."); len(parts) >= 3 {
		variables["KERNEL_X"], variables["KERNEL_Y"], variables["KERNEL_Z"] = parts[0], parts[1], parts[2]
		variables["KERNEL_XYZ"] = strings.Join(parts[:3], ".")
	}
	return variables
}

func (m *Mapper) inTreeModules(mapping *KernelMapping) []string {
	if mapping.InTreeModulesToRemove != nil {
		return mapping.InTreeModulesToRemove
	}
	if module := cmp.Or(mapping.InTreeModuleToRemove, m.container.InTreeModuleToRemove); module != "" {
		return []string{module}
	}
	return m.container.InTreeModulesToRemove
}

func mergeBuild(base, over *Build) *Build {
	if base == nil || over == nil {
		return cmp.Or(over, base).DeepCopy()
	}
	merged := over.DeepCopy()
	merged.Secrets = slices.Concat(base.Secrets, over.Secrets)
	merged.BaseImageRegistryTLS = cmp.Or(over.BaseImageRegistryTLS, base.BaseImageRegistryTLS)
	merged.KanikoParams = cmp.Or(over.KanikoParams, base.KanikoParams)
	if merged.Selector == nil {
		merged.Selector = base.Selector
	}
	inherited := slices.DeleteFunc(slices.Clone(base.BuildArgs), func(arg BuildArg) bool {
		return slices.ContainsFunc(over.BuildArgs, func(own BuildArg) bool { return own.Name == arg.Name })
	})
	merged.BuildArgs = slices.Concat(inherited, over.BuildArgs)
	return merged
}

func mergeSign(base, over *Sign) *Sign {
	if base == nil || over == nil {
		return cmp.Or(over, base).DeepCopy()
	}
	merged := over.DeepCopy()
	merged.UnsignedImage = cmp.Or(over.UnsignedImage, base.UnsignedImage)
	merged.UnsignedImageRegistryTLS = cmp.Or(over.UnsignedImageRegistryTLS, base.UnsignedImageRegistryTLS)
	merged.FilesToSign = slices.Concat(base.FilesToSign, over.FilesToSign)
	return merged
}
