// Package manifests embeds what Muster installs, so that its programs need no checkout.
package manifests

import (
	"embed"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

//go:embed crds
var crds embed.FS

// HubCRD returns the definition of a hub kind.
func HubCRD(gvk schema.GroupVersionKind) (*apiextensionsv1.CustomResourceDefinition, error) {
	resource, _ := meta.UnsafeGuessKindToResource(gvk) // safe for Muster's kinds, whose plurals are regular
	return readCRD(fmt.Sprintf("crds/hub/%s_%s.yaml", gvk.Group, resource.Resource))
}

func readCRD(path string) (*apiextensionsv1.CustomResourceDefinition, error) {
	data, err := crds.ReadFile(path)
	if err != nil {
		return nil, err
	}
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := yaml.Unmarshal(data, crd); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return crd, nil
}
