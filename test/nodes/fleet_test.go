package nodes_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/test/harness"
)

// applyExample applies one of the shipped examples to the hub, for the length of the spec.
func applyExample(name string) {
	GinkgoHelper()
	path := harness.Path("manifests/examples/" + name + ".yaml")
	Expect(fleet.Hub.Kubectl("apply", "--filename", path)).Error().To(Succeed())
	DeferCleanup(func() {
		Expect(fleet.Hub.Kubectl("delete", "--filename", path, "--ignore-not-found", "--timeout=1m")).Error().To(Succeed())
	})
}

func haveProblem(reason string, message ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{HaveField("State", hubv1.StateDegraded), HaveField("Reason", reason)}
	for _, part := range message {
		matchers = append(matchers, HaveField("Message", ContainSubstring(part)))
	}
	return HaveField("Status.Problems", ContainElement(SatisfyAll(matchers...)))
}

func haveTotal(name string, nodes int32) types.GomegaMatcher {
	return HaveField("Status.Nodes", HaveKeyWithValue(name, nodes))
}

var _ = Describe("From the hub, through the built programs,", func() {
	const networkTaint = wantsDriver + "=fast:PreferNoSchedule"
	var spoke *harness.Cluster
	fastNetworkExample := &hubv1.NodePolicy{ObjectMeta: metav1.ObjectMeta{Name: "fast-network"}}
	BeforeEach(func() {
		spoke = fleet.Spokes[0]
		fleet.Start(site.Name)
	})

	It("a policy sums up nodes across clusters, names a stuck one, and lifts the control plane's taint live", func() {
		create(site, newNode("elsewhere"))
		controlPlane := newNode("control-plane")
		controlPlane.Labels = map[string]string{"example.com/role": "control-plane"}
		worker := create(spoke, newNode("worker"))
		create(spoke, controlPlane)
		applyExample("node-policy")
		Eventually(get(fleet.Hub, fastNetworkExample)).Should(And(HaveField("Status.NumberReady", int32(2)), haveTotal("ready", 2), haveTotal("gated", 0)))
		Expect(get(spoke, worker)()).To(And(haveLabel(wantsDriver, "fast"), haveTaints(networkTaint)))

		Eventually(get(spoke, controlPlane)).Should(haveTaints("node-role.kubernetes.io/control-plane:NoSchedule"))
		Expect(fleet.Hub.Kubectl("patch", "nodepolicy", "control-plane", "--type=merge", `--patch={"spec":{"controlPlane":{"allowScheduling":true}}}`)).Error().To(Succeed())
		Eventually(get(spoke, controlPlane)).Should(And(haveTaints(), haveLabel("node-role.kubernetes.io/control-plane", "")))

		late := create(spoke, newNode("late", gateTaint))
		edit(fleet.Hub, fastNetworkExample, func(p *hubv1.NodePolicy) { p.Spec.Gate.Timeout = "1s" })
		Eventually(get(fleet.Hub, fastNetworkExample)).Should(And(
			haveProblem("GateTimeout", "late: waits for module nic-driver"), haveTotal("targeted", 3), haveTotal("stuck", 1)))

		remove(fleet.Hub, fastNetworkExample.DeepCopy())
		Expect(get(spoke, late)()).To(And(haveTaints(), lackLabel(wantsDriver)))
	})

	It("a refused taint and a foreign value show, while the labels land", func() {
		forbidFastTaint(spoke)
		node, foreign := create(spoke, newNode("node")), newNode("foreign")
		foreign.Labels[wantsDriver] = "slow"
		create(site, foreign)
		policy := create(fleet.Hub, &hubv1.NodePolicy{ObjectMeta: metav1.ObjectMeta{Name: "fast"}, Spec: hubv1.NodePolicySpec{
			Targeting: hubv1.Targeting{ClusterSelector: &metav1.LabelSelector{}}, NodePolicySpec: fastNetwork(),
		}})
		Eventually(get(fleet.Hub, policy)).Should(And(haveProblem("WriteRefused", "not on this site"), haveProblem("Conflict", "foreign: ", `"slow"`)))
		Expect(get(spoke, node)()).To(And(haveLabel(wantsDriver, "fast"), haveTaints()))
	})

	It("the gate follows the real module loader through a join and a reboot, with the hub down", func() {
		const ready = "kmm.node.kubernetes.io/drivers.nic-driver.ready"
		create(spoke, newNode("first"))
		create(site, newNode("first"))
		applyExample("module")
		applyExample("node-policy")
		Expect(fleet.Hub.Kubectl("wait", "fleet", "--all", "--for=condition=Ready", "--timeout=1m")).Error().To(Succeed())

		fleet.Stop("hub-apiserver")
		DeferCleanup(fleet.Start, "hub-apiserver")
		versions := history()
		node := create(site, newNode("late", gateTaint, "theirs:NoSchedule"))
		open := And(haveTaints(networkTaint, "theirs:NoSchedule"), haveLabel(ready, ""))
		closed := haveTaints(gateTaint, networkTaint, "theirs:NoSchedule")
		Eventually(versions).Should(ContainElement(open))

		before := len(versions())
		patchStatus(site, node, `{"nodeInfo":{"bootID":"second"}}`)
		Eventually(func() []*corev1.Node { return versions()[before:] }).Should(ContainElement(And(closed, lackLabel(ready))))
		Eventually(get(site, node)).Should(open)
	})

	It("a registration's progress reaches the printer columns", func() {
		row := func() (string, error) {
			return fleet.Hub.Kubectl("get", "noderegistration", "rack4-gpu1", "--no-headers")
		}
		applyExample("node-registration")
		Eventually(row).Should(MatchRegexp(`spoke-1 +Unknown +Unknown +NodeNotFound +\d{4}-`))

		node := create(spoke, machine("gpu1", "metal://rack4/gpu1"))
		Eventually(row).Should(MatchRegexp(`spoke-1 +gpu1 +True +Unknown +StartupTaintsExist`))
		registration := &hubv1.NodeRegistration{ObjectMeta: metav1.ObjectMeta{Name: "rack4-gpu1"}}
		edit(fleet.Hub, registration, func(r *hubv1.NodeRegistration) { r.Spec.Timeout = "1s" })
		Eventually(row).Should(MatchRegexp(`gpu1 +True +False +InitializationTimeout`))

		Expect(spoke.Kubectl("taint", "node", "gpu1", "example.com/cni-starting-")).Error().To(Succeed())
		Eventually(get(fleet.Hub, registration)).Should(And(
			haveCondition(spokev1.ConditionInitialized, "True", "Initialized"), HaveField("Status.NumberReady", int32(1))))
		remove(fleet.Hub, registration)
		Expect(get(spoke, node)()).To(And(haveTaints(), lackLabel("karpenter.sh/registered")))
	})
})
