package sandbox_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("Simulated nodes", func() {
	kubectl := func(args ...string) (string, error) { return fleet.Spokes[0].Kubectl(args...) }
	must := func(args ...string) {
		GinkgoHelper()
		Expect(kubectl(args...)).Error().To(Succeed())
	}
	apply := func(text string) {
		GinkgoHelper()
		Expect(fleet.Spokes[0].ApplyYAML(text)).Error().To(Succeed())
	}
	const timeout = "--timeout=2m"

	It("run workloads, fail the broken ones and finish deletions", func() {
		must("create", "namespace", "workloads")
		const namespace = "--namespace=workloads"
		must("create", "deployment", "web", "--image=web", "--replicas=3", namespace)
		must("create", "job", "once", "--image=once", namespace)
		must("create", "deployment", "bad", "--image=broken", namespace)
		apply(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: each, namespace: workloads}, spec: {selector: {matchLabels: {app: each}},
  template: {metadata: {labels: {app: each}}, spec: {containers: [{name: each, image: each}]}}}}`)

		must("rollout", "status", "deployment/web", "daemonset/each", namespace, timeout)
		must("wait", "job/once", "--for=condition=Complete", namespace, timeout)
		Expect(kubectl("get", "pods", "--selector=app=each", "--output=wide", namespace)).
			To(And(ContainSubstring("node-1"), ContainSubstring("node-2")))
		Eventually(kubectl).WithArguments("get", "pods", "--selector=app=bad", namespace).Should(ContainSubstring("CrashLoopBackOff"))

		must("delete", "deployments,daemonsets,jobs", "--all", "--cascade=foreground", namespace, timeout)
	})

	It("include one that a user creates, and keep what the user writes", func() {
		must("run", "picky", "--image=web", `--overrides={"spec":{"nodeSelector":{"rack":"4"}}}`)
		must("wait", "pod/picky", `--for=jsonpath={.status.conditions[0].reason}=Unschedulable`, timeout)
		apply(`{apiVersion: v1, kind: Node, metadata: {name: late, labels: {rack: "4"}}}`)
		DeferCleanup(must, "delete", "node/late")
		must("wait", "node/late", "pod/picky", "--for=condition=Ready", timeout)

		must("patch", "node/late", "--subresource=status",
			`--patch={"status":{"nodeInfo":{"kernelVersion":"6.9.0","bootID":"again"},"conditions":[{"type":"Ready","status":"False"}]}}`)
		fleet.Stop("spoke-1-nodes")
		fleet.Start("spoke-1-nodes")
		must("delete", "pod/picky", timeout) // by now the restarted kubelet has seen the node
		Eventually(kubectl).WithArguments("get", "node/late", "--output=jsonpath={.spec.taints[*].key}").Should(ContainSubstring("not-ready"))
		Expect(kubectl("get", "node/late", "--output=jsonpath={.status.nodeInfo['kernelVersion','bootID']} {.status.conditions[*].status}")).
			To(Equal("6.9.0 again False"))
	})
})
