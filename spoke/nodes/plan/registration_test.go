package plan

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

func TestRegistration(t *testing.T) {
	const (
		rack, gpu, startup      = "label a=4", "taint gpu:NoSchedule", "taint start:NoSchedule"
		registered, initialized = "label karpenter.sh/registered=true", "label karpenter.sh/initialized=true"
		unregistered            = "taint karpenter.sh/unregistered:NoExecute"
	)
	started := func(w *world) { w.settle(); w.drop(startup) }
	for name, c := range map[string]struct {
		story  func(*world, *Candidate)
		want   []string
		reason string
	}{
		"copies, and waits for startup taints": {
			story: func(*world, *Candidate) {},
			want:  []string{rack, registered, gpu, startup}, reason: ReasonStartupTaints,
		},
		"uses the upstream labels": {
			story: func(_ *world, c *Candidate) {
				c.Spec = spokev1.NodeRegistrationSpec{NodePool: "p", NodeClass: "c", Provisioner: "v"}
			},
			want:   []string{"label karpenter-ibm.sh/ibmnodeclass=c", "label karpenter.sh/nodepool=p", "label provisioner=v", registered, initialized},
			reason: ReasonInitialized,
		},
		"waits for Ready": {
			story: func(w *world, _ *Candidate) { started(w); w.node.Status.Conditions = nil },
			want:  []string{rack, registered, gpu}, reason: ReasonNodeNotReady,
		},
		"waits for the gate": {
			story: func(w *world, _ *Candidate) {
				started(w)
				w.put(gateTaint.String())
				w.policy("p", "").Gate = &spokev1.Gate{Modules: []string{"m"}}
			},
			want: []string{rack, registered, gpu, gateTaint.String()}, reason: ReasonStartupTaints,
		},
		"stays initialized": {
			story: func(w *world, _ *Candidate) {
				started(w)
				w.settle()
				w.node.Status.Conditions[0].Status = corev1.ConditionFalse
			},
			want: []string{rack, registered, initialized, gpu}, reason: ReasonInitialized,
		},
		"copies only once": {
			story: func(w *world, _ *Candidate) { started(w); w.drop(gpu); w.put("label a=5") },
			want:  []string{"label a=5", registered, initialized}, reason: ReasonInitialized,
		},
		"copies an edit, but not the startup taints again": {
			story: func(w *world, c *Candidate) { started(w); c.Spec.Labels = spokev1.Labels{"b": "1"} },
			want:  []string{"label b=1", registered, initialized, gpu}, reason: ReasonInitialized,
		},
		"takes back what is still as it set it": {
			story: func(w *world, c *Candidate) { w.settle(); w.put("label a=5"); c.DeletionTimestamp = &metav1.Time{} },
			want:  []string{"label a=5"},
		},
		"honours do-not-sync-taints": {
			story: func(w *world, _ *Candidate) { w.put("label karpenter.sh/do-not-sync-taints=true") },
			want:  []string{rack, "label karpenter.sh/do-not-sync-taints=true", registered, initialized}, reason: ReasonInitialized,
		},
		"is not registered while its taints are refused": {
			story: func(w *world, c *Candidate) { w.frozen = map[Part]bool{{Source: c.source(), Taints: true}: true} },
			want:  []string{rack, unregistered}, reason: ReasonRegistering,
		},
		"leaves two matching nodes alone": {
			story: func(_ *world, c *Candidate) { c.Matches = []string{"m", "n"} },
			want:  []string{unregistered}, reason: ReasonMultipleNodes,
		},
		"takes nothing away when a second match appears": {
			story: func(w *world, c *Candidate) { w.settle(); c.Matches = []string{"m", "n"} },
			want:  []string{rack, registered, gpu, startup}, reason: ReasonMultipleNodes,
		},
		"does not take another machine by its name": {
			story: func(w *world, c *Candidate) { c.Spec.ProviderID, w.node.Spec.ProviderID = "metal://1", "metal://2" },
			want:  []string{unregistered}, reason: ReasonProviderIDMismatch,
		},
		"does not take a node from a newer registration": {
			story: func(w *world, c *Candidate) {
				w.registrations = nil
				newer := *w.register("newer", spokev1.NodeRegistrationSpec{})
				w.settle()
				w.registrations = []Candidate{*c, newer}
			},
			want: []string{registered, initialized}, reason: ReasonAlreadyRegistered,
		},
		"leaves Karpenter's node to it": {
			story: func(w *world, _ *Candidate) {
				w.node.OwnerReferences = []metav1.OwnerReference{{APIVersion: "karpenter.sh/v1", Kind: "NodeClaim"}}
			},
			want: []string{unregistered}, reason: ReasonOwnedByKarpenter,
		},
		"removes nothing when Karpenter takes over": {
			story: func(w *world, _ *Candidate) { w.settle(); w.node.Finalizers = []string{"karpenter.sh/termination"} },
			want:  []string{rack, registered, gpu, startup}, reason: ReasonOwnedByKarpenter,
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, w := NewWithT(t), newWorld(unregistered)
			c.story(w, w.register("r", spokev1.NodeRegistrationSpec{Labels: spokev1.Labels{"a": "4"}, Taints: taints(gpu), StartupTaints: taints(startup)}))
			g.Expect(w.settle().Verdicts[RegistrationSource("r")].Registration.Reason).To(Equal(c.reason))
			g.Expect(w.entries()).To(ConsistOf(c.want))
		})
	}
}
