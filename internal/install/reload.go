package install

import (
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	workv1 "open-cluster-management.io/api/work/v1"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
)

// reloads says why a spoke would unload a module if KMM-hub's work were rewritten from the module's spec, or ""
// if it would not. KMM-hub resolves the mappings to one literal for each kernel, where Muster ships them as written.
// KMM reloads only when what it resolves for a node differs, which tolerations are no part of. That happens when
// KMM-hub shipped a digest for a tag (until v2.3), dropped a mapping's registryTLS, or had yet to ship an edit.
func reloads(module *kmmhubv1.ManagedClusterModule, work *workv1.ManifestWork) string {
	var shipped kmmv1.Module
	if manifests := work.Spec.Workload.Manifests; len(manifests) != 1 || json.Unmarshal(manifests[0].Raw, &shipped) != nil {
		return "its work does not hold one Module"
	}
	before, after := shipped.Spec, module.Spec.ModuleSpec
	switch {
	case shipped.Namespace != module.Spec.SpokeNamespace:
		return "spokeNamespace differs from the work's"
	case before.ModuleLoader == nil:
		return ""
	case after.ModuleLoader == nil:
		return "moduleLoader is gone"
	case !equality.Semantic.DeepEqual(before.Selector, after.Selector):
		return "moduleSpec.selector differs from the work's"
	}
	return loaderChange(shipped.Namespace, module.Name, &before.ModuleLoader.Container, &after.ModuleLoader.Container)
}

func loaderChange(namespace, name string, before, after *kmmv1.LoaderContainer) string {
	switch {
	case !equality.Semantic.DeepEqual(before.Modprobe, after.Modprobe):
		return "modprobe differs from the work's"
	case before.ImagePullPolicy != after.ImagePullPolicy:
		return "imagePullPolicy differs from the work's"
	case before.Version != after.Version:
		return "version differs from the work's"
	}
	for _, mapping := range before.KernelMappings {
		old, err := resolve(namespace, name, before, mapping.Literal)
		if err != nil {
			return err.Error()
		}
		switch next, err := resolve(namespace, name, after, mapping.Literal); {
		case err != nil:
			return err.Error()
		case old.Image != next.Image:
			return fmt.Sprintf("the image for kernel %s changes from %s to %s", old.Kernel, old.Image, next.Image)
		case insecure(old.RegistryTLS) != insecure(next.RegistryTLS):
			return "registryTLS changes for kernel " + old.Kernel
		case !slices.Equal(old.InTreeModulesToRemove, next.InTreeModulesToRemove):
			return "inTreeModulesToRemove changes for kernel " + old.Kernel
		}
	}
	return ""
}

func resolve(namespace, name string, container *kmmv1.LoaderContainer, kernel string) (*kmmv1.Resolved, error) {
	mapper, err := kmmv1.NewMapper(namespace, name, container)
	if err != nil {
		return nil, err
	}
	resolved, err := mapper.Resolve(kernel)
	if err == nil && resolved == nil {
		err = fmt.Errorf("no mapping matches kernel %q", kernel)
	}
	return resolved, err
}

// insecure is all that KMM records of the TLS settings.
func insecure(tls kmmv1.TLS) bool { return tls.Insecure || tls.InsecureSkipTLSVerify }
