package membership_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
)

func isolationSpecs() {
	forbidden := MatchError(apierrors.IsForbidden, "IsForbidden")
	invalid := MatchError(apierrors.IsInvalid, "IsInvalid")
	const condition = `{"type":"Applied","status":"True","reason":"Test","message":"","lastTransitionTime":"%s"}`
	merge := func(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }

	// travelling returns the Secret that the hub sends to a cluster.
	travelling := func(ctx SpecContext, namespace string) *corev1.Secret {
		secrets := &corev1.SecretList{}
		Expect(hub.List(ctx, secrets, client.InNamespace(namespace), client.HasLabels{wire.KindLabel})).To(Succeed())
		Expect(secrets.Items).To(HaveLen(1))
		return &secrets.Items[0]
	}

	BeforeAll(func(ctx SpecContext) {
		Expect(hub.ApplyYAML(`
apiVersion: v1
kind: Secret
metadata: {name: licence, namespace: muster-system}
stringData: {licence.yaml: "{apiVersion: v1, kind: Secret, metadata: {name: licence, namespace: default}, stringData: {key: example}}"}
---
apiVersion: hub.muster.dev/v1alpha1
kind: ManagedResource
metadata: {name: licence}
spec: {clusterSelector: {matchLabels: {env: sandbox}}, secretRefs: [{name: licence}]}
`)).Error().NotTo(HaveOccurred())
		for _, spoke := range fleet.Spokes {
			Eventually(read(ctx, spoke, &corev1.Secret{ObjectMeta: named("default", "licence")})).Should(HaveField("Data", HaveKey("key")))
			Expect(hub.Create(ctx, &corev1.Secret{ObjectMeta: named(spoke.WorkNamespace(), "private")})).To(Succeed())
		}
		DeferCleanup(func() { must(hub.Kubectl("delete", "managedresource/licence", "--timeout=1m")) })
	})

	DescribeTable("confines the credential of", func(ctx SpecContext, index int) {
		self, other := fleet.Spokes[index], fleet.Spokes[1-index]
		agent, own, theirs := clientFor(self.HubConfig()), self.WorkNamespace(), other.WorkNamespace()
		work := func(namespace string) *workv1.ManifestWork {
			return &workv1.ManifestWork{ObjectMeta: named(namespace, "nic-driver")}
		}

		By("what it needs")
		Expect(agent.List(ctx, &workv1.ManifestWorkList{}, client.InNamespace(own))).To(Succeed())
		Expect(agent.Status().Patch(ctx, work(own), merge(`{}`))).To(Succeed())
		Expect(agent.Patch(ctx, work(own), merge(`{"metadata":{"finalizers":["example.com/test"]}}`), client.DryRunAll)).To(Succeed())
		Expect(read(ctx, agent, travelling(ctx, own))()).To(HaveField("Data", Not(BeEmpty())))

		By("another cluster's works, status, Secrets and heartbeat")
		Expect(agent.List(ctx, &workv1.ManifestWorkList{})).To(forbidden)
		Expect(agent.List(ctx, &workv1.ManifestWorkList{}, client.InNamespace(theirs))).To(forbidden)
		Expect(errorOf(read(ctx, agent, work(theirs))())).To(forbidden)
		Expect(agent.Patch(ctx, work(theirs), merge(`{"metadata":{"finalizers":null}}`))).To(forbidden)
		Expect(agent.Status().Patch(ctx, work(theirs), merge(`{}`))).To(forbidden)
		Expect(errorOf(read(ctx, agent, travelling(ctx, theirs))())).To(forbidden)
		Expect(agent.Update(ctx, leaseIn(theirs))).To(forbidden)
		Expect(agent.SubResource("token").Create(ctx, &corev1.ServiceAccount{ObjectMeta: named(theirs, wire.AgentName)}, &authenticationv1.TokenRequest{})).To(forbidden)

		By("the rest of its own namespace")
		for _, patch := range []string{
			`{"spec":{"deleteOption":{"propagationPolicy":"Orphan"}}}`,
			`{"spec":{"workload":{"manifests":[{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"x"}}]}}}`,
			`{"metadata":{"labels":{"muster.dev/cluster":"` + other.Name + `"}}}`,
			`{"metadata":{"annotations":null}}`,
			`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Secret","name":"x","uid":"x"}]}}`,
		} {
			Expect(agent.Patch(ctx, work(own), merge(patch))).To(And(forbidden, MatchError(ContainSubstring("only the finalizers"))), patch)
		}
		Expect(agent.Create(ctx, &workv1.ManifestWork{ObjectMeta: named(own, "new")})).To(forbidden)
		Expect(agent.Delete(ctx, work(own))).To(forbidden)
		Expect(agent.List(ctx, &corev1.SecretList{}, client.InNamespace(own))).To(forbidden)
		Expect(errorOf(read(ctx, agent, &corev1.Secret{ObjectMeta: named(own, "private")})())).To(forbidden)
		Expect(agent.Update(ctx, &coordinationv1.Lease{ObjectMeta: named(own, "managed-cluster-lease")})).To(forbidden)

		By("ManagedClusters, its own included")
		for _, name := range []string{self.Name, other.Name} {
			cluster := &clusterv1.ManagedCluster{ObjectMeta: named("", name)}
			Expect(agent.Patch(ctx, cluster, merge(`{"metadata":{"labels":{"env":"prod"}}}`))).To(forbidden)
			Expect(agent.Status().Patch(ctx, cluster, merge(`{}`))).To(forbidden)
		}
	}, Entry("the add-on's agent", 0), Entry("a joined agent", 1))

	It("stores no status of a cluster or an add-on that the hub could not decode", func(ctx SpecContext) {
		write := func(object client.Object, status string) error {
			return hub.Status().Patch(ctx, object, merge(`{"status":`+status+`}`), client.DryRunAll)
		}
		cluster := &clusterv1.ManagedCluster{ObjectMeta: named("", byAddOn.Name)}
		lowerCase := fmt.Sprintf(`{"conditions":[`+condition+`]}`, "2020-01-01t00:00:00z")
		Expect(write(cluster, `{"capacity":{"cpu":8,"memory":"32Gi"},"allocatable":{"cpu":"7500m","memory":"3e10"}}`)).To(Succeed())
		Expect(write(cluster, `{"allocatable":{"cpu":"1e1.5"}}`)).To(invalid)
		Expect(write(cluster, lowerCase)).To(invalid)
		Expect(write(addOnOf(byAddOn.Name), lowerCase)).To(invalid)
		for _, undecodable := range []string{
			fmt.Sprintf(`{"conditions":[`+condition+`]}`, "2020-01-01t00:00:00z"),
			fmt.Sprintf(`{"resourceStatus":{"manifests":[{"conditions":[`+condition+`]}]}}`, "2020-01-01T00:00:00+99:99"),
			`{"resourceStatus":{"manifests":[{"conditions":[],"resourceMeta":{"ordinal":4294967296}}]}}`,
		} {
			Expect(write(&workv1.ManifestWork{ObjectMeta: named(byAddOn.Name, "addon-muster-deploy-0")}, undecodable)).To(invalid, undecodable)
		}
	})

	It("keeps a klusterlet, which OCM lets edit its works, from editing Muster's", func(ctx SpecContext) {
		const group = "system:open-cluster-management:spoke-1"
		klusterlet := impersonating(group+":agent", group)
		own, agents := &workv1.ManifestWork{ObjectMeta: named("spoke-1", "own")}, &workv1.ManifestWork{ObjectMeta: named("spoke-1", "addon-muster-deploy-0")}
		Expect(hub.Create(ctx, own)).To(Succeed())
		edit := func(work *workv1.ManifestWork, metadata string) error {
			return klusterlet.Patch(ctx, work.DeepCopy(), merge(`{"metadata":`+metadata+`}`), client.DryRunAll)
		}
		Expect(edit(own, `{"labels":{"example.com/any":"thing"}}`)).To(Succeed())
		Expect(edit(own, `{"labels":{"muster.dev/kind":"AclBinding","muster.dev/name":"on-call","muster.dev/cluster":"spoke-2"}}`)).To(forbidden)
		Expect(edit(agents, `{"finalizers":["example.com/test"]}`)).To(Succeed())
		Expect(edit(agents, `{"labels":null}`)).To(forbidden)
		Expect(hub.Delete(ctx, own)).To(Succeed())
	})
}
