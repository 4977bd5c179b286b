package grant

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl"
	"github.com/hashicorp/hcl/hcl/ast"
	hclscanner "github.com/hashicorp/hcl/hcl/scanner"
	hcltoken "github.com/hashicorp/hcl/hcl/token"
	jsonscanner "github.com/hashicorp/hcl/json/scanner"
	jsontoken "github.com/hashicorp/hcl/json/token"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

// maxNesting bounds the brackets in rules, since the parser's errors grow with the square of their depth.
// Consul's own rules need fewer than ten levels.
const maxNesting = 32

// CheckConsulRules checks the Consul half of an expanded policy. It reads the rules with the parser that Consul
// uses, so no spelling means one thing here and another there.
func CheckConsulRules(spec *spokev1.AclPolicySpec) error {
	if spec.Consul == nil {
		return nil
	}
	levels, err := aclLevels(spec.Consul.Rules)
	if err != nil {
		return fmt.Errorf("spec.consul.rules: %w", err)
	}
	for _, level := range levels {
		if !spec.Privileged && !slices.Contains([]string{"", "read", "deny"}, strings.ToLower(level)) {
			return fmt.Errorf("spec.consul.rules: acl = %q amounts to root and %w", level, ErrPrivileged)
		}
	}
	return nil
}

// aclLevels returns the value of every acl rule, those inside a namespace or partition included.
func aclLevels(rules string) (levels []string, err error) {
	// The library panics on some malformed input, such as the escape "\400".
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("cannot be parsed: %v", cause)
		}
	}()
	if nestedTooDeeply(rules) {
		return nil, fmt.Errorf("nested more than %d levels deep", maxNesting)
	}
	// The library takes JSON that is cut short for whole, and Consul's decoder then panics on it.
	if isJSON(rules) {
		if err := json.Unmarshal([]byte(rules), new(json.RawMessage)); err != nil {
			return nil, err
		}
	}
	file, err := hcl.Parse(rules)
	if err != nil {
		return nil, err
	}
	ast.Walk(file, func(node ast.Node) (ast.Node, bool) {
		if item, ok := node.(*ast.ObjectItem); ok && len(item.Keys) > 0 {
			key := fmt.Sprint(item.Keys[len(item.Keys)-1].Token.Value())
			if literal, ok := item.Val.(*ast.LiteralType); ok && strings.EqualFold(key, "acl") {
				levels = append(levels, fmt.Sprint(literal.Token.Value()))
			}
		}
		return node, true
	})
	return levels, nil
}

// isJSON is how the library tells JSON from HCL.
func isJSON(rules string) bool { return strings.HasPrefix(strings.TrimSpace(rules), "{") }

func nestedTooDeeply(rules string) bool {
	if isJSON(rules) {
		scanner := jsonscanner.New([]byte(rules))
		scanner.Error = func(jsontoken.Pos, string) {} // the parser reports them
		return exceedsNesting(func() (string, bool) {
			token := scanner.Scan()
			return token.Text, token.Type != jsontoken.EOF
		})
	}
	scanner := hclscanner.New([]byte(strings.ReplaceAll(rules, "\r\n", "\n")))
	scanner.Error = func(hcltoken.Pos, string) {}
	return exceedsNesting(func() (string, bool) {
		token := scanner.Scan()
		return token.Text, token.Type != hcltoken.EOF
	})
}

func exceedsNesting(next func() (token string, more bool)) bool {
	depth := 0
	for token, more := next(); more && depth <= maxNesting; token, more = next() {
		switch token {
		case "{", "[":
			depth++
		case "}", "]":
			depth = max(depth-1, 0)
		}
	}
	return depth > maxNesting
}
