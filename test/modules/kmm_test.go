package modules_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/internal/sandbox/kubelet"
)

const kmmRecordsCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nodemodulesconfigs.kmm.sigs.x-k8s.io}
spec:
  group: kmm.sigs.x-k8s.io
  scope: Cluster
  names: {kind: NodeModulesConfig, plural: nodemodulesconfigs}
  versions:
    - {name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

// kmmLoads writes what KMM records when it has loaded an image on a node's current boot.
func (s *site) kmmLoads(name, image string) {
	GinkgoHelper()
	node, err := s.node(name)
	Expect(err).NotTo(HaveOccurred())
	Expect(spoke.ApplyYAML(fmt.Sprintf(`{apiVersion: kmm.sigs.x-k8s.io/v1beta1, kind: NodeModulesConfig, metadata: {name: %s},
status: {modules: [{name: nic, namespace: %s, serviceAccountName: default, bootId: %q, config: {kernelVersion: %s, containerImage: %q,
insecurePull: false, imagePullPolicy: IfNotPresent, modprobe: {moduleName: nic, dirName: /opt}}}]}}`,
		name, s.name, node.Status.NodeInfo.BootID, kubelet.Kernel, image))).Error().NotTo(HaveOccurred())
}

var _ = Describe("with KMM on the spoke", func() {
	It("stands down, believes only KMM's record of this boot and this configuration, and takes over when KMM goes", func() {
		s := newSite(1)
		node := s.nodes[0]
		s.gate()
		s.load()

		Expect(spoke.ApplyYAML(kmmRecordsCRD)).Error().NotTo(HaveOccurred())
		DeferCleanup(s.kubectl, "delete", "--ignore-not-found", "crd", "nodemodulesconfigs.kmm.sigs.x-k8s.io")
		s.kubectl("wait", "--for=condition=Established", "crd/nodemodulesconfigs.kmm.sigs.x-k8s.io")
		const waiting = "waiting for KMM to load the module"
		Eventually(s.report).Should(HaveSuffix(waiting))
		Expect(s.live()).To(HaveField("Finalizers", BeEmpty()))
		s.kmmLoads(node, "nic:1")
		Eventually(s.report).Should(HavePrefix("True "))

		By("KMM's counters and labels staying as they were through a change and a reboot")
		Eventually(s.node).WithArguments(node).ShouldNot(s.haveReadyLabel())
		s.kubectl("label", "node", node, s.module.ReadyLabel()+"=")
		s.setImage("nic:2")
		Eventually(s.report).Should(HaveSuffix(waiting))
		s.kmmLoads(node, "nic:2")
		Eventually(s.report).Should(HavePrefix("True "))
		reboot(spoke, node, kubelet.Kernel)
		Eventually(s.report).Should(HaveSuffix(waiting))
		Eventually(s.node).WithArguments(node).Should(And(haveTaint(spokev1.GateTaint), s.haveReadyLabel()))
		Expect(s.live()).To(HaveField("Status.ModuleLoader.AvailableNumber", BeEquivalentTo(1)))
		s.kmmLoads(node, "nic:2")
		Eventually(s.node).WithArguments(node).ShouldNot(haveTaint(spokev1.GateTaint))

		By("an agent that starts beside KMM")
		spokeAgent.Stop()
		s.setImage("nic:3")
		spokeAgent.Start()
		Eventually(s.report).Should(HaveSuffix(waiting))
		Expect(s.workers()).To(BeEmpty())

		s.kubectl("delete", "crd", "nodemodulesconfigs.kmm.sigs.x-k8s.io")
		Eventually(s.report).Should(HavePrefix("True "))
		Expect(s.workers()).To(Equal([]string{"a Load nic:3"}))
	})
})
