package membership_test

import (
	"crypto/x509/pkix"
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	addonv1beta1 "open-cluster-management.io/api/addon/v1beta1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/test/membership/mainjob"
)

const (
	addOnNamespace = "muster-spoke-1"
	addOnGroup     = "system:open-cluster-management:cluster:spoke-1:addon:muster"
	addOnUser      = addOnGroup + ":agent:muster-agent"
)

func addOnOf(cluster string) *addonv1beta1.ManagedClusterAddOn {
	return &addonv1beta1.ManagedClusterAddOn{ObjectMeta: named(cluster, wire.AddOnName)}
}

func haveCondition(kind string, status metav1.ConditionStatus, message string) OmegaMatcher {
	return HaveField("Status.Conditions", ContainElement(And(
		HaveField("Type", kind), HaveField("Status", status), HaveField("Message", ContainSubstring(message)))))
}

func addOnSpecs() {
	It("keeps its works from the klusterlet, in a namespace granted to that cluster's group alone", func(ctx SpecContext) {
		Expect(mainjob.Works(ctx, hub, byAddOn.Name)()).To(BeEmpty())
		Expect(mainjob.Works(ctx, hub, addOnNamespace)()).To(ContainElement("ManagedClusterModule"))
		Expect(read(ctx, hub, &rbacv1.RoleBinding{ObjectMeta: named(addOnNamespace, wire.AgentName)})()).
			To(HaveField("Subjects", ConsistOf(HaveField("Name", addOnGroup))))
	})

	It("runs the agent on a certificate that the controller manager signed, and reports it healthy", func(ctx SpecContext) {
		requests := &certificatesv1.CertificateSigningRequestList{}
		Expect(hub.List(ctx, requests)).To(Succeed())
		Expect(requests.Items).To(ConsistOf(HaveField("Status.Certificate", byAddOn.HubConfig().CertData)))
		Eventually(read(ctx, hub, addOnOf(byAddOn.Name))).Should(haveCondition("Available", metav1.ConditionTrue, ""))
	})

	It("pulls the agent's image with the Secret that a klusterlet copies for add-ons", func(ctx SpecContext) {
		Expect(read(ctx, byAddOn, &corev1.Namespace{ObjectMeta: named("", wire.SystemNamespace)})()).To(HaveField("Labels", And(
			HaveKeyWithValue("addon.open-cluster-management.io/namespace", "true"), HaveKey("pod-security.kubernetes.io/enforce"))))
		Expect(read(ctx, byAddOn, &appsv1.Deployment{ObjectMeta: named(wire.SystemNamespace, wire.AgentName)})()).
			To(HaveField("Spec.Template.Spec.ImagePullSecrets", ConsistOf(HaveField("Name", "open-cluster-management-image-pull-credentials"))))
	})

	It("does not approve the request of a cluster whose name merely starts alike", func(ctx SpecContext) {
		ask := func(requester string) *certificatesv1.CertificateSigningRequest {
			key := must(keyutil.ParsePrivateKeyPEM(must(keyutil.MakeEllipticPrivateKeyPEM())))
			request := &certificatesv1.CertificateSigningRequest{
				ObjectMeta: metav1.ObjectMeta{Name: "addon-from-" + requester, Labels: map[string]string{
					clusterv1.ClusterNameLabelKey: byAddOn.Name, addonv1beta1.AddonLabelKey: wire.AddOnName,
				}},
				Spec: certificatesv1.CertificateSigningRequestSpec{
					Request:    must(certutil.MakeCSR(key, &pkix.Name{CommonName: addOnUser, Organization: []string{addOnGroup}}, nil, nil)),
					SignerName: certificatesv1.KubeAPIServerClientSignerName, Usages: []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth},
				},
			}
			group := "system:open-cluster-management:" + requester
			Expect(impersonating(group+":agent", group).Create(ctx, request)).To(Succeed())
			return request
		}
		wrong, right := ask("spoke-10"), ask("spoke-1")
		Eventually(read(ctx, hub, right)).Should(HaveField("Status.Certificate", Not(BeEmpty())))
		Expect(fleet.Log("hub")).To(ContainSubstring("is not the cluster's klusterlet"))
		Expect(read(ctx, hub, wrong)()).To(HaveField("Status.Conditions", BeEmpty()))
	})

	It("follows a rotated certificate without a restart, and is unhealthy while it has a useless one", func(ctx SpecContext) {
		pid, original := pidOf(byAddOn.Name), must(os.ReadFile(byAddOn.HubKubeconfig()))
		stranger := must(hub.Issue("stranger", nil))
		Expect(hub.WriteKubeconfig(byAddOn.HubKubeconfig(), &clientcmdapi.AuthInfo{ClientCertificateData: stranger.Cert, ClientKeyData: stranger.Key})).To(Succeed())
		Eventually(read(ctx, hub, addOnOf(byAddOn.Name))).Should(haveCondition("Available", metav1.ConditionFalse, "no heartbeats"))

		Expect(os.WriteFile(byAddOn.HubKubeconfig(), original, 0o600)).To(Succeed())
		Eventually(read(ctx, hub, addOnOf(byAddOn.Name))).Should(haveCondition("Available", metav1.ConditionTrue, ""))
		Expect(pidOf(byAddOn.Name)).To(Equal(pid))
	})

	It("takes image registry, node placement, proxy and resources from an AddOnDeploymentConfig", func(ctx SpecContext) {
		Expect(hub.ApplyYAML(`
apiVersion: addon.open-cluster-management.io/v1beta1
kind: AddOnDeploymentConfig
metadata: {name: site, namespace: spoke-1}
spec:
  registries: [{source: sandbox.invalid, mirror: mirror.invalid/cache}]
  nodePlacement:
    nodeSelector: {node-role.kubernetes.io/worker: ""}
    tolerations: [{key: infra, operator: Exists}]
  proxyConfig: {httpsProxy: "https://proxy.invalid:3128", caBundle: UEVN}
  resourceRequirements: [{containerID: "deployments:muster-agent:*", resources: {requests: {memory: 333Mi}}}]
---
apiVersion: addon.open-cluster-management.io/v1beta1
kind: ManagedClusterAddOn
metadata: {name: muster, namespace: spoke-1}
spec:
  configs: [{group: addon.open-cluster-management.io, resource: addondeploymentconfigs, namespace: spoke-1, name: site}]
`)).Error().NotTo(HaveOccurred())
		Eventually(read(ctx, byAddOn, &appsv1.Deployment{ObjectMeta: named(wire.SystemNamespace, wire.AgentName)})).Should(HaveField("Spec.Template.Spec", And(
			HaveField("NodeSelector", HaveKey("node-role.kubernetes.io/worker")),
			HaveField("Tolerations", ContainElements(HaveField("Key", "infra"), HaveField("Key", "muster.dev/not-ready"))),
			HaveField("Containers", ConsistOf(And(
				HaveField("Image", "mirror.invalid/cache/muster:simulated"),
				HaveField("Env", ContainElements(
					corev1.EnvVar{Name: "HTTPS_PROXY", Value: "https://proxy.invalid:3128"}, corev1.EnvVar{Name: "MUSTER_PROXY_CA", Value: "PEM"})),
				WithTransform(func(c corev1.Container) string { return c.Resources.Requests.Memory().String() }, Equal("333Mi")),
			))),
		)))
	})

	It("deploys nothing to a cluster that joined without OCM", func(ctx SpecContext) {
		addOn, owner := addOnOf(joined.Name), must(read(ctx, hub, &addonv1beta1.ClusterManagementAddOn{ObjectMeta: named("", wire.AddOnName)})())
		addOn.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, schema.GroupVersion(addonv1beta1.GroupVersion).WithKind("ClusterManagementAddOn"))}
		Expect(hub.Create(ctx, addOn)).To(Succeed())
		Eventually(read(ctx, hub, addOn)).Should(haveCondition("RegistrationApplied", metav1.ConditionTrue, ""))
		Expect(hub.Kubectl("patch", "managedclusteraddon/muster", "--namespace=spoke-2", "--subresource=status", "--type=json", `--patch=[{"op": "add",
			"path": "/status/conditions/-", "value": {"type": "Configured", "status": "True", "reason": "Test", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"}}]`)).
			Error().NotTo(HaveOccurred())
		Eventually(read(ctx, hub, addOn)).Should(haveCondition("ManifestApplied", metav1.ConditionFalse, "joined without OCM"))
		Expect(mainjob.Works(ctx, hub, joined.Name)()).To(ContainElement("ManagedClusterModule"))
		Expect(hub.Delete(ctx, addOn)).To(Succeed())
		Eventually(gone(ctx, hub, addOn)).Should(BeTrue())
	})

	It("targets by placementRef", func(ctx SpecContext) {
		decision := &clusterv1beta1.PlacementDecision{ObjectMeta: named(wire.SystemNamespace, "edge-1")}
		decision.Labels = map[string]string{clusterv1beta1.PlacementLabel: "edge"}
		Expect(hub.Create(ctx, decision)).To(Succeed())
		decision.Status.Decisions = []clusterv1beta1.ClusterDecision{{ClusterName: byAddOn.Name}}
		Expect(hub.Status().Update(ctx, decision)).To(Succeed())
		Expect(hub.ApplyYAML(`
apiVersion: hub.muster.dev/v1alpha1
kind: ManagedResource
metadata: {name: placed}
spec:
  placementRef: {name: edge}
  manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: placed, namespace: default}}]
`)).Error().NotTo(HaveOccurred())
		placed := &corev1.ConfigMap{ObjectMeta: named("default", "placed")}
		Eventually(read(ctx, byAddOn, placed)).ShouldNot(BeNil())
		Eventually(mainjob.Field(hub, ".status.numberDesired", "managedresource/placed")).Should(Equal("1"))
		Expect(hub.Kubectl("delete", "managedresource/placed", "--timeout=1m")).Error().NotTo(HaveOccurred())
		Expect(gone(ctx, byAddOn, placed)()).To(BeTrue())
	})
}
