// Package grant decides whether an ACL spec may take effect on a cluster. The CRDs refuse what CEL can see; this
// package also sees parsed rules and the cluster's name. The hub asks before it ships a spec, so that the last
// good one stays in force, and the agent asks again before it grants anything.
package grant

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

// ClusterName stands for the cluster's name in the text of a spec.
const ClusterName = "${CLUSTER_NAME}"

// ErrPrivileged is wrapped by the refusal of a grant that amounts to root.
var ErrPrivileged = errors.New("needs privileged: true")

var (
	rootVerb = regexp.MustCompile(`(?i)[*]|^ *(escalate|bind|impersonate)`)
	wildcard = regexp.MustCompile(`[*]`)
	everyURL = regexp.MustCompile(`^/?[*]$`)
	everyone = regexp.MustCompile(`(?i)^ *system:(authenticated|unauthenticated|serviceaccounts|anonymous) *$`)
	// Consul matches the names of config entries without regard to case.
	secretEntry = regexp.MustCompile(`(?i)^(OIDCClientSecret|ServiceAccountJWT)$`)
)

// Reason names the kind of fault in an error from this package, for a condition.
func Reason(err error) string {
	if errors.Is(err, ErrPrivileged) {
		return "NotPrivileged"
	}
	return "InvalidSpec"
}

// Expand returns the spec with the cluster's name in place of ClusterName, or the same pointer if it has none.
func Expand[Spec any](spec *Spec, cluster string) (*Spec, error) {
	text, err := json.Marshal(spec)
	if err != nil || !bytes.Contains(text, []byte(ClusterName)) {
		return spec, err
	}
	// A cluster's name is a DNS name, so it needs no quoting in JSON, HCL or a selector.
	expanded := new(Spec)
	return expanded, json.Unmarshal(bytes.ReplaceAll(text, []byte(ClusterName), []byte(cluster)), expanded)
}

// CheckPolicy checks both halves of an expanded policy.
func CheckPolicy(spec *spokev1.AclPolicySpec) error {
	return errors.Join(CheckKubernetesRules(spec), CheckConsulRules(spec))
}

// CheckKubernetesRules checks the RBAC half of an expanded policy.
func CheckKubernetesRules(spec *spokev1.AclPolicySpec) error {
	if spec.Kubernetes == nil || spec.Privileged {
		return nil
	}
	for i, rule := range spec.Kubernetes.Rules {
		for _, field := range []struct {
			name   string
			values []string
			root   *regexp.Regexp
		}{
			{"verbs", rule.Verbs, rootVerb},
			{"apiGroups", rule.APIGroups, wildcard},
			{"resources", rule.Resources, wildcard},
			{"nonResourceURLs", rule.NonResourceURLs, everyURL},
		} {
			if at := slices.IndexFunc(field.values, field.root.MatchString); at >= 0 {
				return fmt.Errorf("spec.kubernetes.rules[%d].%s: %q amounts to root and %w", i, field.name, field.values[at], ErrPrivileged)
			}
		}
	}
	return nil
}

// CheckBinding checks an expanded binding.
func CheckBinding(spec *spokev1.AclBindingSpec) error {
	for i, subject := range spec.Subjects {
		if !spec.Privileged && everyone.MatchString(subject.Name) {
			return fmt.Errorf("spec.subjects[%d]: %q is everyone and %w", i, subject.Name, ErrPrivileged)
		}
	}
	if spec.Selector == "" {
		return nil
	}
	selector, err := parseSelector(spec.Selector)
	if err != nil {
		return fmt.Errorf("spec.selector: %w", err)
	}
	if !spec.Privileged && !namesSomeone(selector) {
		return fmt.Errorf("spec.selector: an alternative that names no value with == or in may match everyone and %w", ErrPrivileged)
	}
	return nil
}

// CheckAuthMethod checks an expanded auth method.
func CheckAuthMethod(spec *spokev1.AuthMethodSpec) error {
	_, err := MethodConfig(spec)
	return err
}

// MethodConfig returns the entries that an auth method gives outright. It refuses those that Consul treats as
// secrets, because a spec travels in a ManifestWork.
func MethodConfig(spec *spokev1.AuthMethodSpec) (map[string]any, error) {
	config := map[string]any{}
	if spec.Config == nil {
		return config, nil
	}
	if err := json.Unmarshal(spec.Config.Raw, &config); err != nil {
		return nil, fmt.Errorf("spec.config: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(config)) {
		if secretEntry.MatchString(name) {
			return nil, fmt.Errorf("spec.config.%s is a secret: keep it on the spoke and name it in spec.configFrom", name)
		}
		if slices.ContainsFunc(spec.ConfigFrom, func(from spokev1.ConfigFromSecret) bool { return strings.EqualFold(from.Name, name) }) {
			return nil, fmt.Errorf("spec.config.%s is also in spec.configFrom", name)
		}
	}
	return config, nil
}
