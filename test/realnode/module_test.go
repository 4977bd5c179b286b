//go:build realnode

package realnode_test

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
)

const readyLabel = "kmm.node.kubernetes.io/drivers.nbd.ready"

// deliver applies a ManagedClusterModule on the hub.
func deliver(name, image string, container kmmv1.LoaderContainer) {
	GinkgoHelper()
	container.KernelMappings = []kmmv1.KernelMapping{{Regexp: `^6\.1\.`, ContainerImage: kmmv1.ModuleImage(image)}}
	loader, err := json.Marshal(container)
	Expect(err).NotTo(HaveOccurred())
	Expect(fleet.Hub.ApplyYAML(fmt.Sprintf(`{apiVersion: hub.kmm.sigs.x-k8s.io/v1beta1, kind: ManagedClusterModule, metadata: {name: %s},
spec: {selector: {env: sandbox}, spokeNamespace: drivers,
  moduleSpec: {selector: {}, imageRepoSecret: {name: registry}, moduleLoader: {container: %s}}}}`, name, loader))).Error().NotTo(HaveOccurred())
}

// onHub is what the hub says of a module's current generation: "Ready", or its problems.
func onHub(name string) (string, error) {
	module := &kmmhubv1.ManagedClusterModule{}
	if err := fleet.Hub.Get(context.Background(), client.ObjectKey{Name: name}, module); err != nil {
		return "", err
	}
	switch status := module.Status; {
	case status.ObservedGeneration != module.Generation:
		return "", nil
	case status.NumberReady == 1:
		return "Ready", nil
	default:
		return fmt.Sprint(status.Problems), nil
	}
}

func guestNode() (*corev1.Node, error) {
	node := &corev1.Node{}
	return node, spoke.Get(context.Background(), client.ObjectKey{Name: guestName}, node)
}

