package sandbox_test

import (
	"os"
	"path/filepath"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/sandbox"
	"muster.dev/muster/internal/sandbox/tools"
	"muster.dev/muster/test/harness"
)

// refusal returns what a command printed, if it failed.
func refusal(output string, err error) string {
	GinkgoHelper()
	Expect(err).To(HaveOccurred(), output)
	return output
}

var _ = Describe("up", func() {
	It("writes the files, and says what is simulated", func() {
		Expect(greeting).To(ContainSubstring("nodes are simulated"))
		for _, name := range []string{"hub", "hub-apiserver", "spoke-1", "consul"} {
			Expect(alive(pids(dir)[name])).To(BeTrue(), name)
			Expect(filepath.Join(dir, name+".log")).To(BeARegularFile())
		}
		Expect(shell(`kubectl wait managedclusters -l env=sandbox --for=condition=ManagedClusterConditionAvailable --timeout=0`)).
			To(ContainSubstring("/spoke-1 "))
		Expect(shell(`kubectl --kubeconfig "$0/spoke-1.kubeconfig" get nodes -l node-role.kubernetes.io/worker= -o name`)).
			To(Equal("node/node-1\nnode/node-2\n"))
		Expect(shell(`kubectl muster --version && consul acl policy list`)).To(ContainSubstring("global-management"))
	})

	It("runs the hub and the agent as their own accounts", func() {
		for cluster, account := range map[*harness.Cluster]string{fleet.Hub: "muster-hub", fleet.Spokes[0]: "muster-agent"} {
			Expect(cluster.Kubectl("auth", "whoami", "--kubeconfig", cluster.ProgramKubeconfig())).
				To(ContainSubstring("system:serviceaccount:muster-system:" + account))
		}
		Expect(refusal(fleet.Hub.Kubectl("get", "nodes", "--kubeconfig", fleet.Spokes[0].HubKubeconfig()))).To(ContainSubstring("Forbidden"))
	})

	It("refuses a folder that is in use", func() {
		before := pids(dir)
		Expect(refusal(run("up", "--dir", dir))).To(ContainSubstring("already running"))
		Expect(pids(dir)).To(Equal(before))
	})

	It("refuses a folder that holds other files", func() {
		foreign := harness.Dir()
		Expect(os.WriteFile(filepath.Join(foreign, "env"), []byte("mine"), 0o600)).To(Succeed())
		Expect(refusal(run("up", "--dir", foreign))).To(ContainSubstring(`not empty (it holds "env")`))
		Expect(os.ReadDir(foreign)).To(HaveLen(1))
	})

	DescribeTable("refuses bad flags", func(flag, message string) {
		Expect(refusal(run("up", "--dir", harness.Dir(), flag))).To(ContainSubstring(message))
	},
		Entry(nil, "--spokes=-1", "number of spokes"), Entry(nil, "--spokes=999", "number of spokes"),
		Entry(nil, "--nodes=-1", "number of nodes"), Entry(nil, "--dir=", "--dir is empty"), Entry(nil, "--dir=a:b", "could not be in PATH"),
	)

	It("names a missing program, says what it goes without, and cleans up after a failure", func() {
		assets, target := GinkgoT().TempDir(), harness.Dir()
		up := func() (string, error) {
			up := command("up", "--dir", target)
			up.Env = append(os.Environ(), "KUBEBUILDER_ASSETS="+assets)
			return harness.Output(up)
		}
		Expect(refusal(up())).To(ContainSubstring("missing program kube-apiserver"))

		Expect(os.Symlink(harness.Tool(tools.Kubectl), filepath.Join(assets, "kubectl"))).To(Succeed())
		script := "#!/bin/sh\ncp ../etcd.pid " + sandbox.Quote(assets) + "\necho out of cheese\n"
		Expect(os.WriteFile(filepath.Join(assets, "kube-apiserver"), []byte(script), 0o700)).To(Succeed())
		Expect(refusal(up())).To(And(ContainSubstring("without kube-controller-manager"), ContainSubstring("out of cheese")))
		Expect(pids(target)).To(BeEmpty())
		expectGone(pids(assets))
	})
})

