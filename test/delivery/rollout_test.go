package delivery_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/delivery"
	"muster.dev/muster/test/puppet"
)

func oneAtATime() *hubv1.Rollout { return &hubv1.Rollout{MaxConcurrency: new(intstr.FromInt32(1))} }

func (s *scene) canaries(clusters ...string) *hubv1.Canary {
	GinkgoHelper()
	for _, cluster := range clusters {
		Expect(s.Label(ctx, cluster, "ring", "canary")).To(Succeed())
	}
	drain()
	return &hubv1.Canary{ClusterSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"ring": "canary"}}}
}

func (s *scene) awaitSoak(cluster string) {
	GinkgoHelper()
	Eventually(func() string { return s.works()[cluster].Annotations[wire.RecordAnnotation] }).Should(ContainSubstring("readyAt"))
}

var _ = Describe("a rollout", func() {
	It("soaks each cluster on the new revision, however long it was healthy on the old, across a restart", func() {
		s := newScene(5).converged()
		clock.Step(time.Hour)
		rollout := oneAtATime()
		rollout.MinSuccessTime = "60s"
		s.ship("v2", rollout)
		Eventually(s.counts).Should(Equal(hubv1.Counts{NumberDesired: 5, NumberProgressing: 1, NumberWaiting: 4}))
		clock.Step(10 * time.Minute)
		s.succeed("v2", s.Clusters[0])
		s.awaitSoak(s.Clusters[0])

		clock.Step(59 * time.Second)
		restartHub()
		Expect(s.versions()).To(HaveExactElements("v2", "v1", "v1", "v1", "v1"))
		clock.Step(time.Second)
		Eventually(s.versions).Should(HaveExactElements("v2", "v2", "v1", "v1", "v1"))
	})

	It("defers a cluster that was offline before it began", func() {
		s := newScene(5).converged()
		s.silence(s.Clusters[0])
		s.ship("v2", oneAtATime())
		for _, cluster := range s.Clusters[1:] {
			s.succeed("v2", cluster)
		}
		Eventually(s.status).Should(And(HaveField("Rollout.Phase", hubv1.RolloutComplete),
			HaveField("Counts", hubv1.Counts{NumberDesired: 5, NumberApplied: 4, NumberReady: 4, NumberOffline: 1})))
		Expect(s.versions()[0]).To(Equal("v1"))
		s.revive(s.Clusters[0])
		Eventually(s.versions).Should(HaveEach("v2"))
	})

	It("promotes nothing while every canary is offline", func() {
		s := newScene(3).converged()
		s.silence(s.Clusters[2])
		s.ship("v2", &hubv1.Rollout{Canary: s.canaries(s.Clusters[2])})
		Eventually(s.status).Should(haveProblem(hubv1.StateWaiting, "NoCanary", 2, "no canary is online"))
		s.revive(s.Clusters[2])
		Eventually(s.status).Should(haveProblem(hubv1.StateWaiting, "AwaitingCanaries", 2, ""))
		Eventually(s.versions).Should(HaveExactElements("v1", "v1", "v2"))
		s.succeed("v2", s.Clusters[2])
		Eventually(s.versions).Should(HaveEach("v2"))
	})

	It("counts a cluster that goes silent after taking the update as a failure", func() {
		s := newScene(2).converged()
		clock.Step(time.Hour)
		s.ship("v2", oneAtATime())
		Eventually(s.versions).Should(HaveExactElements("v2", "v1"))
		s.silence(s.Clusters[0])
		Eventually(s.status).Should(beStalled("RolloutHalted", s.Clusters[0]+" failed: went silent"))
		Expect(s.versions()).To(HaveExactElements("v2", "v1"))
	})

	It("fails a cluster that misses the deadline, once more than maxFailures have", func() {
		s := newScene(3).converged()
		rollout := oneAtATime()
		rollout.ProgressDeadline, rollout.MaxFailures = "5m", new(intstr.FromInt32(1))
		s.ship("v2", rollout)
		Eventually(s.versions).Should(HaveExactElements("v2", "v1", "v1"))
		drain()
		clock.Step(5 * time.Minute)
		Eventually(s.versions).Should(HaveExactElements("v2", "v2", "v1"))
		drain()
		clock.Step(5 * time.Minute)
		Eventually(s.status).Should(beStalled("RolloutHalted", "and 1 more failed: not Ready within 5m"))
	})

	It("rolls every updated cluster back, and stays Stalled across a restart until someone retries", func() {
		s := newScene(3).converged()
		restartHub() // so that the last good revision has to come from the server
		rollout := oneAtATime()
		rollout.OnFailure = hubv1.FailurePolicyRollback
		s.ship("v2", rollout)
		s.succeed("v2", s.Clusters[0])
		s.report("v2", metav1.ConditionFalse, "bad driver", s.Clusters[1])
		s.succeed("v1", s.Clusters...)
		restartHub()
		Expect(s.versions()).To(HaveEach("v1"))
		Expect(s.status()).To(beStalled("RolloutRolledBack", s.Clusters[1]+" failed: bad driver"))

		Expect(hub.Kubectl("muster", "rollout", "retry", s.reference())).Error().To(Succeed())
		for _, cluster := range s.Clusters {
			s.succeed("v2", cluster)
		}
		Eventually(s.status).Should(haveCondition(wire.ConditionReady, metav1.ConditionTrue))
	})

	It("does not take the fleet back for a failure that comes after it is complete", func() {
		s := newScene(2).converged()
		s.ship("v2", &hubv1.Rollout{OnFailure: hubv1.FailurePolicyRollback})
		s.succeed("v2", s.Clusters...)
		Eventually(s.status).Should(HaveField("Rollout.Phase", hubv1.RolloutComplete))
		s.report("v2", metav1.ConditionFalse, "disk on fire", s.Clusters[0])
		Eventually(s.counts).Should(HaveField("NumberDegraded", int32(1)))
		drain()
		Expect(s.versions()).To(HaveEach("v2"))

		By("nor after a restore that loses the status")
		controller.Stop()
		Expect(hub.Status().Patch(ctx, s.module, client.RawPatch(types.MergePatchType, []byte(`{"status":null}`)))).To(Succeed())
		clock.Step(time.Minute)
		restartHub()
		Eventually(s.status).Should(HaveField("Rollout.Phase", hubv1.RolloutComplete))
		Expect(s.versions()).To(HaveEach("v2"))
	})

	It("does not let an edit that leaves a failed canary as it is get past it", func() {
		s := newScene(3).converged()
		s.ship("v2", &hubv1.Rollout{Canary: s.canaries(s.Clusters[:2]...)})
		s.succeed("v2", s.Clusters[0])
		s.report("v2", metav1.ConditionFalse, "bad driver", s.Clusters[1])
		Eventually(s.status).Should(beStalled("RolloutHalted", "bad driver"))
		s.override(`{"upgrade":{"drain":true}}`)
		Eventually(s.status).Should(beStalled("RolloutHalted", "bad driver"))
		Expect(s.versions()).To(HaveExactElements("v2", "v2", "v1"))
	})

	It("returns to a revision that once passed, though the cluster was ailing when it was replaced", func() {
		s := newScene(1).converged()
		rollout := &hubv1.Rollout{OnFailure: hubv1.FailurePolicyRollback}
		s.ship("v2", rollout)
		s.succeed("v2", s.Clusters...)
		Eventually(s.status).Should(HaveField("Rollout.Phase", hubv1.RolloutComplete))
		s.report("v2", metav1.ConditionFalse, "a node is down", s.Clusters...)
		Eventually(s.counts).Should(HaveField("NumberDegraded", int32(1)))
		s.ship("v3", rollout)
		s.report("v3", metav1.ConditionFalse, "bad driver", s.Clusters...)
		Eventually(s.versions).Should(HaveEach("v2"))
	})

	It("says so when a cluster can no longer take its last good revision", func() {
		s := newScene(1).converged()
		s.edit(func(s *spec) {
			mapping(s).Regexp, mapping(s).ContainerImage = ".", "registry.example/driver:v2"
			s.Rollout = &hubv1.Rollout{OnFailure: hubv1.FailurePolicyRollback}
		})
		Eventually(s.versions).Should(HaveEach("v2"))
		Expect(s.Beat(ctx, s.Clusters[0], puppet.Forever, puppet.Running("7.0.0"))).To(Succeed())
		drain()
		s.report("v2", metav1.ConditionFalse, "bad driver", s.Clusters...)
		Eventually(s.status).Should(haveProblem(hubv1.StateDegraded, "RollbackFailed", 1, "no mapping for kernel 7.0.0"))
	})

	It("fails when a cluster's work is refused", func() {
		s := newScene(2)
		Expect(hub.Create(ctx, &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Namespace: s.Clusters[0], Name: s.module.Name}})).To(Succeed())
		s.module.Spec.Rollout = oneAtATime()
		Eventually(s.create().status).Should(beStalled("RolloutHalted", "is not this object's"))
		_, err := hub.Kubectl("muster", "rollout", "status", s.reference())
		Expect(err).To(MatchError(ContainSubstring("exit status 1")))
	})

	It("is at rest when only deferred clusters are left", func() {
		s := newScene(2).converged()
		Expect(s.Label(ctx, s.Clusters[1], "site", "lab")).To(Succeed())
		s.silence(s.Clusters[1])
		s.edit(func(s *spec) {
			s.Rollout = oneAtATime()
			labOverride(`{"upgrade":{"drain":true}}`)(s)
		})
		Eventually(s.status).Should(haveCondition(wire.ConditionReconciling, metav1.ConditionFalse))
		Expect(hub.Kubectl("muster", "rollout", "status", s.reference(), "--timeout=1m")).To(ContainSubstring("1 offline"))
	})

	It("starts only in its window", func() {
		s := newScene(1).converged()
		opens := clock.Now().Add(3 * time.Hour).In(time.FixedZone("Tokyo", 9*60*60)).Truncate(time.Minute)
		s.ship("v2", &hubv1.Rollout{Window: &hubv1.Window{
			Schedule: fmt.Sprintf("%d %d * * *", opens.Minute(), opens.Hour()), Duration: "1h", TimeZone: "Asia/Tokyo",
		}})
		Eventually(s.status).Should(haveProblem(hubv1.StateWaiting, "OutsideWindow", 1, opens.Format(time.RFC3339)))
		drain()
		clock.SetTime(opens)
		Eventually(s.versions).Should(HaveEach("v2"))
	})

	It("keeps a bounded history, plus the revisions that clusters have", func() {
		s := newScene(2).converged()
		first, _ := s.status()
		Expect(s.Beat(ctx, s.Clusters[0], puppet.Forever, wire.Report{Hold: "audit"})).To(Succeed())
		drain()
		for n := 2; n <= 14; n++ {
			s.ship(fmt.Sprint("v", n), nil)
			Eventually(s.versions).Should(ContainElement(fmt.Sprint("v", n)))
		}
		history, err := delivery.History(ctx, hub, delivery.Key{Kind: "ManagedClusterModule", Name: s.module.Name})
		Expect(err).NotTo(HaveOccurred())
		Expect(history).To(HaveLen(11))
		Expect(history[0].ID()).To(Equal(first.Revision))

		Expect(hub.Kubectl("muster", "rollout", "undo", s.reference())).Error().To(Succeed())
		Eventually(s.versions).Should(HaveExactElements("v1", "v13"))
	})
})

