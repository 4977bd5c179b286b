// Package puppet makes clusters that exist only on the hub, so that a test can play their agents: by the
// thousand, or with exactly the timing that it wants.
package puppet

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/kind"
)

// Kernel is what clusters run unless they are told otherwise.
const Kernel = "6.1.0-18-amd64"

// GroupLabel holds the name of a cluster's group.
const GroupLabel = "group"

// Forever is a heartbeat that outlasts any test, whatever its clock does.
const Forever = 10 * 365 * 24 * time.Hour

// WorkAPI is that of ManifestWorks.
var WorkAPI = schema.GroupVersion(workv1.GroupVersion)

// Group is a set of clusters named after it.
type Group struct {
	Hub      client.Client
	Name     string
	Clusters []string
}

// Add creates a group of accepted clusters, each with an agent that is online.
func Add(ctx context.Context, hub client.Client, name string, size int) *Group {
	GinkgoHelper()
	g := &Group{Hub: hub, Name: name}
	for i := range size {
		g.Clusters = append(g.Clusters, fmt.Sprintf("%s-%0*d", name, len(fmt.Sprint(size)), i+1))
	}
	Expect(Each(g.Clusters, func(cluster string) error {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: cluster, Labels: map[string]string{wire.ClusterLabel: cluster}}}
		if err := hub.Create(ctx, namespace); err != nil {
			return err
		}
		if err := hub.Create(ctx, &clusterv1.ManagedCluster{
			ObjectMeta: metav1.ObjectMeta{Name: cluster, Labels: map[string]string{GroupLabel: name}},
			Spec:       clusterv1.ManagedClusterSpec{HubAcceptsClient: true},
		}); err != nil {
			return err
		}
		return hub.Create(ctx, lease(cluster, Forever, Running(Kernel)))
	})).To(Succeed())
	return g
}

// Each calls do for 32 items at a time.
func Each[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(32)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}

// Running is the report of a cluster with these kernels.
func Running(kernels ...string) (report wire.Report) {
	for _, release := range kernels {
		report.Kernels = append(report.Kernels, wire.Kernel{Release: release, Architecture: "amd64"})
	}
	return report
}

// Pulse returns a function that renews a cluster's Lease with the one request that an agent makes for it.
func (g *Group) Pulse(cluster string, lasts time.Duration) func(context.Context) error {
	var version string
	return func(ctx context.Context) (err error) {
		next := lease(cluster, lasts, Running(Kernel))
		if next.ResourceVersion = version; version == "" {
			err = g.Hub.Patch(ctx, next, client.Merge)
		} else {
			err = g.Hub.Update(ctx, next)
		}
		if version = next.ResourceVersion; err != nil {
			version = ""
		}
		return err
	}
}

func lease(cluster string, lasts time.Duration, report wire.Report) *coordinationv1.Lease {
	encoded, _ := json.Marshal(report)
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster, Name: wire.AgentName, Annotations: map[string]string{wire.ReportAnnotation: string(encoded)}},
		Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(lasts.Seconds()))},
	}
}

// Beat sends a heartbeat that lasts as long as it says.
func (g *Group) Beat(ctx context.Context, cluster string, lasts time.Duration, report wire.Report) error {
	return g.Hub.Patch(ctx, lease(cluster, lasts, report), client.Merge)
}

// Label sets a cluster's label, or removes it if the value is nil.
func (g *Group) Label(ctx context.Context, cluster, key string, value any) error {
	return Patch(ctx, g.Hub, &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: cluster}},
		map[string]any{"metadata": map[string]any{"labels": map[string]any{key: value}}})
}

// Patch sends a merge patch.
func Patch(ctx context.Context, c client.Client, object client.Object, patch any) error {
	encoded, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return c.Patch(ctx, object, client.RawPatch(types.MergePatchType, encoded))
}

// Module is a module for the group, mapped for Kernel.
func (g *Group) Module(name string) *kmmhubv1.ManagedClusterModule {
	return &kmmhubv1.ManagedClusterModule{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: kmmhubv1.ManagedClusterModuleSpec{
			Selector: map[string]string{GroupLabel: g.Name}, SpokeNamespace: "drivers",
			ModuleSpec: kmmv1.ModuleSpec{
				Selector: map[string]string{},
				ModuleLoader: &kmmv1.ModuleLoader{Container: kmmv1.LoaderContainer{
					Modprobe:       kmmv1.Modprobe{ModuleName: "dummy"},
					KernelMappings: []kmmv1.KernelMapping{{Regexp: `^6\.`, ContainerImage: "registry.example/driver:v1"}},
				}},
			},
		},
	}
}

// Report writes the status of an agent that has applied a generation of a work, and finds it ready or not.
func (g *Group) Report(ctx context.Context, work client.Object, ready metav1.ConditionStatus, message string) error {
	var status workv1.ManifestWorkStatus
	for _, conditionType := range []string{workv1.WorkApplied, workv1.WorkAvailable} {
		status.Conditions = append(status.Conditions, metav1.Condition{
			Type: conditionType, Status: metav1.ConditionTrue, Reason: "Played", ObservedGeneration: work.GetGeneration(), LastTransitionTime: metav1.Now(),
		})
	}
	manifest := workv1.ManifestCondition{Conditions: []metav1.Condition{}}
	for name, value := range map[string]string{
		kind.FeedbackGeneration: "1", kind.FeedbackObservedGeneration: "1", kind.FeedbackReady: string(ready),
		kind.FeedbackMessage: message, kind.FeedbackNodesPrefix + wire.NodesTargeted: "3",
	} {
		manifest.StatusFeedbacks.Values = append(manifest.StatusFeedbacks.Values,
			workv1.FeedbackValue{Name: name, Value: workv1.FieldValue{Type: workv1.String, String: &value}})
	}
	status.ResourceStatus.Manifests = []workv1.ManifestCondition{manifest}
	patch, err := json.Marshal(map[string]any{"status": status})
	if err != nil {
		return err
	}
	target := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: work.GetNamespace(), Name: work.GetName()}}
	target.SetGroupVersionKind(WorkAPI.WithKind("ManifestWork"))
	return g.Hub.Status().Patch(ctx, target, client.RawPatch(types.MergePatchType, patch))
}
