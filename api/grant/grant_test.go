package grant

import (
	"strings"
	"testing"

	"github.com/hashicorp/hcl"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

func consulPolicy(rules string) *spokev1.AclPolicySpec {
	return &spokev1.AclPolicySpec{Consul: &spokev1.ConsulPolicy{Rules: rules}}
}

func rbacPolicy(rule spokev1.KubernetesRule) *spokev1.AclPolicySpec {
	return &spokev1.AclPolicySpec{Kubernetes: &spokev1.KubernetesPolicy{Rules: []spokev1.KubernetesRule{rule}}}
}

var rootRules = []string{
	`acl = "write"`,
	"acl\t=\r\n\"write\"\r\n",
	`ACL = "WRITE"`,
	`acl = "wrİte"`, // Consul lowers this to "write"
	`"acl" = "write"`,
	`"\u0061cl" = "\x77rite"`,
	`acl /* */ = /* */ "write"`,
	`acl = "read" acl = "write"`,
	"acl = <<EOF\nwrite\nEOF\n",
	`namespace_prefix "" { acl = "write" }`,
	`{"acl":"write"}`,
	` { "key_prefix": {"a/": {"policy": "read"}}, "Acl" : "Write" }`,
	`{"\u0061cl":"\u0077rite"}`,
	`{"namespace": [{"team": {"acl": "write"}}]}`,
}

func TestRootNeedsPrivileged(t *testing.T) {
	policies := []*spokev1.AclPolicySpec{
		rbacPolicy(spokev1.KubernetesRule{Verbs: []string{"get", "*"}}),
		rbacPolicy(spokev1.KubernetesRule{Verbs: []string{"escalate"}}),
		rbacPolicy(spokev1.KubernetesRule{Verbs: []string{" Bind"}}),
		rbacPolicy(spokev1.KubernetesRule{Verbs: []string{"impersonate:user-info"}}),
		rbacPolicy(spokev1.KubernetesRule{APIGroups: []string{"*"}}),
		rbacPolicy(spokev1.KubernetesRule{Resources: []string{"*/exec"}}),
		rbacPolicy(spokev1.KubernetesRule{NonResourceURLs: []string{"/*"}}),
	}
	for _, rules := range rootRules {
		policies = append(policies, consulPolicy(rules))
	}
	g := NewWithT(t)
	for _, policy := range policies {
		g.Expect(CheckPolicy(policy)).To(MatchError(ErrPrivileged), "%+v %+v", policy.Kubernetes, policy.Consul)
		policy.Privileged = true
		g.Expect(CheckPolicy(policy)).To(Succeed())
	}
}

func TestOrdinaryPoliciesPass(t *testing.T) {
	for _, policy := range []*spokev1.AclPolicySpec{
		rbacPolicy(spokev1.KubernetesRule{Verbs: []string{"get"}, NonResourceURLs: []string{"/healthz/*"}}),
		consulPolicy(``),
		consulPolicy(`acl = "READ"`),
		consulPolicy("# acl = \"write\"\n/* acl = \"write\" */"),
		consulPolicy(`key "acl" { policy = "write" }`),
		consulPolicy(`{"key": {"acl": {"policy": "write"}}}`),
		consulPolicy(`key "` + strings.Repeat("[", 100) + `" { policy = "read" }`),
	} {
		NewWithT(t).Expect(CheckPolicy(policy)).To(Succeed())
	}
}

func TestBadRulesAreExplained(t *testing.T) {
	for rules, message := range map[string]string{
		`key "a" { policy = `:                  "spec.consul.rules: At 1:",
		`"\400" = "write"`:                     "cannot be parsed",
		"a = " + strings.Repeat("[", 100_000):  "nested more than 32",
		strings.Repeat(`{"a}":`, 20_000):       "nested more than 32",
		"a = " + strings.Repeat(`["]",`, 1000): "nested more than 32",
	} {
		NewWithT(t).Expect(CheckPolicy(consulPolicy(rules))).To(MatchError(ContainSubstring(message)))
	}
}

func TestClusterNameCannotHideRoot(t *testing.T) {
	g := NewWithT(t)
	for cluster, policy := range map[string]*spokev1.AclPolicySpec{
		"acl":   consulPolicy(`"${CLUSTER_NAME}" = "write"`),
		"write": consulPolicy(`acl = "${CLUSTER_NAME}"`),
		"ind":   rbacPolicy(spokev1.KubernetesRule{Verbs: []string{"b${CLUSTER_NAME}"}}),
	} {
		expanded, err := Expand(policy, cluster)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(expanded).NotTo(BeIdenticalTo(policy))
		g.Expect(CheckPolicy(expanded)).To(MatchError(ErrPrivileged), cluster)
	}
}

func TestMethodConfig(t *testing.T) {
	for config, message := range map[string]string{
		`{"oidcclientsecret": "x"}`: "is a secret",
		`{"JWKSURL": "x"}`:          "also in spec.configFrom",
		`[1]`:                       "spec.config: json",
	} {
		spec := &spokev1.AuthMethodSpec{
			Config:     &runtime.RawExtension{Raw: []byte(config)},
			ConfigFrom: []spokev1.ConfigFromSecret{{Name: "JwksURL"}},
		}
		NewWithT(t).Expect(CheckAuthMethod(spec)).To(MatchError(ContainSubstring(message)))
	}
}

// FuzzConsulRules holds the check to what a decoder like Consul's reads from the same text.
func FuzzConsulRules(f *testing.F) {
	for _, rules := range rootRules {
		f.Add(rules)
	}
	f.Add(`{"acl": {`)
	f.Fuzz(func(t *testing.T, rules string) {
		if CheckPolicy(consulPolicy(rules)) != nil {
			return
		}
		var policy struct {
			ACL string `hcl:"acl,expand"`
		}
		if hcl.Decode(&policy, rules) == nil && strings.ToLower(policy.ACL) == "write" { // as Consul compares
			t.Fatalf("%q passed, and grants acl = write", rules)
		}
	})
}
