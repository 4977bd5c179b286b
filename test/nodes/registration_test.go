package nodes_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

const unregisteredTaint = "karpenter.sh/unregistered:NoExecute"

func machine(name, providerID string) *corev1.Node {
	node := newNode(name, unregisteredTaint)
	node.Spec.ProviderID = providerID
	return node
}

var _ = Describe("A node registration", func() {
	const providerID = "metal://rack4/gpu1"
	var (
		w            *writer
		registration *spokev1.NodeRegistration
	)
	BeforeEach(func() {
		w = runWriter()
		registration = create(site, &spokev1.NodeRegistration{ObjectMeta: metav1.ObjectMeta{Name: "gpu1"}, Spec: spokev1.NodeRegistrationSpec{
			ProviderID: providerID, NodePool: "gpu", Labels: spokev1.Labels{"rack": "4"}, Timeout: "10m",
			Taints:        []spokev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}},
			StartupTaints: []spokev1.Taint{{Key: "cni", Effect: corev1.TaintEffectNoSchedule}},
		}})
		Eventually(get(site, registration)).Should(haveCondition("Registered", "Unknown", "NodeNotFound", providerID))
	})

	It("takes a node through registration and initialization, and takes back what it set", func() {
		node := machine("node", providerID)
		node.Status.Conditions[0].Status = corev1.ConditionFalse
		create(site, node)
		Eventually(get(site, registration)).Should(And(HaveField("Status.NodeName", "node"),
			haveCondition("Registered", "True", "Registered"), haveCondition("Initialized", "Unknown", "NodeNotReady")))
		Expect(get(site, node)()).To(And(haveTaints("gpu:NoSchedule", "cni:NoSchedule"), haveLabel("rack", "4"),
			haveLabel("karpenter.sh/nodepool", "gpu"), haveLabel("karpenter.sh/registered", "true"), lackLabel("karpenter.sh/initialized")))
		Expect(w.nodeWrites.Load()).To(BeEquivalentTo(1))

		patchStatus(site, node, `{"conditions":[{"type":"Ready","status":"True"}]}`)
		Eventually(get(site, registration)).Should(haveCondition("Initialized", "Unknown", "StartupTaintsExist", "cni:NoSchedule"))
		edit(site, node, func(n *corev1.Node) { n.Spec.Taints, n.Labels["rack"] = newNode("", "gpu:NoSchedule").Spec.Taints, "5" })
		Eventually(get(site, registration)).Should(And(haveCondition("Ready", "True", "Initialized"), HaveField("Status.Deadline", BeNil())))
		Expect(get(site, node)()).To(And(haveTaints("gpu:NoSchedule"), haveLabel("rack", "5"), haveLabel("karpenter.sh/initialized", "true")))

		remove(site, registration)
		Expect(get(site, node)()).To(And(haveTaints(), haveLabel("rack", "5"), lackLabel("karpenter.sh/nodepool"),
			lackLabel("karpenter.sh/registered"), lackLabel("karpenter.sh/initialized"), HaveField("Annotations", BeEmpty())))
	})

	It("times out at each step, and still takes a late node", func() {
		w.clock.Step(10 * time.Minute)
		Eventually(get(site, registration)).Should(And(
			haveCondition("Registered", "False", "RegistrationTimeout"), haveCondition("Ready", "False", "RegistrationTimeout")))
		node := create(site, machine("node", ""))
		edit(site, node, func(n *corev1.Node) { n.Spec.ProviderID = providerID })
		Eventually(get(site, registration)).Should(haveCondition("Ready", "Unknown", "StartupTaintsExist"))
		w.clock.Step(10 * time.Minute)
		Eventually(get(site, registration)).Should(haveCondition("Initialized", "False", "InitializationTimeout", "cni:NoSchedule"))
		remove(site, node)
		Eventually(get(site, registration)).Should(And(haveCondition("Ready", "Unknown", "NodeNotFound"), HaveField("Status.NodeName", "")))
	})

	It("touches neither of two matching nodes, until one goes", func() {
		w.Stop()
		first, second := create(site, machine("first", providerID)), create(site, machine("second", providerID))
		w.Start()
		Eventually(get(site, registration)).Should(haveCondition("Registered", "False", "MultipleNodesFound", "first, second"))
		Expect(w.nodeWrites.Load()).To(BeZero())
		remove(site, first)
		Eventually(get(site, second)).Should(haveLabel("karpenter.sh/registered", "true"))
	})

	It("moves from a node of its name to the one with its provider ID", func() {
		named := create(site, machine("named", ""))
		edit(site, registration, func(r *spokev1.NodeRegistration) { r.Spec.NodeName = "named" })
		Eventually(get(site, registration)).Should(HaveField("Status.NodeName", "named"))
		create(site, machine("real", providerID))
		Eventually(get(site, registration)).Should(HaveField("Status.NodeName", "real"))
		Eventually(get(site, named)).Should(And(lackLabel("rack"), haveTaints()))
	})

	It("leaves a node that Karpenter owns", func() {
		node := machine("node", providerID)
		node.OwnerReferences = []metav1.OwnerReference{{APIVersion: "karpenter.sh/v1", Kind: "NodeClaim", Name: "claim", UID: "1"}}
		create(site, node)
		Eventually(get(site, registration)).Should(haveCondition("Registered", "False", "OwnedByKarpenter"))
		remove(site, registration)
		Expect(w.nodeWrites.Load()).To(BeZero())
	})

	It("does not call a node registered while the write fails", func() {
		w.broken.Store(true)
		create(site, machine("node", providerID))
		Eventually(get(site, registration)).Should(And(
			haveCondition("Ready", "Unknown", "WriteFailed"), haveCondition("Registered", "Unknown", "Registering")))
		w.broken.Store(false)
		Eventually(get(site, registration)).Should(haveCondition("Registered", "True", "Registered"))
	})
})
