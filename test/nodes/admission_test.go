package nodes_test

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	reviewv1 "k8s.io/api/admission/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

// stripLabel has a webhook take a label off every node that is written with it.
func stripLabel(label string) {
	GinkgoHelper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer GinkgoRecover()
		var review reviewv1.AdmissionReview
		Expect(json.NewDecoder(r.Body).Decode(&review)).To(Succeed())
		review.Response = &reviewv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(reviewv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op": "remove", "path": "/metadata/labels/` + label + `"}]`),
		}
		Expect(json.NewEncoder(w).Encode(review)).To(Succeed())
	}))
	DeferCleanup(server.Close)
	create(site, &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "strip"}, Webhooks: []admissionv1.MutatingWebhook{{
		Name: "strip.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
		ClientConfig: admissionv1.WebhookClientConfig{
			URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		},
		ObjectSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: label, Operator: metav1.LabelSelectorOpExists}}},
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.OperationAll},
			Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"nodes"}},
		}},
	}}})
	Eventually(func() (*corev1.Node, error) {
		probe := newNode("probe")
		probe.Labels[label] = ""
		return probe, site.Create(ctx, probe, client.DryRunAll)
	}).Should(lackLabel(label))
}

var _ = Describe("Admission", func() {
	BeforeEach(func() { runWriter() })

	It("that strips a label is reported, and starts no write loop", func() {
		stripLabel("stripped")
		node := createNodes(1)[0]
		policy := createPolicy("stripped", spokev1.NodePolicySpec{Labels: spokev1.Labels{"stripped": "", "kept": ""}})
		Eventually(get(site, policy)).Should(haveCondition("Ready", "False", "WriteRefused", "undoes it"))
		versions := history()
		Consistently(versions).Should(BeEmpty())
		Expect(get(site, node)()).To(haveLabel("kept", ""))
	})

	It("keeps a kubelet from changing its node's record, and nothing else", func() {
		node := createNodes(1)[0]
		Eventually(get(site, createPolicy("fast", fastNetwork()))).Should(beApplied())
		config := rest.CopyConfig(site.Config)
		config.Impersonate = rest.ImpersonationConfig{UserName: "system:node:" + node.Name, Groups: []string{"system:nodes", "system:masters"}}
		kubelet, err := client.New(config, client.Options{})
		Expect(err).NotTo(HaveOccurred())
		annotate := func(key, value string) client.Patch {
			return client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"annotations": {"`+key+`": `+value+`}}}`))
		}

		beRefused := MatchError(ContainSubstring("a kubelet may not change"))
		for _, value := range []string{`"{}"`, "null"} {
			Expect(kubelet.Patch(ctx, node, annotate(spokev1.NodeRecordAnnotation, value))).To(beRefused)
			Expect(kubelet.Status().Patch(ctx, node, annotate(spokev1.NodeRecordAnnotation, value))).To(beRefused)
		}
		Expect(kubelet.Status().Patch(ctx, node, annotate("example.com/other", `"x"`))).To(Succeed())

		joining := newNode("joining")
		joining.Annotations = nil
		Expect(kubelet.Create(ctx, joining.DeepCopy(), client.DryRunAll)).To(Succeed())
		joining.Annotations = map[string]string{spokev1.NodeRecordAnnotation: "{}"}
		Expect(kubelet.Create(ctx, joining, client.DryRunAll)).To(beRefused)
	})
})
