package work_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/api/wire"
)

// tenant returns a namespace of the spec's own, and an object in it.
func tenant(suffix string) (namespace, o *unstructured.Unstructured) {
	namespace, o = object(`{apiVersion: v1, kind: Namespace, metadata: {name: $NS-%s}}`, suffix), configMap("tenant", "")
	o.SetNamespace(namespace.GetName())
	return namespace, o
}

func keep(o *unstructured.Unstructured) *unstructured.Unstructured {
	return annotated(o, wire.KeepObjectAnnotation, "true")
}

func expectDeleted(o *unstructured.Unstructured) {
	GinkgoHelper()
	Eventually(func() bool { found := live(o); return found.GetUID() == "" || found.GetDeletionTimestamp() != nil }).Should(BeTrue())
}

var _ = Describe("removing across works", func() {
	It("keeps the namespace and the CRD of what another part of a deleted bundle keeps", func() {
		namespace, o := tenant("own")
		first := newWork("1", namespace, widgets()).part("v1", 2).create().applied()
		second := newWork("2", keep(o), keep(widget("w", ""))).part("v1", 2).create().applied()
		first.delete()
		second.delete().gone()
		first.gone()
		for _, kept := range []*unstructured.Unstructured{namespace, o, widgets(), widget("w", "")} {
			expectReleased(kept)
		}
	})

	It("keeps the namespace of what an earlier version kept, for as long as that exists", func() {
		namespace, o := tenant("own")
		emptied, deleted := tenant("emptied")
		w := newWork("w", namespace, keep(o), emptied, keep(deleted)).create().applied()
		w.ship(namespace, emptied).applied()
		Eventually(func() []workv1.AppliedManifestResourceMeta { return w.record().Status.AppliedResources }).Should(HaveLen(2))
		expectReleased(deleted)
		Expect(live(namespace).GetAnnotations()).To(HaveKeyWithValue("muster.dev/kept", `{"/v1/configmaps":["`+namespace.GetName()+`/tenant"]}`))
		fleet.Kill(agent)
		Expect(cluster.Delete(ctx, deleted)).To(Succeed())
		fleet.Start(agent)
		w.delete()
		expectDeleted(emptied)
		expectReleased(namespace)
		expectReleased(o)
	})

	It("keeps a namespace for a work that has a record but no claims", func() {
		namespace, o := tenant("own")
		owner, guest := newWork("owner", namespace).create().applied(), newWork("guest", o).create().settled()
		fleet.Stop(agent)
		guest.vanish()
		fleet.Start(agent)
		owner.delete().gone()
		expectReleased(namespace)
		Expect(uid(o)()).NotTo(BeEmpty())
	})

	It("deletes the namespaces of works that each have an object in the other's", func() {
		one, inOne := tenant("one")
		two, inTwo := tenant("two")
		first, second := newWork("1", one, inTwo).create(), newWork("2", two, inOne).create().applied()
		first.applied().delete()
		second.delete()
		expectDeleted(one)
		expectDeleted(two)
	})

	DescribeTable("keeps a controller until the custom resource in another part is gone", func(remove func(work)) {
		o, controller := widget("w", ""), configMap("controller", "")
		second := newWork("2", widgets(), controller).part("v1", 2).create().applied()
		first := newWork("1", o).part("v1", 2).create().applied()
		tamper(o, "metadata: {finalizers: [example.com/drain]}")
		remove(first)
		remove(second)
		second.shows("(Deleting|Progressing)=True .*the custom resources of work " + first.Name)
		Expect(uid(controller)()).NotTo(BeEmpty())
		tamper(o, "metadata: {finalizers: null}")
		Eventually(uid(controller)).Should(BeEmpty())
		Eventually(uid(widgets())).Should(BeEmpty())
	},
		Entry("when the bundle is deleted", func(w work) { w.delete() }),
		Entry("when both are dropped", func(w work) { w.edit(func() { w.part("v2", 2).Spec.Workload.Manifests = nil }) }),
	)

	It("follows objects that have lost their label until they are gone", func() {
		objects := []*unstructured.Unstructured{configMap("terminating", ""), configMap("finalized", ""), configMap("a", ""), configMap("b", "")}
		w := newWork("w", objects...).create().settled()
		fleet.Stop(agent)
		for _, o := range objects {
			tamper(o, "metadata: {labels: null}")
		}
		for _, o := range objects[:2] {
			tamper(o, "metadata: {finalizers: [example.com/drain]}")
		}
		Expect(cluster.Delete(ctx, objects[0])).To(Succeed())
		w.delete()
		fleet.Start(agent)
		w.shows("Deleting=True .*/finalized is terminating.*/terminating is terminating")
		for _, o := range objects[:2] {
			tamper(o, "metadata: {finalizers: null}")
		}
		w.gone()
	})
})
