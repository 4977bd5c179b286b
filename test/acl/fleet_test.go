package acl_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/internal/sandbox/tools"
	"muster.dev/muster/test/harness"
)

func applyExample(name string) {
	GinkgoHelper()
	file := harness.Path("manifests/examples/" + name + ".yaml")
	must(fleet.Hub.Kubectl("apply", "--filename", file))
	DeferCleanup(func() { must(fleet.Hub.Kubectl("delete", "--filename", file, "--ignore-not-found", "--timeout=1m")) })
	must(fleet.Hub.Kubectl("wait", "--filename", file, "--for=condition=Ready", "--timeout=1m"))
}

func patchOnHub(kind, name, spec string) {
	GinkgoHelper()
	o := item{kind: kind, name: name}.object(spec)
	o.SetAPIVersion(hubv1.GroupVersion.String())
	Expect(fleet.Hub.Patch(ctx, o, client.Merge)).To(Succeed())
}

// expectDegraded waits until the hub counts that many clusters as degraded, with the message.
func expectDegraded(kind, name string, clusters int, message string) {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		o := item{kind: kind, name: name}.object("")
		o.SetAPIVersion(hubv1.GroupVersion.String())
		g.Expect(fleet.Hub.Get(ctx, client.ObjectKeyFromObject(o), o)).To(Succeed())
		var status hubv1.FleetStatus
		g.Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object["status"].(map[string]any), &status)).To(Succeed())
		g.Expect(status.ObservedGeneration).To(Equal(o.GetGeneration()))
		g.Expect(status.NumberDegraded).To(BeEquivalentTo(clusters))
		g.Expect(status.Problems).To(ContainElement(HaveField("Message", ContainSubstring(message))))
	}).Should(Succeed())
}

var _ = Describe("From the hub", func() {
	It("flips kubectl auth can-i on grant and on revocation", func() {
		expectCanI := func(want string) {
			GinkgoHelper()
			for _, cluster := range fleet.Spokes {
				Eventually(func() string {
					output, _ := cluster.Kubectl("auth", "can-i", "list", "pods", "--as=ann", "--as-group=on-call") // no is a failure
					return strings.TrimSpace(output)
				}).Should(Equal(want))
			}
		}
		expectCanI("no")
		applyExample("acl-kubernetes")
		expectCanI("yes")

		patchOnHub(role, "on-call", "policies: [read-pods, typo]")
		expectDegraded(role, "on-call", 2, "AclPolicy typo does not exist")
		expectCanI("yes")

		must(fleet.Hub.Kubectl("delete", "aclbinding", "on-call"))
		expectCanI("no")
	})

	It("lets a service account log in to Consul, and write its own keys and no others", func() {
		applyExample("acl-consul")
		dir := GinkgoT().TempDir()
		bearer, sink := filepath.Join(dir, "bearer"), filepath.Join(dir, "token")
		run := func(args ...string) error {
			command := exec.CommandContext(ctx, fleet.Sandbox.Programs[tools.Consul.Name], args...)
			command.Env = []string{"CONSUL_HTTP_ADDR=" + fleet.Sandbox.ConsulAddress}
			_, err := harness.Output(command)
			return err
		}
		put := func(key string) error { return run("kv", "put", "-token-file", sink, key, "value") }
		Expect(os.WriteFile(bearer, []byte(accountToken(spoke, "web")), 0o600)).To(Succeed())

		Expect(run("login", "-method", "spoke-2_workloads", "-bearer-token-file", bearer, "-token-sink-file", sink)).NotTo(Succeed())
		Expect(run("login", "-method", "spoke-1_workloads", "-bearer-token-file", bearer, "-token-sink-file", sink)).To(Succeed())
		Expect(put("web/spoke-1/a")).To(Succeed())
		Expect(put("web/spoke-2/a")).To(beDenied)
		Expect(put("other")).To(beDenied)

		By("keeping the old rules while the new ones are bad, or would be root")
		rules := consulPolicy("spoke-1_web-keys")().Rules
		override := func(patch string) string {
			return "overrides: [{clusterSelector: {}, patch: {" + patch + "}}]"
		}
		for _, bad := range [][2]string{
			{override(`consul: {rules: 'acl = "write"'}`), "needs privileged: true"},
			{override(`privileged: true, consul: {rules: 'acl = "write"'}`), "privileged"},
			{`overrides: null, consul: {rules: '{"\u0061cl": "write"}'}`, "needs privileged: true"},
			{`consul: {rules: 'key_prefix "" { policy = '}`, "spec.consul.rules: At 1:"},
			{`consul: {rules: 'key_prefix "" { policy = "wirte" }'}`, "Invalid key_prefix policy"},
		} {
			patchOnHub(policy, "web-keys", bad[0])
			expectDegraded(policy, "web-keys", 2, bad[1])
			Expect(consulPolicy("spoke-1_web-keys")().Rules).To(Equal(rules))
		}
		Expect(put("web/spoke-1/a")).To(Succeed())

		must(fleet.Hub.Kubectl("delete", "aclbinding", "web"))
		Expect(put("web/spoke-1/a")).To(beLoggedOut)
	})
})
