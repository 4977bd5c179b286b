package acl_test

import (
	"bytes"
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/consul/api"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"muster.dev/muster/api/wire"
	agent "muster.dev/muster/spoke"
	"muster.dev/muster/test/harness"
)

// skewedClock ticks in real time, and tells a time that the spec can move ahead.
type skewedClock struct {
	clock.RealClock
	ahead atomic.Int64
}

func (c *skewedClock) Now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

var _ = Describe("What has gone wrong for others", func() {
	It("converges when objects arrive in reverse order, and then writes nothing, even after a restart", func() {
		var c chain
		c.binding = create(binding, "late", "role: late, authMethod: late, namespaces: [default], "+accounts("web")).fails("MissingReference", "AclRole late")
		c.role = create(role, "late", "policies: [late]").fails("MissingReference", "AclPolicy late")
		c.policy = create(policy, "late", keysUnder("late")+", "+reading("pods")).ready()
		c.binding.fails("MissingReference", "AuthMethod late")
		c.method = create(method, "late", "type: kubernetes")
		c.ready()
		Expect(write(login("late", "web"), "late/a")).To(Succeed())
		Eventually(can("system:serviceaccount:default:web", "get", "pods", "default")).Should(BeTrue())

		By("costing four lists a pass")
		tap.awaitPasses(1)
		onSpoke, toConsul := spoke.Requests(), tap.since()
		tap.awaitPasses(2)
		Expect(toConsul()).To(HaveEach(BeElementOf(passRequests)))

		By("only reading after a restart")
		fleet.Stop(spoke.Name)
		fleet.Start(spoke.Name)
		Eventually(toConsul).Should(ContainElements("GET /v1/acl/policy/name/spoke-1_late", "GET /v1/acl/role/name/spoke-1_late", "GET /v1/acl/auth-method/spoke-1_late"))
		tap.awaitPasses(3)
		Expect(toConsul()).To(HaveEach(HavePrefix("GET ")))
		Expect(spoke.Requests().Since(onSpoke).Where(func(r harness.Request) bool {
			// The sandbox issues the agent a token at each start. A new reviewer token would show as a write to Consul.
			return r.Writes() && r.Resource != "leases" && r.Subresource != "token"
		})).To(BeEmpty())
	})

	It("edits and deletes a binding, and deletes a policy that is in use, without listing everyone's", func() {
		DeferCleanup(fleet.Start, spoke.Name)
		toConsul := tap.since()
		fleet.RunAgent(spoke, func(o *agent.Options) { o.ConsulSyncPeriod = time.Hour })
		Eventually(toConsul).Should(ContainElements(passRequests))
		c := createChain("cheap")
		web := login("cheap", "web")

		toConsul = tap.since()
		c.binding.patch(accounts("api")).ready()
		Expect(write(web, "cheap/a")).To(beLoggedOut)
		c.binding.remove()
		create(binding, "early", "role: cheap, authMethod: absent, "+accounts("web")).fails("MissingReference", "AuthMethod absent")
		Expect(consulRules("spoke-1_cheap")()).To(BeEmpty())
		c.policy.remove()
		Expect(toConsul()).NotTo(ContainElement(BeElementOf(passRequests)))
	})

	It("reads an expired token as an auth error, and recreates, forgets and releases nothing", func() {
		c := createChain("kept")
		web, id := login("kept", "web"), consulPolicy("spoke-1_kept")().ID
		token := answer(consul.ACL().TokenCreate(&api.ACLToken{Policies: []*api.ACLLink{{Name: "global-management"}}}, nil))
		pointAtConsul(map[string]string{wire.ConsulTokenKey: token.SecretID})
		DeferCleanup(func() { pointAtConsul(nil) })
		tap.awaitPasses(2)

		requests := tap.since()
		must(consul.ACL().TokenDelete(token.AccessorID, nil))
		for _, i := range c.items() {
			i.fails("ConsulUnauthorized", "403 ACL not found")
		}
		Expect(c.policy.status()).To(HaveField("ConsulID", id))
		c.policy.delete()
		c.policy.fails("ConsulUnauthorized", "")
		Consistently(c.policy.status).ShouldNot(BeNil())
		Expect(requests()).To(HaveEach(HavePrefix("GET ")))
		Expect(write(web, "kept/a")).To(Succeed())

		pointAtConsul(nil)
		Eventually(c.policy.status).Should(BeNil())
		Expect(consulPolicy("spoke-1_kept")()).To(BeNil())
	})

	It("does not read a token without rights as an empty Consul", func() {
		c := createChain("unseen")
		pointAtConsul(map[string]string{wire.ConsulTokenKey: answer(consul.ACL().TokenCreate(&api.ACLToken{}, nil)).SecretID})
		DeferCleanup(func() { pointAtConsul(nil) })
		c.binding.fails("ConsulUnauthorized", "Permission denied").delete()
		Consistently(c.binding.status).ShouldNot(BeNil())
	})

	It("revokes in Kubernetes while Consul is down, without telling where Consul is, and in Consul once it is back", func() {
		c := createChain("down")
		c.policy.patch(reading("pods"))
		c.binding.patch("clusterWide: true").ready()
		web, readsPods := login("down", "web"), can("system:serviceaccount:default:web", "get", "pods", "default")
		Eventually(readsPods).Should(BeTrue())

		fleet.Stop("consul")
		DeferCleanup(func() { fleet.Start("consul"); pointAtConsul(nil) })
		pointAtConsul(map[string]string{wire.ConsulAddressKey: fleet.Sandbox.ConsulAddress})
		c.binding.delete()
		Eventually(readsPods).Should(BeFalse())
		c.binding.fails("ConsulUnreachable", "connection refused")
		Expect(c.binding.condition()).To(HaveField("Message", Not(ContainSubstring("127.0.0.1"))))

		fleet.Start("consul")
		Eventually(c.binding.status).Should(BeNil())
		Expect(write(web, "down/a")).To(beLoggedOut)
	})

	It("re-adopts what bears its marker after a restore, and nothing else", func() {
		c := createChain("restored")
		foreign := answer(consul.ACL().PolicyCreate(&api.ACLPolicy{Name: "spoke-1_reused"}, nil))
		DeferCleanup(func() { must(consul.ACL().PolicyDelete(foreign.ID, nil)) })
		oldID, oldRule := consulPolicy("spoke-1_restored")().ID, consulRules("spoke-1_restored")()[0].ID
		snapshot := must(io.ReadAll(answer(consul.Snapshot().Save(nil))))

		for _, i := range c.items() {
			i.remove()
		}
		must(consul.ACL().PolicyDelete(foreign.ID, nil))
		c = createChain("restored")
		c.policy.patch(keysUnder("newer")).ready()
		reused := create(policy, "reused", keysUnder("x")).ready()

		Expect(consul.Snapshot().Restore(nil, bytes.NewReader(snapshot))).To(Succeed())
		reused.fails("Conflict", "spoke-1_reused")
		Eventually(c.policy.status).Should(HaveField("ConsulID", oldID))
		Eventually(c.binding.status).Should(HaveField("ConsulID", oldRule))
		c.ready()
		tap.awaitPasses(2)
		Expect(consulRules("spoke-1_restored")()).To(HaveLen(1))
		Expect(write(login("restored", "web"), "newer/a")).To(Succeed())
		Expect(consulPolicy("spoke-1_reused")()).To(HaveField("Rules", ""))
	})

	It("rotates the reviewer token in place, and logins survive", func() {
		DeferCleanup(fleet.Start, spoke.Name)
		skewed := &skewedClock{}
		fleet.RunAgent(spoke, func(o *agent.Options) { o.Clock, o.ConsulSyncPeriod = skewed, 200*time.Millisecond })
		createChain("rotated")
		web, method := login("rotated", "web"), consulMethod("spoke-1_rotated")
		rotatedBy := func(cause func()) {
			GinkgoHelper()
			before := method()
			cause()
			Eventually(method).Should(HaveField("Config", HaveKeyWithValue("ServiceAccountJWT", Not(Equal(before.Config["ServiceAccountJWT"])))))
			Expect(method().CreateIndex).To(Equal(before.CreateIndex))
			Expect(write(web, "rotated/a")).To(Succeed())
			Expect(write(login("rotated", "web"), "rotated/a")).To(Succeed())
		}

		rotatedBy(func() { skewed.ahead.Store(int64(49 * time.Hour)) })
		renewed := method().ModifyIndex
		tap.awaitPasses(2)
		Expect(method().ModifyIndex).To(Equal(renewed), "once is enough, whatever the API server's clock says")

		rotatedBy(func() {
			Expect(spoke.Delete(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: wire.SystemNamespace, Name: "muster-reviewer-rotated"}})).To(Succeed())
		})
	})

	It("lets the Secret say how Consul reaches the API server", func() {
		create(method, "outside", "type: kubernetes").ready()
		pointAtConsul(map[string]string{wire.ConsulKubernetesHostKey: fleet.Hub.Config.Host})
		DeferCleanup(func() { pointAtConsul(nil) })
		Eventually(consulMethod("spoke-1_outside")).Should(HaveField("Config", HaveKeyWithValue("Host", fleet.Hub.Config.Host)))
	})

	It("keeps two clusters that share a Consul out of each other's objects", func() {
		mine := create(policy, "shared", keysUnder("${CLUSTER_NAME}")).ready()
		createOn(fleet.Spokes[1], policy, "shared", keysUnder("${CLUSTER_NAME}")).ready()
		theirs := consulPolicy("spoke-2_shared")()
		Expect(theirs.Rules).To(ContainSubstring(`"spoke-2/"`))
		mine.patch(keysUnder("other")).ready().remove()
		Expect(consulPolicy("spoke-1_shared")()).To(BeNil())
		Expect(consulPolicy("spoke-2_shared")()).To(Equal(theirs))
	})
})
