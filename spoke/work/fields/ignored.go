package fields

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	workv1 "open-cluster-management.io/api/work/v1"
)

// Ignored stands in content for a value that is the cluster's to decide.
type Ignored struct {
	// Fallback is applied if the live object has no value. It is no part of the content's hash.
	Fallback any `json:"-"`
	// name finds the live twin of a list item.
	name string
}

// Each, in a path, stands for every item of a list.
type Each struct{}

// Ignore marks the value at a path of keys, indexes and Each, if the content has one. It says whether it had.
func Ignore(content any, path ...any) (found bool) {
	replace(content, path, func(value any) any {
		found = true
		return Ignored{name: nameOf(value)}
	})
	return found
}

// Visit calls a function with each map at a path.
func Visit(content any, visit func(map[string]any), path ...any) {
	replace(content, path, func(value any) any {
		if entries, isMap := value.(map[string]any); isMap {
			visit(entries)
		}
		return value
	})
}

func replace(content any, path []any, with func(any) any) any {
	if len(path) == 0 {
		return with(content)
	}
	switch content := content.(type) {
	case map[string]any:
		if key, isKey := path[0].(string); isKey && content[key] != nil {
			content[key] = replace(content[key], path[1:], with)
		}
	case []any:
		if _, each := path[0].(Each); each {
			for index, item := range content {
				content[index] = replace(item, path[1:], with)
			}
		} else if index, err := strconv.Atoi(fmt.Sprint(path[0])); err == nil && index >= 0 && index < len(content) {
			content[index] = replace(content[index], path[1:], with)
		}
	}
	return content
}

// IgnoreRules marks the fields that a work's rules name. All rules see the content as it was before any.
func IgnoreRules(ctx context.Context, content map[string]any, rules []workv1.IgnoreField) error {
	ctx, cancel := context.WithTimeout(ctx, ruleTimeout)
	defer cancel()
	var paths [][]any
	for _, rule := range rules {
		for _, language := range []struct {
			field       string
			expressions []string
			locate      func(context.Context, map[string]any, string) ([][]any, error)
		}{
			{"jsonPaths", rule.JSONPaths, locateJSONPath},
			{"jsonPointers", rule.JSONPointers, locatePointer},
			{"jqPathExpressions", rule.JQPathExpressions, locateJQ},
		} {
			for _, expression := range language.expressions {
				found, err := language.locate(ctx, content, expression)
				if err == nil && ctx.Err() != nil {
					err = errTooCostly
				}
				if err == nil && slices.ContainsFunc(found, isIdentity) {
					err = errors.New("it names the object's identity")
				}
				if err != nil {
					return &RuleError{Field: language.field, Expression: expression, Cause: err}
				}
				paths = append(paths, found...)
			}
		}
	}
	for _, path := range paths {
		Ignore(content, path...)
	}
	return nil
}

func isIdentity(path []any) bool {
	return len(path) == 0 || path[0] == "apiVersion" || path[0] == "kind" || path[0] == "metadata" && (len(path) == 1 || path[1] == "name")
}

// RuleError says that an ignoreFields rule cannot be followed. Only its cause may quote the manifest.
type RuleError struct {
	Field, Expression string
	Cause             error
}

func (e *RuleError) Error() string {
	return fmt.Sprintf("ignoreFields.%s %.100q: %v", e.Field, e.Expression, e.Cause)
}

func locatePointer(_ context.Context, _ map[string]any, pointer string) ([][]any, error) {
	rest, rooted := strings.CutPrefix(pointer, "/")
	if !rooted {
		return nil, errors.New("a JSON pointer starts with /")
	}
	var path []any
	unescape := strings.NewReplacer("~1", "/", "~0", "~")
	for step := range strings.SplitSeq(rest, "/") {
		path = append(path, unescape.Replace(step))
	}
	return [][]any{path}, nil
}

// Fill gives ignored fields their live values, and drops those that have none. Leaving them all out instead
// would make the server remove the ones that nobody else has written yet.
func Fill(content, live any) any {
	switch content := content.(type) {
	case Ignored:
		if live == nil {
			return content.Fallback
		}
		return live
	case map[string]any:
		entries, _ := live.(map[string]any)
		for key, value := range content {
			if content[key] = Fill(value, entries[key]); content[key] == nil && value != nil {
				delete(content, key)
			}
		}
	case []any:
		filled := make([]any, 0, len(content))
		for index, item := range content {
			if value := Fill(item, counterpart(live, index, item)); value != nil || item == nil {
				filled = append(filled, value)
			}
		}
		return filled
	}
	return content
}

// counterpart finds the live twin of a list item: by name if it has one, since others may insert items.
func counterpart(live any, index int, item any) any {
	items, _ := live.([]any)
	name := nameOf(item)
	if index < len(items) && (name == "" || name == nameOf(items[index])) {
		return items[index]
	}
	if twin := slices.IndexFunc(items, func(other any) bool { return nameOf(other) == name }); name != "" && twin >= 0 {
		return items[twin]
	}
	return nil
}

func nameOf(item any) string {
	if ignored, is := item.(Ignored); is {
		return ignored.name
	}
	entries, _ := item.(map[string]any)
	name, _ := entries["name"].(string)
	return name
}
