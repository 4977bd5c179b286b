package delivery_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/test/harness"
	"muster.dev/muster/test/puppet"
)

func workWrites(since harness.Requests) int {
	return hub.Requests().Since(since).Where(func(r harness.Request) bool { return r.Writes() && r.Resource == "manifestworks" }).Total()
}

var _ = Describe("status", func() {
	It("counts each cluster in exactly one state, and only on evidence about the current generation", func() {
		s := newScene(4).create()
		s.succeed("v1", s.Clusters[0], s.Clusters[3])
		s.report("v1", metav1.ConditionFalse, "modprobe: \x1b[2Jno such\ndevice", s.Clusters[1])
		s.silence(s.Clusters[3])
		Eventually(s.status).Should(And(
			HaveField("Counts", hubv1.Counts{NumberDesired: 4, NumberApplied: 3, NumberReady: 1, NumberDegraded: 1, NumberProgressing: 1, NumberOffline: 1}),
			HaveField("Message", s.Clusters[1]+": modprobe: [2Jno such device"),
			HaveField("Nodes", HaveKeyWithValue(wire.NodesTargeted, int32(6))),
			haveCondition(wire.ConditionReconciling, metav1.ConditionTrue),
		))

		s.ship("v2", nil)
		Eventually(s.counts).Should(Equal(hubv1.Counts{NumberDesired: 4, NumberProgressing: 3, NumberOffline: 1}))
		Eventually(func() (string, error) { return hub.Kubectl("events", "--for", s.reference()) }).Should(
			And(ContainSubstring("NewRevision"), ContainSubstring("no such device"), ContainSubstring("Offline")))
	})

	It("counts clusters without a mapping as desired and degraded, in a status that stays small", func() {
		s := newScene(300)
		Expect(puppet.Each(s.Clusters[260:], func(cluster string) error {
			return s.Beat(ctx, cluster, puppet.Forever, puppet.Running("5.4.0-9"))
		})).To(Succeed())
		drain()
		s.create().succeed("v1", s.Clusters[:260]...)
		Eventually(s.status).Should(And(
			HaveField("Counts", hubv1.Counts{NumberDesired: 300, NumberApplied: 260, NumberReady: 260, NumberDegraded: 40}),
			haveProblem(hubv1.StateDegraded, "KernelNotMapped", 40, "5.4.0-9"),
			HaveField("Problems", HaveExactElements(HaveField("Clusters", s.Clusters[260:265]))),
		))
		Expect(s.works()).To(HaveLen(260))
	})

	It("keeps the last good work when a typo leaves no kernel mapped", func() {
		s := newScene(1).converged()
		before := s.works()
		s.edit(func(spec *kmmhubv1.ManagedClusterModuleSpec) {
			spec.ModuleSpec.ModuleLoader.Container.KernelMappings[0].Regexp = `^66\.`
		})
		Eventually(s.status).Should(haveProblem(hubv1.StateDegraded, "KernelNotMapped", 1, puppet.Kernel))
		Expect(s.works()).To(Equal(before))
	})

	It("shows a cluster that failed and went silent as Offline, with when and at which revision", func() {
		s := newScene(2).create()
		s.report("v1", metav1.ConditionFalse, "bad driver", s.Clusters...)
		Eventually(s.counts).Should(HaveField("NumberDegraded", int32(2)))
		first, _ := s.status()
		s.silence(s.Clusters[1])
		s.ship("v2", nil)
		s.succeed("v2", s.Clusters[0])
		Eventually(s.status).Should(And(
			HaveField("Counts", hubv1.Counts{NumberDesired: 2, NumberApplied: 1, NumberReady: 1, NumberOffline: 1}),
			haveProblem(hubv1.StateOffline, "NoHeartbeat", 1, "last seen 20"),
			haveProblem(hubv1.StateOffline, "NoHeartbeat", 1, "at revision "+first.Revision),
		))
	})

	It("reads KMM's kernel claim, and marks as unverified what only a klusterlet has applied", func() {
		s := newScene(2)
		for i, kernels := range []string{"5.4.0-9\n" + puppet.Kernel, "5.4.0-9"} {
			cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: s.Clusters[i]}}
			Expect(hub.Delete(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Name, Name: wire.AgentName}})).To(Succeed())
			drain()
			patch := client.MergeFrom(cluster.DeepCopy())
			cluster.Status.ClusterClaims = []clusterv1.ManagedClusterClaim{{Name: wire.KMMKernelClaim, Value: kernels}}
			cluster.Status.Conditions = []metav1.Condition{{
				Type: clusterv1.ManagedClusterConditionAvailable, Status: metav1.ConditionTrue, Reason: "Played", LastTransitionTime: metav1.Now(),
			}}
			Expect(hub.Status().Patch(ctx, cluster, patch)).To(Succeed())
		}
		drain()
		s.create().report("v1", metav1.ConditionUnknown, "", s.Clusters[0])
		Eventually(s.counts).Should(Equal(hubv1.Counts{NumberDesired: 2, NumberApplied: 1, NumberReady: 1, NumberUnverified: 1, NumberDegraded: 1}))

		Expect(hub.ApplyYAML(fmt.Sprintf(`{apiVersion: hub.muster.dev/v1alpha1, kind: NodePolicy, metadata: {name: %[1]s},
			spec: {clusterSelector: {matchLabels: {group: %[1]s}}, nodeSelector: {}, labels: {a: b}}}`, s.Name))).Error().To(Succeed())
		Eventually(func() (string, error) { return hub.Kubectl("get", "nodepolicy", s.Name, "-o", "yaml") }).Should(ContainSubstring("AgentMissing"))
	})

	It("does not take a work's status for evidence about a new cluster of the same name", func() {
		s := newScene(1).converged()
		controller.Stop()
		cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: s.Clusters[0]}}
		Expect(puppet.Patch(ctx, hub, cluster, map[string]any{"metadata": map[string]any{"finalizers": nil}})).To(Succeed())
		Expect(hub.Delete(ctx, cluster)).To(Succeed())
		cluster.ObjectMeta = metav1.ObjectMeta{Name: cluster.Name, Labels: cluster.Labels}
		Expect(hub.Create(ctx, cluster)).To(Succeed())
		s.revive(cluster.Name)
		controller.Start()
		Eventually(s.counts).Should(Equal(hubv1.Counts{NumberDesired: 1, NumberProgressing: 1}))
		drain()
		s.succeed("v1", cluster.Name)
		Eventually(s.counts).Should(HaveField("NumberReady", int32(1)))
	})

	It("blames a status that does not decode on its cluster alone, across a restart, and lets that cluster leave", func() {
		s := newScene(2).converged()
		work := s.works()[s.Clusters[0]]
		garbage := `{"status": {"conditions": [{"type": "Applied", "status": "True", "reason": "X", "message": "", "lastTransitionTime": "2020-01-01t00:00:00z"}]}}`
		Expect(hub.Kubectl("patch", "manifestwork", "-n", work.Namespace, work.Name, "--subresource=status", "--type=merge", "-p", garbage)).Error().To(Succeed())
		restartHub()
		Eventually(s.status).Should(And(haveProblem(hubv1.StateDegraded, "InvalidStatus", 1, "parsing time"), HaveField("NumberReady", BeEquivalentTo(1))))
		Expect(hub.Kubectl("delete", "managedcluster", s.Clusters[0], "--timeout=1m")).Error().To(Succeed())
	})

	It("reports a work of the same name that is someone else's, and leaves it alone", func() {
		s := newScene(1)
		theirs := &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Namespace: s.Clusters[0], Name: s.module.Name}}
		Expect(hub.Create(ctx, theirs)).To(Succeed())
		Eventually(s.create().status).Should(haveProblem(hubv1.StateDegraded, "WorkConflict", 1, "is not this object's"))
		Expect(hub.Delete(ctx, theirs, client.Preconditions{ResourceVersion: &theirs.ResourceVersion})).To(Succeed())
		Eventually(s.versions).Should(HaveExactElements("v1"))
	})
})

