package nodes_test

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func refuses(kind, spec, complaint string) {
	GinkgoHelper()
	output, err := fleet.Hub.ApplyYAML(fmt.Sprintf("apiVersion: hub.muster.dev/v1alpha1\nkind: %s\nmetadata: {name: bad}\nspec: {%s}", kind, spec))
	Expect(err).To(HaveOccurred())
	Expect(output).To(ContainSubstring(complaint))
}

var _ = DescribeTable("kubectl apply refuses a NodePolicy with",
	func(spec, complaint string) { refuses("NodePolicy", "clusterSelector: {}, "+spec, complaint) },
	Entry("a bad label key", `labels: {ok: a, "not ok": b}`, "not a valid label key: not ok"),
	Entry("a bad label value", `labels: {a: "-b"}`, "spec.labels.a"),
	Entry("a bad annotation key", `annotations: {a/b/c: d}`, "not a valid annotation key: a/b/c"),
	Entry("the record as an annotation", `annotations: {muster.dev/owned: "{}"}`, "Muster's own record"),
	Entry("a bad taint key", `taints: [{key: "a b", effect: NoSchedule}]`, "spec.taints[0].key"),
	Entry("a long taint prefix", `taints: [{key: `+strings.Repeat("a", 254)+`/b, effect: NoSchedule}]`, "at most 253"),
	Entry("a bad taint value", `taints: [{key: a, value: "b c", effect: NoSchedule}]`, "spec.taints[0].value"),
	Entry("a bad effect", `taints: [{key: a, effect: Never}]`, "spec.taints[0].effect"),
	Entry("a taint twice", `taints: [{key: a, effect: NoSchedule}, {key: a, value: b, effect: NoSchedule}]`, "Duplicate value"),
	Entry("the gate's taint", `taints: [{key: muster.dev/not-ready, effect: NoSchedule}]`, "belongs to the gate"),
	Entry("a selector without values", `nodeSelector: {matchExpressions: [{key: a, operator: In}]}`, "matchExpressions[0].values"),
	Entry("a bad selector key", `nodeSelector: {matchLabels: {"a b": c}}`, "spec.nodeSelector.matchLabels"),
	Entry("a control plane of every node", `controlPlane: {}`, "spec.nodeSelector"),
	Entry("a bad timeout", `gate: {timeout: soon}`, "spec.gate.timeout"),
)

var _ = DescribeTable("kubectl apply refuses a NodeRegistration with",
	func(spec, complaint string) { refuses("NodeRegistration", "cluster: spoke-1, "+spec, complaint) },
	Entry("nothing to match", `nodePool: gpu`, "set providerID or nodeName"),
	Entry("a bad node pool", `nodeName: a, nodePool: "b c"`, "spec.nodePool"),
	Entry("Karpenter's verdict as a label", `nodeName: a, labels: {karpenter.sh/initialized: "true"}`, "spec.labels"),
	Entry("a taint of both sorts", `nodeName: a, taints: [{key: a, effect: NoSchedule}], startupTaints: [{key: a, effect: NoSchedule}]`, "spec.startupTaints"),
)
