package sandbox_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/test/harness"
)

// doomedVariable makes this suite play a test that is killed. It names the file in which to leave its sandbox's folder.
const doomedVariable = "MUSTER_DOOMED_TEST"

var _ = Describe("The harness", func() {
	It("runs and restarts the hub and an agent inside the test", func(ctx SpecContext) {
		fleet := harness.Start(harness.Options{Spokes: 1, Idle: []string{"hub", "spoke-1"}})
		heartbeat := &coordinationv1.Lease{}
		key := client.ObjectKey{Namespace: "spoke-1", Name: wire.AgentName}
		fleet.RunHub(nil)
		agent := fleet.RunAgent(fleet.Spokes[0], nil)
		renewal := func() (any, error) {
			err := fleet.Hub.Get(ctx, key, heartbeat)
			return heartbeat.Spec.RenewTime.DeepCopy(), err
		}
		Eventually(renewal).ShouldNot(BeNil())

		agent.Stop()
		last, err := renewal()
		Expect(err).NotTo(HaveOccurred())
		agent.Start()
		Eventually(renewal).ShouldNot(Equal(last))
	})

	It("leaves nothing behind when the test is killed", func(ctx SpecContext) {
		if report := os.Getenv(doomedVariable); report != "" {
			doomed := harness.Start(harness.Options{Bare: []string{"hub"}, Idle: []string{"hub-apiserver"}})
			Expect(os.Symlink(doomed.Sandbox.Dir, report)).To(Succeed())
			<-ctx.Done()
		}
		report := filepath.Join(GinkgoT().TempDir(), "sandbox")
		test := exec.CommandContext(ctx, os.Args[0], "-ginkgo.focus="+CurrentSpecReport().LeafNodeText)
		test.Env = append(os.Environ(), doomedVariable+"="+report, "MUSTER_KEEP=", "MUSTER_BIN="+filepath.Dir(harness.Program("muster-hub")))
		test.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		Expect(test.Start()).To(Succeed())
		Eventually(report).Should(BeADirectory())
		started := pids(report)

		Expect(syscall.Kill(-test.Process.Pid, syscall.SIGKILL)).To(Succeed())
		Expect(test.Wait()).To(MatchError(ContainSubstring("killed")))
		expectGone(started)
		Eventually(report).ShouldNot(BeADirectory())
	})
})
