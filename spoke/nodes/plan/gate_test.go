package plan

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/spoke/nodestate"
)

func TestGate(t *testing.T) {
	join := func(w *world) { w.node.CreationTimestamp = metav1.NewTime(epoch.Add(time.Minute)) }
	modules := func(w *world, list ...nodestate.Module) { w.modules.Modules = list }
	loaded := nodestate.Module{Namespace: "a", Name: "m", Targeted: true, Loaded: true}
	pulling := nodestate.Module{Namespace: "b", Name: "m", Targeted: true, Waiting: "pulling"}
	const mistyped = "waits for module m (no Module has this name)"

	for name, c := range map[string]struct {
		story func(*world)
		waits string
	}{
		"a running node passes":                 {story: func(*world) {}},
		"a node that joins waits":               {story: join, waits: mistyped},
		"a node that brings the taint waits":    {story: func(w *world) { w.put(gateTaint.String()) }, waits: mistyped},
		"a node that reboots waits":             {story: func(w *world) { w.settle(); w.node.Status.NodeInfo.BootID = "boot-2" }, waits: mistyped},
		"a bootID that goes missing is no boot": {story: func(w *world) { w.settle(); w.node.Status.NodeInfo.BootID = "" }},
		"a module for other nodes is no matter": {story: func(w *world) { join(w); modules(w, nodestate.Module{Name: "m"}) }},
		"every namesake must be loaded":         {story: func(w *world) { join(w); modules(w, loaded, pulling) }, waits: "waits for module b/m (pulling)"},
		"an open gate stays open on this boot":  {story: func(w *world) { join(w); modules(w, loaded); w.settle(); modules(w, pulling) }},
		"a removed taint comes back":            {story: func(w *world) { join(w); w.settle(); w.drop(gateTaint.String()) }, waits: mistyped},
		"withdrawing the policy opens it":       {story: func(w *world) { join(w); w.settle(); w.withdraw("p") }},
		"withdrawing the gate opens it":         {story: func(w *world) { join(w); w.settle(); w.policy("p", "") }},
		"a loader that is starting proves nothing": {
			story: func(w *world) { join(w); modules(w, loaded); w.loading = true },
			waits: "waits for the module loader to start",
		},
		"a condition must hold": {
			story: func(w *world) {
				join(w)
				w.policy("p", "").Gate = &spokev1.Gate{Conditions: []spokev1.GateCondition{{Type: "Ready", Status: "True"}, {Type: "Fabric", Status: "True"}}}
			},
			waits: "waits for condition Fabric=True (it is absent)",
		},
		"refused labels keep it closed": {
			story: func(w *world) {
				join(w)
				modules(w, loaded)
				w.frozen = map[Part]bool{{Source: PolicySource("p")}: true}
			},
			waits: "waits for a change that the API server refuses",
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, w := NewWithT(t), newWorld()
			w.policy("p", "").Gate = &spokev1.Gate{Modules: []string{"m"}}
			c.story(w)
			g.Expect(w.settle().Verdicts[PolicySource("p")].Findings[Gated]).To(Equal(c.waits))
			g.Expect(gateTaint.on(w.node)).To(Equal(c.waits != ""))
		})
	}
}

func TestUnclaimedGateTaintGoesAfterAGrace(t *testing.T) {
	g, w := NewWithT(t), newWorld(gateTaint.String())
	g.Expect(w.settle().Recheck).To(Equal(epoch.Add(UnclaimedGrace)))
	g.Expect(gateTaint.on(w.node)).To(BeTrue())
	w.now = epoch.Add(UnclaimedGrace)
	w.settle()
	g.Expect(w.entries()).To(BeEmpty())
}

func TestArrival(t *testing.T) {
	g, w := NewWithT(t), newWorld()
	node := func(uid types.UID, after time.Duration) corev1.Node {
		return corev1.Node{ObjectMeta: metav1.ObjectMeta{UID: uid, CreationTimestamp: metav1.NewTime(epoch.Add(after))}}
	}
	running, sameSecond, later := node("running", time.Minute), node("same second", time.Minute), node("later", time.Hour)
	joined := func(previous *Policies, present ...corev1.Node) (*Policies, []bool) {
		policies, err := Compile(w.policies, previous, present)
		g.Expect(err).NotTo(HaveOccurred())
		arrival := policies.List[0].Arrival
		return policies, []bool{arrival.precedes(&running), arrival.precedes(&sameSecond), arrival.precedes(&later)}
	}

	w.policy("p", "").Gate = &spokev1.Gate{}
	first, got := joined(nil, running)
	g.Expect(got).To(Equal([]bool{false, true, true}), "a gate added to a policy")
	_, got = joined(first, running, sameSecond, later)
	g.Expect(got).To(Equal([]bool{false, true, true}), "a later sweep")

	w.policies[0].Status.Gate = &first.List[0].Arrival.GateStatus
	_, got = joined(nil, running, sameSecond, later)
	g.Expect(got).To(Equal([]bool{false, false, true}), "a restart")

	w.policy("p", "a=1").Gate = &spokev1.Gate{}
	_, got = joined(first, running, sameSecond, later)
	g.Expect(got).To(Equal([]bool{false, false, false}), "a new selector")
}
