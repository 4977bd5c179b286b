package interop_test

import (
	"context"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"muster.dev/muster/internal/sandbox"
	"muster.dev/muster/test/harness"
	"muster.dev/muster/test/membership/mainjob"
)

const addOnNamespace = "muster-spoke-1"

func apply(cluster *harness.Cluster, text string) {
	GinkgoHelper()
	Eventually(cluster.ApplyYAML).WithArguments(text).ShouldNot(BeEmpty())
}

func awaitGone(cluster *harness.Cluster, object ...string) {
	GinkgoHelper()
	Eventually(mainjob.Field(cluster, ".metadata.name", append(object, "--ignore-not-found")...)).Should(BeEmpty())
}

func awaitAvailable(ctx context.Context, reason string) {
	GinkgoHelper()
	Eventually(mainjob.Condition(ctx, hub, spoke.Name, clusterv1.ManagedClusterConditionAvailable)).
		Should(And(HaveField("Status", BeEquivalentTo("True")), HaveField("Message", ContainSubstring(reason))))
}

func registerKlusterlet(ctx context.Context) {
	GinkgoHelper()
	kubectl(hub, "delete", "certificatesigningrequests", "--all")
	fleet.Start(registrationAgent)
	requests := mainjob.Field(hub, ".items[*].metadata.name", "certificatesigningrequests")
	Eventually(requests).ShouldNot(BeEmpty())
	names, _ := requests()
	kubectl(hub, append([]string{"certificate", "approve"}, strings.Fields(names)...)...)
	Eventually(hub.Kubectl).WithArguments("patch", "managedcluster", spoke.Name, "--type=merge",
		`--patch={"metadata":{"labels":{"env":"sandbox"}},"spec":{"hubAcceptsClient":true,"leaseDurationSeconds":60}}`).ShouldNot(BeEmpty())
	awaitAvailable(ctx, "Managed cluster is available")
	fleet.Start(workAgent)
}

func setInstallStrategy(strategy string) {
	GinkgoHelper()
	kubectl(hub, "patch", "clustermanagementaddon/muster", "--type=merge", `--patch={"spec":{"installStrategy":`+strategy+`}}`)
}