var _ = Describe("cost", func() {
	It("writes one work when one cluster comes to match one of 300 objects", func() {
		s := newScene(1)
		modules := make([]*kmmhubv1.ManagedClusterModule, 300)
		for i := range modules {
			modules[i] = s.Module(fmt.Sprintf("%s-%d", s.Name, i))
			modules[i].Spec.Selector = map[string]string{"wants": modules[i].Name}
		}
		each := func(do func(client.Object) error) error {
			return puppet.Each(modules, func(m *kmmhubv1.ManagedClusterModule) error { return do(m) })
		}
		Expect(each(func(m client.Object) error { return hub.Create(ctx, m) })).To(Succeed())
		DeferCleanup(each, func(m client.Object) error { return hub.Delete(ctx, m) })
		drain()

		s.module = modules[7]
		before := hub.Requests()
		Expect(s.Label(ctx, s.Clusters[0], "wants", s.module.Name)).To(Succeed())
		Eventually(s.counts).Should(HaveField("NumberDesired", int32(1)))
		Eventually(s.works).Should(HaveLen(1))
		Expect(workWrites(before)).To(Equal(1))
	})

	It("changes nothing when the hub restarts, or is given a rollout for what is already there", func() {
		s := newScene(3).converged()
		s.ship("v1", &hubv1.Rollout{MinSuccessTime: "1h", OnFailure: hubv1.FailurePolicyRollback})
		Eventually(s.status).Should(HaveField("Rollout.Phase", hubv1.RolloutComplete))
		drain()
		snapshot := func() []any {
			module := &kmmhubv1.ManagedClusterModule{}
			Expect(hub.Get(ctx, client.ObjectKeyFromObject(s.module), module)).To(Succeed())
			return []any{module, s.works()}
		}
		before := snapshot()
		restartHub()
		Expect(snapshot()).To(Equal(before))
	})

	It("rewrites only the works that an override changes", func() {
		s := newScene(2).converged()
		before := s.works()
		Expect(s.Label(ctx, s.Clusters[1], "site", "lab")).To(Succeed())
		s.override(`{"moduleSpec":{"moduleLoader":{"container":{"modprobe":{"parameters":["debug=1"]}}}}}`)
		Eventually(s.counts).Should(Equal(hubv1.Counts{NumberDesired: 2, NumberApplied: 1, NumberReady: 1, NumberProgressing: 1}))
		Eventually(func() []byte { return s.works()[s.Clusters[1]].Spec.Workload.Manifests[0].Raw }).Should(ContainSubstring("debug=1"))
		Expect(s.works()[s.Clusters[0]]).To(Equal(before[s.Clusters[0]]))
	})

	It("repairs a work that someone edits or deletes, and keeps their labels", func() {
		s := newScene(2).converged()
		works := s.works()
		Expect(puppet.Patch(ctx, hub, works[s.Clusters[0]].DeepCopy(), map[string]any{
			"metadata": map[string]any{"labels": map[string]string{"theirs": "yes"}}, "spec": map[string]any{"manifestConfigs": nil},
		})).To(Succeed())
		Expect(hub.Delete(ctx, works[s.Clusters[1]])).To(Succeed())
		Eventually(s.works).Should(And(
			HaveKeyWithValue(s.Clusters[0], And(HaveField("Spec", works[s.Clusters[0]].Spec), HaveField("Labels", HaveKey("theirs")))),
			HaveKeyWithValue(s.Clusters[1], HaveField("UID", Not(Equal(works[s.Clusters[1]].UID)))),
		))
	})
})
