package install_test

import (
	"context"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/crds"
	"muster.dev/muster/manifests"
	"muster.dev/muster/manifests/charts"
	"muster.dev/muster/test/harness"
)

const (
	placements   = "placements.cluster.open-cluster-management.io"
	decisions    = "placementdecisions.cluster.open-cluster-management.io"
	nodePolicies = "nodepolicies.hub.muster.dev"
	// installed are the kinds that an install writes.
	installed = "crd,clusterrole,clusterrolebinding,role,rolebinding,serviceaccount,deployment,service,pdb,validatingadmissionpolicybinding"
)

func valuesFile(text string) string {
	GinkgoHelper()
	path := filepath.Join(GinkgoT().TempDir(), "values.yaml")
	Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
	return path
}

func expectRestricted(ctx context.Context, cluster *harness.Cluster, spec corev1.PodSpec) {
	GinkgoHelper()
	applyYAML(cluster, "apiVersion: v1\nkind: Namespace\nmetadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: restricted}}")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "strict", Name: "muster"}, Spec: spec}
	Expect(cluster.Create(ctx, pod, client.DryRunAll)).To(Succeed())
}

var _ = Describe("kubectl muster install", Ordered, func() {
	It("refuses bad values before it changes anything", func() {
		Expect(refusal(fresh, "muster", "install", "--values", valuesFile("replica: 3"))).To(ContainSubstring("replica"))
		Expect(refusal(fresh, "muster", "join", "edge", "--values", valuesFile("workNamespace: other"))).To(ContainSubstring(`workNamespace can only be "edge"`))
		Expect(kubectl(fresh, "get", "crd", "--output=name")).To(BeEmpty())
	})

	It("installs all but the Deployment without an image, and leaves OCM's CRD alone", func(ctx SpecContext) {
		for _, definition := range manifests.HubCRDs() {
			if definition.Name == placements {
				applyYAML(fresh, string(definition.YAML))
			}
		}
		kubectl(fresh, "wait", "--for=condition=Established", "crd", placements)
		theirs := getCRD(ctx, fresh, placements)

		Expect(kubectl(fresh, "muster", "install")).To(ContainSubstring("not its Deployment"))
		Expect(getCRD(ctx, fresh, placements)).To(Equal(theirs))
		Expect(kubectl(fresh, "get", "fleet,managedclusters,manifestworks,deployments", "--all-namespaces", "--output=name")).To(BeEmpty())
	})

	It("deploys two replicas that restricted pod security admits", func(ctx SpecContext) {
		kubectl(fresh, "muster", "install", "--image", image, "--values", valuesFile("\ufeffnodeSelector:\r\n  pool: system\r\n"))
		deployment := get(ctx, fresh, wire.SystemNamespace, charts.HubName, &appsv1.Deployment{})
		Expect(deployment.Spec.Replicas).To(HaveValue(BeEquivalentTo(2)))
		pod := deployment.Spec.Template.Spec
		Expect(pod.NodeSelector).To(HaveKeyWithValue("pool", "system"))
		Expect(pod.Containers).To(ConsistOf(HaveField("Image", image)))
		expectRestricted(ctx, fresh, pod)
	})

	It("changes nothing when run again, not even an administrator's pod security", func(ctx SpecContext) {
		kubectl(fresh, "muster", "install", "--image", image)
		kubectl(fresh, "label", "namespace", wire.SystemNamespace, "--overwrite", "pod-security.kubernetes.io/enforce=restricted")
		versions := func() string {
			return kubectl(fresh, "get", installed+",namespace", "--all-namespaces", "--output=custom-columns=:.metadata.name,:.metadata.resourceVersion")
		}
		before := versions()
		kubectl(fresh, "muster", "install", "--image", image)
		Expect(versions()).To(Equal(before))
	})

	It("has the hub upgrade every CRD of Muster's, but not one that OCM has since rewritten", func(ctx SpecContext) {
		for _, definition := range manifests.HubCRDs() {
			if definition.Name != placements {
				crd := getCRD(ctx, fresh, definition.Name)
				crd.Annotations[crds.DefinitionAnnotation] = "older"
				if crd.Name == decisions || crd.Name == nodePolicies {
					crd.Spec.Names.ShortNames = []string{"old" + crd.Spec.Names.Plural}
				}
				Expect(fresh.Update(ctx, crd, client.FieldOwner("someone"))).To(Succeed())
			}
		}
		Eventually(runHub(fresh).Err).Should(gbytes.Say("msg=Starting"))

		for _, definition := range manifests.HubCRDs() {
			upgraded := getCRD(ctx, fresh, definition.Name).Annotations[crds.DefinitionAnnotation] != "older"
			Expect(upgraded).To(Equal(definition.Name != decisions), definition.Name)
		}
		Expect(getCRD(ctx, fresh, nodePolicies).Spec.Names.ShortNames).NotTo(ContainElement("oldnodepolicies"))
	})

	It("lets a viewer read the fleet and an editor change hub objects, and neither more", func(ctx SpecContext) {
		kubectl(fresh, "create", "clusterrolebinding", "viewer", "--clusterrole=muster-viewer", "--user=viewer")
		kubectl(fresh, "create", "clusterrolebinding", "editor", "--clusterrole=muster-editor", "--user=editor")
		can := func(user, verb, resource string) bool {
			parsed := schema.ParseGroupResource(resource)
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Group: parsed.Group, Resource: parsed.Resource},
			}}
			Expect(fresh.Create(ctx, review)).To(Succeed())
			return review.Status.Allowed
		}
		Eventually(can).WithArguments("editor", "list", placements).Should(BeTrue())
		for _, definition := range manifests.HubCRDs() {
			crd, err := definition.Parse()
			Expect(err).NotTo(HaveOccurred())
			Expect(can("viewer", "list", crd.Name)).To(BeTrue(), crd.Name)
			Expect(can("viewer", "patch", crd.Name)).To(BeFalse(), crd.Name)
			Expect(can("editor", "patch", crd.Name)).To(Equal(len(crd.Spec.Names.Categories) > 0), crd.Name)
		}
		Expect(can("editor", "get", "secrets")).To(BeFalse())
	})

	It("is undone by uninstall, except for the CRDs and the agents' access", func() {
		kubectl(fresh, "delete", "clusterrolebinding", "viewer", "editor")
		kubectl(fresh, "muster", "uninstall")
		kubectl(fresh, "muster", "uninstall")
		left := kubectl(fresh, "get", installed, "--all-namespaces", "--output=name")
		Expect(left).To(And(ContainSubstring(nodePolicies), ContainSubstring("/muster-member")))
		Expect(left).NotTo(MatchRegexp(`/muster-(hub|viewer|editor)`))
	})
})
