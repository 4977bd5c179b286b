package sandbox_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"muster.dev/muster/internal/sandbox"
	"muster.dev/muster/test/harness"
)

func TestSandbox(t *testing.T) { harness.Run(t, "sandbox") }

// The sandbox that the specs share, started as a user would start it.
var (
	dir      string
	fleet    *harness.Fleet
	greeting string
)

var _ = BeforeSuite(func() {
	if os.Getenv(doomedVariable) != "" {
		return
	}
	dir = harness.Dir()
	var err error
	greeting, err = run("up", "--dir", dir, "--spokes=1", "--nodes=2", "--consul")
	Expect(err).NotTo(HaveOccurred())
	s, err := sandbox.Open(dir)
	Expect(err).NotTo(HaveOccurred())
	fleet = harness.Attach(s)
})

func command(args ...string) *exec.Cmd {
	return exec.CommandContext(context.Background(), harness.Program(sandbox.PluginProgram), append([]string{"sandbox"}, args...)...)
}

// run runs `kubectl muster sandbox`.
func run(args ...string) (string, error) { return harness.Output(command(args...)) }

// shell runs a script after sourcing the shared sandbox's env.
func shell(script string) (string, error) {
	return harness.Output(exec.CommandContext(context.Background(), "sh", "-ec", `. "$0/env"; `+script, dir))
}

// pids reads a sandbox's pid files.
func pids(dir string) map[string]int {
	GinkgoHelper()
	files, err := filepath.Glob(filepath.Join(dir, "*.pid"))
	Expect(err).NotTo(HaveOccurred())
	found := map[string]int{}
	for _, file := range files {
		text, err := os.ReadFile(file)
		Expect(err).NotTo(HaveOccurred())
		found[strings.TrimSuffix(filepath.Base(file), ".pid")], err = strconv.Atoi(strings.TrimSpace(string(text)))
		Expect(err).NotTo(HaveOccurred())
	}
	return found
}

func alive(pid int) bool { return syscall.Kill(pid, 0) == nil }

func expectGone(pids map[string]int) {
	GinkgoHelper()
	Expect(pids).NotTo(BeEmpty())
	for name, pid := range pids {
		Eventually(alive).WithArguments(pid).Should(BeFalse(), name)
	}
}
