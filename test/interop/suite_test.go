// Package interop_test runs Muster beside OCM's own programs, which OCM_BIN must name the folder of.
package interop_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/crds"
	"muster.dev/muster/internal/sandbox"
	"muster.dev/muster/manifests"
	"muster.dev/muster/test/harness"
)

// Components, beyond the sandbox's own.
const (
	registrationAgent = "klusterlet-registration"
	workAgent         = "klusterlet-work"
	addOnAgent        = "addon-agent"
)

const (
	hubNamespace        = "open-cluster-management-hub"
	klusterletNamespace = "open-cluster-management-agent"
)

var (
	fleet      *harness.Fleet
	hub, spoke *harness.Cluster
)

func TestInterop(t *testing.T) {
	if os.Getenv("OCM_BIN") == "" {
		t.Skip("set OCM_BIN to a folder with OCM's programs work, registration, addon and placement")
	}
	harness.Run(t, "interop")
}

var _ = BeforeSuite(func(ctx SpecContext) {
	SetDefaultEventuallyTimeout(3 * time.Minute)
	SetDefaultEventuallyPollingInterval(500 * time.Millisecond)
	fleet = harness.Start(harness.Options{
		Spokes: 1, Nodes: 1, ControllerManager: true, Heartbeat: sandbox.DefaultHeartbeat,
		// Both must find OCM's add-on API when they start.
		Idle:  []string{sandbox.Hub, "hub-controller-manager"},
		Flags: map[string][]string{sandbox.Hub: {"--agent-image=" + sandbox.AgentImage}},
	})
	hub, spoke = fleet.Hub, fleet.Spokes[0]

	Expect(crds.Ensure(ctx, hub.Config, manifests.AddOnCRDs())).To(Succeed())
	installOCMKinds(ctx, hub, "cluster/v1beta2/*.crd.yaml", "cluster/v1alpha1/*addonplacementscores.crd.yaml")
	installOCMKinds(ctx, spoke, "cluster/v1alpha1/*clusterclaims.crd.yaml")
	kubectl(hub, "create", "namespace", hubNamespace)
	kubectl(spoke, "create", "namespace", klusterletNamespace)

	onHub := []string{"--kubeconfig=" + hub.Kubeconfig(), "--namespace=" + hubNamespace}
	addOCM("ocm-registration", "registration", "controller", "--namespace="+hubNamespace,
		"--kubeconfig="+kubeconfigAs(hub, "system:serviceaccount:"+hubNamespace+":registration-controller-sa", "system:masters"))
	addOCM("ocm-placement", "placement", "controller", onHub...)
	addOCM("ocm-addon", "addon", "manager", onHub...)
	credentials := klusterletCredentials()
	onSpoke := []string{
		"--kubeconfig=" + spoke.Kubeconfig(), "--namespace=" + klusterletNamespace, "--spoke-cluster-name=" + spoke.Name,
		"--agent-id=stock", "--hub-kubeconfig-dir=" + credentials,
	}
	addOCM(registrationAgent, "registration", "agent", append(onSpoke, "--bootstrap-kubeconfig="+hub.Kubeconfig())...)
	addOCM(workAgent, "work", "agent", append(onSpoke, "--status-sync-interval=2s", "--spoke-kubeconfig="+grantWorkAgent(ctx),
		"--workload-source-driver=kube", "--workload-source-config="+filepath.Join(credentials, "kubeconfig"))...)
	for _, name := range []string{hub.ControllerManager(), sandbox.Hub, "ocm-registration", "ocm-placement", "ocm-addon"} {
		fleet.Start(name)
	}
})

func kubectl(cluster *harness.Cluster, args ...string) string {
	GinkgoHelper()
	output, err := cluster.Kubectl(args...)
	Expect(err).NotTo(HaveOccurred())
	return output
}

func klusterletCredentials() string { return spoke.Path("klusterlet") }

func kubeconfigAs(cluster *harness.Cluster, user string, groups ...string) string {
	GinkgoHelper()
	keys, err := cluster.Issue(user, groups)
	Expect(err).NotTo(HaveOccurred())
	path := cluster.Path("ocm.kubeconfig")
	Expect(cluster.WriteKubeconfig(path, &clientcmdapi.AuthInfo{ClientCertificateData: keys.Cert, ClientKeyData: keys.Key})).To(Succeed())
	return path
}

