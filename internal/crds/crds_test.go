package crds

import (
	"testing"

	"muster.dev/muster/manifests"
)

func TestLater(t *testing.T) {
	for _, test := range []struct {
		stored, running string
		want            bool
	}{
		{"v0.10.0", "v0.9.0", true},
		{"v0.9.0", "v0.10.0", false},
		{"v1.0.0", "v1.0.0-rc.1", true},
		{"v1.0.0", "v1.0.0+3.gabcdef", false},
		{"v1.0.0", "(devel)", false},
		{"", "v1.0.0", false},
	} {
		if got := later(test.stored, test.running); got != test.want {
			t.Errorf("later(%q, %q) = %t", test.stored, test.running, got)
		}
	}
}

// Someone who applies the files in manifests/crds must get CRDs that Muster upgrades, and not be told to take over.
func TestOwnedAsShipped(t *testing.T) {
	for _, definition := range manifests.HubCRDs() {
		crd, err := definition.Parse()
		if err != nil {
			t.Fatal(err)
		}
		if hubKind := len(crd.Spec.Names.Categories) > 0; crd.Name != definition.Name || Owned(crd) != hubKind {
			t.Errorf("%s is named %s, and Owned is %t", definition.Name, crd.Name, Owned(crd))
		}
	}
}
