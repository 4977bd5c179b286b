package delivery_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/test/puppet"
)

func (s *scene) gone() bool {
	return apierrors.IsNotFound(hub.Get(ctx, client.ObjectKeyFromObject(s.module), s.module.DeepCopy()))
}

func setFinalizers(object client.Object, finalizers ...string) {
	GinkgoHelper()
	Expect(puppet.Patch(ctx, hub, object, map[string]any{"metadata": map[string]any{"finalizers": finalizers}})).To(Succeed())
}

var _ = Describe("removal", func() {
	It("follows a deselection after the quiet period, unless the label comes back", func() {
		s := newScene(3).converged()
		before := s.works()
		s.unlabel(s.Clusters[:2]...)
		Eventually(s.counts).Should(Equal(hubv1.Counts{NumberDesired: 1, NumberApplied: 1, NumberReady: 1, NumberRemoving: 2}))
		Expect(s.Label(ctx, s.Clusters[1], puppet.GroupLabel, s.Name)).To(Succeed())
		Eventually(s.counts).Should(HaveField("NumberRemoving", int32(1)))
		Expect(s.works()).To(Equal(before))

		Eventually(ticking(s.counts)).Should(Equal(hubv1.Counts{NumberDesired: 2, NumberApplied: 2, NumberReady: 2}))
		delete(before, s.Clusters[0])
		Expect(s.works()).To(Equal(before))
	})

	It("leaves no Secret readable on a cluster whose work was refused", func() {
		s := newScene(1)
		named := metav1.ObjectMeta{Namespace: wire.SystemNamespace, Name: s.Name}
		Expect(hub.Create(ctx, &corev1.Secret{ObjectMeta: named, StringData: map[string]string{
			"login": "{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: default}, stringData: {password: hunter2}}",
		}})).To(Succeed())
		Expect(hub.Create(ctx, &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Namespace: s.Clusters[0], Name: "managedresource." + s.Name}})).To(Succeed())
		resource := &hubv1.ManagedResource{ObjectMeta: metav1.ObjectMeta{Name: s.Name}}
		resource.Spec.ClusterSelector = &metav1.LabelSelector{MatchLabels: s.module.Spec.Selector}
		resource.Spec.SecretRefs = []hubv1.ManifestSource{{Name: s.Name}}
		Expect(hub.Create(ctx, resource)).To(Succeed())
		Eventually(func() (hubv1.FleetStatus, error) {
			err := hub.Get(ctx, client.ObjectKeyFromObject(resource), resource)
			return resource.Status, err
		}).Should(haveProblem(hubv1.StateDegraded, "WorkConflict", 1, "is not this object's"))
		s.unlabel(s.Clusters...)
		Eventually(func() (string, error) {
			return hub.Kubectl("get", "secrets,roles,rolebindings", "-n", s.Clusters[0], "-l", wire.KindLabel, "-o", "name")
		}).Should(BeEmpty())
	})

	It("does not follow an invalid spec", func() {
		s := newScene(1).converged()
		s.edit(func(s *spec) {
			s.Selector[puppet.GroupLabel] = "typo"
			labOverride(`{"typo":true}`)(s)
		})
		Eventually(s.status).Should(haveProblem(hubv1.StateRemoving, "InvalidSpec", 1, ""))
		clock.Step(time.Minute)
		drain()
		Expect(s.works()).To(HaveLen(1))
	})

	It("keeps a deleted object until its works are gone, and says what holds them", func() {
		s := newScene(5).converged()
		stuck := s.works()[s.Clusters[0]]
		setFinalizers(stuck, workv1.ManifestWorkFinalizer)
		Expect(hub.Delete(ctx, s.module)).To(Succeed())
		Eventually(s.works).Should(ConsistOf(HaveField("DeletionTimestamp", Not(BeNil()))))
		patch := client.MergeFrom(stuck.DeepCopy())
		stuck.Status.Conditions = []metav1.Condition{{
			Type: workv1.WorkDeleting, Status: metav1.ConditionTrue, Reason: "Played", Message: "module dummy is in use", LastTransitionTime: metav1.Now(),
		}}
		Expect(hub.Status().Patch(ctx, stuck, patch)).To(Succeed())
		Eventually(s.status).Should(HaveField("Message", s.Clusters[0]+": module dummy is in use"))

		setFinalizers(stuck)
		Eventually(s.gone).Should(BeTrue())
		revisions := &appsv1.ControllerRevisionList{}
		Expect(hub.List(ctx, revisions, client.MatchingLabels{wire.NameLabel: s.module.Name})).To(Succeed())
		Expect(revisions.Items).To(BeEmpty())
	})

	It("tells the cluster to keep its objects under deletionPolicy Orphan", func() {
		s := newScene(1).converged()
		s.edit(func(s *spec) { s.DeletionPolicy = hubv1.DeletionPolicyOrphan })
		works, err := hub.Watch(ctx, &workv1.ManifestWorkList{}, client.InNamespace(s.Clusters[0]))
		Expect(err).NotTo(HaveOccurred())
		defer works.Stop()
		Expect(hub.Delete(ctx, s.module)).To(Succeed())
		Eventually(works.ResultChan()).Should(Receive(And(
			HaveField("Type", watch.Deleted), HaveField("Object.Spec.DeleteOption.PropagationPolicy", workv1.DeletePropagationPolicyTypeOrphan))))
	})

	It("deletes nothing while it cannot list the clusters", func() {
		s := newScene(2).converged()
		before := s.works()
		controller.Stop()
		role := &rbacv1.ClusterRole{}
		Expect(hub.Get(ctx, client.ObjectKey{Name: "muster-hub"}, role)).To(Succeed())
		blind := role.DeepCopy()
		for i, rule := range blind.Rules {
			for n, resource := range rule.Resources {
				if resource == "managedclusters" {
					blind.Rules[i].Resources[n] = "nothing"
				}
			}
		}
		Expect(hub.Update(ctx, blind)).To(Succeed())
		restore := func() error { return puppet.Patch(ctx, hub, blind, map[string]any{"rules": role.Rules}) }
		DeferCleanup(restore)
		logs := gbytes.NewBuffer()
		GinkgoWriter.TeeTo(logs)
		defer GinkgoWriter.ClearTeeWriters()
		controller.Start()
		Eventually(logs).Should(gbytes.Say("managedclusters.cluster.open-cluster-management.io is forbidden"))
		clock.Step(time.Hour)

		Expect(restore()).To(Succeed())
		drain()
		Expect(s.works()).To(Equal(before))
	})

	It("leaves works alone whose object or cluster a restore has not brought back, and adopts them when it does", func() {
		s := newScene(2).converged()
		before := s.works()
		controller.Stop()
		setFinalizers(s.module)
		Expect(hub.Delete(ctx, s.module)).To(Succeed())
		missing := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: s.Clusters[1]}}
		setFinalizers(missing)
		Expect(hub.Delete(ctx, missing)).To(Succeed())
		restartHub()
		Expect(s.works()).To(Equal(before))

		s.module = s.Module(s.Name)
		Eventually(s.create().status).Should(And(HaveField("NumberReady", int32(1)), haveProblem(hubv1.StateRemoving, "ClusterUnknown", 1, "")))
		clock.Step(time.Hour)
		drain()
		Expect(s.works()).To(Equal(before))
	})

	It("does not strip the fleet when a CRD is deleted", func() {
		s := newScene(1)
		role := fmt.Sprintf(`{apiVersion: hub.muster.dev/v1alpha1, kind: AclRole, metadata: {name: %[1]s},
			spec: {clusterSelector: {matchLabels: {group: %[1]s}}, policies: [p]}}`, s.Name)
		Expect(hub.ApplyYAML(role)).Error().To(Succeed())
		Eventually(s.works).Should(HaveLen(1))
		before := s.works()
		Expect(hub.Kubectl("delete", "crd", "aclroles.hub.muster.dev", "--timeout=1m")).Error().To(Succeed())
		restartHub()
		Expect(s.works()).To(Equal(before))
	})
})

