package fields

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/itchyny/gojq"
)

// Limits on the ignoreFields rules of one manifest.
const (
	ruleTimeout = time.Second
	maxJQPaths  = 10_000
)

var errTooCostly = errors.New("it takes more than a second or names more than 10,000 fields")

// A deadline does not bound jq's memory: a string can double forty times in an instant. So expressions keep
// to the part of the language that picks values and builds none.
var (
	jqOperators = []gojq.Operator{
		0, gojq.OpPipe, gojq.OpComma, gojq.OpAlt, gojq.OpAnd, gojq.OpOr,
		gojq.OpEq, gojq.OpNe, gojq.OpGt, gojq.OpLt, gojq.OpGe, gojq.OpLe,
	}
	jqTerms = []gojq.TermType{
		gojq.TermTypeIdentity, gojq.TermTypeRecurse, gojq.TermTypeIndex, gojq.TermTypeFunc, gojq.TermTypeQuery, gojq.TermTypeIf, gojq.TermTypeTry,
		gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse, gojq.TermTypeNumber, gojq.TermTypeUnary, gojq.TermTypeString,
	}
	jqFunctions = []string{
		"select", "not", "empty", "has", "in", "IN", "any", "all", "first", "last", "length", "type", "keys", "values", "objects", "arrays", "strings",
		"contains", "inside", "startswith", "endswith", "test", "ltrimstr", "rtrimstr", "ascii_downcase", "ascii_upcase",
	}
)

func locateJQ(ctx context.Context, content map[string]any, expression string) ([][]any, error) {
	if len(expression) > maxExpressionBytes {
		return nil, errors.New("it is longer than 1,024 bytes")
	}
	query, err := gojq.Parse(expression)
	if err != nil {
		return nil, err
	}
	if err := onlyPicks(reflect.ValueOf(query)); err != nil {
		return nil, err
	}
	query = &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: "path", Args: []*gojq.Query{query}}}}
	var input any // with the number types that jq knows
	raw, _ := json.Marshal(content)
	if err := json.Unmarshal(raw, &input); err != nil {
		return nil, err
	}
	var paths [][]any
	for results := query.RunWithContext(ctx, input); ctx.Err() == nil && len(paths) <= maxJQPaths; {
		result, more := results.Next()
		if !more {
			return paths, nil
		}
		if path, isPath := result.([]any); isPath {
			paths = append(paths, path)
		} else if ctx.Err() == nil {
			return nil, fmt.Errorf("%v", result)
		}
	}
	return nil, errTooCostly
}

// onlyPicks walks a syntax tree.
func onlyPicks(node reflect.Value) error {
	var children []reflect.Value
	switch node.Kind() {
	case reflect.Pointer:
		if node.IsNil() {
			return nil
		}
		if !picks(node.Interface()) {
			return fmt.Errorf("%v is not allowed: use paths, select, comparisons and string tests", node.Interface())
		}
		for _, field := range node.Elem().Fields() {
			children = append(children, field)
		}
	case reflect.Slice:
		for _, item := range node.Seq2() {
			children = append(children, item)
		}
	default:
	}
	for _, child := range children {
		if err := onlyPicks(child); err != nil {
			return err
		}
	}
	return nil
}

func picks(node any) bool {
	switch node := node.(type) {
	case *gojq.Query:
		return slices.Contains(jqOperators, node.Op)
	case *gojq.Term:
		return slices.Contains(jqTerms, node.Type)
	case *gojq.Func:
		return slices.Contains(jqFunctions, node.Name)
	case *gojq.String:
		return len(node.Queries) == 0
	case *gojq.FuncDef, *gojq.Import, *gojq.ConstObject, *gojq.Pattern:
		return false
	}
	return true
}
