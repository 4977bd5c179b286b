package rules

import (
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apiserver/pkg/cel/library"
)

// CEL charges for a call once it has returned, and cannot interrupt one. That is too late for a call whose work is
// the product of its operands, or that walks a list which holds another list many times over. The API server rules
// those out beforehand by the schema, which a rule has none of, so their operands are weighed as they come.
const (
	maxWeight  = 4 << 20 // in bytes; well above what etcd stores of one object
	maxProduct = 16 << 20
	itemWeight = 16
)

var (
	multiplying = []string{"replace", "join", "indexOf", "lastIndexOf", "matches", "find", "findAll"}
	walking     = []string{operators.Equals, operators.NotEquals, operators.In, "format", "split", "sum", "min", "max", "isSorted", "includes"}
)

// weighCalls puts the check before each such call.
func weighCalls(env *cel.Env) cel.ProgramOption {
	declared := env.Functions()
	return cel.CustomDecoratorV2(func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		call, isCall := step.(interpreter.InterpretableCall)
		if !isCall {
			return step, nil
		}
		name := call.Function()
		multiplies := slices.Contains(multiplying, name)
		if !multiplies && !slices.Contains(walking, name) {
			return step, nil
		}
		bindings, err := declared[name].Bindings()
		return interpreter.NewCall(call.ID(), name, call.OverloadID(), call.Args(), func(operands ...ref.Val) ref.Val {
			if tooHeavy(operands, multiplies) {
				// This is how CEL itself ends an evaluation. An error value could be ignored by the expression.
				panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded, Message: errTooCostly.Error()})
			}
			return invoke(name, bindings, operands)
		}), err
	})
}

// invoke calls the binding that bears the function's own name, which picks among its overloads.
func invoke(name string, bindings []*functions.Overload, operands []ref.Val) ref.Val {
	if name == operators.Equals || name == operators.NotEquals {
		return types.Bool((types.Equal(operands[0], operands[1]) == types.True) == (name == operators.Equals))
	}
	for _, binding := range bindings {
		switch {
		case binding.Operator != name || !operands[0].Type().HasTrait(binding.OperandTrait):
		case len(operands) == 1 && binding.Unary != nil:
			return binding.Unary(operands[0])
		case len(operands) == 2 && binding.Binary != nil:
			return binding.Binary(operands[0], operands[1])
		case binding.Function != nil:
			return binding.Function(operands...)
		}
	}
	return types.NewErr("no such overload: %s", name)
}

func tooHeavy(operands []ref.Val, multiplies bool) bool {
	first := weigh(operands[0], maxWeight)
	return first > maxWeight || slices.ContainsFunc(operands[1:], func(operand ref.Val) bool {
		weight := weigh(operand, maxWeight)
		return weight > maxWeight || multiplies && first*weight > maxProduct
	})
}

// weigh returns about how many bytes a value would take if written out. It stops counting once past the limit.
func weigh(value ref.Val, limit int64) (weight int64) {
	switch value := value.(type) {
	case types.String:
		return int64(len(value))
	case types.Bytes:
		return int64(len(value))
	case *types.Optional:
		if value.HasValue() {
			return weigh(value.GetValue(), limit)
		}
	case traits.Iterable:
		entries, isMap := value.(traits.Mapper)
		for items := value.Iterator(); weight <= limit && items.HasNext() == types.True; {
			item := items.Next()
			if weight += itemWeight + weigh(item, limit-weight); isMap {
				weight += weigh(entries.Get(item), limit-weight)
			}
		}
	}
	return weight
}

// costs are Kubernetes' own, except that text is charged for by what comes out, which may be far more than went in.
type costs struct{ library.CostEstimator }

func (c *costs) CallCost(function, overload string, operands []ref.Val, result ref.Val) *uint64 {
	if text, isText := result.(types.String); isText && (function == "format" || function == "replace") {
		source, _ := operands[0].(types.String)
		return new(1 + uint64(len(source)+len(text))/10)
	}
	return c.CostEstimator.CallCost(function, overload, operands, result)
}