var _ = Describe("the removal guard", func() {
	It("holds a mass deselection, across a restart, until someone approves", func() {
		s := newScene(200).create()
		Eventually(s.works).Should(HaveLen(200))
		s.unlabel(s.Clusters...)
		Eventually(s.counts).Should(HaveField("NumberRemoving", int32(200)))
		Eventually(ticking(s.status)).Should(haveCondition(hubv1.ConditionRemovalHeld, metav1.ConditionTrue, HaveField("Message", HavePrefix("200 "))))
		Eventually(func() (string, error) { return hub.Kubectl("events", "--for", s.reference()) }).Should(ContainSubstring("RemovalHeld"))
		Expect(metric("muster_object_condition", s.module.Name, hubv1.ConditionRemovalHeld)).To(Equal(1.0))

		restartHub()
		clock.Step(time.Hour)
		drain()
		Expect(s.works()).To(HaveLen(200))
		Expect(hub.Kubectl("muster", "approve", s.reference())).To(ContainSubstring("and 195 more"))
		Eventually(s.works).Should(BeEmpty())
		Eventually(s.status).Should(And(HaveField("Removal", BeNil()), HaveField("NumberRemoving", int32(0))))
	})

	It("adds up removals that trickle in, across a restart", func() {
		s := newScene(6).converged()
		s.unlabel(s.Clusters[:3]...)
		Eventually(s.counts).Should(HaveField("NumberDesired", int32(3)))
		Eventually(ticking(s.counts)).Should(HaveField("NumberRemoving", int32(0)))
		restartHub()
		s.unlabel(s.Clusters[3])
		Eventually(ticking(s.status)).Should(haveProblem(hubv1.StateRemoving, "RemovalHeld", 1, "kubectl muster approve"))

		Expect(s.Label(ctx, s.Clusters[3], puppet.GroupLabel, s.Name)).To(Succeed())
		Eventually(s.status).Should(And(haveCondition(wire.ConditionReady, metav1.ConditionTrue), HaveField("Removal.HeldSince", BeNil())))
	})

	It("never holds the revocation of a binding", func() {
		s := newScene(8)
		Expect(hub.ApplyYAML(fmt.Sprintf(`{apiVersion: hub.muster.dev/v1alpha1, kind: AclBinding, metadata: {name: %[1]s},
			spec: {clusterSelector: {matchLabels: {group: %[1]s}}, role: r, subjects: [{kind: Group, name: g}], clusterWide: true}}`, s.Name))).Error().To(Succeed())
		Eventually(s.works).Should(HaveLen(8))
		s.unlabel(s.Clusters...)
		Eventually(ticking(func() (int, error) { return len(s.works()), nil })).Should(BeZero())
	})
})

