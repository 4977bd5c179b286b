package nodes

import (
	"fmt"
	"testing"
	"unique"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/spoke/nodes/plan"
)

func TestTallyNamesAFewNodesOfEachFailure(t *testing.T) {
	g, tally := NewWithT(t), newTally()
	set := func(node int, message string, findings ...plan.Finding) bool {
		verdict := plan.Verdict{Selected: true}
		for _, finding := range findings {
			verdict.Findings[finding] = message
		}
		return tally.set(fmt.Sprintf("n%02d", node), unique.Make(verdict))
	}
	for node := range 20 {
		set(node, "waits", plan.Gated, plan.Stuck)
	}
	g.Expect(set(0, "waits", plan.Gated, plan.Stuck)).To(BeFalse())
	g.Expect(set(0, "")).To(BeTrue())
	set(1, "differs", plan.Conflict)
	set(4, "waits too", plan.Gated, plan.Stuck)
	set(18, "waits", plan.Gated)
	tally.remove("n19")

	summary := tally.summary()
	g.Expect(summary.totals()).To(Equal(map[string]int32{"targeted": 19, "ready": 1, "conflicted": 1, "gated": 17, "stuck": 16, "failed": 0}))
	ready, _ := summary.trouble()
	g.Expect(ready).To(Equal(metav1.Condition{
		Status: metav1.ConditionFalse, Reason: "Conflict",
		Message: "n01: differs; n02, n03: waits; n04: waits too; n05, n06: waits (and 11 more)",
	}))
}
