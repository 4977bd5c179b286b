package nodes_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/spoke/nodes/plan"
)

var _ = Describe("The gate", func() {
	var w *writer
	BeforeEach(func() { w = runWriter() })

	install := func(modules ...string) *spokev1.NodePolicy {
		GinkgoHelper()
		spec := fastNetwork()
		spec.Taints, spec.Gate = nil, &spokev1.Gate{Modules: modules, Conditions: []spokev1.GateCondition{{Type: "Ready"}}, Timeout: "10m"}
		policy := createPolicy("gate", spec)
		Eventually(get(site, policy)).Should(beApplied())
		return policy
	}

	It("never lets a joining node be without both the taint and its labels, or open before its module", func() {
		policy, versions := install(driver), history()
		node := create(site, newNode("node", gateTaint))
		Eventually(get(site, policy)).Should(haveCondition("Ready", "Unknown", "GateClosed", "node: waits for module drivers/driver (its worker)"))
		w.load(node.Name, node.Status.NodeInfo.BootID)
		Eventually(versions).Should(ContainElement(haveTaints()))
		Expect(versions()).To(HaveEach(Or(haveTaints(gateTaint), And(haveLabel(wantsDriver, "fast"), haveLabel(driverLabel, "")))))
		Eventually(get(site, policy)).Should(beApplied())
	})

	It("stays closed while the API server refuses a joining node's labels", func() {
		lift := forbid(site, `"example.com/network" in object.metadata.?labels.orValue({})`, func(node *corev1.Node) {
			node.Labels = map[string]string{wantsDriver: ""}
		})
		policy := install()
		node := create(site, newNode("node", gateTaint))
		Eventually(get(site, policy)).Should(haveCondition("Ready", "False", "WriteRefused"))
		Expect(get(site, node)()).To(haveTaints(gateTaint))
		lift()
		Eventually(get(site, node)).Should(And(haveTaints(), haveLabel(wantsDriver, "fast")))
	})

	It("closes none of 50 running nodes, even if it is mistyped", func() {
		nodes := createNodes(50)
		create(site, &spokev1.NodeRegistration{ObjectMeta: metav1.ObjectMeta{Name: "last"}, Spec: spokev1.NodeRegistrationSpec{NodeName: nodes[49].Name}})
		Eventually(get(site, nodes[49])).Should(haveLabel("karpenter.sh/initialized", "true"))
		versions := history()
		policy := install("mistyped")
		w.Stop()
		w.Start()

		// Creation times are in whole seconds, and after a restart all of the gate's first second counts as running.
		Eventually(time.Now).Should(BeTemporally(">", time.Now().Truncate(time.Second).Add(time.Second)))
		late := create(site, newNode("late"))
		Eventually(get(site, late)).Should(haveTaints(gateTaint))
		Eventually(get(site, policy)).Should(haveCondition("Ready", "Unknown", "GateClosed", "late: waits for module mistyped (no Module has this name)"))
		Expect(versions()).To(HaveEach(Or(HaveField("Name", "late"), haveTaints())))
	})

	It("closes when the bootID changes though Ready never flips, and opens when the module is loaded again", func() {
		node := create(site, newNode("node"))
		w.load(node.Name, node.Status.NodeInfo.BootID)
		Eventually(get(site, node)).Should(haveLabel(driverLabel, ""))
		install(driver)

		patchStatus(site, node, `{"nodeInfo":{"bootID":"second"}}`)
		Eventually(get(site, node)).Should(And(haveTaints(gateTaint), lackLabel(driverLabel)))
		w.load(node.Name, "second")
		Eventually(get(site, node)).Should(And(haveTaints(), haveLabel(driverLabel, "")))
	})

	It("names a stuck node and what it waits for, and strands none when it is withdrawn", func() {
		policy := install(driver)
		node := newNode("node")
		node.Status.Conditions[0].Status = corev1.ConditionFalse
		create(site, node)
		Eventually(get(site, policy)).Should(haveCondition("Ready", "Unknown", "GateClosed"))
		w.clock.Step(10 * time.Minute)
		Eventually(get(site, policy)).Should(And(
			haveCondition("Ready", "False", "GateTimeout", "node: waits for module drivers/driver", "condition Ready=True (it is False)"),
			HaveField("Status.Nodes", HaveKeyWithValue("stuck", int32(1)))))

		remove(site, policy)
		Expect(get(site, node)()).To(haveTaints())

		By("releasing a node whose kubelet still brings the taint")
		late := create(site, newNode("late", gateTaint))
		Eventually(func() (*corev1.Node, error) {
			w.clock.Step(plan.UnclaimedGrace)
			return get(site, late)()
		}).Should(haveTaints())
	})
})
