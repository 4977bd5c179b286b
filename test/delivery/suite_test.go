// The specs here play the agents themselves, and own the hub's clock. test/plugin has real agents.
package delivery_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	testingclock "k8s.io/utils/clock/testing"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
	"muster.dev/muster/api/wire"
	musterhub "muster.dev/muster/hub"
	"muster.dev/muster/test/harness"
	"muster.dev/muster/test/puppet"
)

var (
	ctx        = context.Background()
	fleet      *harness.Fleet
	hub        *harness.Cluster
	controller *harness.InProcess
	clock      = testingclock.NewFakeClock(time.Now())
	groups     int
)

func TestDelivery(t *testing.T) { harness.Run(t, "delivery") }

var _ = BeforeSuite(func() {
	fleet = harness.Start(harness.Options{Idle: []string{"hub"}})
	hub = fleet.Hub
	controller = fleet.RunManager(hub, func(ctx context.Context, config *rest.Config, common manager.Options) (manager.Manager, error) {
		options := musterhub.DefaultOptions()
		options.Clock = clock
		config = rest.CopyConfig(config)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return link{next} })
		return options.NewManager(ctx, config, common)
	})
})

// scene is a module and the clusters that it selects, which no other spec shares.
type scene struct {
	*puppet.Group
	module *kmmhubv1.ManagedClusterModule
}

func newScene(clusters int) *scene {
	GinkgoHelper()
	groups++
	group := puppet.Add(ctx, hub, fmt.Sprintf("g%d", groups), clusters)
	return &scene{Group: group, module: group.Module(group.Name)}
}

// another is a further module for the same clusters.
func (s *scene) another(suffix string) *scene {
	return &scene{Group: s.Group, module: s.Module(s.Name + "-" + suffix)}
}

func (s *scene) create() *scene {
	GinkgoHelper()
	Expect(hub.Create(ctx, s.module)).To(Succeed())
	return s
}

// converged creates the module, and has every cluster report it ready.
func (s *scene) converged() *scene {
	GinkgoHelper()
	s.create().succeed("v1", s.Clusters...)
	Eventually(s.status).Should(haveCondition(wire.ConditionReady, metav1.ConditionTrue))
	return s
}

func (s *scene) edit(change func(*kmmhubv1.ManagedClusterModuleSpec)) {
	GinkgoHelper()
	patch := client.MergeFrom(s.module.DeepCopy())
	change(&s.module.Spec)
	Expect(hub.Patch(ctx, s.module, patch)).To(Succeed())
}

func (s *scene) ship(version string, rollout *hubv1.Rollout) {
	GinkgoHelper()
	s.edit(func(spec *kmmhubv1.ManagedClusterModuleSpec) {
		spec.ModuleSpec.ModuleLoader.Container.KernelMappings[0].ContainerImage = kmmv1.ModuleImage("registry.example/driver:" + version)
		spec.Rollout = rollout
	})
}

// status fails until the hub has reported on the latest generation.
func (s *scene) status() (hubv1.FleetStatus, error) {
	live := &kmmhubv1.ManagedClusterModule{}
	if err := hub.Get(ctx, client.ObjectKeyFromObject(s.module), live); err != nil {
		return hubv1.FleetStatus{}, err
	}
	if live.Status.ObservedGeneration != live.Generation {
		return live.Status, fmt.Errorf("generation %d is not observed yet", live.Generation)
	}
	return live.Status, nil
}

func (s *scene) counts() (hubv1.Counts, error) {
	status, err := s.status()
	return status.Counts, err
}

// works are by namespace.
func (s *scene) works() map[string]*workv1.ManifestWork {
	GinkgoHelper()
	list := &workv1.ManifestWorkList{}
	Expect(hub.List(ctx, list, client.MatchingLabels{wire.NameLabel: s.module.Name})).To(Succeed())
	works := map[string]*workv1.ManifestWork{}
	for i := range list.Items {
		works[list.Items[i].Namespace] = &list.Items[i]
	}
	return works
}

var versionInImage = regexp.MustCompile(`driver:(\w+)`)

func versionOf(work *workv1.ManifestWork) string {
	return string(versionInImage.FindSubmatch(work.Spec.Workload.Manifests[0].Raw)[1])
}

