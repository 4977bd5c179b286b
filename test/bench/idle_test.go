//go:build bench

package bench_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"muster.dev/muster/test/bench"
	"muster.dev/muster/test/harness"
)

var _ = It("idle: 20 seconds of a converged fleet with the examples", func() {
	fleet := harness.Start(harness.Options{Spokes: 1, Nodes: 3, Consul: true, LeaderElection: true})
	spoke := fleet.Spokes[0]
	for _, example := range []string{"module", "node-policy", "managed-resource", "acl-kubernetes", "acl-consul"} {
		Expect(fleet.Hub.Kubectl("apply", "--filename", harness.Path("manifests/examples/"+example+".yaml"))).Error().To(Succeed())
	}
	Expect(fleet.Hub.Kubectl("wait", "fleet", "--all", "--for=condition=Ready", "--timeout=2m")).Error().To(Succeed())

	// Leases are heartbeats and leader election. What the API servers ask of themselves shows in the floor.
	counted := func(r harness.Request) bool { return r.Verb != "WATCH" && r.Resource != "leases" }
	idle := func() bench.Sample {
		onHub, onSpoke := fleet.Hub.Requests(), spoke.Requests()
		time.Sleep(20 * time.Second)
		return bench.Sample{
			bench.Count("hub requests", fleet.Hub.Requests().Since(onHub).Where(counted).Total()),
			bench.Count("spoke requests", spoke.Requests().Since(onSpoke).Where(counted).Total()),
		}
	}
	bench.Compare(
		bench.Contender{Name: "Muster", Run: func() bench.Sample {
			time.Sleep(5 * time.Second) // a restart reads everything once
			hub, agent := bench.Watch(fleet, "hub"), bench.Watch(fleet, spoke.Name)
			return append(idle(), bench.Seconds("hub CPU", hub.CPU()), bench.Seconds("agent CPU", agent.CPU()),
				bench.Bytes("hub peak memory", hub.PeakMemory()), bench.Bytes("agent peak memory", agent.PeakMemory()))
		}},
		bench.Contender{Name: "floor (Muster stopped)", Run: func() bench.Sample {
			for _, name := range []string{"hub", spoke.Name} {
				fleet.Stop(name)
				defer fleet.Start(name)
			}
			return idle()
		}},
	)
})