var _ = Describe("holding back", func() {
	It("keeps a site on its revision while it holds, and still repairs that revision's work", func() {
		s := newScene(2).converged()
		Expect(s.Beat(ctx, s.Clusters[0], puppet.Forever, wire.Report{Hold: "stocktaking"})).To(Succeed())
		drain()
		s.ship("v2", nil)
		Eventually(s.status).Should(haveProblem(hubv1.StateWaiting, "SiteHold", 1, "stocktaking"))
		held := s.works()[s.Clusters[0]]
		Expect(puppet.Patch(ctx, hub, held.DeepCopy(), map[string]any{"spec": map[string]any{"manifestConfigs": nil}})).To(Succeed())
		Eventually(s.works).Should(HaveKeyWithValue(s.Clusters[0], HaveField("Spec", held.Spec)))
		Eventually(s.versions).Should(HaveExactElements("v1", "v2"))
		s.revive(s.Clusters[0])
		Eventually(s.versions).Should(HaveEach("v2"))
	})

	It("changes and removes nothing while paused", func() {
		s := newScene(2).converged()
		Expect(hub.Kubectl("muster", "rollout", "pause", s.reference())).Error().To(Succeed())
		s.ship("v2", nil)
		Eventually(s.counts).Should(HaveField("NumberWaiting", int32(2)))
		s.unlabel(s.Clusters[1])
		Eventually(s.status).Should(haveProblem(hubv1.StateRemoving, "Suspended", 1, ""))
		clock.Step(time.Minute)
		drain()
		Expect(s.versions()).To(HaveEach("v1"))
		Expect(hub.Kubectl("muster", "rollout", "resume", s.reference())).Error().To(Succeed())
		Eventually(ticking(func() ([]string, error) { return s.versions(), nil })).Should(HaveExactElements("v2", "-"))
	})

	It("waits for a dependency cluster by cluster, and reports a cycle", func() {
		base := newScene(2)
		top := base.another("top")
		top.module.Spec.DependsOn = []hubv1.Dependency{{Name: base.module.Name}}
		Eventually(top.create().status).Should(haveProblem(hubv1.StateWaiting, "DependencyNotReady", 2, base.module.Name))
		base.create().succeed("v1", base.Clusters[1])
		Eventually(top.versions).Should(HaveExactElements("-", "v1"))

		base.edit(func(s *spec) { s.DependsOn = []hubv1.Dependency{{Name: top.module.Name}} })
		for _, s := range []*scene{base, top} {
			Eventually(s.status).Should(beStalled("DependencyCycle", " needs "))
		}
		base.edit(func(s *spec) { s.DependsOn = nil })
		base.succeed("v1", base.Clusters[0])
		Eventually(top.versions).Should(HaveEach("v1"))
	})
})
