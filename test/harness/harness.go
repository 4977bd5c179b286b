// Package harness gives a Ginkgo suite a sandbox: real API servers, and the hub and agents under the RBAC that ships.
//
//	var fleet *harness.Fleet
//
//	func TestNodes(t *testing.T) { harness.Run(t, "nodes") }
//
//	var _ = BeforeSuite(func() { fleet = harness.Start(harness.Options{Spokes: 2, Nodes: 1}) })
//
//	It("reaches the spoke", func(ctx SpecContext) {
//		Expect(fleet.Hub.Create(ctx, policy)).To(Succeed())     // each Cluster is an administrator's client
//		Eventually(fleet.Spokes[0].Get).WithArguments(ctx, key, node).Should(Succeed())
//		fleet.Kill("spoke-1")                                   // or Stop, and then Start
//		Expect(fleet.Hub.Kubectl("get", "fleet")).To(ContainSubstring("Offline"))
//	})
//
// The hub and the agents are the built programs, unless Options.Idle names them. An idle one can be started later, or
// run inside the test with changed options and a fake clock by RunHub and RunAgent. Components are named hub, spoke-N
// (its agent), consul, CLUSTER-apiserver, CLUSTER-controller-manager and spoke-N-nodes (the stand-in for its kubelets).
//
// Everything optional is off unless Options asks for it, the controller manager and leader election included.
// A helper that cannot do its job fails the spec. A failed spec prints the end of the hub's and agents' logs.
//
// MUSTER_BIN names a folder of built programs, to skip building them. MUSTER_KEEP=1 keeps the sandbox's folder.
package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"muster.dev/muster/internal/sandbox"
	"muster.dev/muster/internal/sandbox/process"
)

// Options describe the sandbox.
type Options = sandbox.Options

// Fleet is a running sandbox.
type Fleet struct {
	// Sandbox has Consul's address and token, the programs' paths, pids and ports, and takes extra components.
	Sandbox *sandbox.Sandbox
	Hub     *Cluster
	// Spokes[0] is spoke-1.
	Spokes []*Cluster
}

// running are the fleets whose logs a failure prints.
var running []*Fleet

// Run runs a package's specs. Eventually waits for a minute by default, which only a failing spec pays for.
func Run(t *testing.T, suite string) {
	t.Helper()
	gomega.RegisterFailHandler(ginkgo.Fail)
	gomega.SetDefaultEventuallyTimeout(time.Minute)
	gomega.SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	gomega.SetDefaultConsistentlyDuration(time.Second)
	gomega.SetDefaultConsistentlyPollingInterval(100 * time.Millisecond)
	gomega.EnforceDefaultTimeoutsWhenUsingContexts()
	log.SetLogger(ginkgo.GinkgoLogr)
	ginkgo.JustAfterEach(func() {
		if ginkgo.CurrentSpecReport().Failed() {
			for _, fleet := range running {
				fleet.printLogs()
			}
		}
	})
	ginkgo.RunSpecs(t, suite)
}

// Start starts a sandbox, which lasts until the end of the suite, container or spec that starts it.
func Start(options Options) *Fleet {
	ginkgo.GinkgoHelper()
	s, err := sandbox.Up(context.Background(), Dir(), Program(sandbox.PluginProgram), options, ginkgo.GinkgoWriter)
	check(err)
	return Attach(s)
}

// Attach wraps a sandbox that the test started itself, in a folder from Dir.
func Attach(s *sandbox.Sandbox) *Fleet {
	ginkgo.GinkgoHelper()
	fleet := &Fleet{Sandbox: s, Hub: newCluster(s, s.Cluster(sandbox.Hub))}
	for _, spoke := range s.Spokes() {
		fleet.Spokes = append(fleet.Spokes, newCluster(s, spoke))
	}
	running = append(running, fleet)
	ginkgo.DeferCleanup(func() {
		running = slices.DeleteFunc(running, func(f *Fleet) bool { return f == fleet })
		fleet.expectNoRace()
	})
	return fleet
}

// expectNoRace reads the programs' logs, since one that is built with the race detector reports there and goes on.
func (f *Fleet) expectNoRace() {
	logs, err := filepath.Glob(f.Sandbox.Path("*.log"))
	check(err)
	for _, file := range logs {
		text, err := os.ReadFile(file)
		check(err)
		if _, report, found := strings.Cut(string(text), "WARNING: DATA RACE"); found {
			ginkgo.Fail(fmt.Sprintf("%s reports a data race:%.4000s", filepath.Base(file), report))
		}
	}
}

// Dir returns an empty folder for a sandbox. A watchdog takes that sandbox down when its standard input closes,
// which the kernel sees to even if the test is killed.
func Dir() string {
	ginkgo.GinkgoHelper()
	dir, err := os.MkdirTemp("", "muster-")
	check(err)
	const script = `read -r _; "$0" sandbox down --dir "$1"; [ -n "$MUSTER_KEEP" ] || rm -rf "$1"`
	watchdog := exec.CommandContext(context.Background(), "sh", "-c", script, Program(sandbox.PluginProgram), dir)
	watchdog.SysProcAttr = process.OwnSession()
	lifeline, err := watchdog.StdinPipe()
	check(err)
	check(watchdog.Start())
	ginkgo.DeferCleanup(func() {
		check(lifeline.Close())
		check(watchdog.Wait())
	})
	return dir
}

// Stop ends a component gracefully.
func (f *Fleet) Stop(name string) {
	ginkgo.GinkgoHelper()
	check(f.Sandbox.Stop(context.Background(), name))
}

// Kill ends a component with SIGKILL.
func (f *Fleet) Kill(name string) {
	ginkgo.GinkgoHelper()
	check(f.Sandbox.Kill(context.Background(), name))
}

// Start runs a component unless it is running, and waits until it is ready.
func (f *Fleet) Start(name string) {
	ginkgo.GinkgoHelper()
	check(f.Sandbox.Start(context.Background(), name))
}

// Log returns all that a component has logged, as a process or inside the test.
func (f *Fleet) Log(name string) string {
	ginkgo.GinkgoHelper()
	text, err := os.ReadFile(f.Sandbox.Path(name + ".log"))
	check(err)
	return string(text)
}

func (f *Fleet) printLogs() {
	for _, cluster := range f.Sandbox.Clusters() {
		if tail := f.Sandbox.Tail(cluster.Name, 30); tail != "" {
			fmt.Fprintf(ginkgo.GinkgoWriter, "--- end of %s\n%s\n", f.Sandbox.Path(cluster.Name+".log"), tail)
		}
	}
}

func check(err error) {
	ginkgo.GinkgoHelper()
	if err != nil {
		ginkgo.Fail(err.Error())
	}
}
