package membership_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/membership"
	"muster.dev/muster/test/membership/mainjob"
)

func namespaceSpecs() {
	accept := func(ctx context.Context, name string, annotations map[string]string) *clusterv1.ManagedCluster {
		cluster := &clusterv1.ManagedCluster{ObjectMeta: named("", name), Spec: clusterv1.ManagedClusterSpec{HubAcceptsClient: true}}
		cluster.Annotations = annotations
		Expect(hub.Create(ctx, cluster)).To(Succeed())
		Eventually(read(ctx, hub, cluster)).Should(HaveField("Finalizers", ContainElement(wire.Finalizer)))
		return cluster
	}
	remove := func(ctx context.Context, cluster *clusterv1.ManagedCluster) {
		Expect(hub.Delete(ctx, cluster)).To(Succeed())
		Eventually(gone(ctx, hub, cluster)).Should(BeTrue())
	}
	namespace := func(name string) *corev1.Namespace { return &corev1.Namespace{ObjectMeta: named("", name)} }
	grantIn := func(namespace string) *rbacv1.RoleBinding {
		return &rbacv1.RoleBinding{ObjectMeta: named(namespace, wire.AgentName)}
	}
	notTerminating := HaveField("DeletionTimestamp", BeNil())

	It("creates that of an accepted cluster, grants nothing in it, and leaves it to OCM", func(ctx SpecContext) {
		cluster := accept(ctx, "plain", nil)
		Expect(read(ctx, hub, namespace("plain"))()).NotTo(BeNil())
		Expect(gone(ctx, hub, grantIn("plain"))()).To(BeTrue())
		remove(ctx, cluster)
		Expect(read(ctx, hub, namespace("plain"))()).To(notTerminating)
	})

	DescribeTable("neither grants into nor deletes", func(ctx SpecContext, name, message string) {
		if gone(ctx, hub, namespace(name))() {
			Expect(hub.Create(ctx, namespace(name))).To(Succeed())
		}
		cluster := accept(ctx, name, map[string]string{wire.JoinedAnnotation: "true"})
		Eventually(mainjob.Condition(ctx, hub, name, membership.ConditionBlocked)).Should(HaveField("Message", ContainSubstring(message)))
		Expect(gone(ctx, hub, grantIn(name))()).To(BeTrue())
		remove(ctx, cluster)
		Expect(read(ctx, hub, namespace(name))()).To(notTerminating)
	},
		Entry("default", "default", "reserved"),
		Entry("Muster's own", wire.SystemNamespace, "reserved"),
		Entry("somebody's application", "payments", "was not made for cluster"),
	)

	It("keeps an add-on out of the namespace of a cluster named like it", func(ctx SpecContext) {
		neighbour, cluster := accept(ctx, "muster-x", nil), accept(ctx, "x", nil)
		Expect(hub.Create(ctx, addOnOf("x"))).To(Succeed())
		Eventually(mainjob.Field(hub, ".items[*].metadata.namespace", "rolebindings", "--all-namespaces", "--selector="+wire.ClusterLabel+"=x")).
			Should(MatchRegexp(`^muster-x-[0-9a-f]{16}$`))
		remove(ctx, cluster)
		Expect(read(ctx, hub, namespace("muster-x"))()).To(notTerminating)
		remove(ctx, neighbour)
	})

	It("repairs a grant that was changed", func(ctx SpecContext) {
		grant := must(read(ctx, hub, grantIn(joined.Name))())
		subjects := grant.Subjects
		grant.Subjects = []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "others"}}
		Expect(hub.Update(ctx, grant.DeepCopy())).To(Succeed())
		Eventually(read(ctx, hub, grantIn(joined.Name))).Should(HaveField("Subjects", subjects))
	})
}