// grantWorkAgent returns a kubeconfig with no right that OCM's operator does not give a work agent: the role admin,
// its records, namespaces and RBAC, and whatever other roles aggregate to it.
func grantWorkAgent(ctx context.Context) string {
	GinkgoHelper()
	aggregated := map[string]string{"open-cluster-management.io/aggregate-to-work": "true"}
	rule := func(group, resources, verbs string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: strings.Fields(resources), Verbs: strings.Fields(verbs)}
	}
	const manage = "get list watch create update patch delete"
	Expect(spoke.Create(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "work-agent-own", Labels: aggregated}, Rules: []rbacv1.PolicyRule{
		rule(workv1.GroupName, "appliedmanifestworks", manage),
		rule(workv1.GroupName, "appliedmanifestworks/status", "update patch"),
		rule(corev1.GroupName, "namespaces", manage),
		rule(rbacv1.GroupName, "rolebindings clusterrolebindings", manage),
		rule(rbacv1.GroupName, "roles clusterroles", manage+" bind escalate"),
	}})).To(Succeed())
	Expect(spoke.Create(ctx, &rbacv1.ClusterRole{
		ObjectMeta:      metav1.ObjectMeta{Name: "work-agent"},
		AggregationRule: &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: aggregated}}},
	})).To(Succeed())
	for _, role := range []string{"admin", "work-agent"} {
		kubectl(spoke, "create", "clusterrolebinding", "klusterlet-"+role, "--clusterrole="+role, "--user="+workAgent)
	}
	return kubeconfigAs(spoke, workAgent)
}

// installOCMKinds takes from OCM's API module the definitions that OCM's programs need and Muster does not.
func installOCMKinds(ctx context.Context, cluster *harness.Cluster, patterns ...string) {
	GinkgoHelper()
	module, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "open-cluster-management.io/api").Output()
	Expect(err).NotTo(HaveOccurred())
	for _, pattern := range patterns {
		files, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(module)), pattern))
		Expect(files, err).NotTo(BeEmpty())
		kubectl(cluster, "create", "--filename="+strings.Join(files, ","))
	}
	kubectl(cluster, "wait", "customresourcedefinitions", "--all", "--for=condition=Established")
}

// addOCM adds one of OCM's programs, which would otherwise listen on every interface.
func addOCM(name, program, command string, flags ...string) {
	GinkgoHelper()
	path, err := filepath.Abs(filepath.Join(os.Getenv("OCM_BIN"), program))
	Expect(path, err).To(BeARegularFile())
	ports, err := fleet.Sandbox.FreePorts(1)
	Expect(err).NotTo(HaveOccurred())
	Expect(fleet.Sandbox.Add(sandbox.Component{
		Name: name, Env: []string{"TMPDIR=" + fleet.Sandbox.StatePath()},
		Command: append([]string{path, command, "--disable-leader-election", "--listen=" + sandbox.Address(ports[0])}, flags...),
	})).To(Succeed())
}

// runAddOnAgent does what a kubelet would with the Deployment and the Secret that the klusterlet has written.
func runAddOnAgent(ctx context.Context) {
	GinkgoHelper()
	deployment, secret := &appsv1.Deployment{}, &corev1.Secret{}
	Eventually(func(g Gomega) {
		g.Expect(spoke.Get(ctx, client.ObjectKey{Namespace: wire.SystemNamespace, Name: wire.AgentName}, deployment)).To(Succeed())
		g.Expect(spoke.Get(ctx, client.ObjectKey{Namespace: wire.SystemNamespace, Name: wire.HubKubeconfigSecret}, secret)).To(Succeed())
		g.Expect(secret.Data).To(HaveKey("tls.crt"))
		g.Expect(kubectl(hub, "get", "managedclusteraddons", "--all-namespaces", "--output=yaml")).To(ContainSubstring("AddonManifestApplied"))
	}).Should(Succeed())
	volume := spoke.Path("volume")
	Expect(os.MkdirAll(volume, 0o700)).To(Succeed())
	for key, data := range secret.Data {
		Expect(os.WriteFile(filepath.Join(volume, key), data, 0o600)).To(Succeed())
	}
	Expect(spoke.IssueProgramKubeconfig(ctx)).To(Succeed())

	if _, err := fleet.Sandbox.Component(addOnAgent); err != nil {
		// The later of two equal flags wins, which keeps the agent's ports off the machine's interfaces.
		command := append([]string{harness.Program(sandbox.AgentProgram)}, deployment.Spec.Template.Spec.Containers[0].Args...)
		Expect(fleet.Sandbox.Add(sandbox.Component{Name: addOnAgent, Command: append(command,
			"--kubeconfig="+spoke.ProgramKubeconfig(), "--hub-kubeconfig="+filepath.Join(volume, wire.HubKubeconfigKey),
			"--metrics-bind-address=0", "--health-probe-bind-address=0", "--leader-elect=false",
		), Env: []string{"MUSTER_IMAGE=" + sandbox.AgentImage}})).To(Succeed())
	}
	fleet.Start(addOnAgent)
}
