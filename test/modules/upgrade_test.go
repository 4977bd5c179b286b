package modules_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
)

var _ = Describe("an upgrade", func() {
	It("unloads with the old parameters and loads with the new, node by node, even if the agent restarts", func() {
		s := newSite(2)
		s.container().Modprobe.Parameters = []string{"queues=1"}
		s.module.Spec.DevicePlugin = &kmmv1.Plugin{Container: kmmv1.PluginContainer{Image: "plugin:1"}}
		s.load()

		kernels.on(s, "a Unload nic:1", hang)
		s.container().Modprobe.Parameters = []string{"queues=2"}
		s.apply()
		Eventually(s.record).WithArguments(s.nodes[0]).Should(HaveField("Message", "unloading nic:1"))
		Expect(s.pods("device-plugin")).To(ConsistOf(HaveField("Spec.NodeName", s.nodes[1])))
		Expect(s.node(s.nodes[0])).To(And(haveTaint(spokev1.ModuleUpgradeTaint), Not(s.haveReadyLabel())))
		Expect(s.node(s.nodes[1])).To(And(Not(haveTaint(spokev1.ModuleUpgradeTaint)), s.haveReadyLabel()))

		spokeAgent.Stop()
		kernels.on(s, "a Unload nic:1", "")
		spokeAgent.Start()
		Eventually(s.report).Should(HavePrefix("True "))
		Expect(s.workers()).To(Equal([]string{
			"a Check nic:1 queues=2", "a Unload nic:1 queues=1", "a Load nic:1 queues=2",
			"b Check nic:1 queues=2", "b Unload nic:1 queues=1", "b Load nic:1 queues=2",
		}))
		Expect(s.pods("device-plugin")).To(HaveLen(2))
		Eventually(s.node).WithArguments(s.nodes[1]).ShouldNot(haveTaint(spokev1.ModuleUpgradeTaint))
	})

	It("closes as many nodes as maxUnavailable allows", func() {
		s := newSite(5)
		s.module.Annotations = map[string]string{wire.ModuleUpgradeAnnotation: `{"maxUnavailable":"50%"}`}
		s.load()
		kernels.on(s, "a Load nic:2", hang)
		kernels.on(s, "b Load nic:2", hang)
		s.setImage("nic:2")
		first := ConsistOf("a Check nic:2", "a Unload nic:1", "b Check nic:2", "b Unload nic:1")
		Eventually(s.workers).Should(first)
		Consistently(s.workers).Should(first)
	})

	It("unloads nothing for an image that cannot be pulled", func() {
		s := newSite(2)
		s.load()
		kernels.on(s, "a Check nic:2", failsToPull)
		s.setImage("nic:2")
		Eventually(s.report).Should(HaveSuffix("ErrImagePull: manifest unknown; the previous configuration is loaded"))
		Expect(s.workers()).To(Equal([]string{"a Check nic:2"}))
		Expect(s.node(s.nodes[0])).To(s.haveReadyLabel())

		kernels.on(s, "a Check nic:2", "")
		clock.Step(time.Minute)
		Eventually(s.report).Should(HavePrefix("True "))
	})

	It("stops at the first failure, takes that node back, and goes on when told to retry", func() {
		s := newSite(2)
		s.load()
		kernels.on(s, "a Load nic:2", "Exec format error")
		s.setImage("nic:2")
		Eventually(s.report).Should(Equal(
			"False NodeFailed: node " + s.nodes[0] + " (kernel 6.1.0-18-amd64): Exec format error; the previous configuration is loaded"))
		Eventually(s.node).WithArguments(s.nodes[0]).Should(And(s.haveReadyLabel(), Not(haveTaint(spokev1.ModuleUpgradeTaint))))
		Expect(s.record(s.nodes[1])).To(HaveField("Message", "the upgrade has stopped at node "+s.nodes[0]))
		Expect(s.workers()).To(Equal([]string{"a Check nic:2", "a Unload nic:1", "a Load nic:2", "a Load nic:1"}))

		kernels.on(s, "a Load nic:2", "")
		s.kubectl("annotate", "module", "nic", wire.RetryAnnotation+"=1")
		Eventually(s.report).Should(HavePrefix("True "))
	})

	It("drains within disruption budgets, and evicts nothing that would be lost", func() {
		s := newSite(1)
		s.module.Annotations = map[string]string{wire.ModuleUpgradeAnnotation: `{"drain":true}`}
		s.load()
		pod := `{nodeSelector: {site: ` + s.name + `}, containers: [{name: app, image: "app:1"}]}`
		Expect(spoke.ApplyYAML(`
{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: ` + s.name + `, name: app},
 spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: ` + pod + `}}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: ` + s.name + `, name: scratch}, spec: ` + pod + `}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {namespace: ` + s.name + `, name: app},
 spec: {minAvailable: 1, selector: {matchLabels: {app: a}}}}`)).Error().NotTo(HaveOccurred())
		s.kubectl("wait", "--for=condition=Available", "deployment/app")
		s.kubectl("wait", "--for=condition=Ready", "pod/scratch")

		s.setImage("nic:2")
		Eventually(s.report).Should(ContainSubstring("would violate the pod's disruption budget"))
		s.kubectl("delete", "poddisruptionbudget", "app")
		Eventually(s.report).Should(ContainSubstring("pod " + s.name + "/scratch has no controller"))
		Expect(s.workers()).To(Equal([]string{"a Check nic:2"}))

		s.kubectl("delete", "pod", "scratch")
		Eventually(s.report).Should(HavePrefix("True "))
		s.kubectl("wait", "--for=condition=Available", "deployment/app")
	})

	It("follows KMM's version labels, each version with its own device plugin", func() {
		s := newSite(2)
		s.container().Version = "v1"
		s.module.Spec.DevicePlugin = &kmmv1.Plugin{Container: kmmv1.PluginContainer{Image: "plugin:1"}}
		label := s.module.WantedVersionLabel()
		s.kubectl("label", "nodes", s.nodes[0], s.nodes[1], label+"=v1")
		s.load()

		s.container().Version, s.module.Spec.DevicePlugin.Container.Image = "v2", "plugin:2"
		s.setImage("nic:2")
		Eventually(s.report).Should(HaveSuffix("waiting for the node label " + label + "=v2; same on " + s.nodes[1]))
		Expect(s.workers()).To(BeEmpty())

		s.kubectl("label", "--overwrite", "node", s.nodes[1], label+"=v2")
		Eventually(s.record).WithArguments(s.nodes[1]).Should(HaveField("State", spokev1.ModuleReady))
		Expect(s.workers()).To(Equal([]string{"b Check nic:2", "b Unload nic:1", "b Load nic:2"}))
		for i, version := range []string{"1", "2"} {
			Expect(s.node(s.nodes[i])).To(HaveField("Labels", HaveKeyWithValue(s.module.LoadedVersionLabel(), "v"+version)))
			Expect(s.pods("device-plugin")).To(ContainElement(HaveField("Spec", And(
				HaveField("NodeName", s.nodes[i]), HaveField("Containers", ConsistOf(HaveField("Image", "plugin:"+version)))))))
		}

		s.kubectl("label", "node", s.nodes[0], label+"-")
		Eventually(s.workers).Should(ContainElement("a Unload nic:1"))
		Eventually(spoke.Kubectl).WithArguments("get", "daemonsets", "-n", s.name, "-o", "jsonpath={..image}").Should(Equal("plugin:2"))
	})
})
