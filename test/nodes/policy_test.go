package nodes_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/test/harness"
)

func fastNetwork() spokev1.NodePolicySpec {
	return spokev1.NodePolicySpec{
		NodeSelector: &spokev1.NodeSelector{MatchLabels: spokev1.Labels{"node-role.kubernetes.io/worker": ""}},
		Labels:       spokev1.Labels{wantsDriver: "fast"},
		Annotations:  spokev1.Annotations{"example.com/owner": "platform"},
		Taints:       []spokev1.Taint{{Key: "fast", Effect: corev1.TaintEffectPreferNoSchedule}},
	}
}

const fastTaint = "fast:PreferNoSchedule"

// forbid makes the API server refuse updates of nodes for which a CEL expression holds, as it does for violation.
// It returns what lifts the ban.
func forbid(cluster *harness.Cluster, expression string, violation func(*corev1.Node)) (lift func()) {
	GinkgoHelper()
	meta := metav1.ObjectMeta{Name: "site-rules"}
	create(cluster, &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
			RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Update},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"nodes"}},
			},
		}}},
		Validations: []admissionv1.Validation{{Expression: "!(" + expression + ")", Message: "not on this site"}},
	}})
	binding := create(cluster, &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: meta.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}})
	probe := newNode("probe")
	probe.Labels = nil
	create(cluster, probe)
	violation(probe)
	probe.ResourceVersion = ""
	try := func() error { return cluster.Update(ctx, probe.DeepCopy(), client.DryRunAll) }
	Eventually(try).Should(MatchError(ContainSubstring("not on this site")))
	lift = func() {
		remove(cluster, binding)
		Eventually(try).Should(Succeed())
	}
	DeferCleanup(lift)
	return lift
}

func forbidFastTaint(cluster *harness.Cluster) (lift func()) {
	GinkgoHelper()
	return forbid(cluster, `object.spec.?taints.orValue([]).exists(t, t.key == "fast")`, func(node *corev1.Node) {
		node.Spec.Taints = newNode("", fastTaint).Spec.Taints
	})
}

