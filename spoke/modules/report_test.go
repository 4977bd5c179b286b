package modules

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
)

func verdictOn(node string, state spokev1.ModuleState, message string) verdict {
	return verdict{node: node, state: state, message: message, selected: true, current: state == spokev1.ModuleReady, standing: standing{kernel: "6.1"}}
}

func TestSummarize(t *testing.T) {
	ready := verdictOn("a", spokev1.ModuleReady, "")
	for want, verdicts := range map[string][]verdict{
		"True Loaded map[] loaded on 0 of 0 nodes":                    nil,
		"True Loaded map[loaded:1 targeted:1] loaded on 1 of 1 nodes": {ready},
		"Unknown Loading map[targeted:2] node b (kernel 6.1): loading; node a (kernel 6.1): " + waitingForTurn: {
			verdictOn("a", spokev1.ModuleProgressing, waitingForTurn), verdictOn("b", spokev1.ModuleProgressing, "loading"),
		},
		"False KernelUnmapped map[loaded:1 targeted:3 unmapped:1] node c (kernel 6.1): no mapping": {
			ready, verdictOn("b", spokev1.ModuleProgressing, "loading"), verdictOn("c", spokev1.ModuleUnmapped, "no mapping"),
		},
		"False NodeFailed map[failed:3 targeted:4 unmapped:1] node b (kernel 6.1): x; same on c, d; node a (kernel 6.1): no mapping": {
			verdictOn("a", spokev1.ModuleUnmapped, "no mapping"),
			verdictOn("b", spokev1.ModuleFailed, "x"), verdictOn("c", spokev1.ModuleFailed, "x"), verdictOn("d", spokev1.ModuleFailed, "x"),
		},
	} {
		r := summarize(newIntent(newModule(), nil), verdicts)
		NewWithT(t).Expect(fmt.Sprintf("%s %s %v %s", r.ready, r.reason, r.totals, r.message)).To(Equal(want))
	}
}

func TestTheMessageStaysSmallAndCountsWhatItLeavesOut(t *testing.T) {
	var verdicts []verdict
	for i := range 5000 {
		verdicts = append(verdicts, verdictOn(fmt.Sprintf("node-%04d", i), spokev1.ModuleFailed, "in use"))
	}
	g, message := NewWithT(t), nameNodes(verdicts)
	g.Expect(len(message)).To(BeNumerically("<=", wire.MaxMessageBytes))
	g.Expect(message).To(HaveSuffix("node-0087; and 4912 more"))
}
