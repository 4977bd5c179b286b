package modules_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/sandbox/kubelet"
)

func (s *site) pods(role string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := spoke.List(s.ctx, &pods, client.InNamespace(s.name), client.MatchingLabels{roleLabel: role})
	return pods.Items, err
}

// gate keeps the site's nodes closed until its Module is loaded.
func (s *site) gate() {
	GinkgoHelper()
	Expect(spoke.ApplyYAML(`{apiVersion: spoke.muster.dev/v1alpha1, kind: NodePolicy, metadata: {name: ` + s.name + `},
spec: {nodeSelector: {matchLabels: {site: ` + s.name + `}}, gate: {modules: [nic]}}}`)).Error().NotTo(HaveOccurred())
	DeferCleanup(s.kubectl, "delete", "nodepolicy", s.name, "--wait=false")
}

var _ = Describe("loading", func() {
	It("labels, counts and cleans up, then stays silent across a restart", func() {
		s := newSite(2)
		s.module.Spec.DevicePlugin = &kmmv1.Plugin{Container: kmmv1.PluginContainer{Image: "plugin:1"}}
		s.load()
		Expect(s.report()).To(Equal("True Loaded: loaded on 2 of 2 nodes"))
		both := kmmv1.NodeCounters{NodesMatchingSelectorNumber: 2, DesiredNumber: 2, AvailableNumber: 2}
		Expect(s.live()).To(HaveField("Status", kmmv1.ModuleStatus{ModuleLoader: both, DevicePlugin: both}))
		for _, node := range s.nodes {
			Eventually(s.node).WithArguments(node).Should(HaveField("Labels", HaveKey(s.module.PluginReadyLabel())))
		}
		Eventually(s.pods).WithArguments("worker").Should(BeEmpty())

		versions := func() (string, error) {
			namespaced, err := spoke.Kubectl("get", "modules,nodemodules,pods", "-n", s.name, "-o", "jsonpath={.items[*].metadata.resourceVersion}")
			if err != nil {
				return "", err
			}
			nodes, err := spoke.Kubectl("get", "nodes", "-l", "site="+s.name, "-o", "jsonpath={.items[*].metadata.resourceVersion}")
			return namespaced + nodes, err
		}
		before, err := versions()
		Expect(err).NotTo(HaveOccurred())
		spokeAgent.Stop()
		spokeAgent.Start()
		newSite(1).load() // Once another Module is loaded, the new agent has been over this one.
		Expect(versions()).To(Equal(before))
		Expect(s.workers()).To(BeEmpty())
	})

	It("runs a worker with one capability on a node that is tainted, cordoned and without a pod network", func() {
		s := newSite(1)
		s.kubectl("taint", "node", s.nodes[0], "dedicated=gpu:NoExecute")
		s.kubectl("cordon", s.nodes[0])
		s.kubectl("patch", "node", s.nodes[0], "--subresource=status", "-p", `{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`)
		s.kubectl("create", "serviceaccount", "loader")
		s.module.Spec.ImageRepoSecret = &corev1.LocalObjectReference{Name: "pull"}
		s.module.Spec.ModuleLoader.ServiceAccountName, s.container().ImagePullPolicy = "loader", corev1.PullAlways
		kernels.on(s, "a Load nic:1", hang)
		s.apply()

		var pods []corev1.Pod
		Eventually(s.pods).WithArguments("worker").Should(ContainElement(HaveField("Spec.NodeName", s.nodes[0]), &pods))
		pod := pods[0].Spec
		Expect(pod.HostNetwork).To(BeTrue())
		Expect(pod.Tolerations).To(ContainElement(corev1.Toleration{Operator: corev1.TolerationOpExists}))
		Expect(pod.ServiceAccountName).To(Equal("loader"))
		Expect(pod.ImagePullSecrets).To(ConsistOf(HaveField("Name", "pull")))
		Expect(pod.Volumes).To(HaveEach(HaveField("Projected", BeNil())), "it needs no token")
		Expect(pod.InitContainers).To(ContainElement(And(HaveField("Image", "nic:1"), HaveField("ImagePullPolicy", corev1.PullAlways))))
		Expect(pod.InitContainers).To(HaveEach(HaveField("SecurityContext.Capabilities.Add", BeEmpty())))
		Expect(pod.Containers).To(ConsistOf(HaveField("SecurityContext", And(
			HaveField("Privileged", BeNil()),
			HaveField("Capabilities", &corev1.Capabilities{Add: []corev1.Capability{"SYS_MODULE"}, Drop: []corev1.Capability{"ALL"}}),
		))))
		Eventually(s.report).Should(HavePrefix("Unknown Loading: node " + s.nodes[0]))

		kernels.on(s, "a Load nic:1", "")
		Eventually(s.report).Should(HavePrefix("True "))
	})

	It("unloads nothing when a node is tainted or cordoned", func() {
		s := newSite(1)
		s.load()
		s.kubectl("taint", "node", s.nodes[0], "maintenance:NoSchedule", "evict:NoExecute")
		s.kubectl("cordon", s.nodes[0])
		Consistently(s.workers).Should(BeEmpty())
		Expect(s.node(s.nodes[0])).To(s.haveReadyLabel())
	})

	It("takes the label off, closes the gate and loads again when the boot ID changes under a Ready node", func() {
		s := newSite(1)
		s.gate()
		s.load()
		s.kubectl("wait", "--for=condition=Ready", "nodepolicy/"+s.name)
		Expect(s.node(s.nodes[0])).NotTo(haveTaint(spokev1.GateTaint))

		kernels.on(s, "a Load nic:1", hang)
		reboot(spoke, s.nodes[0], kubelet.Kernel)
		Eventually(s.node).WithArguments(s.nodes[0]).Should(And(Not(s.haveReadyLabel()), haveTaint(spokev1.GateTaint)))
		Eventually(s.report).Should(HavePrefix("Unknown "))

		kernels.on(s, "a Load nic:1", "")
		Eventually(s.node).WithArguments(s.nodes[0]).Should(And(s.haveReadyLabel(), Not(haveTaint(spokev1.GateTaint))))
		Expect(s.workers()).To(Equal([]string{"a Load nic:1"}))
	})

	It("reports modprobe's words, and retries when the backoff is over", func() {
		s := newSite(2)
		kernels.on(s, "b Load nic:1", "modprobe: ERROR: could not insert 'nic':\nKey was rejected\x1b[0m")
		s.apply()
		Eventually(s.report).Should(Equal(
			"False NodeFailed: node " + s.nodes[1] + " (kernel 6.1.0-18-amd64): modprobe: ERROR: could not insert 'nic': Key was rejected [0m"))
		Eventually(s.live).Should(HaveField("Annotations", And(
			HaveKeyWithValue(wire.ModuleNodesAnnotationPrefix+wire.NodesLoaded, "1"),
			HaveKeyWithValue(wire.ModuleNodesAnnotationPrefix+wire.NodesFailed, "1"))))
		kernels.on(s, "b Load nic:1", "")
		Expect(s.workers()).To(HaveLen(2))
		clock.Step(time.Minute)
		Eventually(s.report).Should(HavePrefix("True "))
	})

	It("says so when pod security refuses the worker", func() {
		s := newSite(1)
		s.kubectl("label", "namespace", s.name, "pod-security.kubernetes.io/enforce=baseline")
		s.apply()
		Eventually(func() (string, error) { clock.Step(5 * time.Second); return s.report() }).
			Should(And(HavePrefix("False NodeFailed: "), ContainSubstring("violates PodSecurity")))
		s.kubectl("delete", "module", "nic")
	})

	It("keeps the module when a typo makes the mapping match no kernel, or the spec invalid", func() {
		s := newSite(1)
		s.load()
		s.container().KernelMappings[0].Regexp = `^66\.`
		s.apply()
		Eventually(s.report).Should(And(HavePrefix("False KernelUnmapped: "), HaveSuffix("no kernel mapping matches 6.1.0-18-amd64")))

		s.container().KernelMappings[0].Regexp, s.container().Modprobe.ModuleName = `^6\.`, "--all"
		s.apply()
		Eventually(s.report).Should(HavePrefix("False InvalidSpec: moduleLoader.container.modprobe.moduleName"))
		Expect(s.workers()).To(BeEmpty())
		Expect(s.node(s.nodes[0])).To(s.haveReadyLabel())
	})

	It("takes an empty dirName for the default", func() {
		s := newSite(1)
		s.load()
		s.kubectl("patch", "module", "nic", "--type=merge", "-p", `{"spec":{"moduleLoader":{"container":{"modprobe":{"dirName":""}}}}}`)
		Eventually(s.report).Should(HavePrefix("True "))
		Expect(s.workers()).To(BeEmpty())
	})

	It("says which fields it does not act on", func() {
		s := newSite(1)
		s.container().RegistryTLS.Insecure = true
		s.apply()
		Eventually(s.report).Should(HavePrefix("True FieldsIgnored: loaded on 1 of 1 nodes; not acted on: registryTLS"))
		s.module.Spec.DRA = &kmmv1.DRA{DriverName: "gpu.example", Plugin: kmmv1.Plugin{Container: kmmv1.PluginContainer{Image: "dra:1"}}}
		s.apply()
		Eventually(s.report).Should(HavePrefix("False Unsupported: dra is not acted on"))
	})

	It("runs a device plugin that has no module, and reports its failure", func() {
		s := newSite(1)
		s.module.Spec.ModuleLoader, s.module.Spec.DevicePlugin = nil, &kmmv1.Plugin{Container: kmmv1.PluginContainer{Image: "broken:1"}}
		s.apply()
		Eventually(s.report).Should(HaveSuffix("device plugin: simulated failure: the image broken:1 is broken"))
		s.module.Spec.DevicePlugin.Container.Image = "plugin:2"
		s.apply()
		Eventually(s.report).Should(Equal("True Loaded: loaded on 1 of 1 nodes"))
		Expect(s.pods("device-plugin")).To(ContainElement(HaveField("Spec.Containers", ConsistOf(HaveField("Image", "plugin:2")))))

		s.module.Spec.DevicePlugin.Container.VolumeMounts = []corev1.VolumeMount{{Name: "typo", MountPath: "/x"}}
		s.apply()
		Eventually(s.report).Should(And(HavePrefix("False DevicePluginRefused: "), ContainSubstring(`"typo"`)))
		Expect(s.workers()).To(BeEmpty())
	})
})
