package rules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/library"
	"k8s.io/utils/lru"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/api/wire"
)

// ReasonPrefix starts the reason of every condition that a rule made.
const ReasonPrefix = "ConditionRule"

// The rules of one object share the cost that the API server allows one expression. The timeout is for what
// the cost model does not see.
const (
	costBudget         = celconfig.PerCallLimit
	timeout            = 10 * time.Second
	maxExpressionBytes = 10_000
	cachedPrograms     = 256
)

var errTooCostly = errors.New("the object's condition rules exceed their cost limit")

var wellKnownComplete = map[schema.GroupKind]workv1.ConditionRule{
	job: {
		CelExpressions:    []string{`object.?status.conditions.orValue([]).exists(c, c.status == "True" && c.type in ["Complete", "Failed"])`},
		MessageExpression: `"Job is " + (result ? "finished" : "not finished")`,
	},
	pod: {
		CelExpressions:    []string{`object.?status.phase.orValue("") in ["Succeeded", "Failed"]`},
		MessageExpression: `"Pod is in phase " + object.?status.phase.orValue("Pending")`,
	},
}

// environment offers what OCM's does. Most agents never need it, and so never pay for it.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("object", cel.DynType), cel.Variable("result", cel.BoolType),
		cel.ParserExpressionSizeLimit(maxExpressionBytes), cel.OptionalTypes(), ext.Strings(),
		library.Lists(), library.Regex(), library.URLs(), library.Quantity(), library.IP(), library.CIDR(), library.Format(), library.SemverLib(),
		cel.Function("hasConditions", cel.Overload("has_conditions", []*cel.Type{cel.DynType}, cel.BoolType, cel.UnaryBinding(hasConditions))),
	)
})

var programs = lru.New(cachedPrograms)

func hasConditions(status ref.Val) ref.Val {
	entries, _ := status.Value().(map[string]any)
	conditions, _ := entries["conditions"].([]any)
	return types.Bool(len(conditions) > 0)
}

// Conditions evaluates the rules. Of several for one condition, the last counts.
func Conditions(ctx context.Context, object *unstructured.Unstructured, rules []workv1.ConditionRule) []metav1.Condition {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	e := evaluation{variables: map[string]any{"object": visible(object)}}
	return forEach(object.GroupVersionKind().GroupKind(), rules, func(rule workv1.ConditionRule) metav1.Condition { return e.condition(ctx, rule) })
}

// Unknown gives the conditions of an object that is not there.
func Unknown(kind schema.GroupKind, rules []workv1.ConditionRule) []metav1.Condition {
	return forEach(kind, rules, func(rule workv1.ConditionRule) metav1.Condition {
		return metav1.Condition{Type: rule.Condition, Status: metav1.ConditionUnknown, Reason: workv1.ConditionRuleEvaluated, Message: "the object does not exist"}
	})
}

// forEach judges the rules that apply to a kind, with the well-known ones spelled out in CEL.
func forEach(kind schema.GroupKind, rules []workv1.ConditionRule, judge func(workv1.ConditionRule) metav1.Condition) (conditions []metav1.Condition) {
	for _, rule := range rules {
		if len(content.IsLabelKey(rule.Condition)) > 0 {
			// The hub would refuse the whole status for a condition of this type.
			meta.SetStatusCondition(&conditions, metav1.Condition{
				Type: "ConditionRulesValid", Status: metav1.ConditionFalse, Reason: workv1.ConditionRuleInvalid,
				Message: wire.Message(fmt.Sprintf("%q cannot be the type of a condition", rule.Condition)),
			})
			continue
		}
		if rule.Type == workv1.WellKnownConditionsType {
			known, found := wellKnownComplete[kind]
			if !found || rule.Condition != workv1.ManifestComplete {
				continue
			}
			rule.CelExpressions = known.CelExpressions
			if rule.Message == "" {
				rule.MessageExpression = cmp.Or(rule.MessageExpression, known.MessageExpression)
			}
		}
		meta.SetStatusCondition(&conditions, judge(rule))
	}
	return conditions
}

type evaluation struct {
	variables map[string]any
	spent     uint64
}

func (e *evaluation) condition(ctx context.Context, rule workv1.ConditionRule) metav1.Condition {
	condition := metav1.Condition{Type: rule.Condition, Status: metav1.ConditionFalse, Reason: workv1.ConditionRuleEvaluated}
	result := true
	for _, expression := range rule.CelExpressions {
		var err error
		if result, err = evaluate[bool](ctx, e, expression); err != nil {
			condition.Reason, condition.Message = workv1.ConditionRuleExpressionError, wire.Message(err.Error())
			return condition
		} else if !result {
			break
		}
	}
	message := cmp.Or(rule.Message, "Manifest is not "+rule.Condition)
	if result {
		condition.Status, message = metav1.ConditionTrue, cmp.Or(rule.Message, "Manifest is "+rule.Condition)
	}
	if rule.MessageExpression != "" {
		e.variables["result"] = result
		text, err := evaluate[string](ctx, e, rule.MessageExpression)
		if err != nil {
			text = "messageExpression: " + err.Error()
		}
		message = cmp.Or(text, message)
	}
	condition.Message = wire.Message(message)
	return condition
}

func evaluate[T bool | string](ctx context.Context, e *evaluation, expression string) (T, error) {
	var value T
	if e.spent >= costBudget || ctx.Err() != nil {
		return value, errTooCostly
	}
	program, err := compile(expression)
	if err != nil {
		return value, err
	}
	result, details, err := program.ContextEval(ctx, e.variables)
	if cost := details.ActualCost(); cost != nil {
		e.spent += min(*cost, costBudget)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return value, errTooCostly
	} else if err != nil {
		return value, err
	}
	value, typed := result.Value().(T)
	if !typed {
		return value, fmt.Errorf("the expression gives %s, not %T", result.Type().TypeName(), value)
	}
	return value, nil
}

func compile(expression string) (cel.Program, error) {
	if program, cached := programs.Get(expression); cached {
		return program.(cel.Program), nil
	}
	env, err := environment()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(expression)
	if issues.Err() != nil {
		firstLine, _, _ := strings.Cut(issues.String(), "\n")
		return nil, errors.New(firstLine)
	}
	program, err := env.Program(ast, weighCalls(env),
		cel.CostLimit(costBudget), cel.CostTracking(&costs{}), cel.InterruptCheckFrequency(celconfig.CheckFrequency))
	if err == nil {
		programs.Add(expression, program)
	}
	return program, err
}
