package work_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/sandbox"
	"muster.dev/muster/spoke"
	"muster.dev/muster/test/harness"
)

var _ = Describe("the agent's settings", func() {
	var clock *clocktesting.FakeClock
	BeforeEach(func() { clock = clocktesting.NewFakeClock(time.Now()) })
	// stepping moves the clock each time that a value is polled, since the agent may not be waiting on it yet.
	stepping := func(step time.Duration, poll func() any) func() any {
		return func() any {
			clock.Step(step)
			return poll()
		}
	}
	exists := func(o *unstructured.Unstructured) func() any { return func() any { return uid(o)() != "" } }

	It("leaves a class of works to its own agent, which may run off the cluster, and hands works over in place", func() {
		moved, theirs := configMap("moved", ""), configMap("theirs", "")
		w := newWork("w", moved).create().applied()
		classed := newWork("classed", theirs)
		classed.Annotations[wire.ClassAnnotation] = "extra"
		classed.create()
		awaitPass()
		Expect(classed.fetch()).To(And(HaveField("Finalizers", BeEmpty()), HaveField("Status.Conditions", BeEmpty())))

		// The hub stands in for the cluster that the agent runs on.
		Expect(fleet.Sandbox.Add(sandbox.Component{Name: "extra", Command: []string{
			harness.Program(sandbox.AgentProgram), "--cluster-name", cluster.Name, "--hub-kubeconfig", cluster.HubKubeconfig(),
			"--kubeconfig", hub.Kubeconfig(), "--target-kubeconfig", cluster.ProgramKubeconfig(), "--class=extra", "--cluster-id=east", "--workers=1",
		}})).To(Succeed())
		fleet.Start("extra")
		DeferCleanup(fleet.Stop, "extra")
		classed.applied()
		Expect(live(theirs).GetAnnotations()).To(HaveKeyWithValue(wire.OriginAnnotation, "east:"+classed.Namespace+"/"+classed.Name))
		Expect(hub.Kubectl("get", "leases", "--namespace", wire.SystemNamespace)).To(ContainSubstring("muster-agent-extra"))
		Expect(fleet.Log("extra")).NotTo(ContainSubstring("Starting Controller"))

		identity := uid(moved)()
		w.edit(func() { w.Annotations = map[string]string{wire.ClassAnnotation: "extra"} })
		Eventually(w.record).Should(HaveField("UID", BeEmpty()))
		w.applied()
		Expect(uid(moved)()).To(Equal(identity))
		Expect(live(moved).GetOwnerReferences()).To(ConsistOf(HaveField("Name", "muster-extra."+w.Name)))
		classed.delete()
		w.delete().gone()
		classed.gone()
		Expect(uid(moved)()).To(BeEmpty())
	})

	It("reads its cluster ID from the cluster, and each sync period finds a change that managed fields hide", func() {
		identity := object(`{apiVersion: v1, kind: ConfigMap, metadata: {name: cluster-identity, namespace: kube-system}, data: {cluster-identity: west}}`)
		Expect(cluster.Create(ctx, identity)).To(Succeed())
		runAgent(func(o *spoke.Options) { o.Clock, o.Work.SyncPeriod, o.Work.ClusterID = clock, time.Minute, "<cluster>" })
		o := configMap("a", "x: ours")
		newWork("w", o).create().settled()
		Expect(live(o).GetAnnotations()).To(HaveKeyWithValue(wire.OriginAnnotation, HavePrefix("west:")))

		hidden := live(o)
		hidden.SetManagedFields(nil)
		hidden.Object["data"] = map[string]any{"x": "theirs"}
		Expect(cluster.Apply(ctx, client.ApplyConfigurationFromUnstructured(hidden), client.FieldOwner("work-agent"), client.ForceOwnership)).To(Succeed())
		Eventually(stepping(time.Minute, field(o, "data", "x"))).Should(Equal("ours"))
	})

	It("with always-update applies unchanged objects each sync period", func() {
		runAgent(func(o *spoke.Options) { o.Clock, o.Work.SyncPeriod, o.Work.AlwaysUpdate = clock, time.Minute, true })
		w := newWork("w", configMap("a", "")).create().settled()
		made := requests()
		Eventually(stepping(time.Minute, func() any { return made()[harness.Request{Verb: "APPLY", Resource: "configmaps"}] })).Should(BeNumerically(">", 2))
		w.shows("Degraded=False")
	})

	It("evicts the objects of a vanished work only when asked to, and only after the time given", func() {
		o := configMap("a", "")
		w := newWork("w", o).create().settled()
		fleet.Stop(agent)
		w.vanish()
		runAgent(func(o *spoke.Options) { o.Clock, o.Work.EvictAfter = clock, time.Hour })
		Eventually(w.record).Should(HaveField("Status.EvictionStartTime", Not(BeNil())))
		clock.Step(59 * time.Minute)
		Consistently(exists(o)).Should(BeTrue())
		Eventually(stepping(time.Hour, exists(o))).Should(BeFalse())
		Eventually(w.record).Should(HaveField("UID", BeEmpty()))
	})

	It("collects labelled ConfigMaps and Secrets that are old enough, and that nothing refers to or wants", func() {
		collectable := func(kind, name string) *unstructured.Unstructured {
			return object(`{apiVersion: v1, kind: %s, metadata: {name: %s, namespace: $NS, labels: {resources.gardener.cloud/garbage-collectable-reference: "true"}}}`, kind, name)
		}
		runAgent(func(o *spoke.Options) {
			o.Clock, o.Work.CollectPeriod, o.Work.CollectMinAge, o.Work.PruneGrace = clock, time.Second, time.Hour, 0
		})
		referenced, wanted, dropped := collectable("ConfigMap", "referenced"), collectable("ConfigMap", "wanted"), collectable("ConfigMap", "dropped")
		stray, plain := collectable("Secret", "referenced"), configMap("plain", "")
		Expect(cluster.Create(ctx, stray)).To(Succeed())
		Expect(cluster.Create(ctx, plain)).To(Succeed())
		user := annotated(deployment("d", "app:1", 0), "reference.resources.gardener.cloud/configmap-1234abcd", "referenced")
		newWork("w", user, referenced, wanted, dropped).create().applied().ship(user, wanted).applied()
		expectReleased(dropped)
		expectReleased(referenced)
		Consistently(stepping(time.Second, exists(stray))).Should(BeTrue())

		Eventually(stepping(time.Hour, exists(stray))).Should(BeFalse())
		Eventually(exists(dropped)).Should(BeFalse())
		for _, o := range []*unstructured.Unstructured{referenced, wanted, plain} {
			Expect(exists(o)()).To(BeTrue(), o.GetName())
		}
	})
})
