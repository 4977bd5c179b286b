package work_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
)

// vanish takes a work off the hub as a restore does: the agent sees no deletion.
func (w work) vanish() {
	GinkgoHelper()
	w.edit(func() { w.Finalizers = nil }).delete().gone()
}

// part makes the work a part of the spec's bundle.
func (w work) part(content string, parts int) work {
	w.Labels = map[string]string{wire.KindLabel: "ManagedResource", wire.NameLabel: ns}
	w.Annotations = map[string]string{wire.ContentAnnotation: content, wire.PartsAnnotation: fmt.Sprint(parts)}
	return w
}

func expectReleased(o *unstructured.Unstructured) {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		found := live(o)
		g.Expect(found.GetUID()).NotTo(BeEmpty())
		g.Expect(found.GetDeletionTimestamp()).To(BeNil())
		g.Expect(found.GetOwnerReferences()).To(BeEmpty())
		g.Expect(found.GetLabels()).NotTo(HaveKey(wire.AppliedLabel))
		g.Expect(found.GetAnnotations()).NotTo(Or(HaveKey(wire.HashAnnotation), HaveKey(wire.OriginAnnotation)))
	}).Should(Succeed())
}

var _ = Describe("removing", func() {
	It("keeps the UID of an object that moves between works, whichever is written first", func() {
		early, late, survivor := configMap("early", "x: old"), configMap("late", "x: old"), configMap("survivor", "")
		from, deleted := newWork("from", early, late).create().applied(), newWork("deleted", survivor).create().applied()
		before := []any{uid(early)(), uid(late)(), uid(survivor)()}

		to := newWork("to", configMap("early", "x: new")).create()
		from.ship().applied()
		deleted.delete()
		to.ship(configMap("early", "x: new"), configMap("late", "x: new"), survivor).applied()
		deleted.gone()
		Eventually(func() []workv1.AppliedManifestResourceMeta { return from.record().Status.AppliedResources }).Should(BeEmpty())
		Eventually(func() []metav1.OwnerReference { return live(late).GetOwnerReferences() }).Should(ConsistOf(HaveField("Name", to.recordKey().Name)))
		Expect([]any{uid(early)(), uid(late)(), uid(survivor)()}).To(Equal(before))
		Expect(field(early, "data", "x")()).To(Equal("new"))
	})

	It("keeps a shared object until its last owner goes, and one that a klusterlet owns too", func() {
		shared, stock := configMap("shared", ""), configMap("stock", "")
		theirs := &workv1.AppliedManifestWork{ObjectMeta: metav1.ObjectMeta{Name: "0123abcd-" + ns}, Spec: workv1.AppliedManifestWorkSpec{AgentID: "stock"}}
		Expect(cluster.Create(ctx, theirs)).To(Succeed())
		owner := metav1.OwnerReference{APIVersion: workv1.GroupVersion.String(), Kind: "AppliedManifestWork", Name: theirs.Name, UID: theirs.UID}
		existing := stock.DeepCopy()
		existing.SetOwnerReferences([]metav1.OwnerReference{owner})
		Expect(cluster.Create(ctx, existing)).To(Succeed())

		first, second := newWork("first", shared, stock).create().applied(), newWork("second", shared).create().applied()
		Expect(live(shared).GetOwnerReferences()).To(HaveLen(2))
		Expect(live(stock).GetOwnerReferences()).To(HaveLen(2))
		identity := uid(shared)()
		first.delete().gone()
		Expect(uid(shared)()).To(Equal(identity))
		Expect(live(stock).GetOwnerReferences()).To(ConsistOf(owner))
		second.delete().gone()
		Expect(uid(shared)()).To(BeEmpty())
	})

	It("removes what was dropped though it is killed between applying and recording", func() {
		a, b := configMap("a", ""), configMap("b", "x: v1")
		w := newWork("w", a, b).create().applied()
		w.ship(configMap("b", "x: v2"), configMap("c", ""))
		Eventually(uid(configMap("c", ""))).WithPolling(time.Millisecond).ShouldNot(BeEmpty())
		fleet.Kill(agent)
		w.ship(b)
		fleet.Start(agent)
		Eventually(uid(a)).Should(BeEmpty())
		Eventually(uid(configMap("c", ""))).Should(BeEmpty())
		Expect(uid(b)()).NotTo(BeEmpty())
	})

	It("leaves nothing of works that are deleted while they are being applied", func() {
		var works []work
		for i := range 8 {
			var objects []*unstructured.Unstructured
			for j := range 12 {
				objects = append(objects, configMap(fmt.Sprintf("c%d-%d", i, j), ""))
			}
			works = append(works, newWork(fmt.Sprint(i), objects...).create())
			if i%2 == 0 {
				Eventually(uid(objects[0])).WithPolling(time.Millisecond).ShouldNot(BeEmpty())
			}
			works[i].delete()
		}
		for _, w := range works {
			w.gone()
			Eventually(w.record).Should(HaveField("UID", BeEmpty()))
		}
		Consistently(func() ([]corev1.ConfigMap, error) {
			var left corev1.ConfigMapList
			err := cluster.List(ctx, &left, client.InNamespace(ns), client.HasLabels{wire.AppliedLabel})
			return left.Items, err
		}).Should(BeEmpty())
	})

	It("keeps everything when the hub comes back empty, reports it, and adopts it when the work returns", func() {
		o := configMap("a", "")
		w := newWork("w", o).create().settled()
		before := versions(o)
		fleet.Stop(agent)
		w.vanish()
		fleet.Start(agent)
		Eventually(w.record).Should(And(HaveField("Labels", HaveKeyWithValue("muster.dev/orphaned", "true")), HaveField("Status.EvictionStartTime", Not(BeNil()))))
		Eventually(cluster.Kubectl).WithArguments("get", "events").Should(ContainSubstring("Work " + w.Name + " vanished"))
		Consistently(uid(o), pastGrace).ShouldNot(BeEmpty())

		w = newWork("w", o).create().applied()
		Expect(w.record()).To(And(HaveField("Labels", Not(HaveKey("muster.dev/orphaned"))), HaveField("Status.EvictionStartTime", BeNil())))
		Expect(versions(o)).To(Equal(before))
	})

	It("does not let the deletion of a record take its objects", func() {
		o := configMap("a", "")
		w := newWork("w", o).create().settled()
		identity, first := uid(o)(), w.record()
		Expect(cluster.Delete(ctx, first)).To(Succeed())
		Eventually(func() []metav1.OwnerReference { return live(o).GetOwnerReferences() }).Should(ConsistOf(HaveField("UID", Not(Equal(first.UID)))))
		Consistently(uid(o)).Should(Equal(identity))
	})

	It("releases everything of a work that is deleted with Orphan, and frees a Module of the agent's finalizer", func() {
		o := configMap("a", "x: ours")
		module := object(`{apiVersion: kmm.sigs.x-k8s.io/v1beta1, kind: Module, metadata: {name: m, namespace: $NS, finalizers: [muster.dev/test]}, spec: {selector: {never: matches}}}`)
		w := newWork("w", o, module).create().applied()
		w.edit(func() { w.with("deleteOption: {propagationPolicy: Orphan}") }).delete().gone()
		expectReleased(o)
		Expect(live(o).GetManagedFields()).NotTo(ContainElement(And(HaveField("Manager", "work-agent"), HaveField("Operation", metav1.ManagedFieldsOperationUpdate))))
		expectReleased(module)
		Expect(live(module).GetAnnotations()).To(HaveKey(wire.ReleasedAnnotation))
		Expect(live(module).GetFinalizers()).To(BeEmpty())

		newWork("again", module).create().applied()
		Expect(live(module).GetAnnotations()).NotTo(HaveKey(wire.ReleasedAnnotation))
	})

	It("orphans selectively, and keeps the namespace that an orphan lives in", func() {
		namespace := object(`{apiVersion: v1, kind: Namespace, metadata: {name: $NS-own}}`)
		kept, other := configMap("kept", ""), configMap("other", "")
		kept.SetNamespace(namespace.GetName())
		w := newWork("w", namespace, kept, other).with(`deleteOption: {propagationPolicy: SelectivelyOrphan,
			selectivelyOrphans: {orphaningRules: [{resource: configmaps, namespace: $NS-own, name: kept}]}}`).create().applied()
		Expect(live(kept).GetOwnerReferences()).To(BeEmpty())
		w.delete().gone()
		Expect(uid(other)()).To(BeEmpty())
		expectReleased(kept)
		expectReleased(namespace)
	})

	It("does not remove an object that somebody else has made under the same name", func() {
		o := configMap("a", "")
		w := newWork("w", o).create().settled()
		fleet.Stop(agent)
		Expect(cluster.Delete(ctx, o)).To(Succeed())
		Expect(cluster.Create(ctx, o)).To(Succeed())
		w.delete()
		fleet.Start(agent)
		w.gone()
		Expect(live(o).GetResourceVersion()).To(Equal(o.GetResourceVersion()))
	})

	It("says what holds a deletion, and keeps a custom resource's controller and CRD until it is gone", func() {
		o, controller := widget("w", ""), configMap("controller", "")
		w := newWork("w", o, widgets(), controller).create().applied()
		tamper(o, `metadata: {finalizers: [example.com/drain]}, status: {conditions: [{type: Ready, status: "False", reason: Busy, message: still in use}]}`)
		w.delete().shows("Deleting=True WorkDeleting: Widget " + ns + "/w is terminating, held by example.com/drain: still in use")
		Expect(uid(controller)()).NotTo(BeEmpty())
		Expect(live(widgets()).GetDeletionTimestamp()).To(BeNil())
		tamper(o, "metadata: {finalizers: null}")
		w.gone()
		Expect(uid(widgets())()).To(BeEmpty())
	})

	It("prunes from no part of a bundle until all parts of the new content are applied", func() {
		moving, stray, dropped := configMap("moving", ""), configMap("stray", ""), configMap("dropped", "")
		first := newWork("1", moving, dropped).part("v1", 3).create().applied()
		second := newWork("2").part("v1", 3).create().applied()
		third := newWork("3", stray).part("v1", 3).create().applied()
		before := []any{uid(moving)(), uid(stray)()}

		first.edit(func() { first.part("v2", 2).Spec.Workload.Manifests = nil }).applied()
		third.delete().shows("Deleting=True .*every part of the bundle")
		first.shows("Progressing=True Pruning")
		Expect(uid(dropped)()).NotTo(BeEmpty())

		second.edit(func() { second.part("v2", 2).Spec.Workload.Manifests = manifests(moving, stray) }).applied()
		third.gone()
		first.shows("Progressing=False")
		Expect(uid(dropped)()).To(BeEmpty())
		Expect([]any{uid(moving)(), uid(stray)()}).To(Equal(before))
	})
})