var _ = Describe("a Placement", func() {
	var s *scene
	decide := func(page int, clusters ...string) {
		GinkgoHelper()
		decision := &clusterv1beta1.PlacementDecision{ObjectMeta: metav1.ObjectMeta{
			Namespace: wire.SystemNamespace, Name: fmt.Sprint(s.Name, "-", page), Labels: map[string]string{clusterv1beta1.PlacementLabel: s.Name},
		}}
		Expect(client.IgnoreAlreadyExists(hub.Create(ctx, decision))).To(Succeed())
		patch := client.MergeFrom(decision.DeepCopy())
		decision.Status.Decisions = []clusterv1beta1.ClusterDecision{}
		for _, cluster := range clusters {
			decision.Status.Decisions = append(decision.Status.Decisions, clusterv1beta1.ClusterDecision{ClusterName: cluster})
		}
		Expect(hub.Status().Patch(ctx, decision, patch)).To(Succeed())
	}
	var before map[string]*workv1.ManifestWork
	BeforeEach(func() {
		s = newScene(3)
		s.module.Spec.PlacementRef = &hubv1.PlacementRef{Name: s.Name}
		Eventually(s.create().status).Should(beStalled("PlacementNotFound", s.Name))
		decide(1, s.Clusters[0], "not-in-the-group")
		decide(2, s.Clusters[1])
		s.succeed("v1", s.Clusters[:2]...)
		Eventually(s.counts).Should(Equal(hubv1.Counts{NumberDesired: 2, NumberApplied: 2, NumberReady: 2}))
		before = s.works()
	})

	It("keeps a work whose cluster moves between pages a second apart", func() {
		decide(2)
		Eventually(s.counts).Should(HaveField("NumberRemoving", int32(1)))
		clock.Step(time.Second)
		decide(1, s.Clusters[:2]...)
		Eventually(s.counts).Should(HaveField("NumberReady", int32(2)))
		clock.Step(time.Minute)
		drain()
		Expect(s.works()).To(Equal(before))
	})

	It("keeps a work whose cluster it dropped for being unreachable", func() {
		taint := func(taints ...clusterv1.Taint) {
			cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: s.Clusters[1]}}
			Expect(puppet.Patch(ctx, hub, cluster, map[string]any{"spec": map[string]any{"taints": taints}})).To(Succeed())
			drain()
		}
		taint(clusterv1.Taint{Key: clusterv1.ManagedClusterTaintUnreachable, Effect: clusterv1.TaintEffectNoSelect, TimeAdded: metav1.Now()})
		decide(2)
		drain()
		clock.Step(5 * time.Hour)
		taint()
		clock.Step(30 * time.Second)
		drain()
		decide(2, s.Clusters[1])
		drain()
		clock.Step(time.Hour)
		drain()
		Expect(s.works()).To(Equal(before))
	})

	It("removes nothing by vanishing", func() {
		Expect(hub.DeleteAllOf(ctx, &clusterv1beta1.PlacementDecision{}, client.InNamespace(wire.SystemNamespace),
			client.MatchingLabels{clusterv1beta1.PlacementLabel: s.Name})).To(Succeed())
		Eventually(s.status).Should(And(beStalled("PlacementNotFound", ""), HaveField("NumberRemoving", int32(0))))
		clock.Step(time.Hour)
		drain()
		Expect(s.works()).To(Equal(before))
	})
})
