package acl_test

import (
	"strings"

	"github.com/hashicorp/consul/api"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/api/wire"
)

var _ = Describe("Consul", func() {
	Context("with a service account that has logged in", func() {
		var (
			shop chain
			web  *api.Client
		)

		BeforeEach(func() {
			shop = createChain("shop")
			web = login("shop", "web")
			Expect(write(web, "shop/a")).To(Succeed())
		})

		It("keeps logins when the binding widens, and ends only its own when it narrows", func() {
			create(policy, "batch", keysUnder("batch"))
			create(role, "batch", "policies: [batch]")
			create(binding, "batch", "role: batch, authMethod: shop, "+accounts("batch")).ready()
			batch, shouting := login("shop", "batch"), login("SHOP", "web")
			byHand := answer(consul.ACL().TokenCreate(&api.ACLToken{Roles: []*api.ACLLink{{Name: "spoke-1_shop"}}}, nil))
			Expect(tryLogin("shop", "api")).Error().To(beDenied)

			shop.binding.patch(accounts("web", "api") + ", description: wider").ready()
			Expect(write(web, "shop/a")).To(Succeed())

			shop.binding.patch(accounts("api")).ready()
			Expect(write(web, "shop/a")).To(beLoggedOut)
			Expect(tryLogin("shop", "web")).Error().To(beDenied)
			Expect(write(shouting, "shop/a")).To(beLoggedOut)
			Expect(write(login("shop", "api"), "shop/a")).To(Succeed())
			Expect(write(batch, "batch/a")).To(Succeed())
			Expect(write(consulAs(byHand.SecretID), "shop/a")).To(Succeed())
		})

		DescribeTable("takes access away", func(narrow func()) {
			narrow()
			Eventually(write).WithArguments(web, "shop/a").Should(Or(beDenied, beLoggedOut))
		},
			Entry("when the policy narrows", func() { shop.policy.patch(keysUnder("shop/b")) }),
			Entry("when the policy loses its Consul half", func() { shop.policy.patch("consul: null, " + reading("pods")) }),
			Entry("when the role is deleted", func() { shop.role.remove() }),
			Entry("when the binding is deleted", func() { shop.binding.remove(); Expect(consulRules("spoke-1_shop")()).To(BeEmpty()) }),
			Entry("when the binding loses its auth method", func() { shop.binding.patch("authMethod: null") }),
			Entry("when the binding moves to a missing auth method", func() {
				shop.binding.patch("authMethod: typo").fails("MissingReference", "AuthMethod typo")
			}),
			Entry("when the binding is left with nobody who can log in", func() {
				shop.binding.patch(ann).fails("InvalidSpec", "no service account")
				Expect(consulRules("spoke-1_shop")()).To(BeEmpty())
			}),
			Entry("when the binding changes its role", func() {
				create(role, "other", "consul: {serviceIdentities: [{serviceName: b, datacenters: [z, dc1]}, {serviceName: a}]}")
				shop.binding.patch("role: other").ready()
				Expect(consulRules("spoke-1_shop")()).To(ConsistOf(HaveField("BindName", "spoke-1_other")))
			}),
			Entry("when the auth method is deleted", func() {
				shouting := login("SHOP", "web")
				shop.method.remove()
				Eventually(write).WithArguments(shouting, "shop/a").Should(beLoggedOut)
			}),
		)

		It("ends logins although an uninstall took the finalizers", func() {
			fleet.Stop(spoke.Name)
			edit(shop.binding.object(""), `{"metadata": {"finalizers": null}, "spec": {"authMethod": null}}`)
			fleet.Start(spoke.Name)
			Expect(shop.binding.ready().status()).To(HaveField("ConsulID", ""))
			Expect(consulRules("spoke-1_shop")()).To(BeEmpty())
			Expect(write(web, "shop/a")).To(beLoggedOut)
		})

		It("removes a refused binding's rule with its role", func() {
			shop.binding.patch(`selector: 'serviceaccount.name != "x"'`).fails("NotPrivileged", "spec.selector")
			Expect(write(web, "shop/a")).To(Succeed())
			shop.role.remove()
			Eventually(consulRules("spoke-1_shop")).Should(BeEmpty())
		})

		It("gives logins their rights back when a deleted policy returns", func() {
			shop.policy.remove()
			shop.role.fails("MissingReference", "AclPolicy shop")
			Expect(write(web, "shop/a")).To(beDenied)
			create(policy, "shop", keysUnder("shop"))
			Eventually(write).WithArguments(web, "shop/a").Should(Succeed())
		})

		It("finishes ending logins after being killed halfway, even if the binding is widened again", func() {
			tap.fail("DELETE /v1/acl/token")
			DeferCleanup(tap.fail, "")
			shop.binding.patch(accounts("api")).fails("ConsulRejected", "No cluster leader")
			Expect(tryLogin("shop", "web")).Error().To(beDenied)
			fleet.Kill(spoke.Name)
			tap.fail("")
			shop.binding.patch(accounts("api", "web"))
			fleet.Start(spoke.Name)
			shop.binding.ready()
			Expect(write(web, "shop/a")).To(beLoggedOut)
			Expect(write(login("shop", "web"), "shop/a")).To(Succeed())
		})

		It("keeps the old rules while the new ones are bad", func() {
			shop.policy.patch(`consul: {rules: 'key_prefix "" { policy = '}`).fails("InvalidSpec", "At 1:")
			shop.policy.patch(`consul: {rules: 'key_prefix "" { policy = "wirte" }'}`).fails("ConsulRejected", "Invalid key_prefix policy")
			shop.policy.patch(`consul: {rules: '"\x61cl" = "write"'}`).fails("NotPrivileged", "privileged: true")
			tap.awaitPasses(1)
			Expect(consulPolicy("spoke-1_shop")().Rules).To(ContainSubstring(`"shop/"`))
			Expect(write(web, "shop/a")).To(Succeed())
		})

		It("treats a subject's name as text, and takes a selector outright", func() {
			shop.binding.patch(accounts(`'x" or serviceaccount.name != "x\'`)).ready()
			Expect(tryLogin("shop", "web")).Error().To(beDenied)
			shop.binding.patch(`selector: 'serviceaccount.name != "x"'`).fails("NotPrivileged", "spec.selector")
			Expect(tryLogin("shop", "web")).Error().To(beDenied)
			shop.binding.patch(`privileged: true`).ready()
			Expect(write(login("shop", "anyone"), "shop/a")).To(Succeed())
		})

		It("repairs drift", func() {
			acl, rules := consul.ACL(), consulRules("spoke-1_shop")
			policy, rule := consulPolicy("spoke-1_shop")(), *rules()[0]
			answer(acl.PolicyUpdate(&api.ACLPolicy{ID: policy.ID, Name: "renamed", Rules: `key_prefix "" { policy = "write" }`}, nil))
			Eventually(consulPolicy("spoke-1_shop")).Should(And(Not(BeNil()), HaveField("ID", policy.ID), HaveField("Rules", policy.Rules)))

			must(acl.PolicyDelete(policy.ID, nil))
			Eventually(write).WithArguments(web, "shop/a").Should(Succeed())

			role := consulRole("spoke-1_shop")()
			role.Policies = append(role.Policies, &api.ACLLink{Name: "global-management"})
			answer(acl.RoleUpdate(role, nil))
			Eventually(consulRole("spoke-1_shop")).Should(HaveField("Policies", ConsistOf(HaveField("Name", "spoke-1_shop"))))

			duplicate := rule
			duplicate.ID = ""
			answer(acl.BindingRuleCreate(&duplicate, nil))
			Eventually(rules).Should(HaveLen(1))
			Expect(write(web, "shop/a")).To(Succeed())

			opened := rules()[0]
			opened.Selector = ""
			answer(acl.BindingRuleUpdate(opened, nil))
			Eventually(rules).Should(ConsistOf(HaveField("Selector", rule.Selector)))
			Expect(write(web, "shop/a")).To(beLoggedOut, "anyone could have logged in meanwhile")

			must(acl.AuthMethodDelete("spoke-1_shop", nil))
			Expect(write(login("shop", "web"), "shop/a")).To(Succeed())
		})
	})

	It("leaves foreign objects alone, whatever the case of their names, unless asked to adopt them", func() {
		ours := createChain("ours")
		acl := consul.ACL()
		theirPolicy := answer(acl.PolicyCreate(&api.ACLPolicy{Name: "Spoke-1_theirs", Rules: `operator = "write"`}, nil))
		theirRole := answer(acl.RoleCreate(&api.ACLRole{Name: "spoke-1_theirs"}, nil))
		theirMethod := answer(acl.AuthMethodCreate(&api.ACLAuthMethod{Name: "SPOKE-1_theirs", Type: "kubernetes", Config: consulMethod("spoke-1_ours")().Config}, nil))
		theirs := func() []item {
			return []item{
				create(policy, "theirs", keysUnder("x")).fails("Conflict", "policy Spoke-1_theirs"),
				create(role, "theirs", "policies: [ours]").fails("Conflict", "role spoke-1_theirs"),
				create(method, "theirs", "type: kubernetes").fails("Conflict", "auth method SPOKE-1_theirs"),
			}
		}

		conflicting := theirs()
		ours.role.patch("policies: [ours, theirs]").fails("FailedReference", "AclPolicy theirs")
		Expect(consulRole("spoke-1_ours")().Policies).To(HaveLen(1))
		ours.binding.patch("role: theirs").fails("FailedReference", "AclRole theirs")
		Expect(consulRules("spoke-1_ours")()).To(BeEmpty())
		for _, i := range conflicting {
			i.remove()
		}
		Expect(consulPolicy("spoke-1_theirs")()).To(Equal(theirPolicy))
		Expect(consulRole("spoke-1_theirs")()).To(Equal(theirRole))
		Expect(consulMethod("spoke-1_theirs")()).To(Equal(theirMethod))

		for _, i := range theirs() {
			i.patch("adopt: true").ready()
		}
		Expect(consulPolicy("spoke-1_theirs")()).To(And(HaveField("ID", theirPolicy.ID), HaveField("Rules", ContainSubstring("x/"))))
	})

	It("encodes names that Consul would refuse", func() {
		create(policy, "a.b", keysUnder("x")).ready()
		Expect(consulPolicy("spoke-1_a__b")()).To(HaveField("Description", "[muster.dev AclPolicy spoke-1/a.b]"))
		create(policy, strings.Repeat("a.", 31)+"a", keysUnder("x")).ready()
	})

	It("takes config from a Secret on the spoke, once that exists", func() {
		oidc := create(method, "sso", "type: oidc, config: {OIDCClientID: '${CLUSTER_NAME}'}, configFrom: [{name: OIDCClientSecret, secretKeyRef: {name: sso, key: secret}}]")
		oidc.fails("MissingReference", "Secret muster-system/sso with a key secret")

		// This Consul has no such type, so the request is all that can be checked.
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: wire.SystemNamespace, Name: "sso"}, StringData: map[string]string{"secret": "hunter2\n"}}
		Expect(spoke.Create(ctx, secret)).To(Succeed())
		oidc.fails("ConsulUnsupported", "type")
		Expect(tap.lastBody()).To(ContainSubstring(`"Config":{"OIDCClientID":"spoke-1","OIDCClientSecret":"hunter2"}`))
		Expect(fleet.Log(spoke.Name)).NotTo(ContainSubstring("hunter2"))
	})

	DescribeTable("says what this version of Consul lacks", func(kind, spec, lacks string) {
		create(kind, "newer", spec).fails("ConsulUnsupported", lacks)
	},
		Entry(nil, method, "type: kubernetes, maxTokenTTL: 1h", `lacks the field "MaxTokenTTL"`),
		Entry(nil, method, "type: jwt, config: {JWKSURL: 'https://issuer.example/keys'}", "lacks that type of auth method; it has [kubernetes]"),
		Entry(nil, role, "consul: {nodeIdentities: [{nodeName: a, datacenter: dc1}]}", `lacks the field "NodeIdentities"`),
	)
})
