package delivery_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/test/puppet"
)

type spec = kmmhubv1.ManagedClusterModuleSpec

func container(s *spec) *kmmv1.LoaderContainer { return &s.ModuleSpec.ModuleLoader.Container }
func mapping(s *spec) *kmmv1.KernelMapping     { return &container(s).KernelMappings[0] }

func labOverride(patch string) func(*spec) {
	return func(s *spec) {
		s.Overrides = []hubv1.Override{{
			ClusterSelector: metav1.LabelSelector{MatchLabels: map[string]string{"site": "lab"}}, Patch: runtime.RawExtension{Raw: []byte(patch)},
		}}
	}
}

func (s *scene) override(patch string) { s.edit(labOverride(patch)) }

var _ = DescribeTable("the API server refuses, and names the field",
	func(change func(*spec), message string) {
		module := (&puppet.Group{Name: "none"}).Module("bad")
		change(&module.Spec)
		Expect(hub.Create(ctx, module, client.DryRunAll)).To(MatchError(MatchRegexp(message)))
	},
	Entry("no image", func(s *spec) { mapping(s).ContainerImage = "" }, `kernelMappings.*needs a containerImage`),
	Entry("an image without a tag", func(s *spec) { mapping(s).ContainerImage = "driver" }, `kernelMappings\[0\].containerImage.*tag or a digest`),
	Entry("literal and regexp", func(s *spec) { mapping(s).Literal = "6.1.0" }, `kernelMappings\[0\].*exactly one of literal and regexp`),
	Entry("neither", func(s *spec) { mapping(s).Regexp = "" }, `exactly one of literal and regexp`),
	Entry("a regexp that does not compile", func(s *spec) { mapping(s).Regexp = "^6.(" }, `kernelMappings\[0\].regexp.*missing closing \)`),
	Entry("a name too long for the node label", func(s *spec) { s.SpokeNamespace = strings.Repeat("n", 38) }, `spokeNamespace.*at most 40 characters`),
	Entry("no targeting", func(s *spec) { s.Selector = nil }, `set selector, clusterSelector or placementRef`),
	Entry("no module name", func(s *spec) { container(s).Modprobe.ModuleName = "" }, `modprobe.*either moduleName`),
	Entry("a loading order that starts elsewhere", func(s *spec) { container(s).Modprobe.ModulesLoadingOrder = []string{"a", "b"} }, `modulesLoadingOrder.*start with moduleName`),
	Entry("a loading order that repeats", func(s *spec) { container(s).Modprobe.ModulesLoadingOrder = []string{"dummy", "dummy"} }, `modulesLoadingOrder.*repeat`),
	Entry("both in-tree fields", func(s *spec) {
		container(s).InTreeModuleToRemove, mapping(s).InTreeModulesToRemove = "a", []string{"b"}
	}, `inTreeModulesToRemove.*cannot be mixed`),
	Entry("a toleration without a key", func(s *spec) { s.ModuleSpec.Tolerations = []corev1.Toleration{{Value: "x"}} }, `tolerations\[0\].operator.*must be Exists`),
	Entry("no concurrency", func(s *spec) { s.Rollout = &hubv1.Rollout{MaxConcurrency: new(intstr.FromString("0%"))} }, `rollout.maxConcurrency`),
	Entry("a duration in days", func(s *spec) { s.Rollout = &hubv1.Rollout{MinSuccessTime: "2d"} }, `rollout.minSuccessTime`),
)

var _ = DescribeTable("what only the hub can tell stalls the object, and the previous revision stays in force",
	func(change func(*spec), message string) {
		s := newScene(1).converged()
		before, good := s.works(), s.module.Spec.DeepCopy()
		s.edit(change)
		Eventually(s.status).Should(And(beStalled("InvalidSpec", message), HaveField("NumberDegraded", int32(1)), HaveField("NumberRemoving", int32(0))))
		Expect(s.works()).To(Equal(before))

		s.edit(func(s *spec) { *s = *good })
		Eventually(s.status).Should(haveCondition(wire.ConditionReady, metav1.ConditionTrue))
		Expect(s.works()).To(Equal(before))
	},
	Entry("a selector that does not parse", func(s *spec) {
		s.ClusterSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "a", Operator: "Near"}}}
	}, "spec.clusterSelector"),
	Entry("a host path out of bounds", func(s *spec) {
		s.ModuleSpec.DevicePlugin = &kmmv1.Plugin{Container: kmmv1.PluginContainer{Image: "plugin:1"}, Volumes: []corev1.Volume{
			{Name: "etc", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/dev/../etc"}}},
		}}
	}, "devicePlugin.volumes[0].hostPath"),
	Entry("a schedule that is not cron", func(s *spec) {
		s.Rollout = &hubv1.Rollout{Window: &hubv1.Window{Schedule: "nightly", Duration: "1h"}}
	}, "spec.rollout.window.schedule"),
	Entry("an override with a misspelt field", labOverride(`{"moduleSpec":{"selectr":{}}}`), "spec.overrides[0]: unknown field spec.moduleSpec.selectr"),
	Entry("an override that breaks a rule of the schema", labOverride(`{"moduleSpec":{"moduleLoader":{"container":{"modprobe":{"moduleName":""}}}}}`), "either moduleName"),
	Entry("an override of the targeting", labOverride(`{"selector":{}}`), "spec.overrides[0].patch.selector: cannot be overridden"),
)
