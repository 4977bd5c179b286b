package membership_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/membership"
	"muster.dev/muster/test/membership/mainjob"
)

func leavingSpecs() {
	agent := &appsv1.Deployment{ObjectMeta: named(wire.SystemNamespace, wire.AgentName)}
	namespace := func(name string) *corev1.Namespace { return &corev1.Namespace{ObjectMeta: named("", name)} }
	// The namespace controller waits five seconds before it empties one.
	terminating := HaveField("DeletionTimestamp", Not(BeNil()))
	var joinedUIDs, addOnUIDs []types.UID

	BeforeAll(func(ctx SpecContext) {
		mainjob.AwaitReady(hub, 2)
		joinedUIDs, addOnUIDs = mainjob.UIDs(ctx, joined), mainjob.UIDs(ctx, byAddOn)
	})

	It("refuses the deletions that would outrun the clean-up", func(ctx SpecContext) {
		ocm := impersonating("system:serviceaccount:open-cluster-management-hub:registration-controller-sa")
		Expect(ocm.Delete(ctx, &workv1.ManifestWork{ObjectMeta: named(joined.Name, "nic-driver")}, client.DryRunAll)).
			To(MatchError(ContainSubstring("Muster's hub removes this work")))
		Expect(ocm.Delete(ctx, &workv1.ManifestWork{ObjectMeta: named(byAddOn.Name, "addon-muster-deploy-0")}, client.DryRunAll)).To(Succeed())
		for _, kind := range []string{"managedclusteraddon", "clustermanagementaddon"} {
			Expect(errorOf(hub.Kubectl("delete", kind, wire.AddOnName, "--namespace="+byAddOn.Name, "--cascade=foreground", "--dry-run=server"))).
				To(MatchError(ContainSubstring("delete it in the background")))
		}
	})

	It("unjoins: grants, taints, credential and agent go; drivers and manifests stay", func(ctx SpecContext) {
		Expect(hub.ApplyYAML(`
apiVersion: work.open-cluster-management.io/v1
kind: ManifestWork
metadata: {name: by-hand, namespace: spoke-2}
spec: {workload: {manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: by-hand, namespace: default}}]}}
`)).Error().NotTo(HaveOccurred())
		byHand := &corev1.ConfigMap{ObjectMeta: named("default", "by-hand")}
		Eventually(read(ctx, joined, byHand)).ShouldNot(BeNil())
		token := must(storedToken(ctx))

		Expect(muster("unjoin", joined.Name)).To(And(ContainSubstring("spoke-2 has left the fleet"), Not(ContainSubstring("may still be"))))
		mainjob.ExpectWithdrawn(ctx, joined, joinedUIDs)
		Expect(read(ctx, joined, byHand)()).To(HaveField("OwnerReferences", BeEmpty()))
		Expect(gone(ctx, hub, &corev1.ServiceAccount{ObjectMeta: named(joined.Name, wire.AgentName)})()).To(BeTrue())
		Eventually(listWorksWith(ctx, token)).ShouldNot(Succeed())

		By("with a record such as a forced departure leaves")
		fleet.Stop(joined.Name)
		record := &workv1.AppliedManifestWork{ObjectMeta: named("", "muster.abandoned")}
		record.Labels, record.Finalizers = map[string]string{wire.AgentLabel: wire.MainAgentID}, []string{workv1.AppliedManifestWorkFinalizer}
		Expect(joined.Create(ctx, record)).To(Succeed())
		owned := &corev1.ConfigMap{ObjectMeta: named("default", "abandoned")}
		Expect(controllerutil.SetOwnerReference(record, owned, joined.Scheme())).To(Succeed())
		Expect(joined.Create(ctx, owned)).To(Succeed())

		Expect(muster("unjoin", joined.Name, "--spoke-kubeconfig="+joined.Kubeconfig())).To(ContainSubstring("Removed its agent"))
		Eventually(gone(ctx, joined, record)).Should(BeTrue())
		Expect(read(ctx, joined, owned)()).To(HaveField("OwnerReferences", BeEmpty()))
		Expect(gone(ctx, joined, agent)()).To(BeTrue())
		Expect(joined.Kubectl("get", "secrets", "--namespace="+wire.SystemNamespace)).NotTo(ContainSubstring("muster-hub"))
	})

	It("hands back to the klusterlet when the add-on goes", func(ctx SpecContext) {
		Expect(muster("unjoin", byAddOn.Name)).To(ContainSubstring("Removed the add-on"))
		mainjob.ExpectWithdrawn(ctx, byAddOn, addOnUIDs)
		Expect(mainjob.Works(ctx, hub, byAddOn.Name)()).To(ConsistOf("ManagedClusterModule", "ManagedResource"))
		Eventually(gone(ctx, hub, namespace(addOnNamespace))).Should(BeTrue())
		Eventually(gone(ctx, byAddOn, agent)).Should(BeTrue())
		Expect(read(ctx, byAddOn, namespace(wire.SystemNamespace))()).NotTo(terminating)
		Expect(errorOf(muster("unjoin", byAddOn.Name))).To(MatchError(ContainSubstring("neither joined")))
	})

	It("takes all of it over again, in place, when both return", func(ctx SpecContext) {
		Expect(hub.Create(ctx, addOnOf(byAddOn.Name))).To(Succeed())
		joinSpoke(ctx)
		mainjob.AwaitReady(hub, 2)
		Eventually(mainjob.Works(ctx, hub, byAddOn.Name)).Should(BeEmpty())
		Expect(mainjob.UIDs(ctx, joined)).To(Equal(joinedUIDs))
		Expect(mainjob.UIDs(ctx, byAddOn)).To(Equal(addOnUIDs))
	})

	It("cleans up first when a cluster with the add-on is deleted", func(ctx SpecContext) {
		Expect(hub.Kubectl("delete", "managedcluster", byAddOn.Name, "--timeout=1m")).Error().NotTo(HaveOccurred())
		mainjob.ExpectWithdrawn(ctx, byAddOn, addOnUIDs)
		Eventually(gone(ctx, hub, addOnOf(byAddOn.Name))).Should(BeTrue())
	})

	It("unloads drivers and deletes manifests when asked to", func(ctx SpecContext) {
		Expect(muster("unjoin", joined.Name, "--purge")).To(ContainSubstring("has left the fleet"))
		for _, object := range mainjob.Lasting()[:2] {
			Expect(gone(ctx, joined, object)()).To(BeTrue(), "%T", object)
		}
		Eventually(read(ctx, joined, &corev1.Node{ObjectMeta: named("", "node-1")})).Should(HaveField("Labels", Not(HaveKey(mainjob.LoadedLabel))))
	})

	It("shows what a dead cluster blocks, and records it when forced", func(ctx SpecContext) {
		const name = "dead"
		dead := clientFor(configOf(must(hub.Command("muster", "join", name, "--labels=env=sandbox", "--print-kubeconfig").Output())))
		beat := func(seconds int32) error {
			lease, _ := read(ctx, dead, leaseIn(name))()
			lease.Spec = coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: &seconds}
			return dead.Update(ctx, lease)
		}
		Eventually(beat).WithArguments(int32(600)).Should(Succeed())
		Eventually(mainjob.Works(ctx, hub, name)).Should(ContainElements("AclBinding", "ManagedClusterModule"))
		works := &workv1.ManifestWorkList{}
		Expect(dead.List(ctx, works, client.InNamespace(name))).To(Succeed())
		for i := range works.Items {
			hold := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":["`+workv1.ManifestWorkFinalizer+`"]}}`))
			Expect(dead.Patch(ctx, &works.Items[i], hold)).To(Succeed())
		}
		Expect(beat(1)).To(Succeed())
		Eventually(mainjob.Condition(ctx, hub, name, clusterv1.ManagedClusterConditionAvailable)).WithTimeout(2 * time.Minute).
			Should(And(HaveField("Status", metav1.ConditionUnknown), HaveField("Message", ContainSubstring("offline since"))))

		Expect(errorOf(muster("unjoin", name))).To(MatchError(ContainSubstring("add --force")))
		Expect(mainjob.Condition(ctx, hub, name, membership.ConditionBlocked)()).
			To(HaveField("Message", And(ContainSubstring("AclBinding/on-call"), ContainSubstring("offline since"))))
		Expect(errorOf(muster("join", name, image))).To(MatchError(ContainSubstring("still leaving")))

		cluster := must(read(ctx, hub, &clusterv1.ManagedCluster{ObjectMeta: named("", name)})())
		Expect(muster("unjoin", name, "--force")).To(And(ContainSubstring("has left the fleet"), ContainSubstring("  AclBinding/on-call\n")))
		record := &corev1.ConfigMap{}
		Expect(hub.Get(ctx, membership.RecordKey(name, cluster.UID), record)).To(Succeed())
		Expect(record.Data).To(And(
			HaveKeyWithValue(membership.RecordUnconfirmedKey, ContainSubstring("AclBinding/on-call\n")), HaveKey(membership.RecordLastSeenKey)))
		Expect(gone(ctx, hub, cluster)()).To(BeTrue())
		Expect(mainjob.Works(ctx, hub, name)()).To(BeEmpty())
		Eventually(beat).WithArguments(int32(600)).ShouldNot(Succeed())
	})
}
