package sandbox

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/program"
	"muster.dev/muster/internal/sandbox/etcd"
	"muster.dev/muster/internal/sandbox/tools"
)

// Cluster is the hub or a spoke. Its name is also that of Muster's program on it.
type Cluster struct {
	Name    string
	sandbox *Sandbox
}

// APIServer names the cluster's kube-apiserver component.
func (c Cluster) APIServer() string { return c.Name + "-apiserver" }

// ControllerManager names the cluster's kube-controller-manager component.
func (c Cluster) ControllerManager() string { return c.Name + "-controller-manager" }

// Kubelet names the component that simulates a spoke's nodes.
func (c Cluster) Kubelet() string { return c.Name + "-nodes" }

// Kubeconfig is the path of the administrator's kubeconfig.
func (c Cluster) Kubeconfig() string { return c.sandbox.Path(c.Name + ".kubeconfig") }

// ProgramKubeconfig is the path of the kubeconfig with which the hub or the agent reaches this, its own, cluster.
func (c Cluster) ProgramKubeconfig() string { return c.Path("program.kubeconfig") }

// HubKubeconfig is the path of the kubeconfig with which a spoke's agent reaches the hub.
func (c Cluster) HubKubeconfig() string { return c.Path("hub.kubeconfig") }

// Path names one of the cluster's private files, such as ca.crt and ca.key.
func (c Cluster) Path(name string) string { return c.sandbox.StatePath(c.Name, name) }

// EtcdPrefix is where the cluster's objects are in etcd.
func (c Cluster) EtcdPrefix() string { return "/" + c.Name + "/" }

// Admin returns the administrator's configuration, which has no rate limit.
func (c Cluster) Admin() (*rest.Config, error) { return program.LoadConfig(c.Kubeconfig()) }

// NewClient returns an uncached client with the administrator's rights.
func (c Cluster) NewClient() (client.WithWatch, error) {
	config, err := c.Admin()
	if err != nil {
		return nil, err
	}
	return client.NewWithWatch(config, client.Options{Scheme: api.NewScheme()})
}

func (c Cluster) bare() bool {
	return slices.Contains(c.sandbox.Options.Bare, c.Name) || slices.Contains(c.sandbox.Options.Bare, Hub)
}

// plan writes the cluster's keys and adds its Kubernetes components.
func (c Cluster) plan() error {
	s := c.sandbox
	ports, err := s.FreePorts(1)
	if err != nil {
		return err
	}
	s.Servers[c.Name] = "https://" + Address(ports[0])
	if err := c.writeKeys(); err != nil {
		return err
	}
	components := []Component{c.apiServer(ports[0])}
	if s.Options.ControllerManager {
		components = append(components, c.controllerManager())
	}
	if c.Name != Hub {
		components = append(components, Component{Name: c.Kubelet(), Cluster: c.Name, Command: s.Self("serve-nodes", c.Kubeconfig())})
	}
	return s.Add(components...)
}

// writeKeys gives each cluster a CA of its own, so that no credential works on another.
func (c Cluster) writeKeys() error {
	ca, caErr := newKeyPair(&x509.Certificate{
		Subject: pkix.Name{CommonName: "muster-sandbox-" + c.Name}, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}, nil)
	tokenKey, keyErr := keyutil.MakeEllipticPrivateKeyPEM()
	if err := errors.Join(caErr, keyErr, os.MkdirAll(c.Path(""), 0o700), ca.write(c.Path("ca")),
		os.WriteFile(c.Path("tokens.key"), tokenKey, 0o600)); err != nil {
		return err
	}
	serving, servingErr := c.Issue("kube-apiserver", nil, net.ParseIP(loopback))
	admin, adminErr := c.Issue("admin", []string{"system:masters"})
	return errors.Join(servingErr, adminErr, serving.write(c.Path("serving")),
		c.WriteKubeconfig(c.Kubeconfig(), &clientcmdapi.AuthInfo{ClientCertificateData: admin.Cert, ClientKeyData: admin.Key}))
}

// WriteKubeconfig writes a self-contained kubeconfig that reaches the cluster as a user.
func (c Cluster) WriteKubeconfig(path string, user *clientcmdapi.AuthInfo) error {
	ca, err := os.ReadFile(c.Path("ca.crt"))
	if err != nil {
		return err
	}
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{c.Name: {Server: c.sandbox.Servers[c.Name], CertificateAuthorityData: ca}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{c.Name: user},
		Contexts:       map[string]*clientcmdapi.Context{c.Name: {Cluster: c.Name, AuthInfo: c.Name}},
		CurrentContext: c.Name,
	}, path)
}

// IssueProgramKubeconfig writes ProgramKubeconfig with a token of the ServiceAccount that the program's pod would have.
func (c Cluster) IssueProgramKubeconfig(ctx context.Context) error {
	admin, err := c.NewClient()
	if err != nil {
		return err
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: wire.SystemNamespace, Name: c.programName()}}
	request := &authenticationv1.TokenRequest{}
	request.Spec.ExpirationSeconds = new(int64(credentialLifetime.Seconds()))
	if err := admin.SubResource("token").Create(ctx, account, request); err != nil {
		return fmt.Errorf("issuing a token for %s on %s: %w", account.Name, c.Name, err)
	}
	return c.WriteKubeconfig(c.ProgramKubeconfig(), &clientcmdapi.AuthInfo{Token: request.Status.Token})
}

func (c Cluster) apiServer(port int) Component {
	s := c.sandbox
	// Simulated nodes are Ready from the start, so a not-ready taint would only come and go.
	disabledAdmission := "TaintNodesByCondition"
	if !s.Options.ControllerManager {
		disabledAdmission += ",ServiceAccount" // nothing would create the default accounts that it demands
	}
	return Component{Name: c.APIServer(), Cluster: c.Name, Probe: s.Servers[c.Name] + "/readyz", Command: []string{
		s.Programs[tools.APIServer.Name],
		"--bind-address=" + loopback, "--advertise-address=" + loopback, fmt.Sprint("--secure-port=", port),
		"--endpoint-reconciler-type=none", // Endpoints may not hold a loopback address
		"--etcd-servers=unix://" + etcd.Socket, "--etcd-prefix=" + c.EtcdPrefix(),
		"--tls-cert-file=" + c.Path("serving.crt"), "--tls-private-key-file=" + c.Path("serving.key"),
		"--client-ca-file=" + c.Path("ca.crt"), "--authorization-mode=Node,RBAC",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + c.Path("tokens.key"), "--service-account-signing-key-file=" + c.Path("tokens.key"),
		"--service-cluster-ip-range=10.96.0.0/16", "--allow-privileged",
		"--disable-admission-plugins=" + disabledAdmission,
		"--shutdown-send-retry-after", // or open watches delay its exit by a minute
	}}
}

func (c Cluster) controllerManager() Component {
	never := credentialLifetime.String()
	return Component{Name: c.ControllerManager(), Cluster: c.Name, Command: []string{
		c.sandbox.Programs[tools.ControllerManager.Name],
		"--kubeconfig=" + c.Kubeconfig(), "--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=1000",
		"--root-ca-file=" + c.Path("ca.crt"), "--service-account-private-key-file=" + c.Path("tokens.key"),
		"--cluster-signing-cert-file=" + c.Path("ca.crt"), "--cluster-signing-key-file=" + c.Path("ca.key"),
		"--flex-volume-plugin-dir=" + c.Path("flexvolume"), // it would create one under /usr
		// Simulated nodes send no heartbeats. Taints still follow a cordon and the conditions that a user writes.
		"--node-monitor-grace-period=" + never, "--node-startup-grace-period=" + never,
	}}
}
