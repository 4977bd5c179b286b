package work_test

import (
	"encoding/json"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
)

var _ = Describe("writing objects", func() {
	It("applies, records, updates, prunes and deletes", func() {
		a, b := configMap("a", "x: one, z: two"), configMap("b", "")
		w := newWork("w", a, b).create().settled()
		Expect(w.fetch().Finalizers).To(ConsistOf(workv1.ManifestWorkFinalizer))
		Expect(w.fetch().Status.ResourceStatus.Manifests[1].ResourceMeta).To(Equal(workv1.ManifestResourceMeta{
			Ordinal: 1, Version: "v1", Kind: "ConfigMap", Resource: "configmaps", Namespace: ns, Name: "b",
		}))
		Expect(w.manifestCondition(1, "Applied")).To(And(HaveField("Reason", "AppliedManifestComplete"), HaveField("ObservedGeneration", int64(1))))
		Expect(live(a).GetOwnerReferences()).To(ConsistOf(HaveField("UID", w.record().UID)))
		Expect(live(a).GetAnnotations()).To(HaveKeyWithValue(wire.OriginAnnotation, w.Namespace+"/"+w.Name))
		Expect(w.record().Status.AppliedResources[0].UID).To(BeEquivalentTo(uid(a)()))
		Expect(w.fetch().ManagedFields).To(ContainElement(w.ManagedFields[0]), "the work's author keeps its fields")

		tamper(a, "data: {theirs: kept}")
		w.ship(configMap("a", "x: changed, z: two"), b).applied()
		w.ship(configMap("a", "x: changed")).applied()
		Expect(field(a, "data")()).To(Equal(map[string]any{"x": "changed", "theirs": "kept"}))
		Eventually(uid(b)).Should(BeEmpty())
		w.settled().delete().gone()
		Expect(uid(a)()).To(BeEmpty())
		Expect(w.record().UID).To(BeEmpty())
	})

	It("converges a namespace, a CRD and their objects in one go, with no failure on the way", func() {
		inner := object(`{apiVersion: $NS.example.com/v1, kind: Widget, metadata: {name: w, namespace: $NS-new}}`)
		namespace := object(`{apiVersion: v1, kind: Namespace, metadata: {name: $NS-new, namespace: stray}}`)
		w := newWork("w", inner, widgets(), namespace).create()
		Eventually(func() []string {
			conditions := w.conditions()
			Expect(conditions).NotTo(ContainElement(HavePrefix("Degraded=True")))
			return conditions
		}).Should(ContainElement(HavePrefix("Applied=True")))
		Expect(uid(inner)()).NotTo(BeEmpty())
	})

	It("puts an object without a namespace in default, and takes one as kubectl exports it", func() {
		exported := object(`{apiVersion: v1, kind: ConfigMap, metadata: {name: $NS, uid: elsewhere, resourceVersion: "7", labels: null}}`)
		newWork("w", exported).create().applied()
		exported.SetNamespace("default")
		Expect(uid(exported)()).NotTo(BeEmpty())
	})

	It("applies the rest past a bad manifest, names it, and prunes nothing until it is fixed", func() {
		old, good := configMap("old", ""), configMap("good", "")
		w := newWork("w", old).create().applied()
		nameless := object(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: $NS}}`)
		w.ship(nameless, configMap("Not_Valid", ""), object(`{apiVersion: no.example.com/v1, kind: Such, metadata: {name: x}}`), good, good)
		w.shows(`Applied=False .*manifest 0 .*metadata.name is missing \(and 3 more\)`, "Degraded=True ApplyFailed")
		Expect(w.manifestCondition(1, "Applied").Message).To(ContainSubstring("Not_Valid"))
		Expect(w.manifestCondition(2, "Applied").Message).To(ContainSubstring("does not serve"))
		Expect(w.manifestCondition(3, "Applied").Status).To(Equal(metav1.ConditionTrue))
		Expect(w.manifestCondition(4, "Applied").Message).To(ContainSubstring("same object as manifest 3"))
		Consistently(uid(old), pastGrace).ShouldNot(BeEmpty())

		w.ship(good).applied()
		Eventually(uid(old)).Should(BeEmpty())
	})

	It("adopts an object, so that a field it later drops goes and one it never named stays", func() {
		o := configMap("a", "named: same, unnamed: theirs")
		Expect(cluster.Create(ctx, o, client.FieldOwner("kubectl-client-side-apply"))).To(Succeed())
		w := newWork("w", configMap("a", "named: same, more: ours")).create().applied()
		w.ship(configMap("a", "more: ours")).applied()
		Expect(field(o, "data")()).To(Equal(map[string]any{"unnamed": "theirs", "more": "ours"}))
		Expect(uid(o)()).To(Equal(o.GetUID()))
	})

	It("writes the status again when somebody clears it", func() {
		w := newWork("w", configMap("a", "")).create().applied()
		cleared := w.fetch()
		cleared.Status = workv1.ManifestWorkStatus{}
		Expect(hub.Status().Update(ctx, cleared)).To(Succeed())
		w.applied()
	})

	Describe("update strategies", func() {
		It("CreateOnly creates, recreates and never updates", func() {
			o := configMap("a", "x: first")
			w := newWork("w", o).configured("/configmaps", "updateStrategy: {type: CreateOnly}").create().applied()
			tamper(o, "data: {x: theirs}")
			w.ship(configMap("a", "x: second")).applied()
			Expect(field(o, "data", "x")()).To(Equal("theirs"))
			Expect(cluster.Delete(ctx, o)).To(Succeed())
			Eventually(field(o, "data", "x")).Should(Equal("second"))
		})

		It("ReadOnly watches an object without touching or removing it", func() {
			o := configMap("a", "x: theirs")
			w := newWork("w", configMap("a", "x: ours")).
				configured("/configmaps", "updateStrategy: {type: ReadOnly}, feedbackRules: [{type: JSONPaths, jsonPaths: [{name: x, path: .data.x}]}]").
				create().shows("Applied=True", "Available=False")
			Expect(cluster.Create(ctx, o)).To(Succeed())
			Expect(w.applied().feedback()).To(Equal(map[string]any{"x": "theirs"}))
			w.delete().gone()
			Expect(live(o).GetResourceVersion()).To(Equal(o.GetResourceVersion()))
		})

		It("ServerSideApply reports another manager's field unless it is forced", func() {
			o := configMap("a", "x: theirs")
			Expect(cluster.Create(ctx, o, client.FieldOwner("somebody"))).To(Succeed())
			w := newWork("w", configMap("a", "x: ours")).
				configured("/configmaps", "updateStrategy: {type: ServerSideApply, serverSideApply: {fieldManager: work-agent-x}}").
				create().shows("Applied=False", "Degraded=True Conflict: .*somebody")
			Expect(w.manifestCondition(0, "Applied").Reason).To(Equal("ApplyConflict"))
			w.edit(func() { w.Spec.ManifestConfigs[0].UpdateStrategy.ServerSideApply.Force = true }).applied()
			Expect(field(o, "data", "x")()).To(Equal("ours"))
			Expect(live(o).GetManagedFields()).To(ContainElement(HaveField("Manager", "work-agent-x")))
		})

		It("ignoreFields leaves fields to others while it repairs the rest", func() {
			o := configMap("a", "path: v1, pointer: v1, jq: v1, untouched: v1, change: v1, other: v1")
			w := newWork("w", o).configured("/configmaps", `updateStrategy: {type: ServerSideApply, serverSideApply: {force: true, ignoreFields: [
				{condition: OnSpokePresent, jsonPaths: [.data.path, .data.untouched], jsonPointers: [/data/pointer], jqPathExpressions: [.data.jq]},
				{condition: OnSpokeChange, jsonPaths: [.data.change]}]}}`).create().applied()
			tamper(o, "data: {path: theirs, pointer: theirs, jq: theirs, change: theirs, other: theirs}")
			want := map[string]any{"path": "theirs", "pointer": "theirs", "jq": "theirs", "untouched": "v1", "change": "theirs", "other": "v1"}
			Eventually(field(o, "data")).Should(Equal(want))

			w.ship(configMap("a", "path: v2, pointer: v2, jq: v2, untouched: v2, change: v1, other: v2")).applied()
			want["change"], want["other"] = "v1", "v2"
			Expect(field(o, "data")()).To(Equal(want))

			w.edit(func() {
				w.Spec.ManifestConfigs[0].UpdateStrategy.ServerSideApply.IgnoreFields[0].JQPathExpressions[0] = "[range(1e9)]"
			})
			w.shows("Applied=False .*not allowed")
			Expect(w.manifestCondition(0, "Applied").Reason).To(Equal("AppliedManifestSSAIgnoreFieldError"))
		})
	})

	It("acts with the rights of the work's executor", func() {
		role := object(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: deployer, namespace: $NS}, rules: [
			{apiGroups: [""], resources: [configmaps], verbs: ["*"]}, {apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: [get, create, patch, delete]},
			{apiGroups: [""], resources: [serviceaccounts], verbs: [get, create, patch]}]}`)
		binding := object(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: deployer, namespace: $NS},
			roleRef: {kind: Role, name: deployer}, subjects: [{kind: ServiceAccount, name: deployer, namespace: $NS}]}`)
		newWork("rights", role, binding).create().applied()
		allowed := configMap("a", "")
		refused := []*unstructured.Unstructured{
			deployment("d", "app:1", 1),
			object(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: more, namespace: $NS}, rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]}`),
			object(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: undeletable, namespace: $NS}}`),
		}
		w := newWork("w", append(refused, allowed)...).
			with("executor: {subject: {type: ServiceAccount, serviceAccount: {namespace: $NS, name: deployer}}}").
			create().shows(`Applied=False .*system:serviceaccount:.*:deployer.*\(and 2 more\)`)
		Expect(w.manifestCondition(1, "Applied").Message).To(ContainSubstring("not currently held"))
		Expect(uid(allowed)()).NotTo(BeEmpty())
		for _, o := range refused {
			Expect(uid(o)()).To(BeEmpty())
		}
	})

	Describe("Secrets", func() {
		const password, encoded = "hunter2-sesame", "aHVudGVyMi1zZXNhbWU="

		It("fills a travelling Secret from the hub once it may read it, and repairs it", func() {
			o := annotated(object(`{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $NS}}`), wire.DataFromAnnotation, ns)
			w := newWork("w", o).create()
			sendSecret(ns, password)
			w.applied()
			Expect(field(o, "data", "password")()).To(Equal(encoded))
			Expect(live(o).GetAnnotations()).NotTo(HaveKey(wire.DataFromAnnotation))
			tamper(o, "stringData: {password: other}")
			Eventually(field(o, "data", "password")).Should(Equal(encoded))
		})

		It("keeps their data out of feedback, conditions, errors and the log", func() {
			fine := object(`{apiVersion: v1, kind: Secret, metadata: {name: fine, namespace: $NS}, stringData: {password: %s}}`, password)
			mistyped := object(`{apiVersion: v1, kind: Secret, metadata: {name: mistyped, namespace: $NS}, data: {password: [%s]}}`, password)
			invalid := object(`{apiVersion: v1, kind: Secret, metadata: {name: invalid, namespace: $NS}, type: kubernetes.io/tls, stringData: {password: %s}}`, password)
			w := newWork("w", fine, mistyped, invalid).configured("/secrets", `
				feedbackRules: [{type: JSONPaths, jsonPaths: [{name: one, path: .data.password}, {name: all, path: ..password}, {name: type, path: .type}]}],
				conditionRules: [{condition: Leak, type: CEL, celExpressions: ["true"], messageExpression: object.data.password}]`).
				create().shows("Applied=False")
			Expect(w.feedback()).To(Equal(map[string]any{"type": "Opaque"}))
			Expect(w.manifestCondition(2, "Applied").Message).To(ContainSubstring("data[tls.crt]"))
			status, err := json.Marshal(w.fetch().Status)
			Expect(err).NotTo(HaveOccurred())
			Expect(string(status) + fleet.Log(agent)).NotTo(Or(ContainSubstring(password), ContainSubstring(encoded)))
		})
	})
})

// sendSecret does what the hub does for a travelling Secret.
func sendSecret(name, password string) {
	GinkgoHelper()
	namespace := cluster.WorkNamespace()
	for _, o := range []client.Object{
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, StringData: map[string]string{"password": password}},
		object(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %[1]s, namespace: %[2]s},
			rules: [{apiGroups: [""], resources: [secrets], resourceNames: [%[1]s], verbs: [get]}]}`, name, namespace),
		object(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s, namespace: %[2]s},
			roleRef: {kind: Role, name: %[1]s}, subjects: [{kind: ServiceAccount, name: %[3]s, namespace: %[2]s}]}`, name, namespace, wire.AgentName),
	} {
		Expect(hub.Create(ctx, o)).To(Succeed())
	}
}

// feedback returns the values fed back from the work's first manifest.
func (w work) feedback() map[string]any {
	values := map[string]any{}
	for _, value := range w.fetch().Status.ResourceStatus.Manifests[0].StatusFeedbacks.Values {
		switch v := value.Value; v.Type {
		case workv1.Integer:
			values[value.Name] = int(*v.Integer)
		case workv1.String:
			values[value.Name] = *v.String
		case workv1.Boolean:
			values[value.Name] = *v.Boolean
		case workv1.JsonRaw:
			values[value.Name] = json.RawMessage(*v.JsonRaw)
		}
	}
	return values
}
