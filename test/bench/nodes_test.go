//go:build bench

package bench_test

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/internal/sandbox/kubelet"
	"muster.dev/muster/test/bench"
	"muster.dev/muster/test/harness"
)

// The floor writes what the policy does, record included.
const (
	nodeLabel = "example.com/network"
	nodePatch = `{"metadata":{"labels":{"example.com/network":"fast"},"annotations":{"muster.dev/owned":` +
		`"{\"owners\":{\"NodePolicy/fast\":[\"label example.com/network\",\"taint example.com/network:PreferNoSchedule\"]}}"}},` +
		`"spec":{"taints":[{"key":"example.com/network","effect":"PreferNoSchedule"}]}}`
	nodeUnpatch = `{"metadata":{"labels":{"example.com/network":null},"annotations":null},"spec":{"taints":null}}`
)

// nodeBench is one spoke's nodes. Their stand-in kubelet is stopped: only the agent and the benchmark watch them.
type nodeBench struct {
	fleet *harness.Fleet
	spoke *harness.Cluster
	count int
}

var _ = DescribeTable("nodes:", func(ctx context.Context, count int) {
	fleet := harness.Start(harness.Options{Spokes: 1, Idle: []string{"spoke-1-nodes"}})
	b := nodeBench{fleet: fleet, spoke: fleet.Spokes[0], count: count}
	b.each(func(name string) error { return b.spoke.Create(ctx, kubelet.NewNode(name)) })
	bench.Compare(
		bench.Contender{Name: "Muster", Run: func() bench.Sample { return b.muster(ctx) }},
		bench.Contender{Name: "floor", Run: func() bench.Sample { return b.floor(ctx) }},
	)
},
	Entry("a policy on 100", 100),
	Entry("a policy on 5,000", 5000),
)

func (b nodeBench) muster(ctx context.Context) bench.Sample {
	b.visitAll(ctx)

	policy := &spokev1.NodePolicy{ObjectMeta: metav1.ObjectMeta{Name: "fast"}, Spec: spokev1.NodePolicySpec{
		Labels: spokev1.Labels{nodeLabel: "fast"},
		Taints: []spokev1.Taint{{Key: nodeLabel, Effect: corev1.TaintEffectPreferNoSchedule}},
	}}
	agent := bench.Watch(b.fleet, b.spoke.Name)
	sample := b.labelled(ctx, nodeLabel, func() { Expect(b.spoke.Create(ctx, policy)).To(Succeed()) })
	b.awaitReport(ctx, policy)
	sample = append(sample, bench.Seconds("agent CPU", agent.CPU()), bench.Bytes("agent peak memory", agent.PeakMemory()))

	agent, before := bench.Watch(b.fleet, b.spoke.Name), b.spoke.Requests()
	heartbeat := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","lastHeartbeatTime":%q}]}}`, time.Now().Format(time.RFC3339))
	b.each(func(name string) error {
		return b.spoke.Status().Patch(ctx, nodeMetadata(name), client.RawPatch(types.StrategicMergePatchType, heartbeat))
	})
	sample = append(sample,
		bench.Seconds("a status update from each kubelet: agent CPU", agent.CPU()),
		bench.Count("a status update from each kubelet: node writes", b.nodeWrites(before)))

	before = b.spoke.Requests()
	b.fleet.Stop(b.spoke.Name)
	b.fleet.Start(b.spoke.Name)
	b.visitAll(ctx)
	sample = append(sample, bench.Count("a restart: node writes", b.nodeWrites(before)))

	b.withdraw(ctx, policy)
	return sample
}

func (b nodeBench) floor(ctx context.Context) bench.Sample {
	b.fleet.Stop(b.spoke.Name)
	defer b.fleet.Start(b.spoke.Name)
	patchAll := func(patch string) {
		b.each(func(name string) error {
			return b.spoke.Patch(ctx, nodeMetadata(name), client.RawPatch(types.MergePatchType, []byte(patch)))
		})
	}
	defer patchAll(nodeUnpatch)
	return b.labelled(ctx, nodeLabel, func() { patchAll(nodePatch) })
}

// labelled measures a job until a watch has seen the label on every node.
func (b nodeBench) labelled(ctx context.Context, label string, job func()) bench.Sample {
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}}
	Expect(b.spoke.List(ctx, list, client.Limit(1))).To(Succeed())
	done := make(chan error, 1)
	go func() { done <- b.awaitLabels(ctx, list, label) }()
	before := b.spoke.Requests()
	elapsed := bench.Time(func() {
		job()
		Expect(<-done).To(Succeed())
	})
	return bench.Sample{bench.Seconds("time", elapsed), bench.Count("node writes", b.nodeWrites(before))}
}

// awaitLabels resumes its watch at once: the API server ends one that falls behind a burst, and client-go's
// RetryWatcher would add a second to the time.
func (b nodeBench) awaitLabels(ctx context.Context, from *metav1.PartialObjectMetadataList, label string) error {
	seen, version := map[string]bool{}, from.ResourceVersion
	for len(seen) < b.count {
		watcher, err := b.spoke.Watch(ctx, from, client.HasLabels{label}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: version}})
		if err != nil {
			return err
		}
		for event := range watcher.ResultChan() {
			node, isNode := event.Object.(client.Object)
			if !isNode {
				err = apierrors.FromObject(event.Object)
				break
			}
			if seen[node.GetName()], version = true, node.GetResourceVersion(); len(seen) == b.count {
				break
			}
		}
		watcher.Stop()
		if err != nil {
			return err
		}
	}
	return nil
}

func (b nodeBench) nodeWrites(since harness.Requests) int {
	return b.spoke.Requests().Since(since).Where(func(r harness.Request) bool {
		return r.Writes() && r.Resource == "nodes" && r.Subresource == ""
	}).Total()
}

// visitAll returns when the agent has looked at every node, which it must to report on a policy.
func (b nodeBench) visitAll(ctx context.Context) {
	empty := &spokev1.NodePolicy{ObjectMeta: metav1.ObjectMeta{Name: "empty"}}
	Eventually(b.spoke.Create).WithArguments(ctx, empty).Should(Succeed())
	b.awaitReport(ctx, empty)
	b.withdraw(ctx, empty)
}

func (b nodeBench) awaitReport(ctx context.Context, policy *spokev1.NodePolicy) {
	Eventually(func() (int32, error) {
		err := b.spoke.Get(ctx, client.ObjectKeyFromObject(policy), policy)
		return policy.Status.Nodes[spokev1.NodesReady], err
	}, 5*time.Minute).Should(BeEquivalentTo(b.count))
}

func (b nodeBench) withdraw(ctx context.Context, policy *spokev1.NodePolicy) {
	Expect(b.spoke.Delete(ctx, policy)).To(Succeed())
	Eventually(b.spoke.Get, 5*time.Minute).WithArguments(ctx, client.ObjectKeyFromObject(policy), policy).ShouldNot(Succeed())
}

func (b nodeBench) each(write func(node string) error) {
	var group errgroup.Group
	group.SetLimit(32)
	for i := range b.count {
		group.Go(func() error { return write(fmt.Sprintf("node-%d", i)) })
	}
	Expect(group.Wait()).To(Succeed())
}

func nodeMetadata(name string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, ObjectMeta: metav1.ObjectMeta{Name: name}}
}