var _ = Describe("a real node", Ordered, func() {
	const (
		parameter = "cat /sys/module/nbd/parameters/nbds_max"
		loaded    = "cut -d' ' -f1 /proc/modules"
	)
	var image string
	nbd := func(parameters ...string) kmmv1.LoaderContainer {
		return kmmv1.LoaderContainer{Modprobe: kmmv1.Modprobe{ModuleName: "nbd", Parameters: parameters}}
	}
	gated := HaveField("Spec.Taints", ContainElement(HaveField("Key", spokev1.GateTaint)))
	labelled := HaveField("Labels", HaveKey(readyLabel))

	BeforeAll(func() {
		image = pushDriver()
		Expect(spoke.Kubectl("create", "namespace", "drivers")).Error().NotTo(HaveOccurred())
		Expect(spoke.Kubectl("create", "secret", "docker-registry", "registry", "--namespace", "drivers",
			"--docker-server", images.host, "--docker-username", registryUser, "--docker-password", registryPassword)).Error().NotTo(HaveOccurred())
	})

	It("runs the agent as a pod, from its image and the manifests that ship", func() {
		Eventually(spoke.Kubectl).WithPolling(3*time.Second).
			WithArguments("get", "deployment/muster-agent", "--namespace", wire.SystemNamespace, "-o", "jsonpath={.status.readyReplicas}").Should(Equal("1"))
		Expect(node.sh("ps -o user,args")).To(MatchRegexp(`65532 +muster-agent --cluster-name=spoke-1`))
		Expect(fleet.Hub.Kubectl("wait", "--for=condition=ManagedClusterConditionAvailable", "--timeout=5m", "managedcluster/spoke-1")).
			Error().NotTo(HaveOccurred())
	})

	It("loads nbd with its parameter, from a private image that holds nothing else", func() {
		Expect(node.sh("/sbin/modprobe nbd")).To(ContainSubstring("not found"))
		Expect(fleet.Hub.ApplyYAML(`{apiVersion: hub.muster.dev/v1alpha1, kind: NodePolicy, metadata: {name: storage},
spec: {clusterSelector: {}, nodeSelector: {}, gate: {modules: [nbd]}}}`)).Error().NotTo(HaveOccurred())
		deliver("nbd", image, nbd("nbds_max=3"))
		Eventually(onHub).WithArguments("nbd").Should(Equal("Ready"))
		Expect(node.sh(loaded)).To(ContainSubstring("nbd"))
		Expect(node.sh(parameter)).To(Equal("3"))
		Eventually(guestNode).Should(And(labelled, Not(gated)))
	})

	It("changes the parameter", func() {
		deliver("nbd", image, nbd("nbds_max=5"))
		Eventually(onHub).WithArguments("nbd").Should(Equal("Ready"))
		Expect(node.sh(parameter)).To(Equal("5"))
	})

	It("keeps the module when the new image is missing, and shows the pull's own words", func() {
		deliver("nbd", image+"-missing", nbd("nbds_max=7"))
		Eventually(onHub).WithArguments("nbd").Should(MatchRegexp(`Degraded.*spoke-1.*node guest \(kernel 6\.1.*-missing`))
		Expect(node.sh(parameter)).To(Equal("5"))
	})

	It("goes back when the kernel refuses a parameter, which reaches it as it was written", func() {
		deliver("nbd", image, nbd("nbds_max=$(MUSTER_JOB);7"))
		Eventually(onHub).WithArguments("nbd").Should(
			ContainSubstring("modprobe: ERROR: could not insert 'nbd': Invalid argument; the previous configuration is loaded"))
		Expect(node.sh("dmesg")).To(ContainSubstring("`$(MUSTER_JOB);7' invalid for parameter"))
		Expect(node.sh(parameter)).To(Equal("5"))

		deliver("nbd", image, nbd("nbds_max=5"))
		Eventually(onHub).WithArguments("nbd").Should(Equal("Ready"))
	})

	It("closes the gate after a reboot, and loads again", func() {
		Eventually(guestNode).Should(And(labelled, Not(gated)))
		boot, err := node.sh("cat /proc/sys/kernel/random/boot_id")
		Expect(err).NotTo(HaveOccurred())
		node.powerCycle(fleet)

		Eventually(guestNode).WithPolling(100 * time.Millisecond).Should(And(HaveField("Status.NodeInfo.BootID", Not(Equal(boot))), gated, Not(labelled)))
		Eventually(guestNode).Should(Not(gated))
		Expect(node.sh(parameter)).To(Equal("5"))
		Eventually(onHub).WithArguments("nbd").Should(Equal("Ready"))
	})

	It("replaces an in-tree module, in its loading order and with its firmware, and takes all of that away", func(ctx SpecContext) {
		const firmware = "cat $(cat /sys/module/firmware_class/parameters/path)/muster/test.bin"
		Expect(node.sh("/sbin/modprobe brd rd_nr=1")).To(BeEmpty())
		brd := kmmv1.LoaderContainer{Modprobe: kmmv1.Modprobe{
			ModuleName: "brd", Parameters: []string{"rd_nr=2"}, ModulesLoadingOrder: []string{"brd", "dummy"}, FirmwarePath: "/firmware",
		}}
		deliver("brd", image, brd)
		Eventually(onHub).WithArguments("brd").Should(ContainSubstring("module brd is already loaded with rd_nr=1"))

		brd.InTreeModulesToRemove = []string{"brd"}
		deliver("brd", image, brd)
		Eventually(onHub).WithArguments("brd").Should(Equal("Ready"))
		Expect(node.sh(loaded)).To(HavePrefix("brd\ndummy\n"), "the latest comes first")
		Expect(node.sh("cat /sys/module/brd/parameters/rd_nr")).To(Equal("2"))
		Expect(node.sh(firmware)).To(Equal("microcode"))

		Expect(fleet.Hub.Delete(ctx, &kmmhubv1.ManagedClusterModule{ObjectMeta: metav1.ObjectMeta{Name: "brd"}})).To(Succeed())
		Eventually(fleet.Hub.Kubectl).WithPolling(3*time.Second).WithArguments("get", "managedclustermodules", "-o", "name").ShouldNot(ContainSubstring("brd"))
		Expect(node.sh(loaded)).To(HavePrefix("nbd\n"))
		Expect(node.sh(firmware)).To(ContainSubstring("No such file"))
	})

	It("unloads on deletion, once the module is no longer in use", func(ctx SpecContext) {
		user, err := node.sh("sleep inf </dev/nbd0 >/dev/null 2>&1 & echo $!")
		Expect(err).NotTo(HaveOccurred())
		Expect(fleet.Hub.Delete(ctx, &kmmhubv1.ManagedClusterModule{ObjectMeta: metav1.ObjectMeta{Name: "nbd"}})).To(Succeed())
		Eventually(fleet.Hub.Kubectl).WithPolling(3*time.Second).WithArguments("get", "managedclustermodule/nbd", "-o", "jsonpath={.status}").
			Should(ContainSubstring("Module nbd is in use"))

		Expect(node.sh("kill " + user)).To(BeEmpty())
		Eventually(fleet.Hub.Kubectl).WithPolling(3*time.Second).WithArguments("get", "managedclustermodules", "-o", "name").Should(BeEmpty())
		Expect(node.sh(loaded)).NotTo(ContainSubstring("nbd"))
		Eventually(guestNode).ShouldNot(labelled)
	})
})
