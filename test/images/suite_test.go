package images_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/test/harness"
)

const (
	// kernelA is also that of the sandbox's nodes.
	kernelA, kernelB, kernelC = "6.1.0-18-amd64", "5.14.0-427.el9.aarch64", "6.1.0-20-amd64"
	maxBuilds                 = 2
)

var (
	fleet *harness.Fleet
	hub   *harness.Cluster
	// ctx ends with the suite.
	ctx = context.Background()
)

func TestImages(t *testing.T) { harness.Run(t, "images") }

var _ = BeforeSuite(func() {
	needs("docker-registry")
	startRegistry()
	fleet = harness.Start(harness.Options{Spokes: 1, Nodes: 1, Flags: map[string][]string{"hub": {fmt.Sprint("--max-concurrent-builds=", maxBuilds)}}})
	hub = fleet.Hub
	putSecret("registry", corev1.DockerConfigJsonKey, dockerConfig(password))
	putDockerfile("dockerfile", "FROM scratch")
	addCluster("a", "small", kernelA)
	addCluster("b", "small", kernelB)
})

func needs(programs ...string) {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			Skip(program + " is not installed; .ci/run names the packages")
		}
	}
}

func run(program string, args ...string) string {
	GinkgoHelper()
	output, err := harness.Output(exec.CommandContext(ctx, program, args...))
	Expect(err).NotTo(HaveOccurred())
	return output
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

func inSystem(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: wire.SystemNamespace, Name: name}
}

func put(object client.Object) {
	GinkgoHelper()
	if hub.Create(ctx, object) != nil {
		Expect(hub.Update(ctx, object)).To(Succeed())
	}
}

func putSecret(name, key string, value []byte) {
	GinkgoHelper()
	put(&corev1.Secret{ObjectMeta: inSystem(name), Data: map[string][]byte{key: value}})
}

func putDockerfile(name, text string) {
	GinkgoHelper()
	put(&corev1.ConfigMap{ObjectMeta: inSystem(name), Data: map[string]string{"dockerfile": text}})
}

// addCluster adds a cluster that exists only on the hub, and reports its kernels as a KMM spoke does.
func addCluster(name, group string, kernels ...string) {
	GinkgoHelper()
	Expect(hub.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})).To(Succeed())
	cluster := &clusterv1.ManagedCluster{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"group": group}},
		Spec:       clusterv1.ManagedClusterSpec{HubAcceptsClient: true},
	}
	Expect(hub.Create(ctx, cluster)).To(Succeed())
	before := cluster.DeepCopy()
	cluster.Status.ClusterClaims = []clusterv1.ManagedClusterClaim{{Name: wire.KMMKernelClaim, Value: strings.Join(kernels, "\n")}}
	cluster.Status.Conditions = []metav1.Condition{{
		Type: clusterv1.ManagedClusterConditionAvailable, Status: metav1.ConditionTrue, Reason: "Available", LastTransitionTime: metav1.Now(),
	}}
	Expect(hub.Status().Patch(ctx, cluster, client.MergeFrom(before))).To(Succeed())
}

// module is a ManagedClusterModule that builds its image for the clusters a and b.
type module struct{ *kmmhubv1.ManagedClusterModule }

func newModule(name string) module {
	m := module{&kmmhubv1.ManagedClusterModule{ObjectMeta: metav1.ObjectMeta{Name: name}}}
	m.Spec.Selector, m.Spec.SpokeNamespace = map[string]string{"group": "small"}, "drivers"
	m.Spec.ModuleSpec = kmmv1.ModuleSpec{
		Selector:        map[string]string{},
		ImageRepoSecret: &corev1.LocalObjectReference{Name: "registry"},
		ModuleLoader: &kmmv1.ModuleLoader{Container: kmmv1.LoaderContainer{
			RegistryTLS:    kmmv1.TLS{Insecure: true},
			Modprobe:       kmmv1.Modprobe{ModuleName: "nic"},
			Build:          &kmmv1.Build{DockerfileConfigMap: corev1.LocalObjectReference{Name: "dockerfile"}},
			KernelMappings: []kmmv1.KernelMapping{{Regexp: ".", ContainerImage: kmmv1.ModuleImage(m.image("${KERNEL_FULL_VERSION}"))}},
		}},
	}
	return m
}

func (m module) container() *kmmv1.LoaderContainer { return &m.Spec.ModuleSpec.ModuleLoader.Container }

func (m module) repository() string { return registry + "/" + m.Name }

func (m module) image(kernel string) string { return m.repository() + ":" + kernel }

// create applies the module until the end of the spec.
func (m module) create() module {
	GinkgoHelper()
	Expect(hub.Create(ctx, m.ManagedClusterModule)).To(Succeed())
	DeferCleanup(m.delete)
	return m
}

// delete removes the module's Jobs too, as the garbage collector would.
func (m module) delete() {
	GinkgoHelper()
	Expect(hub.Kubectl("delete", "mcm", m.Name, "--ignore-not-found")).Error().NotTo(HaveOccurred())
	Expect(hub.Kubectl("delete", "jobs", "-n", wire.SystemNamespace, "-l", wire.NameLabel+"="+m.Name)).Error().NotTo(HaveOccurred())
}

func (m module) edit(change func()) {
	GinkgoHelper()
	before := m.DeepCopy()
	change()
	Expect(hub.Patch(ctx, m.ManagedClusterModule, client.MergeFrom(before))).To(Succeed())
}

func (m module) status() hubv1.FleetStatus {
	GinkgoHelper()
	var live kmmhubv1.ManagedClusterModule
	Expect(hub.Get(ctx, client.ObjectKey{Name: m.Name}, &live)).To(Succeed())
	return live.Status
}

func haveProblem(state hubv1.State, reason string, clusters int, inMessage ...string) OmegaMatcher {
	matchers := []OmegaMatcher{HaveField("State", state), HaveField("Reason", reason), HaveField("Count", int32(clusters))}
	for _, text := range inMessage {
		matchers = append(matchers, HaveField("Message", ContainSubstring(text)))
	}
	return HaveField("Problems", ContainElement(And(matchers...)))
}

func (m module) works() []workv1.ManifestWork {
	GinkgoHelper()
	var works workv1.ManifestWorkList
	Expect(hub.List(ctx, &works, client.MatchingLabels{wire.NameLabel: m.Name})).To(Succeed())
	return works.Items
}

// shipped returns a function that gives the image that a cluster's work has for a kernel, or "" without a work.
func (m module) shipped(cluster, kernel string) func() string {
	return func() string {
		GinkgoHelper()
		var work workv1.ManifestWork
		if hub.Get(ctx, client.ObjectKey{Namespace: cluster, Name: m.Name}, &work) != nil {
			return ""
		}
		var shipped kmmv1.Module
		Expect(json.Unmarshal(work.Spec.Workload.Manifests[0].Raw, &shipped)).To(Succeed())
		resolved := must(must(kmmv1.NewMapper(shipped.Namespace, shipped.Name, &shipped.Spec.ModuleLoader.Container)).Resolve(kernel))
		Expect(resolved).To(And(HaveField("Build", BeNil()), HaveField("Sign", BeNil())))
		return resolved.Image
	}
}
