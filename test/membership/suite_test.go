package membership_test

import (
	"context"
	"os"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/test/harness"
)

const heartbeat = 3 * time.Second

var (
	fleet *harness.Fleet
	// byAddOn gets its agent from the sandbox's stand-in for OCM. joined starts with nothing.
	hub, byAddOn, joined *harness.Cluster
)

func TestMembership(t *testing.T) { harness.Run(t, "membership") }

var _ = BeforeSuite(func() {
	fleet = harness.Start(harness.Options{
		Spokes: 2, Nodes: 1, AddOn: true, ControllerManager: true, Bare: []string{"spoke-2"}, Heartbeat: heartbeat,
	})
	hub, byAddOn, joined = fleet.Hub, fleet.Spokes[0], fleet.Spokes[1]
})

func muster(args ...string) (string, error) {
	return hub.Kubectl(append([]string{"muster"}, args...)...)
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// read returns a function to poll for an object.
func read[T client.Object](ctx context.Context, cluster client.Reader, object T) func() (T, error) {
	return func() (T, error) {
		fresh := object.DeepCopyObject().(T)
		return fresh, cluster.Get(ctx, client.ObjectKeyFromObject(object), fresh)
	}
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

func errorOf[T any](_ T, err error) error { return err }

// gone returns a function to poll for an object's absence.
func gone(ctx context.Context, cluster client.Reader, object client.Object) func() bool {
	return func() bool {
		_, err := read(ctx, cluster, object)()
		return apierrors.IsNotFound(err)
	}
}

func clientFor(config *rest.Config) client.Client {
	GinkgoHelper()
	return must(client.New(config, client.Options{Scheme: api.NewScheme(), Mapper: hub.RESTMapper()}))
}

// impersonating has every right, so that only admission or the hub can refuse it.
func impersonating(user string, groups ...string) client.Client {
	GinkgoHelper()
	config := rest.CopyConfig(hub.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: append(groups, "system:masters")}
	return clientFor(config)
}

func configOf(kubeconfig []byte) *rest.Config {
	GinkgoHelper()
	return must(clientcmd.RESTConfigFromKubeConfig(kubeconfig))
}

func leaseIn(namespace string) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: named(namespace, wire.AgentName)}
}

// awaitHeartbeat waits for one that is sent after the call.
func awaitHeartbeat(ctx context.Context, namespace string) {
	GinkgoHelper()
	now := time.Now()
	Eventually(read(ctx, hub, leaseIn(namespace))).Should(HaveField("Spec.RenewTime.Time", BeTemporally(">", now)))
}

// mountHubKubeconfig does for the agent's process what a kubelet does for its pod.
func mountHubKubeconfig(ctx context.Context, spoke *harness.Cluster) {
	GinkgoHelper()
	secret := must(read(ctx, spoke, &corev1.Secret{ObjectMeta: named(wire.SystemNamespace, wire.HubKubeconfigSecret)})())
	Expect(os.WriteFile(spoke.HubKubeconfig(), secret.Data[wire.HubKubeconfigKey], 0o600)).To(Succeed())
}

func pidOf(component string) int {
	GinkgoHelper()
	pid, running := fleet.Sandbox.Pid(component)
	Expect(running).To(BeTrue(), "%s is not running", component)
	return pid
}

// The specs tell one story, because each stage of a cluster's life starts from the last.
var _ = Describe("A fleet", Ordered, ContinueOnFailure, func() {
	Context("that a cluster joins", joiningSpecs)
	Context("with the add-on", addOnSpecs)
	Context("whose agents hold credentials", credentialSpecs)
	Context("whose agents are confined", isolationSpecs)
	Context("of namespaces", namespaceSpecs)
	Context("that clusters leave", leavingSpecs)
})
