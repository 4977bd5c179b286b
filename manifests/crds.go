// Package manifests embeds what Muster installs, so that its programs need no checkout.
package manifests

import (
	"embed"
	"fmt"
	"io/fs"
	"path"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"
)

//go:embed crds
var crds embed.FS

// CRD is an embedded definition. It stays text until it has to be written, because the largest is costly to parse.
type CRD struct {
	Name string
	YAML []byte
}

// HubCRDs are the hub kinds and the part of OCM's API that the hub needs.
func HubCRDs() []CRD {
	return matching("hub/*", "ocm/cluster.*", "ocm/*_manifestworks.yaml")
}

// SpokeCRDs are the kinds that the agent reads and writes on its own cluster.
func SpokeCRDs() []CRD {
	return matching("spoke/*", "ocm/*_appliedmanifestworks.yaml")
}

// AddOnCRDs are OCM's add-on API, stored as v1beta1 and without conversion. They suit only a hub on which
// something stands in for OCM's add-on manager.
func AddOnCRDs() []CRD {
	return matching("ocm/addon.*")
}

// HubCRD returns the definition of a hub kind.
func HubCRD(gvk schema.GroupVersionKind) (*apiextensionsv1.CustomResourceDefinition, error) {
	resource, _ := meta.UnsafeGuessKindToResource(gvk) // safe for Muster's kinds, whose plurals are regular
	crd, err := read(fmt.Sprintf("crds/hub/%s_%s.yaml", gvk.Group, resource.Resource))
	if err != nil {
		return nil, err
	}
	return crd.Parse()
}

// Parse decodes the definition.
func (c CRD) Parse() (*apiextensionsv1.CustomResourceDefinition, error) {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := yaml.Unmarshal(c.YAML, crd); err != nil {
		return nil, fmt.Errorf("CRD %s: %w", c.Name, err)
	}
	return crd, nil
}

// matching cannot fail: its patterns are constants and its files are part of the program.
func matching(patterns ...string) []CRD {
	var found []CRD
	for _, pattern := range patterns {
		files, err := fs.Glob(crds, "crds/"+pattern)
		utilruntime.Must(err)
		for _, file := range files {
			crd, err := read(file)
			utilruntime.Must(err)
			found = append(found, crd)
		}
	}
	return found
}

// read takes the name from the file's, which controller-gen spells <group>_<plural>.yaml.
func read(file string) (CRD, error) {
	group, plural, _ := strings.Cut(strings.TrimSuffix(path.Base(file), ".yaml"), "_")
	data, err := crds.ReadFile(file)
	return CRD{Name: plural + "." + group, YAML: data}, err
}
