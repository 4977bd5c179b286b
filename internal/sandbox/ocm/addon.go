package ocm

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"errors"
	"slices"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/certificate/csr"
	"k8s.io/client-go/util/keyutil"
	"open-cluster-management.io/addon-framework/pkg/utils"
	addonv1beta1 "open-cluster-management.io/api/addon/v1beta1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"muster.dev/muster/api/wire"
)

// signingTimeout bounds the wait for the hub to approve a request and the controller manager to sign it.
const signingTimeout = time.Minute

func (s *standIn) serveAddOn(ctx context.Context, cluster string, present bool) error {
	spoke := s.spokes[cluster]
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: wire.SystemNamespace, Name: wire.HubKubeconfigSecret}}
	if err := spoke.Get(ctx, client.ObjectKeyFromObject(secret), secret); client.IgnoreNotFound(err) != nil {
		return err
	}
	registered := secret.UID != ""
	addOn := &addonv1beta1.ManagedClusterAddOn{}
	err := s.hub.Get(ctx, client.ObjectKey{Namespace: cluster, Name: wire.AddOnName}, addOn)
	switch {
	case apierrors.IsNotFound(err) && registered:
		return errors.Join(spoke.Removed(ctx), spoke.Delete(ctx, secret))
	case err != nil || addOn.DeletionTimestamp != nil:
		return client.IgnoreNotFound(err)
	case !present:
		return s.hub.Delete(ctx, addOn)
	}
	if err := s.adopt(ctx, addOn); err != nil {
		return err
	}
	deployed := meta.IsStatusConditionTrue(addOn.Status.Conditions, addonv1beta1.ManagedClusterAddOnManifestApplied)
	if registered || !deployed || len(addOn.Status.Registrations) == 0 {
		return nil
	}
	kubeconfig, err := s.register(ctx, cluster, addOn.Status.Registrations[0].KubeClient.Subject.BaseSubject)
	if err != nil {
		return err
	}
	if err := spoke.Registered(ctx, kubeconfig); err != nil {
		return err
	}
	secret.Data = map[string][]byte{wire.HubKubeconfigKey: kubeconfig}
	return spoke.Create(ctx, secret)
}

// adopt does the add-on manager's part: without an owner and a configuration the framework deploys nothing.
func (s *standIn) adopt(ctx context.Context, addOn *addonv1beta1.ManagedClusterAddOn) error {
	owner := &addonv1beta1.ClusterManagementAddOn{}
	if err := s.hub.Get(ctx, client.ObjectKey{Name: addOn.Name}, owner); err != nil {
		return err
	}
	if !metav1.IsControlledBy(addOn, owner) {
		if err := controllerutil.SetControllerReference(owner, addOn, s.hub.Scheme()); err != nil {
			return err
		}
		return s.hub.Update(ctx, addOn)
	}
	before := addOn.Status.DeepCopy()
	addOn.Status.ConfigReferences = nil
	if configs := slices.Concat(addOn.Spec.Configs, owner.Spec.DefaultConfigs); len(configs) > 0 {
		chosen, config := configs[0], &addonv1beta1.AddOnDeploymentConfig{}
		if err := s.hub.Get(ctx, client.ObjectKey{Namespace: chosen.Namespace, Name: chosen.Name}, config); err != nil {
			return err
		}
		hash, err := utils.GetAddOnDeploymentConfigSpecHash(config)
		if err != nil {
			return err
		}
		desired := &addonv1beta1.ConfigSpecHash{ConfigReferent: chosen.ConfigReferent, SpecHash: hash}
		addOn.Status.ConfigReferences = []addonv1beta1.ConfigReference{
			{ConfigGroupResource: chosen.ConfigGroupResource, DesiredConfig: desired, LastObservedGeneration: config.Generation},
		}
	}
	setTrue(&addOn.Status.Conditions, addonv1beta1.ManagedClusterAddOnConditionConfigured, 0)
	if equality.Semantic.DeepEqual(before, &addOn.Status) {
		return nil
	}
	return s.hub.Status().Update(ctx, addOn)
}

// register gets the agent a real certificate, asking in the name of the cluster's klusterlet.
func (s *standIn) register(ctx context.Context, cluster string, subject addonv1beta1.BaseSubject) ([]byte, error) {
	klusterlet := rest.CopyConfig(s.config)
	group := "system:open-cluster-management:" + cluster
	klusterlet.Impersonate = rest.ImpersonationConfig{UserName: group + ":sandbox", Groups: []string{group, "system:masters"}}
	hub, hubErr := kubernetes.NewForConfig(klusterlet)
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(hubErr, keyErr); err != nil {
		return nil, err
	}
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	requestPEM, requestErr := certutil.MakeCSR(key, &pkix.Name{CommonName: subject.User, Organization: subject.Groups}, nil, nil)
	if err := errors.Join(keyErr, requestErr); err != nil {
		return nil, err
	}
	request, err := hub.CertificatesV1().CertificateSigningRequests().Create(ctx, &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "addon-" + cluster + "-" + wire.AddOnName + "-",
			Labels:       map[string]string{clusterv1.ClusterNameLabelKey: cluster, addonv1beta1.AddonLabelKey: wire.AddOnName},
		},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: requestPEM, SignerName: certificatesv1.KubeAPIServerClientSignerName,
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, signingTimeout)
	defer cancel()
	certificate, err := csr.WaitForCertificate(ctx, hub, request.Name, request.UID)
	if err != nil {
		return nil, err
	}
	const name = "hub"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: s.config.Host, CertificateAuthorityData: s.config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: certificate, ClientKeyData: keyPEM}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}
