package addon

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	"open-cluster-management.io/addon-framework/pkg/agent"
	addonv1beta1 "open-cluster-management.io/api/addon/v1beta1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
)

// A klusterlet asks for the agent's client certificate, and the hub approves it. It cannot file a request itself.
// +kubebuilder:rbac:groups=certificates.k8s.io,resources=certificatesigningrequests,verbs=get;list;watch
// +kubebuilder:rbac:groups=certificates.k8s.io,resources=certificatesigningrequests/approval,verbs=update
// +kubebuilder:rbac:groups=certificates.k8s.io,resources=signers,resourceNames=kubernetes.io/kube-apiserver-client,verbs=approve

// subjectOf is in its own cluster's group only, and not in the add-on's fleet-wide one.
func subjectOf(cluster string) *agent.KubeClientRegistration {
	group := (&fleet.Cluster{Name: cluster, Applier: fleet.AddOn}).AgentSubject().Name
	return &agent.KubeClientRegistration{User: agent.DefaultUser(cluster, wire.AddOnName, wire.AgentName), Groups: []string{group}}
}

func registrations(_ context.Context, cluster *clusterv1.ManagedCluster, _ *addonv1beta1.ManagedClusterAddOn) ([]agent.RegistrationConfig, error) {
	return []agent.RegistrationConfig{subjectOf(cluster.Name)}, nil
}

func approve(ctx context.Context, cluster *clusterv1.ManagedCluster, _ *addonv1beta1.ManagedClusterAddOn, csr *certificatesv1.CertificateSigningRequest) bool {
	err := checkRequest(cluster, &csr.Spec)
	if err != nil {
		log.FromContext(ctx).Info("Not approving a certificate request", "request", csr.Name, "cluster", cluster.Name, "why", err.Error())
	}
	return err == nil
}

// checkRequest accepts only a cluster's own klusterlet asking for exactly that cluster's agent.
func checkRequest(cluster *clusterv1.ManagedCluster, spec *certificatesv1.CertificateSigningRequestSpec) error {
	if !cluster.Spec.HubAcceptsClient {
		return errors.New("the cluster is not accepted")
	}
	klusterlets := "system:open-cluster-management:" + cluster.Name
	id, ok := strings.CutPrefix(spec.Username, klusterlets+":")
	if !ok || id == "" || strings.Contains(id, ":") || !slices.Contains(spec.Groups, klusterlets) {
		return fmt.Errorf("requester %q is not the cluster's klusterlet", spec.Username)
	}
	if spec.SignerName != certificatesv1.KubeAPIServerClientSignerName {
		return fmt.Errorf("signer %q does not issue client certificates", spec.SignerName)
	}
	for _, usage := range spec.Usages {
		if usage != certificatesv1.UsageClientAuth && usage != certificatesv1.UsageDigitalSignature && usage != certificatesv1.UsageKeyEncipherment {
			return fmt.Errorf("usage %q is not a client's", usage)
		}
	}
	block, _ := pem.Decode(spec.Request)
	if block == nil {
		return errors.New("the request is not PEM")
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return err
	}
	if want, got := subjectOf(cluster.Name), request.Subject; got.CommonName != want.User || !slices.Equal(got.Organization, want.Groups) {
		return fmt.Errorf("subject %q is not the cluster's agent", got)
	}
	return nil
}
