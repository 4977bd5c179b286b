package modules_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
)

var _ = Describe("removal", func() {
	It("reports a module in use, and keeps the ready label off while it retries", func() {
		s := newSite(2)
		s.module.Spec.DevicePlugin = &kmmv1.Plugin{Container: kmmv1.PluginContainer{Image: "plugin:1"}}
		s.load()
		kernels.on(s, "a Unload nic:1", "modprobe: FATAL: Module nic is in use.")
		s.kubectl("delete", "module", "nic", "--wait=false", "--cascade=foreground")
		Eventually(s.report).Should(HaveSuffix(s.nodes[0] + " (kernel 6.1.0-18-amd64): cannot unload: modprobe: FATAL: Module nic is in use."))
		clock.Step(time.Minute)
		Eventually(s.record).WithArguments(s.nodes[0]).Should(HaveField("Failure.Count", BeEquivalentTo(2)))
		Expect(s.node(s.nodes[0])).NotTo(s.haveReadyLabel())

		kernels.on(s, "a Unload nic:1", "")
		clock.Step(time.Minute)
		Eventually(s.gone).Should(BeTrue())
		Expect(s.workers()).To(ConsistOf("a Unload nic:1", "a Unload nic:1", "a Unload nic:1", "b Unload nic:1"))
		Eventually(spoke.Kubectl).WithArguments("get", "nodemodules,pods,daemonsets", "-n", s.name, "-o", "name").Should(BeEmpty())
	})

	It("holds on when the selector is edited to match no node, but not when nodes are relabelled", func() {
		s := newSite(2)
		s.load()
		s.module.Spec.Selector = map[string]string{"site": "typo"}
		s.apply()
		Eventually(s.report).Should(Equal("False NoNodeSelected: selector site=typo matches no node, so the module stays loaded"))
		Expect(s.node(s.nodes[0])).To(s.haveReadyLabel())

		s.module.Spec.Selector = map[string]string{"site": s.name}
		s.apply()
		Eventually(s.report).Should(HavePrefix("True "))
		Expect(s.workers()).To(BeEmpty())

		s.kubectl("label", "nodes", s.nodes[0], s.nodes[1], "site-")
		DeferCleanup(s.kubectl, "delete", "nodes", s.nodes[0], s.nodes[1])
		Eventually(s.report).Should(Equal("True Loaded: loaded on 0 of 0 nodes"))
		Expect(s.workers()).To(ConsistOf("a Unload nic:1", "b Unload nic:1"))
	})

	It("waits for an unreachable node until that is deleted", func() {
		s := newSite(1)
		s.load()
		s.kubectl("patch", "node", s.nodes[0], "--subresource=status", "-p", `{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`)
		newSite(1).load() // The agent has then seen the node's change, which came before this one's.
		s.kubectl("delete", "module", "nic", "--wait=false")
		Eventually(s.report).Should(And(HavePrefix("Unknown Unloading: "), HaveSuffix("the node is unreachable")))
		s.kubectl("delete", "node", s.nodes[0])
		Eventually(s.gone).Should(BeTrue())
		Expect(s.workers()).To(BeEmpty())
	})

	It("leaves the kernel module to a Module that has replaced this one", func() {
		s := newSite(1)
		s.load()
		s.module.Name = "renamed"
		s.load()
		s.kubectl("delete", "module", "nic")
		Expect(s.workers()).To(BeEmpty())
		s.kubectl("delete", "module", "renamed")
		Expect(s.workers()).To(Equal([]string{"a Unload nic:1"}))
	})

	It("does not unload under a Module that is still loading the same kernel module", func() {
		s := newSite(1)
		s.load()
		kernels.on(s, "a Load nic:2", hang)
		s.module.Name = "renamed"
		s.setImage("nic:2")
		Eventually(s.report).Should(HaveSuffix("loading nic:2"))
		s.module.Name = "nic"
		s.kubectl("delete", "module", "nic", "--wait=false")
		Eventually(s.report).Should(ContainSubstring("waiting for Module " + s.name + "/renamed"))
		kernels.on(s, "a Load nic:2", "")
		Eventually(s.gone).Should(BeTrue())
		Expect(s.workers()).To(Equal([]string{"a Load nic:2"}))
	})

	It("loads only after another Module has unloaded the same kernel module", func() {
		s := newSite(1)
		s.load()
		kernels.on(s, "a Unload nic:1", hang)
		s.kubectl("delete", "module", "nic", "--wait=false")
		Eventually(s.report).Should(HaveSuffix("unloading nic:1"))
		s.module.Name = "renamed"
		s.apply()
		Eventually(s.report).Should(ContainSubstring("waiting for Module " + s.name + "/nic"))
		kernels.on(s, "a Unload nic:1", "")
		Eventually(s.report).Should(HavePrefix("True "))
		Expect(s.workers()).To(Equal([]string{"a Unload nic:1", "a Load nic:1"}))
	})

	It("leaves another Module's kernel module when it is deleted during its first load", func() {
		s := newSite(1)
		s.load()
		kernels.on(s, "a Load nic:2", hang)
		s.module.Name = "second"
		s.setImage("nic:2")
		Eventually(s.report).Should(HaveSuffix("loading nic:2"))
		s.kubectl("delete", "module", "second", "--wait=false")
		Eventually(s.report).Should(HavePrefix("Unknown Unloading"))
		kernels.on(s, "a Load nic:2", "")
		Eventually(s.gone).Should(BeTrue())
		Expect(s.workers()).To(Equal([]string{"a Load nic:2"}))
	})

	It("keeps a lone device plugin running when the selector is edited to match no node", func() {
		s := newSite(1)
		s.module.Spec.ModuleLoader, s.module.Spec.DevicePlugin = nil, &kmmv1.Plugin{Container: kmmv1.PluginContainer{Image: "plugin:1"}}
		s.apply()
		Eventually(s.report).Should(Equal("True Loaded: loaded on 1 of 1 nodes"))
		s.module.Spec.Selector = map[string]string{"site": "typo"}
		s.apply()
		Eventually(s.report).Should(Equal("False NoNodeSelected: selector site=typo matches no node, so the device plugin keeps running"))
		Consistently(spoke.Kubectl).WithArguments("get", "daemonsets", "-n", s.name, "-o", "jsonpath={..nodeSelector.site}").Should(ContainSubstring(s.name))
		Eventually(s.node).WithArguments(s.nodes[0]).Should(HaveField("Labels", HaveKey(s.module.PluginReadyLabel())))

		s.module.Spec.Selector = map[string]string{"site": s.name}
		s.apply()
		Eventually(s.report).Should(Equal("True Loaded: loaded on 1 of 1 nodes"))
	})

	It("unloads nothing, and leaves no finalizer or taint, when the Module is handed back", func() {
		s := newSite(2)
		s.load()
		kernels.on(s, "a Unload nic:1", "in use")
		s.setImage("nic:2")
		Eventually(s.report).Should(HaveSuffix("in use"))
		Eventually(s.node).WithArguments(s.nodes[0]).Should(haveTaint(spokev1.ModuleUpgradeTaint))
		kernels.forget(s.name)

		s.kubectl("annotate", "module", "nic", wire.ReleasedAnnotation+"=true")
		Eventually(s.live).Should(And(HaveField("Finalizers", BeEmpty()), HaveField("Annotations", Not(HaveKey(wire.ModuleReadyAnnotation)))))
		Eventually(s.node).WithArguments(s.nodes[0]).ShouldNot(haveTaint(spokev1.ModuleUpgradeTaint))
		Expect(s.node(s.nodes[1])).To(s.haveReadyLabel())

		s.kubectl("delete", "module", "nic")
		Eventually(spoke.Kubectl).WithArguments("get", "nodemodules", "-n", s.name, "-o", "name").Should(BeEmpty())
		Expect(s.workers()).To(BeEmpty())
	})
})
