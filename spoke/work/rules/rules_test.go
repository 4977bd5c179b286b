package rules

import (
	"runtime"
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

func judge(t *testing.T, expression string) string {
	t.Helper()
	rule := workv1.ConditionRule{Condition: "Up", Type: workv1.CelConditionExpressionsType, CelExpressions: []string{expression}}
	condition := Conditions(t.Context(), runningPod, []workv1.ConditionRule{rule})[0]
	return string(condition.Status) + ": " + condition.Message
}

func TestWeighedFunctionsKeepTheirMeaning(t *testing.T) {
	for _, expression := range []string{
		`object.kind.replace("o", "a") == "Pad" && "aa".replace("a", "b", 1) != "bb" && 1 == dyn(1.0)`,
		`["a", "b"].join() + ["a", "b"].join("-") == "aba-b" && "a-b".split("-") == ["a", "b"]`,
		`object.kind.indexOf("d") == 2 && [1, 2, 1].lastIndexOf(1) == 2 && "status" in object && !(3 in [1])`,
		`object.kind.matches("^P") && matches("a", "a") && "a1".find(object.kind + "|1") == "1" && "a1b2".findAll("[0-9]") == ["1", "2"]`,
		`"%s".format([object.kind]) == "Pod" && [1, 2].sum() == 3 && [1, 2].min() < [1, 2].max() && [1, 2].isSorted()`,
		`object.?absent == optional.none() && object == object && (object.absent == 1 || true)`,
	} {
		NewWithT(t).Expect(judge(t, expression)).To(HavePrefix("True"), expression)
	}
	NewWithT(t).Expect(judge(t, `object.status.matches("a")`)).To(ContainSubstring("no such overload"))
}

func TestCostlyRulesAreRefusedInLittleMemory(t *testing.T) {
	const text = `object.status.long[0]`
	nested, joined := `["a"]`+strings.Repeat(`.map(a, [a, a])`, 50), `[[1]]`+strings.Repeat(`.map(a, a + a)`, 50)+"[0]"
	for _, costly := range []string{
		text + `.replace("", ` + text + `).replace("", ` + text + `)`,
		text + `.split("").map(a, ` + text + `.replace("", ` + text + `))`,
		text + `.split("").join(` + text + `.replace("", ` + text + `))`,
		`["a"]` + strings.Repeat(`.map(a, a + a)`, 50),
		`["a"]` + strings.Repeat(`.map(a, "%s%s".format([a, a]))`, 50),
		`"%s".format([` + nested + `])`,
		`[` + nested + `].map(a, a == a)`,
		`[` + nested + `].map(a, optional.of({1: a}) in [optional.of({1: a})])`,
		`[` + joined + `.sum()]`,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		g, verdict := NewWithT(t), judge(t, "size("+costly+") > 0 || true")
		runtime.ReadMemStats(&after)
		g.Expect(verdict).To(MatchRegexp("^False: .*cost limit"), costly)
		// Unchecked, these take gigabytes. The bound leaves room for the race detector, which allocates more.
		g.Expect(after.TotalAlloc-before.TotalAlloc).To(BeNumerically("<", 256<<20), costly)
	}
}