var _ = Describe("stop and start", func() {
	leader := func(ctx SpecContext, cluster *harness.Cluster, name string) coordinationv1.LeaseSpec {
		GinkgoHelper()
		lease := &coordinationv1.Lease{}
		Expect(cluster.Get(ctx, client.ObjectKey{Namespace: wire.SystemNamespace, Name: name}, lease)).To(Succeed())
		return lease.Spec
	}

	It("lists the components when given another name", func() {
		Expect(refusal(run("stop", "--dir", dir, "spoke-9"))).To(And(ContainSubstring(`"spoke-9"`), ContainSubstring("hub-apiserver")))
		Expect(refusal(run("stop", "--dir", harness.Dir(), "hub"))).To(ContainSubstring("no sandbox"))
	})

	It("can be repeated, and keeps Consul's state", func() {
		Expect(shell("consul kv put colour green")).Error().To(Succeed())
		for _, verb := range []string{"stop", "stop", "start", "start"} {
			Expect(run(verb, "--dir", dir, "consul")).Error().To(Succeed())
		}
		Expect(shell("consul kv get colour")).To(Equal("green\n"))
	})

	It("lets a killed agent lead again without waiting for its Lease to expire", func(ctx SpecContext) {
		spoke, killed := fleet.Spokes[0], pids(dir)["spoke-1"]
		Expect(syscall.Kill(killed, syscall.SIGKILL)).To(Succeed())
		expectGone(map[string]int{"spoke-1": killed})
		// Waiting this out would fail the start.
		Expect(spoke.Kubectl("patch", "lease", sandbox.AgentProgram, "--namespace", wire.SystemNamespace,
			"--patch", `{"spec":{"leaseDurationSeconds":3600}}`)).Error().To(Succeed())

		restarted := time.Now()
		Expect(run("start", "--dir", dir, "spoke-1")).Error().To(Succeed())
		Expect(leader(ctx, spoke, sandbox.AgentProgram).RenewTime.Time).To(BeTemporally(">", restarted))
	})

	It("gives the hub a new token after a new install", func() {
		Expect(run("stop", "--dir", dir, "hub")).Error().To(Succeed())
		Expect(shell("for verb in delete create; do kubectl $verb serviceaccount muster-hub -n muster-system; done")).Error().To(Succeed())
		Expect(run("start", "--dir", dir, "hub")).Error().To(Succeed())
		Expect(fleet.Hub.Kubectl("auth", "whoami", "--kubeconfig", fleet.Hub.ProgramKubeconfig())).Error().To(Succeed())
	})

	It("brings back the hub that lost its Lease with its API server", func(ctx SpecContext) {
		Expect(shell("kubectl create configmap survivor")).Error().To(Succeed())
		before := pids(dir)
		Expect(run("stop", "--dir", dir, "hub-apiserver")).Error().To(Succeed())
		Expect(refusal(run("start", "--dir", dir, "hub"))).To(ContainSubstring("needs hub-apiserver"))
		expectGone(map[string]int{"hub": before["hub"]})

		restarted := time.Now()
		Expect(run("start", "--dir", dir, "hub-apiserver")).Error().To(Succeed())
		Expect(alive(pids(dir)["hub"])).To(BeTrue())
		Expect(leader(ctx, fleet.Hub, sandbox.HubProgram).RenewTime.Time).To(BeTemporally(">", restarted))
		Expect(pids(dir)).To(HaveKeyWithValue("hub-controller-manager", Not(Equal(before["hub-controller-manager"]))))
		Expect(shell("kubectl get configmap survivor")).Error().To(Succeed())
	})
})

var _ = Describe("down", func() {
	It("stops everything and nothing else, and frees the folder", func() {
		target := harness.Dir()
		Expect(run("up", "--dir", target, "--spokes=0")).Error().To(Succeed())
		started, notes := pids(target), filepath.Join(target, "notes.log")
		Expect(os.WriteFile(notes, nil, 0o600)).To(Succeed())
		stranger, err := os.ReadFile(filepath.Join(dir, "hub.pid"))
		Expect(err).NotTo(HaveOccurred())
		Expect(os.WriteFile(filepath.Join(target, "hub.pid"), stranger, 0o600)).To(Succeed())

		for range 2 {
			Expect(run("down", "--dir", target)).Error().To(Succeed())
		}
		expectGone(started)
		Expect(alive(pids(dir)["hub"])).To(BeTrue())
		Expect(refusal(run("start", "--dir", target, "hub"))).To(ContainSubstring("is down"))

		Expect(run("up", "--dir", target, "--spokes=0")).Error().To(Succeed())
		Expect(notes).To(BeAnExistingFile())
	})
})