// versions lists what each cluster's work holds, with "-" for no work.
func (s *scene) versions() []string {
	works := s.works()
	versions := make([]string, len(s.Clusters))
	for i, cluster := range s.Clusters {
		if versions[i] = "-"; works[cluster] != nil {
			versions[i] = versionOf(works[cluster])
		}
	}
	return versions
}

// report waits for the clusters to get a version, and answers for them.
func (s *scene) report(version string, ready metav1.ConditionStatus, message string, clusters ...string) {
	GinkgoHelper()
	var works map[string]*workv1.ManifestWork
	Eventually(func(g Gomega) {
		works = s.works()
		for _, cluster := range clusters {
			g.Expect(works[cluster]).NotTo(BeNil(), cluster)
			g.Expect(versionOf(works[cluster])).To(Equal(version), cluster)
		}
	}).Should(Succeed())
	Expect(puppet.Each(clusters, func(cluster string) error { return s.Report(ctx, works[cluster], ready, message) })).To(Succeed())
}

func (s *scene) succeed(version string, clusters ...string) {
	GinkgoHelper()
	s.report(version, metav1.ConditionTrue, "", clusters...)
}

// silence has clusters send a last heartbeat, and waits until the hub counts them offline.
func (s *scene) silence(clusters ...string) {
	GinkgoHelper()
	for _, cluster := range clusters {
		Expect(s.Beat(ctx, cluster, time.Second, puppet.Running(puppet.Kernel))).To(Succeed())
	}
	Eventually(ticking(s.counts)).Should(HaveField("NumberOffline", BeEquivalentTo(len(clusters))))
}

func (s *scene) revive(cluster string) {
	GinkgoHelper()
	Expect(s.Beat(ctx, cluster, puppet.Forever, puppet.Running(puppet.Kernel))).To(Succeed())
}

func (s *scene) unlabel(clusters ...string) {
	GinkgoHelper()
	Expect(puppet.Each(clusters, func(cluster string) error { return s.Label(ctx, cluster, puppet.GroupLabel, nil) })).To(Succeed())
}

func (s *scene) reference() string { return "mcm/" + s.module.Name }

// ticking lets a second pass at each poll.
func ticking[T any](poll func() (T, error)) func() (T, error) {
	return func() (T, error) {
		clock.Step(time.Second)
		return poll()
	}
}

// drain returns once the hub has dealt with all that came before: it delivers and removes a marker.
func drain() {
	GinkgoHelper()
	marker := newScene(1).converged()
	Expect(hub.Delete(ctx, marker.module)).To(Succeed())
	Eventually(marker.works).Should(BeEmpty())
}

func restartHub() {
	GinkgoHelper()
	controller.Stop()
	controller.Start()
	drain()
}

func haveCondition(conditionType string, status metav1.ConditionStatus, more ...types.GomegaMatcher) types.GomegaMatcher {
	return WithTransform(func(s hubv1.FleetStatus) *metav1.Condition {
		return meta.FindStatusCondition(s.Conditions, conditionType)
	},
		And(append([]types.GomegaMatcher{Not(BeNil()), HaveField("Status", status)}, more...)...))
}

func beStalled(reason, message string) types.GomegaMatcher {
	return haveCondition(wire.ConditionStalled, metav1.ConditionTrue, HaveField("Reason", reason), HaveField("Message", ContainSubstring(message)))
}

func haveProblem(state hubv1.State, reason string, count int, message string) types.GomegaMatcher {
	return HaveField("Problems", ContainElement(And(HaveField("State", state), HaveField("Reason", reason),
		HaveField("Count", BeEquivalentTo(count)), HaveField("Message", ContainSubstring(message)))))
}

// metric reads the gauge that has all of these label values.
func metric(name string, values ...string) (float64, error) {
	families, err := metrics.Registry.Gather()
	for _, family := range families {
		for _, series := range family.GetMetric() {
			labels := sets.New[string]()
			for _, label := range series.GetLabel() {
				labels.Insert(label.GetValue())
			}
			if family.GetName() == name && labels.HasAll(values...) {
				return series.GetGauge().GetValue(), nil
			}
		}
	}
	return 0, errors.Join(err, fmt.Errorf("no %s%q", name, values))
}
