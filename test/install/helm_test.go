package install_test

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/crds"
	"muster.dev/muster/internal/sandbox/tools"
	"muster.dev/muster/manifests"
	"muster.dev/muster/manifests/charts"
	"muster.dev/muster/test/harness"
)

func helm(args ...string) *exec.Cmd {
	command := exec.CommandContext(context.Background(), harness.Tool(tools.Helm), append(args, "--namespace", wire.SystemNamespace)...)
	command.Env = append(os.Environ(), "KUBECONFIG="+helmCluster.Kubeconfig(), "HOME="+GinkgoT().TempDir())
	return command
}

// helmUninstall stands in for the kubelet and the Job controller: it runs the hook's command with the hook's rights.
func helmUninstall(ctx context.Context, release string) {
	GinkgoHelper()
	session := start(helm("uninstall", release))
	job := &batchv1.Job{ObjectMeta: inSystem(release + "-uninstall")}
	Eventually(helmCluster.Get).WithArguments(ctx, client.ObjectKeyFromObject(job), job).Should(Succeed())
	pod := job.Spec.Template.Spec
	command := pod.Containers[0].Command
	args := slices.Concat(command[1:], []string{"--kubeconfig", kubeconfigOf(helmCluster, pod.ServiceAccountName)})
	Expect(harness.Output(exec.CommandContext(ctx, harness.Program(command[0]), args...))).Error().NotTo(HaveOccurred())

	now := metav1.Now()
	job.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now, Succeeded: 1, Conditions: []batchv1.JobCondition{
		{Type: batchv1.JobSuccessCriteriaMet, Status: corev1.ConditionTrue}, {Type: batchv1.JobComplete, Status: corev1.ConditionTrue},
	}}
	Expect(helmCluster.Status().Update(ctx, job)).To(Succeed())
	Eventually(session).Should(gexec.Exit(0))
}

var _ = Describe("the Helm charts", Ordered, func() {
	hubChart := []string{harness.Path("manifests/charts/muster-hub"), "--set", "image=" + image}
	agentChart := []string{harness.Path("manifests/charts/muster-agent"), "--set", "image=" + image + ",clusterName=edge"}
	run := func(chart []string, args ...string) string {
		GinkgoHelper()
		output, err := harness.Output(helm(append(args, chart...)...))
		Expect(err).NotTo(HaveOccurred())
		return output
	}

	It("lint, and print no Job that applying them would run", func() {
		for _, chart := range [][]string{hubChart, agentChart} {
			run(chart, "lint", "--strict")
			Expect(run(chart, "template")).To(And(ContainSubstring("kind: Deployment"), Not(ContainSubstring("kind: Job"))))
		}
	})

	It("install side by side, and the hub then creates its CRDs", func(ctx SpecContext) {
		run(hubChart, "install", "--create-namespace", charts.HubName)
		run(agentChart, "install", charts.AgentName)
		agent := get(ctx, helmCluster, wire.SystemNamespace, charts.AgentName, &appsv1.Deployment{})
		pod := agent.Spec.Template.Spec
		Expect(pod.Containers[0].Args).To(ContainElement("--cluster-name=edge"))
		Expect(pod.HostNetwork).To(BeTrue())
		pod.HostNetwork = false
		expectRestricted(ctx, helmCluster, pod)

		Eventually(runHub(helmCluster).Err).Should(gbytes.Say("msg=Starting"))
		Expect(strings.Fields(kubectl(helmCluster, "get", "crd", "--output=name"))).To(HaveLen(len(manifests.HubCRDs())))
	})

	It("are not for the plugin to upgrade or uninstall", func() {
		Expect(refusal(helmCluster, "muster", "install")).To(ContainSubstring("helm upgrade"))
		Expect(refusal(helmCluster, "muster", "uninstall")).To(ContainSubstring("helm uninstall"))
		Expect(refusal(fleet.Hub, "muster", "join", "other", "--image", image, "--spoke-kubeconfig", helmCluster.Kubeconfig())).
			To(ContainSubstring("belongs to Helm release"))
	})

	It("uninstall without deleting a CRD or stranding a finalizer", func(ctx SpecContext) {
		Expect(crds.Ensure(ctx, helmCluster.Config, manifests.SpokeCRDs())).To(Succeed())
		definitions := kubectl(helmCluster, "get", "crd", "--output=name")
		kubectl(helmCluster, "apply", "--filename", harness.Path("manifests/examples/module.yaml"))
		applyYAML(helmCluster, "apiVersion: kmm.sigs.x-k8s.io/v1beta1\nkind: Module\nmetadata: {name: nic-driver}\nspec: {selector: {}}")
		for _, kind := range []string{"managedclustermodule", "module"} {
			kubectl(helmCluster, "patch", kind, "nic-driver", "--type=merge", `--patch={"metadata":{"finalizers":["muster.dev/works","notmuster.dev/kept"]}}`)
		}

		helmUninstall(ctx, charts.HubName)
		helmUninstall(ctx, charts.AgentName)
		Expect(kubectl(helmCluster, "get", "crd", "--output=name")).To(Equal(definitions))
		Expect(kubectl(helmCluster, "get", "managedclustermodule,module", "--output=jsonpath={.items[*].metadata.finalizers[*]}")).
			To(Equal("notmuster.dev/kept notmuster.dev/kept"))
	})

	It("install again over what they kept", func() {
		run(hubChart, "install", charts.HubName)
	})
})
