package rules

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
)

var runningPod = &unstructured.Unstructured{Object: map[string]any{
	"apiVersion": "v1", "kind": "Pod", "status": map[string]any{"phase": "Running", "long": []any{strings.Repeat("x", 2000)}},
}}

func TestFeedbackKeepsGoodValuesBesideBadPaths(t *testing.T) {
	values, synced := Feedback(runningPod, []workv1.FeedbackRule{{Type: workv1.WellKnownStatusType}, {Type: workv1.JSONPathsType, JsonPaths: []workv1.JsonPath{
		{Name: "PodPhase", Path: ".kind"}, {Name: "long", Path: ".status.long"}, {Name: "old", Version: "v0", Path: ".kind"},
		{Name: "broken", Path: ".status["}, {Name: "misfit", Path: `.status[?(@.a=="b")]`},
	}}})
	g := NewWithT(t)
	g.Expect(values).To(ConsistOf(And(HaveField("Name", "PodPhase"), HaveField("Value.String", HaveValue(Equal("Running"))))))
	g.Expect(synced.Reason).To(Equal("StatusFeedbackSyncFailed"))
	g.Expect(synced.Message).To(MatchRegexp("^long: .*1,024.*old: .*v0.*broken: not a JSONPath; misfit: it does not fit the object's shape$"))
}

func TestConditions(t *testing.T) {
	cel := func(expressions ...string) workv1.ConditionRule {
		return workv1.ConditionRule{Condition: "Up", Type: workv1.CelConditionExpressionsType, CelExpressions: expressions}
	}
	for want, rule := range map[string]workv1.ConditionRule{
		"Up=True ConditionRuleEvaluated: Manifest is Up":                 cel(`object.status.phase == "Running"`, "!hasConditions(object.status)"),
		"Up=False ConditionRuleEvaluated: Manifest is not Up":            cel("true", "false", "object.absent"),
		"Up=False ConditionRuleExpressionError: no such key":             cel("object.absent"),
		"Up=False ConditionRuleExpressionError: .*Syntax error":          cel("1 +"),
		"Up=False ConditionRuleExpressionError: .*gives int, not bool":   cel("1"),
		"Up=False ConditionRuleExpressionError: .*cost limit":            cel(`object.status.long[0].split("").all(a, object.status.long[0].split("").all(b, true))`),
		"Complete=False ConditionRuleEvaluated: Pod is in phase Running": {Condition: "Complete", Type: workv1.WellKnownConditionsType},
		"ConditionRulesValid=False ConditionRuleInvalid":                 {Condition: "not a type", Type: workv1.CelConditionExpressionsType},
	} {
		g, conditions := NewWithT(t), Conditions(t.Context(), runningPod, []workv1.ConditionRule{rule})
		g.Expect(conditions).To(HaveLen(1))
		c := conditions[0]
		g.Expect(c.Type + "=" + string(c.Status) + " " + c.Reason + ": " + c.Message).To(MatchRegexp("^" + want))
	}
}
