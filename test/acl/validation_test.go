package acl_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
)

func tryOnHub(kind, spec string) error {
	o := item{kind: kind, name: "tried"}.object("clusterSelector: {}, " + spec)
	o.SetAPIVersion(hubv1.GroupVersion.String())
	return fleet.Hub.Create(ctx, o, client.DryRunAll)
}

func rule(fields string) string { return "kubernetes: {rules: [{" + fields + "}]}" }

var _ = Describe("kubectl apply", func() {
	DescribeTable("refuses root without privileged: true", func(kind, spec string) {
		Expect(tryOnHub(kind, spec)).To(MatchError(ContainSubstring("privileged: true")))
		Expect(tryOnHub(kind, spec+", privileged: false")).NotTo(Succeed())
		Expect(tryOnHub(kind, spec+", privileged: true")).To(Succeed())
	},
		Entry(nil, policy, rule(`apiGroups: [""], resources: [pods], verbs: ["*"]`)),
		Entry(nil, policy, rule(`apiGroups: ["*"], resources: [pods], verbs: [get]`)),
		Entry(nil, policy, rule(`apiGroups: [""], resources: ["*/exec"], verbs: [get]`)),
		Entry(nil, policy, rule(`nonResourceURLs: ["*"], verbs: [get]`)),
		Entry(nil, policy, rule(`apiGroups: [""], resources: [users], verbs: [get, Impersonate]`)),
		Entry(nil, policy, rule(`apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: [escalate]`)),
		Entry(nil, policy, rule(`apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: [bind]`)),
		Entry(nil, policy, `consul: {rules: 'acl = "write"'}`),
		Entry(nil, policy, `consul: {rules: "key \"a\" {}\r\n\tACL\t=\"Write\""}`),
		Entry(nil, policy, `consul: {rules: '{"key_prefix": {"a/": {"policy": "read"}}, "acl" : "write"}'}`),
		Entry(nil, binding, `role: r, subjects: [{kind: Group, name: "system:authenticated"}]`),
		Entry(nil, binding, `role: r, subjects: [{kind: Group, name: "system:serviceaccounts"}]`),
		Entry(nil, binding, `role: r, subjects: [{kind: User, name: "system:anonymous"}]`),
	)

	DescribeTable("accepts", func(kind, spec string) { Expect(tryOnHub(kind, spec)).To(Succeed()) },
		Entry("a commented acl rule", policy, `consul: {rules: "# acl = \"write\"\n/*\nacl = \"write\"\n*/"}`),
		Entry("a key named acl", policy, `consul: {rules: 'key "acl" { policy = "write" }'}`),
		Entry("the longest rules", policy, `consul: {rules: '`+strings.Repeat(`key "abc" { policy = "write" }  `, 4096)+`'}`),
		Entry("the most rules", policy, "kubernetes: {rules: ["+strings.Repeat(`{apiGroups: [apps], resources: [a, b, c, d], verbs: [get, list, watch, create]},`, 128)+"]}"),
		Entry("a RoleBinding's subjects", binding, "role: r, subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:serviceaccounts:shop'}]"),
	)

	DescribeTable("names the fault", func(kind, spec, message string) {
		Expect(tryOnHub(kind, spec)).To(MatchError(ContainSubstring(message)))
	},
		Entry(nil, policy, "description: empty", "set kubernetes, consul or both"),
		Entry(nil, policy, rule("resources: [pods], verbs: [get]"), "apiGroups and resources"),
		Entry(nil, role, "policies: [Web]", "spec.policies[0]"),
		Entry(nil, binding, "role: r", "set subjects or selector"),
		Entry(nil, binding, "role: r, selector: 'a == b'", "selector needs authMethod"),
		Entry(nil, binding, "role: r, clusterWide: true, namespaces: [a], "+ann, "not both"),
		Entry(nil, binding, "role: r, subjects: [{kind: ServiceAccount, name: web}]", "needs a namespace"),
		Entry(nil, method, "type: kubernetes, config: {Host: 'https://elsewhere.example'}", "the agent supplies"),
		Entry(nil, method, "type: oidc, configFrom: [{name: a, secretKeyRef: {name: muster-consul, key: token}}]", "Muster's own credentials"),
	)
})
