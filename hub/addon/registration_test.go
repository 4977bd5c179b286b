package addon

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"testing"

	. "github.com/onsi/gomega"
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
)

func TestCheckRequest(t *testing.T) {
	const (
		ocm   = "system:open-cluster-management:"
		group = ocm + "cluster:spoke-1:addon:muster"
		user  = group + ":agent:muster-agent"
	)
	type request struct {
		certificatesv1.CertificateSigningRequestSpec
		subject  pkix.Name
		accepted bool
	}
	for name, test := range map[string]struct {
		change  func(*request)
		refusal string
	}{
		"the klusterlet's own": {func(*request) {}, ""},
		"a denied cluster":     {func(r *request) { r.accepted = false }, "not accepted"},
		"a longer name":        {func(r *request) { r.Username, r.Groups = ocm+"spoke-10:id", []string{ocm + "spoke-10"} }, "requester"},
		"a nested name":        {func(r *request) { r.Username = ocm + "spoke-1:a:b" }, "requester"},
		"no agent ID":          {func(r *request) { r.Username = ocm + "spoke-1:" }, "requester"},
		"not in the group":     {func(r *request) { r.Groups = nil }, "requester"},
		"the agent itself":     {func(r *request) { r.Username, r.Groups = user, []string{group} }, "requester"},
		"another signer":       {func(r *request) { r.SignerName = certificatesv1.KubeletServingSignerName }, "signer"},
		"a server's usage":     {func(r *request) { r.Usages = append(r.Usages, certificatesv1.UsageServerAuth) }, "usage"},
		"another user":         {func(r *request) { r.subject.CommonName = "admin" }, "subject"},
		"an extra group":       {func(r *request) { r.subject.Organization = []string{group, "admins"} }, "subject"},
		"another's group":      {func(r *request) { r.subject.Organization = []string{ocm + "cluster:spoke-2:addon:muster"} }, "subject"},
		"no PEM":               {func(r *request) { r.Request = []byte("?") }, "not PEM"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			r := &request{subject: pkix.Name{CommonName: user, Organization: []string{group}}, accepted: true}
			r.Username, r.Groups = ocm+"spoke-1:id", []string{ocm + "spoke-1", ocm + "managed-clusters"}
			r.SignerName, r.Usages = certificatesv1.KubeAPIServerClientSignerName, []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth}
			test.change(r)
			if r.Request == nil {
				der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: r.subject}, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
				g.Expect(err).NotTo(HaveOccurred())
				r.Request = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})
			}
			cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: "spoke-1"}, Spec: clusterv1.ManagedClusterSpec{HubAcceptsClient: r.accepted}}
			if err := checkRequest(cluster, &r.CertificateSigningRequestSpec); test.refusal == "" {
				g.Expect(err).NotTo(HaveOccurred())
			} else {
				g.Expect(err).To(MatchError(ContainSubstring(test.refusal)))
			}
		})
	}
}
