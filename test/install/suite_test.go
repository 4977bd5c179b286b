package install_test

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/sandbox"
	"muster.dev/muster/manifests/charts"
	"muster.dev/muster/test/harness"
)

const image = "registry.example/muster:test"

var (
	// fleet is a working hub with one member.
	fleet *harness.Fleet
	// These start with nothing of Muster's.
	fresh, kmmHub, helmCluster *harness.Cluster
)

func TestInstall(t *testing.T) { harness.Run(t, "install") }

var _ = BeforeSuite(func() {
	bare := []string{"spoke-2", "spoke-3", "spoke-4"}
	fleet = harness.Start(harness.Options{
		Spokes: 4, Nodes: 1, Bare: bare, LeaderElection: true,
		Idle: []string{"spoke-2-nodes", "spoke-3-nodes", "spoke-4-nodes"},
	})
	fresh, kmmHub, helmCluster = fleet.Spokes[1], fleet.Spokes[2], fleet.Spokes[3]
})

// kubectl returns the output of a command that must succeed.
func kubectl(cluster *harness.Cluster, args ...string) string {
	GinkgoHelper()
	output, err := cluster.Kubectl(args...)
	Expect(err).NotTo(HaveOccurred())
	return output
}

// refusal returns the output of a command that must fail.
func refusal(cluster *harness.Cluster, args ...string) string {
	GinkgoHelper()
	output, err := cluster.Kubectl(args...)
	Expect(err).To(HaveOccurred(), output)
	return output
}

func applyYAML(cluster *harness.Cluster, text string) {
	GinkgoHelper()
	Expect(cluster.ApplyYAML(text)).Error().NotTo(HaveOccurred())
}

func get[T client.Object](ctx context.Context, cluster *harness.Cluster, namespace, name string, object T) T {
	GinkgoHelper()
	Expect(cluster.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object)).To(Succeed())
	return object
}

func getCRD(ctx context.Context, cluster *harness.Cluster, name string) *apiextensionsv1.CustomResourceDefinition {
	GinkgoHelper()
	return get(ctx, cluster, "", name, &apiextensionsv1.CustomResourceDefinition{})
}

func inSystem(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: wire.SystemNamespace, Name: name}
}

// kubeconfigOf writes a kubeconfig with the rights of one of Muster's ServiceAccounts.
func kubeconfigOf(cluster *harness.Cluster, account string) string {
	GinkgoHelper()
	token := kubectl(cluster, "create", "token", account, "--namespace", wire.SystemNamespace)
	path := filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	Expect(cluster.WriteKubeconfig(path, &clientcmdapi.AuthInfo{Token: strings.TrimSpace(token)})).To(Succeed())
	return path
}

// runHub runs the hub against a cluster on which a spec installed it.
func runHub(cluster *harness.Cluster) *gexec.Session {
	GinkgoHelper()
	return start(exec.CommandContext(context.Background(), harness.Program(sandbox.HubProgram),
		"--kubeconfig", kubeconfigOf(cluster, charts.HubName), "--leader-elect=false"))
}

func start(command *exec.Cmd) *gexec.Session {
	GinkgoHelper()
	session, err := gexec.Start(command, GinkgoWriter, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { session.Kill().Wait() })
	return session
}
