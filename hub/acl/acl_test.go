package acl

import (
	"testing"

	. "github.com/onsi/gomega"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/kind"
)

func compile(rules string) (kind.Renderer, error) {
	policy := &hubv1.AclPolicy{}
	policy.Name, policy.Spec.Consul = "keys", &spokev1.ConsulPolicy{Rules: rules}
	return Policy().Compile(kind.Input{Object: policy})
}

func TestWhatHoldsForEveryClusterStallsTheObject(t *testing.T) {
	for rules, message := range map[string]string{
		`key "${CLUSTER_NAME}" {`: "spec.consul.rules: At 1:",
		`{"\u0061cl": "write"}`:   "needs privileged: true",
	} {
		_, err := compile(rules)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(message)))
	}
}

func TestAClusterWhoseNameGrantsRootGetsNothing(t *testing.T) {
	g := NewWithT(t)
	render, err := compile(`"${CLUSTER_NAME}" = "write"`)
	g.Expect(err).NotTo(HaveOccurred())

	_, err = render(&fleet.Cluster{Name: "acl"})
	g.Expect(err).To(HaveField("Reason", "NotPrivileged"))

	bundle, err := render(&fleet.Cluster{Name: "east"})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(render(&fleet.Cluster{Name: "west"})).To(BeIdenticalTo(bundle), "clusters share one encoding")
}
