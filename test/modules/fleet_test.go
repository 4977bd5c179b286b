package modules_test

import (
	"context"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/internal/sandbox"
	"muster.dev/muster/internal/sandbox/kubelet"
	"muster.dev/muster/test/harness"
)

var _ = Describe("the examples, applied on the hub", Ordered, func() {
	const readyLabel = "kmm.node.kubernetes.io/drivers.nic-driver.ready"
	var member *harness.Cluster

	// status is that of the current generation.
	status := func() (hubv1.FleetStatus, error) {
		module := &kmmhubv1.ManagedClusterModule{}
		err := fleet.Hub.Get(context.Background(), client.ObjectKey{Name: "nic-driver"}, module)
		if module.Status.ObservedGeneration != module.Generation {
			return hubv1.FleetStatus{}, err
		}
		return module.Status, err
	}
	totals := func(targeted, loaded, failed, unmapped int32) OmegaMatcher {
		return HaveField("Nodes", map[string]int32{"targeted": targeted, "loaded": loaded, "failed": failed, "unmapped": unmapped})
	}
	ready := HaveField("NumberReady", BeEquivalentTo(1))
	degraded := func(message string) OmegaMatcher {
		return HaveField("Problems", ConsistOf(And(
			HaveField("State", hubv1.StateDegraded), HaveField("Clusters", ConsistOf("spoke-1")), HaveField("Message", ContainSubstring(message)))))
	}
	applyModule := func(replacements ...string) {
		GinkgoHelper()
		example, err := os.ReadFile(harness.Path("manifests/examples/module.yaml"))
		Expect(err).NotTo(HaveOccurred())
		Expect(fleet.Hub.ApplyYAML(strings.NewReplacer(replacements...).Replace(string(example)))).Error().NotTo(HaveOccurred())
	}
	node := func(name string) (*corev1.Node, error) { return getNode(member, name) }
	open := And(HaveField("Labels", HaveKey(readyLabel)), Not(haveTaint(spokev1.GateTaint)))

	BeforeAll(func(ctx SpecContext) {
		member = fleet.Spokes[0]
		Expect(member.Create(ctx, kubelet.NewNode("node-1"))).To(Succeed())
	})

	It("become Ready", func() {
		applyModule()
		Expect(fleet.Hub.Kubectl("apply", "-f", harness.Path("manifests/examples/node-policy.yaml"))).Error().NotTo(HaveOccurred())
		Expect(fleet.Hub.Kubectl("wait", "--for=condition=Ready", "--timeout=2m", "managedclustermodule/nic-driver", "nodepolicy/fast-network")).
			Error().NotTo(HaveOccurred())
		Eventually(status).Should(And(ready, totals(1, 1, 0, 0)))
		Eventually(node).WithArguments("node-1").Should(open)
	})

	It("gate a node that joins until its module is loaded", func(ctx SpecContext) {
		fleet.Stop(member.Kubelet())
		Expect(member.Create(ctx, kubelet.NewNode("node-2"))).To(Succeed())
		Eventually(node).WithArguments("node-2").Should(haveTaint(spokev1.GateTaint))
		Eventually(status).Should(And(Not(ready), totals(2, 1, 0, 0)))
		Expect(node("node-2")).To(haveTaint(spokev1.GateTaint))

		fleet.Start(member.Kubelet())
		Eventually(node).WithArguments("node-2").Should(open)
		Eventually(status).Should(And(ready, totals(2, 2, 0, 0)))
	})

	It("are Degraded by a broken image, with the node named", func() {
		applyModule("registry.example/nic-driver", "registry.example/broken")
		Eventually(status).Should(And(totals(2, 0, 1, 0), degraded("node node-1 (kernel 6.1.0-18-amd64): simulated failure")))
		Expect(node("node-1")).To(open)
		applyModule()
		Eventually(status).Should(ready)
	})

	It("keep the module through a typo in the mapping, and name the kernel", func() {
		applyModule(`^6\.1\.`, `^6\.11\.`)
		Eventually(status).Should(degraded(kubelet.Kernel))
		Expect(node("node-1")).To(open)
		applyModule()
		Eventually(status).Should(ready)
	})

	It("reach a node that boots a new kernel while the hub is down", func(ctx SpecContext) {
		fleet.Stop(sandbox.Hub)
		fleet.Kill(fleet.Hub.APIServer())
		reboot(member, "node-2", "6.1.0-19-amd64")
		record := &spokev1.NodeModule{}
		Eventually(func() (spokev1.NodeModuleStatus, error) {
			err := member.Get(ctx, client.ObjectKey{Namespace: "drivers", Name: spokev1.NodeModuleName("nic-driver", "node-2")}, record)
			return record.Status, err
		}).Should(And(HaveField("State", spokev1.ModuleReady), HaveField("Working.Image", "registry.example/nic-driver:1.0-6.1.0-19-amd64")))
		Eventually(node).WithArguments("node-2").Should(open)
		fleet.Start(fleet.Hub.APIServer())
		fleet.Start(sandbox.Hub)
	})

	It("count a node whose kernel has no mapping", func() {
		reboot(member, "node-2", "7.0.0")
		Eventually(status).Should(And(totals(2, 1, 0, 1), degraded("7.0.0")))
		Expect(node("node-2")).To(haveTaint(spokev1.GateTaint))
	})

	It("leave nothing behind", func() {
		Expect(fleet.Hub.Kubectl("delete", "--timeout=2m", "managedclustermodule/nic-driver")).Error().NotTo(HaveOccurred())
		Expect(member.Kubectl("get", "modules,nodemodules", "--all-namespaces", "-o", "name")).To(BeEmpty())
		Eventually(node).WithArguments("node-1").ShouldNot(HaveField("Labels", HaveKey(readyLabel)))
	})
})