var _ = Describe("A node policy", func() {
	var w *writer
	BeforeEach(func() { w = runWriter() })

	It("keeps its keys, and withdraws them when the match or the policy ends", func() {
		nodes := createNodes(2)
		edit(site, nodes[0], func(n *corev1.Node) { n.Annotations = map[string]string{"example.com/owner": "platform"} })
		policy := createPolicy("fast", fastNetwork())
		Eventually(get(site, policy)).Should(And(beApplied(), HaveField("Status.Nodes", HaveKeyWithValue("ready", int32(2)))))

		edit(site, nodes[0], func(n *corev1.Node) { n.Labels[wantsDriver], n.Spec.Taints = "slow", nil })
		Eventually(get(site, nodes[0])).Should(And(haveLabel(wantsDriver, "fast"), haveTaints(fastTaint)))

		edit(site, nodes[1], func(n *corev1.Node) { delete(n.Labels, "node-role.kubernetes.io/worker") })
		Eventually(get(site, nodes[1])).Should(And(lackLabel(wantsDriver), haveTaints(), HaveField("Annotations", BeEmpty())))
		Eventually(get(site, policy)).Should(HaveField("Status.Nodes", HaveKeyWithValue("targeted", int32(1))))

		remove(site, policy)
		Expect(get(site, nodes[0])()).To(And(lackLabel(wantsDriver), haveTaints(),
			HaveField("Annotations", Equal(map[string]string{"example.com/owner": "platform"}))))
	})

	It("writes each node once, nothing after a restart, and does no work for a kubelet's routine update", func() {
		nodes := createNodes(10)
		spec := fastNetwork()
		spec.Gate = &spokev1.Gate{Modules: []string{driver}}
		Eventually(get(site, createPolicy("fast", spec))).Should(beApplied())
		Expect(w.nodeWrites.Load()).To(BeEquivalentTo(len(nodes)))

		w.Stop()
		plans, writes := w.plans.Load(), w.otherWrites.Load()
		w.Start()
		Eventually(w.plans.Load).Should(BeNumerically(">=", plans+int32(len(nodes))))
		Consistently(w.otherWrites.Load).Should(Equal(writes))
		Expect(w.nodeWrites.Load()).To(BeEquivalentTo(len(nodes)))

		plans = w.plans.Load()
		for _, node := range nodes {
			patchStatus(site, node, fmt.Sprintf(`{"conditions":[{"type":"Ready","lastHeartbeatTime":%q}],"images":[{"names":["new"]}]}`,
				time.Now().Add(time.Minute).Format(time.RFC3339)))
		}
		// Events come in order, so once this one has been planned, the updates before it have been seen.
		edit(site, nodes[0], func(n *corev1.Node) { n.Labels["other"] = "" })
		Eventually(w.plans.Load).Should(BeNumerically(">", plans))
		Consistently(w.plans.Load, "300ms").Should(Equal(plans + 1))
	})

	It("does not bring back a taint that its owner removed between the read and the write", func() {
		node := create(site, newNode("node", "theirs:NoSchedule"))
		Eventually(w.plans.Load).ShouldNot(BeZero())
		w.beforeNodeWrite.Store(new(func() {
			defer GinkgoRecover()
			edit(site, node, func(n *corev1.Node) { n.Spec.Taints = nil })
		}))
		Eventually(get(site, createPolicy("fast", fastNetwork()))).Should(beApplied())
		Expect(get(site, node)()).To(haveTaints(fastTaint))
		Expect(w.nodeWrites.Load()).To(BeEquivalentTo(2))
	})

	It("writes again after losing the race to a kubelet's routine update", func() {
		node := create(site, newNode("node"))
		Eventually(w.plans.Load).ShouldNot(BeZero())
		w.beforeNodeWrite.Store(new(func() {
			defer GinkgoRecover()
			patchStatus(site, node, `{"images":[{"names":["new"]}]}`)
		}))
		Eventually(get(site, createPolicy("fast", fastNetwork()))).Should(beApplied())
		Expect(w.nodeWrites.Load()).To(BeEquivalentTo(2))
	})

	It("lands what the API server allows, blames only the policy that it refuses, and recovers", func() {
		lift := forbidFastTaint(site)
		node := create(site, newNode("node"))
		refused := createPolicy("fast", fastNetwork())
		other := createPolicy("other", spokev1.NodePolicySpec{Taints: []spokev1.Taint{{Key: "other", Effect: corev1.TaintEffectNoSchedule}}})
		Eventually(get(site, refused)).Should(haveCondition("Ready", "False", "WriteRefused", "node: ", "not on this site"))
		Eventually(get(site, other)).Should(beApplied())
		Expect(get(site, node)()).To(And(haveLabel(wantsDriver, "fast"), haveTaints("other:NoSchedule")))

		lift()
		Eventually(get(site, refused)).Should(beApplied())
		Expect(get(site, node)()).To(haveTaints(fastTaint, "other:NoSchedule"))
	})

	It("holds its finalizer, and says why, while a node cannot be cleaned", func() {
		node := create(site, newNode("node"))
		policy := createPolicy("fast", fastNetwork())
		Eventually(get(site, policy)).Should(beApplied())
		w.broken.Store(true)
		Expect(site.Delete(ctx, policy)).To(Succeed())
		Eventually(get(site, policy)).Should(haveCondition("Ready", "Unknown", "WriteFailed", "the network is down"))
		w.broken.Store(false)
		remove(site, policy)
		Expect(get(site, node)()).To(lackLabel(wantsDriver))
	})

	It("is withdrawn even if it vanishes while the agent is down", func() {
		node := create(site, newNode("node"))
		policy := createPolicy("fast", fastNetwork())
		Eventually(get(site, policy)).Should(beApplied())
		w.Stop()
		edit(site, policy, func(p *spokev1.NodePolicy) { p.Finalizers = nil })
		remove(site, policy)
		w.Start()
		Eventually(get(site, node)).Should(And(lackLabel(wantsDriver), haveTaints()))
	})

	It("reports a conflict with another policy, and takes over when that one goes", func() {
		node := create(site, newNode("node"))
		first := createPolicy("z-first", fastNetwork())
		Eventually(get(site, first)).Should(beApplied())
		second := createPolicy("a-second", spokev1.NodePolicySpec{Labels: spokev1.Labels{wantsDriver: "slow"}})
		Eventually(get(site, second)).Should(haveCondition("Ready", "False", "Conflict", `is "fast", set by NodePolicy/z-first`))
		remove(site, first)
		Eventually(get(site, second)).Should(beApplied())
		Expect(get(site, node)()).To(haveLabel(wantsDriver, "slow"))
	})

	It("does not flap when its label would flip its selector", func() {
		node := create(site, newNode("node"))
		Eventually(get(site, createPolicy("flip", spokev1.NodePolicySpec{
			NodeSelector: &spokev1.NodeSelector{MatchExpressions: []spokev1.Requirement{{Key: "tier", Operator: metav1.LabelSelectorOpDoesNotExist}}},
			Labels:       spokev1.Labels{"tier": "default"},
		}))).Should(beApplied())
		Eventually(get(site, node)).Should(haveLabel("tier", "default"))
		Consistently(w.nodeWrites.Load, "300ms").Should(BeEquivalentTo(1))
	})

	Describe("with a NoExecute taint", func() {
		evicting := spokev1.NodePolicySpec{Taints: []spokev1.Taint{{Key: "drain", Effect: corev1.TaintEffectNoExecute}}}

		It("is refused for most of the nodes until it says that it is meant", func() {
			createNodes(4)
			Eventually(w.plans.Load).Should(BeNumerically(">=", 4))
			policy := createPolicy("drain", evicting)
			Eventually(get(site, policy)).Should(haveCondition("Ready", "False", "MassEvictionRefused", "4 of 4 running nodes", "allowMassEviction"))
			Expect(w.nodeWrites.Load()).To(BeZero())

			edit(site, policy, func(p *spokev1.NodePolicy) { p.Spec.AllowMassEviction = true })
			Eventually(get(site, policy)).Should(beApplied())
			Expect(listNodes()).To(HaveEach(haveTaints("drain:NoExecute")))
		})

		It("stops at half when every node is labelled to match, also after a restart", func() {
			nodes := createNodes(6)
			spec := evicting
			spec.NodeSelector = &spokev1.NodeSelector{MatchLabels: spokev1.Labels{"drain": ""}}
			policy := createPolicy("drain", spec)
			Eventually(get(site, policy)).Should(beApplied())
			for i, node := range nodes {
				edit(site, node, func(n *corev1.Node) { n.Labels["drain"] = "" })
				if i < 3 {
					Eventually(get(site, node)).Should(haveTaints("drain:NoExecute"))
				}
			}
			Eventually(get(site, policy)).Should(haveCondition("Ready", "False", "MassEvictionRefused", "6 of 6"))
			w.Stop()
			w.clock.Step(time.Hour)
			plans := w.plans.Load()
			w.Start()
			Eventually(w.plans.Load).Should(BeNumerically(">=", plans+12))
			Consistently(func() ([]corev1.Node, error) {
				all, err := listNodes()
				return all[min(3, len(all)):], err
			}).Should(HaveEach(haveTaints()))
		})
	})
})
