package fields

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	"k8s.io/client-go/util/jsonpath"
)

// The library cannot be interrupted, and each recursive descent or union multiplies its work.
const (
	maxExpressionBytes = 1024
	maxDescents        = 1
	maxUnions          = 4
)

// Find returns the values at a JSONPath, written as for kubectl but without braces.
func Find(object map[string]any, expression string) ([]any, error) {
	if len(expression) > maxExpressionBytes || strings.Count(expression, "..") > maxDescents || strings.Count(expression, ",") > maxUnions {
		return nil, errors.New("a JSONPath may have 1,024 bytes, one recursive descent and four commas")
	}
	finder := jsonpath.New("").AllowMissingKeys(true)
	if strings.ContainsAny(expression, "{}") || finder.Parse("{"+expression+"}") != nil {
		return nil, errors.New("not a JSONPath")
	}
	results, err := finder.FindResults(object)
	if err != nil {
		return nil, errors.New("it does not fit the object's shape") // the library's error prints the object
	}
	var values []any
	for _, result := range slices.Concat(results...) {
		if result.IsValid() && result.Interface() != nil {
			values = append(values, result.Interface())
		}
	}
	return values, nil
}

// locateJSONPath finds paths through the maps that hold them, since the library yields only values.
func locateJSONPath(_ context.Context, content map[string]any, expression string) ([][]any, error) {
	holder, field := expression, []any(nil)
	if !strings.HasSuffix(expression, "]") {
		dot := strings.LastIndex(strings.ReplaceAll(expression, `\.`, "__"), ".")
		if dot < 0 {
			return nil, errors.New("not a JSONPath")
		}
		holder, field = expression[:dot], []any{strings.ReplaceAll(expression[dot+1:], `\.`, ".")}
	}
	if holder == "" {
		return [][]any{field}, nil
	}
	values, err := Find(content, holder)
	if err != nil {
		return nil, err
	}
	holders := map[uintptr]bool{}
	for _, value := range values {
		if _, isMap := value.(map[string]any); isMap {
			holders[reflect.ValueOf(value).Pointer()] = true
		} else if field == nil {
			return nil, errors.New("it must end in a field's name, or pick items that are objects")
		}
	}
	var (
		paths [][]any
		walk  func(value any, path []any)
	)
	walk = func(value any, path []any) {
		switch value := value.(type) {
		case map[string]any:
			if holders[reflect.ValueOf(value).Pointer()] {
				paths = append(paths, slices.Concat(path, field))
			}
			for key, child := range value {
				walk(child, append(path, key))
			}
		case []any:
			for index, child := range value {
				walk(child, append(path, index))
			}
		}
	}
	walk(content, nil)
	return paths, nil
}
