// Package modules_test tests the module loader against real API servers. spoke-1 is a plain sandbox spoke. On
// spoke-2 the tests play the kernels themselves, and hold the agent's clock.
package modules_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/sandbox/kubelet"
	agent "muster.dev/muster/spoke"
	"muster.dev/muster/test/harness"
)

var (
	fleet *harness.Fleet
	// spoke is spoke-2, and the rest belong to it.
	spoke      *harness.Cluster
	spokeAgent *harness.InProcess
	clock      = clocktesting.NewFakeClock(time.Now())
	kernels    *scriptedKernels
)

func TestModules(t *testing.T) { harness.Run(t, "modules") }

var _ = BeforeSuite(func() {
	fleet = harness.Start(harness.Options{
		Spokes: 2, ControllerManager: true, Idle: []string{"hub-controller-manager", "spoke-2", "spoke-2-nodes"},
	})
	spoke = fleet.Spokes[1]
	Expect(fleet.Hub.Kubectl("label", "--overwrite", "managedcluster", spoke.Name, "env=scripted")).Error().NotTo(HaveOccurred())
	kernels = runKernels(spoke)
	spokeAgent = fleet.RunAgent(spoke, func(options *agent.Options) { options.Clock = clock })
})

// site is one spec's own namespace, nodes and Module on spoke-2.
type site struct {
	ctx    context.Context
	name   string
	module *kmmv1.Module
	nodes  []string
}

// newSite creates nodes a, b and so on, and a Module for them that is not created yet.
func newSite(nodes int) *site {
	GinkgoHelper()
	s := &site{ctx: context.Background(), name: "s" + rand.String(5)}
	s.module = &kmmv1.Module{ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "nic"}, Spec: kmmv1.ModuleSpec{
		Selector: map[string]string{"site": s.name},
		ModuleLoader: &kmmv1.ModuleLoader{Container: kmmv1.LoaderContainer{
			Modprobe:       kmmv1.Modprobe{ModuleName: "nic"},
			KernelMappings: []kmmv1.KernelMapping{{Regexp: `^6\.`, ContainerImage: "nic:1"}},
		}},
	}}
	Expect(spoke.Create(s.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.name}})).To(Succeed())
	for i := range nodes {
		node := kubelet.NewNode(fmt.Sprintf("%s-%c", s.name, 'a'+i))
		node.Labels["site"] = s.name
		Expect(spoke.Create(s.ctx, node)).To(Succeed())
		s.nodes = append(s.nodes, node.Name)
	}
	DeferCleanup(func() {
		Expect(spoke.DeleteAllOf(s.ctx, &corev1.Node{}, client.MatchingLabels{"site": s.name})).To(Succeed())
		Expect(spoke.DeleteAllOf(s.ctx, &kmmv1.Module{}, client.InNamespace(s.name))).To(Succeed())
	})
	return s
}

func (s *site) container() *kmmv1.LoaderContainer { return &s.module.Spec.ModuleLoader.Container }

// apply creates the Module, or writes its spec and the annotations that the spec has set.
func (s *site) apply() {
	GinkgoHelper()
	live := &kmmv1.Module{}
	if spoke.Get(s.ctx, client.ObjectKeyFromObject(s.module), live) != nil {
		Expect(spoke.Create(s.ctx, s.module.DeepCopy())).To(Succeed())
		return
	}
	patch := client.MergeFrom(live.DeepCopy())
	live.Spec = *s.module.Spec.DeepCopy()
	for key, value := range s.module.Annotations {
		metav1.SetMetaDataAnnotation(&live.ObjectMeta, key, value)
	}
	Expect(spoke.Patch(s.ctx, live, patch)).To(Succeed())
}

// load applies the Module, waits until it is ready, and forgets the workers that this took.
func (s *site) load() {
	GinkgoHelper()
	s.apply()
	Eventually(s.report).Should(HavePrefix("True "))
	for _, node := range s.nodes {
		Eventually(s.node).WithArguments(node).Should(s.haveReadyLabel())
	}
	kernels.forget(s.name)
}

func (s *site) setImage(image kmmv1.ModuleImage) {
	GinkgoHelper()
	s.container().KernelMappings[0].ContainerImage = image
	s.apply()
}

func (s *site) live() (*kmmv1.Module, error) {
	module := &kmmv1.Module{}
	return module, spoke.Get(s.ctx, client.ObjectKeyFromObject(s.module), module)
}

func (s *site) gone() bool {
	_, err := s.live()
	return err != nil && client.IgnoreNotFound(err) == nil
}

// report is the agent's on the current generation, as "True Loaded: message".
func (s *site) report() (string, error) {
	module, err := s.live()
	if err != nil || module.Annotations[wire.ModuleObservedGenerationAnnotation] != fmt.Sprint(module.Generation) {
		return "", err
	}
	a := module.Annotations
	return fmt.Sprintf("%s %s: %s", a[wire.ModuleReadyAnnotation], a[wire.ModuleReasonAnnotation], a[wire.ModuleMessageAnnotation]), nil
}

func (s *site) record(node string) (spokev1.NodeModuleStatus, error) {
	record := &spokev1.NodeModule{}
	err := spoke.Get(s.ctx, client.ObjectKey{Namespace: s.name, Name: spokev1.NodeModuleName(s.module.Name, node)}, record)
	return record.Status, err
}

// workers are those that have run since load, as "a Load nic:1".
func (s *site) workers() []string { return kernels.history(s.name) }

func (s *site) node(name string) (*corev1.Node, error) { return getNode(spoke, name) }

func (s *site) haveReadyLabel() types.GomegaMatcher {
	return HaveField("Labels", HaveKey(s.module.ReadyLabel()))
}

func (s *site) kubectl(args ...string) {
	GinkgoHelper()
	Expect(spoke.Kubectl(append(args, "--namespace", s.name)...)).Error().NotTo(HaveOccurred())
}

func getNode(cluster *harness.Cluster, name string) (*corev1.Node, error) {
	node := &corev1.Node{}
	return node, cluster.Get(context.Background(), client.ObjectKey{Name: name}, node)
}

func haveTaint(key string) types.GomegaMatcher {
	return HaveField("Spec.Taints", ContainElement(HaveField("Key", key)))
}

// reboot gives a node a new boot ID and the kernel, and leaves it Ready throughout.
func reboot(cluster *harness.Cluster, name, kernel string) {
	GinkgoHelper()
	patch := fmt.Appendf(nil, `{"status":{"nodeInfo":{"bootID":%q,"kernelVersion":%q}}}`, rand.String(8), kernel)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	Expect(cluster.Status().Patch(context.Background(), node, client.RawPatch("application/merge-patch+json", patch))).To(Succeed())
}
