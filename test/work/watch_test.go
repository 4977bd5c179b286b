package work_test

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/test/harness"
)

// requests returns a function that gives the requests made since, to the hub and the spoke, about what works hold.
func requests() func() harness.Requests {
	onHub, onSpoke := hub.Requests(), cluster.Requests()
	return func() harness.Requests {
		made := cluster.Requests().Since(onSpoke)
		for request, count := range hub.Requests().Since(onHub) {
			made[request] += count
		}
		return made.Where(func(r harness.Request) bool {
			return r.Verb != "WATCH" && slices.Contains([]string{
				"manifestworks", "appliedmanifestworks", "configmaps", "secrets", "deployments", "clusterroles", "widgets", "customresourcedefinitions",
			}, r.Resource)
		})
	}
}

// awaitPass waits until a restarted agent has looked at the works that were there, by sending one after them.
func awaitPass() {
	GinkgoHelper()
	newWork("probe").create().applied().delete().gone()
}

func versions(objects ...*unstructured.Unstructured) (all []string) {
	for _, o := range objects {
		all = append(all, live(o).GetResourceVersion())
	}
	return all
}

var _ = Describe("watching", func() {
	It("repairs an object that is edited, stripped of a field or of its marks, or deleted", func() {
		o := configMap("a", "x: ours, z: ours")
		newWork("w", o).create().applied()
		for _, patch := range []string{"data: {x: theirs}", "data: {z: null}", "data: null", "metadata: {labels: null}", "metadata: {ownerReferences: null, annotations: null}"} {
			tamper(o, patch)
			Eventually(func(g Gomega) {
				found := live(o)
				g.Expect(found.Object["data"]).To(Equal(map[string]any{"x": "ours", "z": "ours"}))
				g.Expect(found.GetLabels()).To(HaveKey(wire.AppliedLabel))
				g.Expect(found.GetOwnerReferences()).To(HaveLen(1))
			}).Should(Succeed(), patch)
		}
		Expect(cluster.Delete(ctx, o)).To(Succeed())
		Eventually(uid(o)).ShouldNot(BeEmpty())
	})

	It("makes no request when idle, writes nothing after a restart, and repairs what changed while it was down", func() {
		objects := []*unstructured.Unstructured{
			configMap("a", "x: ours"), widget("w", "nested: {only: ours}"), widgets(), deployment("d", "app:1", 1),
			object(`{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $NS}, stringData: {x: text}}`),
			object(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [],
				aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]}}`),
		}
		w := newWork("w", objects...).create().settled()
		Eventually(func() harness.Requests {
			made := requests()
			time.Sleep(time.Second) // the length of the silence, not a wait for anything
			return made()
		}).Should(BeEmpty())

		made := requests()
		fleet.Kill(agent)
		fleet.Start(agent)
		Eventually(made).Should(HaveKey(harness.Request{Verb: "GET", Resource: "widgets"}))
		Consistently(func() harness.Requests { return made().Where(harness.Request.Writes) }, "2s", "1s").Should(BeEmpty())

		fleet.Stop(agent)
		tamper(objects[0], "data: {x: theirs}")
		tamper(objects[1], "spec: {nested: {only: theirs}}")
		tamper(objects[3], "spec: {template: {spec: {containers: [{name: main, image: theirs}]}}}")
		fleet.Start(agent)
		Eventually(field(objects[0], "data", "x")).Should(Equal("ours"))
		Eventually(field(objects[1], "spec", "nested", "only")).Should(Equal("ours"))
		Eventually(field(objects[3], "spec", "template", "spec", "containers")).Should(ConsistOf(HaveKeyWithValue("image", "app:1")))
		w.applied()
	})

	It("goes on repairing while the hub is down, starts without it, and catches up", func() {
		o, secret := configMap("a", "x: ours"), object(`{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $NS}}`)
		sendSecret(ns, "open")
		w := newWork("w", o, annotated(secret, wire.DataFromAnnotation, ns)).create().settled()
		fleet.Kill("hub-apiserver")
		DeferCleanup(fleet.Start, "hub-apiserver")
		tamper(o, "data: {x: theirs}")
		Expect(cluster.Delete(ctx, secret)).To(Succeed())
		Eventually(field(o, "data", "x")).Should(Equal("ours"))
		Eventually(field(secret, "data")).Should(HaveKey("password"))

		before := versions(secret)
		fleet.Stop(agent)
		tamper(o, "data: {x: theirs}")
		fleet.Start(agent)
		Eventually(field(o, "data", "x")).Should(Equal("ours"))
		Expect(cluster.Delete(ctx, o)).To(Succeed())
		Eventually(uid(o)).ShouldNot(BeEmpty())
		Expect(versions(secret)).To(Equal(before))

		before = versions(o, secret, w.backup())
		fleet.Start("hub-apiserver")
		awaitPass()
		Expect(versions(o, secret, w.backup())).To(Equal(before))
		Expect(w.record().Status.EvictionStartTime).To(BeNil())
	})

	It("keeps no backup that is older than what it has applied, or that could run a Job again", func() {
		o := configMap("a", "x: v1")
		w := newWork("w", o).create().settled()
		Expect(uid(w.backup())()).NotTo(BeEmpty())
		w.ship(configMap("a", "x: v2"), configMap("not a name", "")).shows("Applied=False")
		Expect(uid(w.backup())()).To(BeEmpty())
		w.ship(configMap("a", "x: v3")).applied()
		Eventually(uid(w.backup())).ShouldNot(BeEmpty())
		w.delete().gone()
		Expect(uid(w.backup())()).To(BeEmpty())

		completing := newWork("completing", o).configured("/configmaps", `conditionRules: [{condition: Complete, type: CEL, celExpressions: ["false"]}]`)
		Expect(uid(completing.create().settled().backup())()).To(BeEmpty())
	})

	It("repairs a travelling Secret that changed while it was down, once it can read the data", func() {
		secret := object(`{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $NS}}`)
		sendSecret(ns, "open")
		newWork("w", annotated(secret, wire.DataFromAnnotation, ns)).create().settled()
		sent := field(secret, "data", "password")()
		source := object(`{apiVersion: v1, kind: Secret, metadata: {name: $NS, namespace: %s}, stringData: {password: open}}`, cluster.WorkNamespace())
		fleet.Stop(agent)
		tamper(secret, "data: {password: dGhlaXJz}")
		Expect(hub.Delete(ctx, source)).To(Succeed())
		fleet.Start(agent)
		awaitPass()

		Expect(hub.Create(ctx, source)).To(Succeed())
		tamper(secret, "metadata: {annotations: {brings: the-next-try-forward}}")
		Eventually(field(secret, "data", "password")).Should(Equal(sent))
	})

	It("backs off from a fight, and reports it", func() {
		o := configMap("a", "x: ours")
		w := newWork("w", o).create().applied()
		rounds := 0
		Eventually(func() []string {
			if field(o, "data", "x")() == "ours" {
				rounds++
				tamper(o, fmt.Sprintf("data: {x: round%d}", rounds))
			}
			return w.conditions()
		}).WithPolling(10 * time.Millisecond).Should(ContainElement(HavePrefix("Degraded=True Fight: ConfigMap " + ns + "/a")))
		Expect(rounds).To(BeNumerically("~", 12, 2))
		Eventually(field(o, "data", "x")).Should(Equal("ours"))
	})

	It("reports two works that want different content, and lets the second in when the first goes", func() {
		o := configMap("a", "x: first")
		first := newWork("z", o).create().settled()
		before := versions(o)
		second := newWork("a", configMap("a", "x: second")).create().shows("Applied=False", "Degraded=True Conflict: .*work "+first.Name)
		fleet.Kill(agent)
		fleet.Start(agent)
		awaitPass()
		Expect(versions(o)).To(Equal(before))
		first.shows("Degraded=False")

		identity := uid(o)()
		first.delete().gone()
		second.applied()
		Expect(field(o, "data", "x")()).To(Equal("second"))
		Expect(uid(o)()).To(Equal(identity))
	})

	It("lets works with their own field managers each apply a part of an object", func() {
		for _, part := range []string{"one", "two"} {
			newWork(part, configMap("a", part+": here")).
				configured("/configmaps", "updateStrategy: {type: ServerSideApply, serverSideApply: {fieldManager: work-agent-"+part+"}}").create().applied()
		}
		Expect(field(configMap("a", ""), "data")()).To(Equal(map[string]any{"one": "here", "two": "here"}))
		Expect(live(configMap("a", "")).GetOwnerReferences()).To(HaveLen(2))
	})

	It("under the site's hold repairs the version it has, takes up nothing new, and lets deletions pass", func() {
		o, doomed := configMap("a", "x: v1"), configMap("doomed", "")
		w, leaving := newWork("w", o).create().settled(), newWork("leaving", doomed).create().applied()
		hold := object(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: %s}}`, wire.HoldName, wire.SystemNamespace)
		fleet.Stop(agent) // so that it cannot hear of the hold later than of the works
		Expect(cluster.Create(ctx, hold)).To(Succeed())
		DeferCleanup(func() { _ = cluster.Delete(ctx, hold) })
		fleet.Start(agent)
		leaving.delete().gone()
		Expect(uid(doomed)()).To(BeEmpty())

		w.ship(configMap("a", "x: v2")).shows("Held=True")
		late := newWork("late", configMap("late", "")).create().shows("Held=True")
		Expect(w.conditions()).To(HaveLen(1))
		Expect(w.manifestCondition(0, "Applied")).To(And(HaveField("Status", metav1.ConditionTrue), HaveField("ObservedGeneration", int64(1))))
		tamper(o, "data: {x: theirs}")
		Eventually(field(o, "data", "x")).Should(Equal("v1"))
		fleet.Stop(agent)
		tamper(o, "data: {x: theirs}")
		fleet.Start(agent)
		Eventually(field(o, "data", "x")).Should(Equal("v1"))
		Expect(uid(configMap("late", ""))()).To(BeEmpty())

		Expect(cluster.Delete(ctx, hold)).To(Succeed())
		late.applied()
		Expect(w.applied().conditions()).NotTo(ContainElement(HavePrefix("Held")))
		Expect(field(o, "data", "x")()).To(Equal("v2"))
	})
})