var _ = Describe("One cluster on an OCM hub", Ordered, func() {
	var uids []types.UID
	addOn := []string{"managedclusteraddon/muster", "--namespace=spoke-1"}
	agent := []string{"deployment/muster-agent", "--namespace=muster-system"}
	admission := []string{"validatingadmissionpolicy/muster-node-record"}

	expectKlusterletAlone := func(ctx context.Context) {
		GinkgoHelper()
		Eventually(mainjob.Works(ctx, hub, spoke.Name)).Should(ConsistOf("ManagedClusterModule", "ManagedResource"))
		Eventually(mainjob.Field(hub, ".items[*].status.numberApplied", mainjob.Module, mainjob.Resource)).Should(Equal("1 1"))
		Eventually(mainjob.Field(hub, ".status.numberReady", mainjob.Resource)).Should(Equal("1"))
		Eventually(mainjob.Field(hub, ".status.numberUnverified", mainjob.Module)).Should(Equal("1"))
		Eventually(mainjob.Field(hub, ".status.problems[*].reason", mainjob.Grant)).Should(Equal("AgentMissing"))
	}
	expectAddOn := func(ctx context.Context) {
		GinkgoHelper()
		runAddOnAgent(ctx)
		kubectl(spoke, append([]string{"get"}, admission...)...)
		mainjob.AwaitReady(hub, 1)
		Eventually(mainjob.Works(ctx, hub, spoke.Name)).Should(BeEmpty())
		Expect(mainjob.Works(ctx, hub, addOnNamespace)()).To(ContainElements("ManagedClusterModule", "AclBinding"))
		Expect(mainjob.Grants(ctx, spoke)).To(HaveLen(2))
	}

	AfterEach(func(ctx SpecContext) {
		Expect(mainjob.UIDs(ctx, spoke)).To(Equal(uids), "an object on the spoke was recreated")
	})

	It("runs Muster's agent alone", func(ctx SpecContext) {
		mainjob.Apply(hub)
		mainjob.AwaitReady(hub, 1)
		awaitAvailable(ctx, "Muster's agent")
		uids = mainjob.UIDs(ctx, spoke)
	})

	It("moves to a klusterlet alone", func(ctx SpecContext) {
		kubectl(hub, "muster", "unjoin", spoke.Name)
		mainjob.ExpectWithdrawn(ctx, spoke, uids)
		fleet.Stop(spoke.Name)
		kubectl(spoke, "muster", "uninstall", "--agent")
		awaitGone(hub, "managedcluster", spoke.Name)
		awaitGone(hub, "namespace", spoke.Name)

		apply(spoke, `
apiVersion: cluster.open-cluster-management.io/v1alpha1
kind: ClusterClaim
metadata: {name: kernel-versions.kmm.node.kubernetes.io}
spec: {value: 6.1.0-18-amd64}
`)
		registerKlusterlet(ctx)

		expectKlusterletAlone(ctx)
		_, err := hub.Kubectl("muster", "join", spoke.Name, "--print-kubeconfig")
		Expect(err).To(MatchError(ContainSubstring("has a klusterlet")))
	})

	It("keeps its objects when it is deleted, though OCM gets to its works first", func(ctx SpecContext) {
		fleet.Stop(sandbox.Hub)
		kubectl(hub, "delete", "managedcluster", spoke.Name, "--wait=false")
		Eventually(mainjob.Condition(ctx, hub, spoke.Name, clusterv1.ManagedClusterConditionDeleting)).
			Should(HaveField("Message", ContainSubstring("Muster's hub removes this work")))
		fleet.Start(sandbox.Hub)
		awaitGone(hub, "managedcluster", spoke.Name)
		Expect(mainjob.UIDs(ctx, spoke)).To(Equal(uids))

		fleet.Stop(workAgent)
		fleet.Stop(registrationAgent)
		kubectl(spoke, "delete", "secrets", "--all", "--namespace="+klusterletNamespace)
		Expect(os.RemoveAll(klusterletCredentials())).To(Succeed())
		registerKlusterlet(ctx)
		expectKlusterletAlone(ctx)
	})

	It("leaves objects with the klusterlet's cluster under deletionPolicy Orphan", func() {
		apply(hub, `
apiVersion: hub.muster.dev/v1alpha1
kind: ManagedResource
metadata: {name: kept}
spec:
  clusterSelector: {}
  deletionPolicy: Orphan
  manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, namespace: default}}]
`)
		Eventually(mainjob.Field(hub, ".status.numberReady", "managedresource/kept")).Should(Equal("1"))
		// A klusterlet that is away sees only the last version of a work.
		fleet.Stop(workAgent)
		kubectl(hub, "delete", "managedresource/kept", "--wait=false")
		Eventually(mainjob.Field(hub, ".items[*].spec.deleteOption.propagationPolicy", "manifestworks", "--namespace=spoke-1",
			"--selector=muster.dev/name=kept")).Should(Equal("Orphan"))
		fleet.Start(workAgent)
		awaitGone(hub, "managedresource/kept")
		Expect(mainjob.Field(spoke, ".metadata.ownerReferences", "configmap/kept")()).To(BeEmpty())
	})

	It("moves to the add-on, by an install strategy with a default configuration", func(ctx SpecContext) {
		apply(hub, `
apiVersion: cluster.open-cluster-management.io/v1beta2
kind: ManagedClusterSetBinding
metadata: {name: global, namespace: muster-system}
spec: {clusterSet: global}
---
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata: {name: everywhere, namespace: muster-system}
spec: {}
---
apiVersion: addon.open-cluster-management.io/v1beta1
kind: AddOnDeploymentConfig
metadata: {name: fleet, namespace: muster-system}
spec: {registries: [{source: sandbox.invalid, mirror: mirror.invalid}]}
---
apiVersion: addon.open-cluster-management.io/v1beta1
kind: ClusterManagementAddOn
metadata: {name: muster}
spec:
  defaultConfigs: [{group: addon.open-cluster-management.io, resource: addondeploymentconfigs, namespace: muster-system, name: fleet}]
  installStrategy: {type: Placements, placements: [{namespace: muster-system, name: everywhere}]}
`)
		expectAddOn(ctx)
		Expect(mainjob.Field(spoke, ".spec.template.spec.containers[0].image", agent...)()).To(HavePrefix("mirror.invalid/"))
		Eventually(mainjob.Field(hub, `.status.conditions[?(@.type=="Available")].status`, addOn...)).Should(Equal("True"))
	})

	It("is targeted through OCM's placement controller", func() {
		apply(hub, `
apiVersion: hub.muster.dev/v1alpha1
kind: ManagedResource
metadata: {name: placed}
spec:
  placementRef: {name: everywhere}
  manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: placed, namespace: default}}]
`)
		Eventually(mainjob.Field(hub, ".status.numberReady", "managedresource/placed")).Should(Equal("1"))
		kubectl(spoke, "get", "configmap/placed")
		kubectl(hub, "delete", "managedresource/placed", "--timeout=1m")
	})

	It("goes back to the klusterlet when the add-on is removed", func(ctx SpecContext) {
		setInstallStrategy(`{"type":"Manual","placements":null}`)
		kubectl(hub, append([]string{"delete", "--timeout=3m"}, addOn...)...)
		mainjob.ExpectWithdrawn(ctx, spoke, uids)
		awaitGone(spoke, agent...)
		awaitGone(spoke, admission...)
		fleet.Stop(addOnAgent)
		awaitGone(hub, "namespace", addOnNamespace)
		awaitGone(hub, "manifestwork/addon-muster-deploy-0", "--namespace=spoke-1")
		expectKlusterletAlone(ctx)
	})

	It("gets the add-on again from a ManagedClusterAddOn", func(ctx SpecContext) {
		apply(hub, "apiVersion: addon.open-cluster-management.io/v1beta1\nkind: ManagedClusterAddOn\nmetadata: {name: muster, namespace: spoke-1}\nspec: {}")
		expectAddOn(ctx)
	})

	It("leaves OCM, and joins with Muster's agent alone", func(ctx SpecContext) {
		kubectl(hub, "delete", "managedcluster", spoke.Name, "--timeout=3m")
		mainjob.ExpectWithdrawn(ctx, spoke, uids)
		awaitGone(spoke, agent...)
		for _, name := range []string{addOnAgent, workAgent, registrationAgent} {
			fleet.Stop(name)
		}

		Expect(spoke.Join(ctx)).To(Succeed())
		fleet.Start(spoke.Name)
		mainjob.AwaitReady(hub, 1)
		awaitAvailable(ctx, "Muster's agent")
		Expect(fleet.Log(sandbox.Hub)).NotTo(ContainSubstring("forbidden"))
	})
})
