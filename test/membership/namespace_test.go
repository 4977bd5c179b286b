package membership_test

import (
	"context"
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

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

	It("finishes the works that an add-on's agent left behind when such a cluster came later", func(ctx SpecContext) {
		cluster := accept(ctx, "y", nil)
		Expect(hub.Create(ctx, addOnOf("y"))).To(Succeed())
		Eventually(read(ctx, hub, grantIn("muster-y"))).ShouldNot(BeNil())
		left := &workv1.ManifestWork{ObjectMeta: named("muster-y", "left")}
		left.Labels, left.Finalizers = map[string]string{wire.KindLabel: "Test", wire.ClusterLabel: "y"}, []string{workv1.ManifestWorkFinalizer}
		left.Spec.DeleteOption = &workv1.DeleteOption{PropagationPolicy: workv1.DeletePropagationPolicyTypeOrphan}
		Expect(hub.Create(ctx, left)).To(Succeed())
		Expect(hub.Delete(ctx, left)).To(Succeed())

		neighbour := accept(ctx, "muster-y", nil)
		var moved string
		Eventually(func() (string, error) {
			granted, err := mainjob.Field(hub, ".items[*].metadata.namespace", "rolebindings", "--all-namespaces", "--selector="+wire.ClusterLabel+"=y")()
			moved = regexp.MustCompile(`muster-y-\w+`).FindString(granted)
			return moved, err
		}).ShouldNot(BeEmpty())
		Expect(gone(ctx, hub, left)()).To(BeFalse(), "until the agent has moved, the work is its to finish")
		beat := leaseIn(moved)
		beat.Spec.RenewTime, beat.Spec.LeaseDurationSeconds = new(metav1.NowMicro()), new(int32(600))
		Expect(hub.Create(ctx, beat)).To(Succeed())
		Eventually(gone(ctx, hub, left)).Should(BeTrue())
		Eventually(gone(ctx, hub, grantIn("muster-y"))).Should(BeTrue())
		remove(ctx, cluster)
		remove(ctx, neighbour)
	})

	It("holds a suspended cluster that has lost its finalizer, as by an uninstall, and grants it nothing", func(ctx SpecContext) {
		cluster := &clusterv1.ManagedCluster{ObjectMeta: named("", "suspended")}
		cluster.Annotations = map[string]string{wire.JoinedAnnotation: "true"}
		Expect(hub.Create(ctx, cluster)).To(Succeed())
		Eventually(read(ctx, hub, cluster)).Should(HaveField("Finalizers", ContainElement(wire.Finalizer)))
		Expect(gone(ctx, hub, grantIn(cluster.Name))()).To(BeTrue())
		remove(ctx, cluster)
	})

	It("repairs a grant that was changed", func(ctx SpecContext) {
		grant := must(read(ctx, hub, grantIn(joined.Name))())
		subjects := grant.Subjects
		grant.Subjects = []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "others"}}
		Expect(hub.Update(ctx, grant.DeepCopy())).To(Succeed())
		Eventually(read(ctx, hub, grantIn(joined.Name))).Should(HaveField("Subjects", subjects))
	})
}
