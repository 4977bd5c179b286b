package v1beta1

import (
	"path"
	"regexp"
	"slices"
	"strings"

	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Validate checks what the CRD's schema cannot within its cost budget. The hub and the agent both call it.
func (s *ModuleSpec) Validate() error {
	problems := metavalidation.ValidateLabels(s.Selector, field.NewPath("selector"))
	for i, toleration := range s.Tolerations {
		at := field.NewPath("tolerations").Index(i)
		if toleration.Key != "" {
			problems = append(problems, metavalidation.ValidateLabelName(toleration.Key, at.Child("key"))...)
		}
		problems = append(problems, validateLabelValue(toleration.Value, at.Child("value"))...)
	}
	if s.ModuleLoader != nil {
		problems = append(problems, s.ModuleLoader.Container.validate(field.NewPath("moduleLoader", "container"))...)
	}
	if s.DevicePlugin != nil {
		problems = append(problems, s.DevicePlugin.validate(field.NewPath("devicePlugin"))...)
	}
	if s.DRA != nil {
		problems = append(problems, s.DRA.validate(field.NewPath("dra"))...)
	}
	// Labels are checked in map order, and the same spec must give the same message.
	slices.SortFunc(problems, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
	return problems.ToAggregate()
}

// moduleName admits names and aliases. It keeps out what modprobe would take for an option, and what would
// start another word or line of its configuration.
var moduleName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.:,+-]*$`)

func (c *LoaderContainer) validate(at *field.Path) field.ErrorList {
	var problems field.ErrorList
	checkNames := func(at *field.Path, single string, list ...string) {
		if single != "" {
			list = []string{single}
		}
		for _, name := range list {
			if !moduleName.MatchString(name) {
				problems = append(problems, field.Invalid(at, name, "must be the name of a kernel module"))
			}
		}
	}
	checkNames(at.Child("modprobe", "moduleName"), c.Modprobe.ModuleName)
	checkNames(at.Child("modprobe", "modulesLoadingOrder"), "", c.Modprobe.ModulesLoadingOrder...)
	checkNames(at.Child("inTreeModulesToRemove"), c.InTreeModuleToRemove, c.InTreeModulesToRemove...)
	for i, mapping := range c.KernelMappings {
		checkNames(at.Child("kernelMappings").Index(i).Child("inTreeModulesToRemove"), mapping.InTreeModuleToRemove, mapping.InTreeModulesToRemove...)
		problems = append(problems, mapping.Sign.validate(at.Child("kernelMappings").Index(i).Child("sign"), c.Modprobe.DirName)...)
	}
	problems = append(problems, c.Sign.validate(at.Child("sign"), c.Modprobe.DirName)...)
	return append(problems, validateLabelValue(c.Version, at.Child("version"))...)
}

func (s *Sign) validate(at *field.Path, dirName string) (problems field.ErrorList) {
	if s == nil {
		return nil
	}
	for i, file := range s.FilesToSign {
		if !strings.HasPrefix(path.Clean(file), strings.TrimSuffix(path.Clean(dirName), "/")+"/") {
			problems = append(problems, field.Invalid(at.Child("filesToSign").Index(i), file, "must be under modprobe.dirName, "+dirName))
		}
	}
	return problems
}

func validateLabelValue(value string, at *field.Path) (problems field.ErrorList) {
	for _, reason := range validation.IsValidLabelValue(value) {
		problems = append(problems, field.Invalid(at, value, reason))
	}
	return problems
}

func (p *Plugin) validate(at *field.Path) field.ErrorList {
	roots := []string{"/dev", "/sys", "/var", "/opt", "/run"}
	var problems field.ErrorList
	for i, volume := range p.Volumes {
		if volume.HostPath == nil {
			continue
		}
		dir := path.Clean(volume.HostPath.Path) + "/"
		if !slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(dir, root+"/") }) {
			problems = append(problems, field.Invalid(at.Child("volumes").Index(i).Child("hostPath", "path"),
				volume.HostPath.Path, "must be under one of "+strings.Join(roots, ", ")))
		}
	}
	return problems
}
