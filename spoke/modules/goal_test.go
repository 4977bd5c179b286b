package modules

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
)

func newModule() *kmmv1.Module {
	return &kmmv1.Module{ObjectMeta: metav1.ObjectMeta{Namespace: "drivers", Name: "nic"}, Spec: kmmv1.ModuleSpec{
		Selector: map[string]string{"nic": "yes"},
		ModuleLoader: &kmmv1.ModuleLoader{Container: kmmv1.LoaderContainer{
			Modprobe:       kmmv1.Modprobe{ModuleName: "nic"},
			KernelMappings: []kmmv1.KernelMapping{{Regexp: `^6\.`, ContainerImage: "nic:$KERNEL_XYZ"}},
		}},
	}}
}

func newNode(labels map[string]string) corev1.Node {
	return corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: labels},
		Status:     corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KernelVersion: "6.1.0", BootID: "boot"}},
	}
}

// Each case starts from a node that has the module, beside another that has no label.
func TestGoal(t *testing.T) {
	const versionLabel = "kmm.node.kubernetes.io/version-module.drivers.nic"
	versioned := func(label string) func(*kmmv1.Module, *corev1.Node, *corev1.Node) {
		return func(m *kmmv1.Module, node, _ *corev1.Node) {
			if m.Spec.ModuleLoader.Container.Version = "2"; label != "" {
				node.Labels[versionLabel] = label
			}
		}
	}
	for name, test := range map[string]struct {
		change func(m *kmmv1.Module, node, other *corev1.Node)
		want   string
	}{
		"selected":             {func(*kmmv1.Module, *corev1.Node, *corev1.Node) {}, "load nic:6.1.0"},
		"tainted":              {func(_ *kmmv1.Module, n, _ *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Effect: "NoExecute"}} }, "load nic:6.1.0"},
		"an empty selector":    {func(m *kmmv1.Module, _, _ *corev1.Node) { m.Spec.Selector = nil }, "load nic:6.1.0"},
		"deleted":              {func(m *kmmv1.Module, _, _ *corev1.Node) { m.DeletionTimestamp = &metav1.Time{} }, "remove"},
		"the loader taken out": {func(m *kmmv1.Module, _, _ *corev1.Node) { m.Spec.ModuleLoader = nil }, "remove"},
		"the node relabelled":  {func(_ *kmmv1.Module, n, _ *corev1.Node) { n.Labels = nil }, "remove"},
		"the selector moved to another node": {
			func(m *kmmv1.Module, _, other *corev1.Node) {
				m.Spec.Selector["x"], other.Labels = "1", m.Spec.Selector
			}, "remove",
		},
		"the selector matches no node": {func(m *kmmv1.Module, _, _ *corev1.Node) { m.Spec.Selector["x"] = "1" }, "keep Failed"},
		"an invalid spec that selects another node": {
			func(m *kmmv1.Module, _, other *corev1.Node) {
				m.Spec.Selector["a b"], other.Labels = "1", m.Spec.Selector
			}, "keep Failed",
		},
		"a name too long for a label": {func(m *kmmv1.Module, _, _ *corev1.Node) { m.Name = strings.Repeat("n", 40) }, "keep Failed"},
		"an unreadable upgrade": {
			func(m *kmmv1.Module, _, _ *corev1.Node) {
				m.Annotations = map[string]string{wire.ModuleUpgradeAnnotation: `{"maxUnavailable":"many"}`}
			}, "keep Failed",
		},
		"an unknown variable": {
			func(m *kmmv1.Module, _, _ *corev1.Node) {
				m.Spec.ModuleLoader.Container.KernelMappings[0].ContainerImage = "x:$TYPO"
			}, "keep Failed",
		},
		"no mapping":            {func(_ *kmmv1.Module, n, _ *corev1.Node) { n.Status.NodeInfo.KernelVersion = "7.0.0" }, "keep Unmapped"},
		"no kernel reported":    {func(_ *kmmv1.Module, n, _ *corev1.Node) { n.Status.NodeInfo.KernelVersion = "" }, "keep Progressing"},
		"the version's label":   {versioned("2"), "load nic:6.1.0"},
		"another version label": {versioned("1"), "keep Progressing"},
		"no version label":      {versioned(""), "remove"},
	} {
		t.Run(name, func(t *testing.T) {
			module, nodes := newModule(), []corev1.Node{newNode(map[string]string{"nic": "yes"}), newNode(nil)}
			record := &spokev1.NodeModuleStatus{Working: config("nic:1"), Selector: newModule().Spec.Selector}
			test.change(module, &nodes[0], &nodes[1])
			goal := newIntent(module, nodes).goalFor(&nodes[0], record)
			got := "keep " + string(goal.state)
			if goal.load != nil {
				got = "load " + goal.load.Image
			} else if goal.remove {
				got = "remove"
			}
			NewWithT(t).Expect(got).To(Equal(test.want))
		})
	}
}

func TestDerivedNamesAreValidAndDistinct(t *testing.T) {
	g, long := NewWithT(t), strings.Repeat("n.", 126)
	seen := map[string]bool{}
	for _, pair := range [][2]string{{"a-b", "c"}, {"a", "b-c"}, {"a.b", "c"}, {"a", long + "1"}, {"a", long + "2"}} {
		record := newRecord(&kmmv1.Module{ObjectMeta: metav1.ObjectMeta{Name: pair[0]}}, pair[1])
		record.UID = "0123-4567"
		g.Expect(validation.IsDNS1123Subdomain(workerName(record))).To(BeEmpty())
		g.Expect(seen).NotTo(HaveKey(record.Name))
		seen[record.Name] = true
	}
}
