package grant

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-bexpr/grammar"
	rbacv1 "k8s.io/api/rbac/v1"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

// maxParserSteps bounds the selector parser, whose work grows exponentially with nested parentheses.
const maxParserSteps = 2_000_000

// Selector returns the Consul selector that matches the service accounts among the subjects, however RBAC spells
// them. It reports false if there is none: to Consul, an empty selector would match everyone.
func Selector(subjects []spokev1.Subject) (string, bool) {
	var alternatives []string
	for _, subject := range subjects {
		if alternative := match(subject); alternative != "" {
			alternatives = append(alternatives, alternative)
		}
	}
	slices.Sort(alternatives)
	// "and" binds tighter than "or". Parentheses would only slow Consul's parser, which runs at every login.
	return strings.Join(slices.Compact(alternatives), " or "), len(alternatives) > 0
}

func match(subject spokev1.Subject) string {
	inNamespace := func(namespace string) string { return "serviceaccount.namespace == " + quote(namespace) }
	account := func(namespace, name string) string {
		return inNamespace(namespace) + " and serviceaccount.name == " + quote(name)
	}
	switch subject.Kind {
	case rbacv1.ServiceAccountKind:
		return account(string(subject.Namespace), subject.Name)
	case rbacv1.UserKind:
		if rest, found := strings.CutPrefix(subject.Name, "system:serviceaccount:"); found {
			namespace, name, _ := strings.Cut(rest, ":")
			return account(namespace, name)
		}
	case rbacv1.GroupKind:
		if namespace, found := strings.CutPrefix(subject.Name, "system:serviceaccounts:"); found {
			return inNamespace(namespace)
		}
		if subject.Name == "system:serviceaccounts" || subject.Name == "system:authenticated" {
			return `serviceaccount.namespace != ""`
		}
	}
	return ""
}

// quote makes text a selector's string. That grammar ends a string at any double quote, escaped or not, and reads
// one that starts with a slash as the path of a field.
func quote(text string) string {
	quoted := strconv.QuoteToASCII(text)
	return `"` + strings.NewReplacer(`\\`, `\\`, `\"`, `\x22`, `/`, `\x2f`).Replace(quoted[1:len(quoted)-1]) + `"`
}

// Covers reports whether a selector is sure to match everyone whom an earlier one matched.
func Covers(selector, earlier string) bool {
	if selector == earlier {
		return true
	}
	now, err := parseSelector(selector)
	if err != nil {
		return false
	}
	before, err := parseSelector(earlier)
	if err != nil {
		return false
	}
	kept := alternatives(now, nil)
	for _, old := range alternatives(before, nil) {
		if !slices.ContainsFunc(kept, func(e grammar.Expression) bool { return reflect.DeepEqual(e, old) }) {
			return false
		}
	}
	return true
}

// alternatives appends the operands of the outermost "or".
func alternatives(expression grammar.Expression, found []grammar.Expression) []grammar.Expression {
	if or, ok := expression.(*grammar.BinaryExpression); ok && or.Operator == grammar.BinaryOpOr {
		return alternatives(or.Right, alternatives(or.Left, found))
	}
	return append(found, expression)
}

func parseSelector(selector string) (grammar.Expression, error) {
	parsed, err := grammar.Parse("", []byte(selector), grammar.MaxExpressions(maxParserSteps))
	expression, ok := parsed.(grammar.Expression)
	if err != nil || !ok {
		return nil, fmt.Errorf("invalid, or nested too deeply: %w", err)
	}
	return expression, nil
}

// namesSomeone reports whether every way to satisfy the selector requires a value that it spells out.
func namesSomeone(expression grammar.Expression) bool {
	switch e := expression.(type) {
	case *grammar.BinaryExpression:
		if e.Operator == grammar.BinaryOpAnd {
			return namesSomeone(e.Left) || namesSomeone(e.Right)
		}
		return namesSomeone(e.Left) && namesSomeone(e.Right)
	case *grammar.MatchExpression:
		// On anything but a list of claims, "in" looks for a substring.
		exact := e.Operator == grammar.MatchEqual || (e.Operator == grammar.MatchIn && strings.HasPrefix(e.Selector.String(), "list."))
		return exact && e.Value.Raw != ""
	}
	return false
}
