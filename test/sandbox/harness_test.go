package sandbox_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/test/harness"
)

var _ = Describe("The harness", func() {
	It("runs and restarts the hub and an agent inside the test", func(ctx SpecContext) {
		fleet := harness.Start(harness.Options{Spokes: 1, Idle: []string{"hub", "spoke-1"}})
		heartbeat := &coordinationv1.Lease{}
		key := client.ObjectKey{Namespace: "spoke-1", Name: wire.AgentName}
		fleet.RunHub(nil)
		agent := fleet.RunAgent(fleet.Spokes[0], nil)
		renewal := func() (any, error) {
			err := fleet.Hub.Get(ctx, key, heartbeat)
			return heartbeat.Spec.RenewTime.DeepCopy(), err
		}
		Eventually(renewal).ShouldNot(BeNil())

		agent.Stop()
		last, err := renewal()
		Expect(err).NotTo(HaveOccurred())
		agent.Start()
		Eventually(renewal).ShouldNot(Equal(last))
	})
})
