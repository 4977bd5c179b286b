//go:build realnode

// Package realnode_test runs Muster against a real kernel: a QEMU guest with containerd and a kubelet joins a
// sandbox's spoke, and the agent runs on it as a pod. `make test-node` builds the image and runs it.
package realnode_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"muster.dev/muster/test/harness"
)

// musterImage is the name that `make test-node` gives the image in dist/.
const musterImage = "localhost/muster:test"

var (
	fleet  *harness.Fleet
	spoke  *harness.Cluster
	node   *guest
	images *registry
)

func TestRealNode(t *testing.T) { harness.Run(t, "real node") }

var _ = BeforeSuite(func() {
	// The guest is emulated, so that it runs anywhere, and is many times slower than a real node.
	SetDefaultEventuallyTimeout(30 * time.Minute)
	SetDefaultEventuallyPollingInterval(500 * time.Millisecond)

	node, images = prepareGuest(), startRegistry()
	fleet = harness.Start(harness.Options{
		Spokes: 1, ControllerManager: true, Bare: []string{"spoke-1"}, Idle: []string{"spoke-1-nodes", "hub-controller-manager"},
	})
	spoke = fleet.Spokes[0]
	node.boot(fleet, images)

	Expect(fleet.Hub.Kubectl("muster", "join", spoke.Name, "--labels=env=sandbox", "--image", musterImage, "--wait=false", "--valid-for=3h",
		"--spoke-kubeconfig", spoke.Kubeconfig(), "--hub-server=https://"+hubInGuest)).Error().NotTo(HaveOccurred())
})

// pushDriver publishes the guest's nbd, dummy and brd, and a file of firmware, and returns the image's template.
func pushDriver() string {
	GinkgoHelper()
	files := filepath.Join(node.dir, "driver")
	kernels, err := os.ReadDir(filepath.Join(files, "opt/lib/modules"))
	Expect(err).NotTo(HaveOccurred())
	images.push("driver:"+kernels[0].Name(), os.DirFS(files))
	return images.host + "/driver:${KERNEL_FULL_VERSION}"
}

var _ = JustAfterEach(func() {
	if !CurrentSpecReport().Failed() {
		return
	}
	objects, _ := spoke.Kubectl("get", "nodes,pods,nodemodules,events", "--all-namespaces")
	logs, _ := node.sh("tail -n 30 /var/log/pods/*/*/*.log")
	fmt.Fprintf(GinkgoWriter, "%s\n%s\n--- end of the guest's console\n%s\n", objects, logs, fleet.Sandbox.Tail(guestName, 40))
})
