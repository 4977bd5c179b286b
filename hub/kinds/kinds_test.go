package kinds

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/images"
	"muster.dev/muster/hub/kind"
	"muster.dev/muster/hub/render"
	"muster.dev/muster/internal/documents"
)

// A changed revision starts a rollout when a hub is upgraded, and changed content rewrites every work.
// Change these only on purpose, and say so in the changelog.
var pinned = map[string]string{
	"aclbinding.on-call":          "a1638585b0 98eb3b0c4c4449782400",
	"aclbinding.web":              "8f8b55132b c138b13a618ac2023c72",
	"aclpolicy.read-pods":         "1b3e6c347c 6bdd5c84438a699e9f15",
	"aclpolicy.web-keys":          "d78dddf59d 86f57d9c7413d5d05d71",
	"aclrole.on-call":             "02336d20bf 852f81bfbbdea4a31907",
	"aclrole.web":                 "c841376766 8c2415dd85c9d9d34898",
	"authmethod.workloads":        "67a0d2661d 693adfd41860d181f8a7",
	"gpu-driver":                  "64ff42d989 d520be8d5ece21e9aa2c",
	"managedresource.site-config": "cd8f46b428 1cb4811eed96c5aae715",
	"nic-driver":                  "0b78a26305 4ed2b985df8c744662fe",
	"nodepolicy.control-plane":    "622630aca6 6e5139e9b97c38a83af1",
	"nodepolicy.fast-network":     "7118f5e618 c1edb2e7488c25987c2a",
	"noderegistration.rack4-gpu1": "c27ecf6f0e e803b964211a78b72626",
}

func TestExamplesRenderAsReleased(t *testing.T) {
	g, all, got := NewWithT(t), All(images.Records{}), map[string]string{}
	cluster := &fleet.Cluster{
		Name: "spoke-1", Applier: fleet.Agent, Labels: map[string]string{"site": "lab"},
		Report: wire.Report{Kernels: []wire.Kernel{{Release: "6.1.0-18-amd64"}}},
	}
	examples, _ := filepath.Glob("../../manifests/examples/*.yaml")
	for _, example := range examples {
		file, err := os.Open(example)
		g.Expect(err).NotTo(HaveOccurred())
		t.Cleanup(func() { file.Close() })
		for document, err := range new(documents.Reader).Read(file) {
			g.Expect(err).NotTo(HaveOccurred())
			object := document.Object
			k := all[slices.IndexFunc(all, func(k *kind.Kind) bool { return k.GVK == object.GroupVersionKind() })]
			g.Expect(render.Admit(object)).To(Succeed(), example)
			payload, err := render.PayloadOf(object)
			g.Expect(err).NotTo(HaveOccurred())
			revision, err := render.NewRevision(k, object.GetName(), payload, nil)
			g.Expect(err).NotTo(HaveOccurred(), example)
			rendered, err := revision.Render(cluster)
			g.Expect(err).NotTo(HaveOccurred(), example)
			got[render.WorkName(k, object.GetName(), 0)] = revision.ID + " " + rendered.Content
		}
	}
	g.Expect(got).To(Equal(pinned))
}
