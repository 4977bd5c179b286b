//go:build bench

package bench_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/sandbox"
	applier "muster.dev/muster/spoke/work"
	"muster.dev/muster/test/bench"
	"muster.dev/muster/test/harness"
)

const (
	stockAgent     = "stock-agent"
	objectsPerWork = 10
	// agentNamespace holds the works' ConfigMaps on the spoke.
	agentNamespace = "bench"
)

var agentPayload = strings.Repeat("x", 256)

var _ = Describe("agent:", Ordered, func() {
	var b agentBench
	BeforeAll(func(ctx context.Context) { b = startAgentBench(ctx) })

	It("1 work of 10 objects, to Available (median of 21)", func(ctx context.Context) {
		b.compare(ctx, func(agent string) bench.Sample {
			var times []time.Duration
			for i := range 21 {
				times = append(times, b.deliver(ctx, agent, i, 1))
				time.Sleep(200 * time.Millisecond) // for what follows Available
			}
			slices.Sort(times)
			return bench.Sample{bench.Seconds("time", times[len(times)/2])}
		})
	})

	It("200 works of 10 objects, to Available, and then 15 idle seconds", func(ctx context.Context) {
		b.compare(ctx, func(agent string) bench.Sample {
			servers := []*bench.Process{bench.Watch(b.fleet, "hub-apiserver"), bench.Watch(b.fleet, b.spoke.Name+"-apiserver")}
			var process *bench.Process
			if agent != "" {
				process = bench.Watch(b.fleet, agent)
			}
			requests := b.countRequests()
			sample := bench.Sample{bench.Seconds("time", b.deliver(ctx, agent, 0, 200))}
			// The costs include what follows Available: each work's backup, and then its record's inventory.
			Eventually(func() ([]workv1.AppliedManifestWork, error) {
				var records workv1.AppliedManifestWorkList
				err := b.spoke.List(ctx, &records)
				return records.Items, err
			}).WithPolling(time.Second).Should(HaveEach(HaveField("Status.AppliedResources", HaveLen(objectsPerWork))))
			sample = append(sample, bench.Count("spoke requests", requests()), bench.Seconds("API servers' CPU", servers[0].CPU()+servers[1].CPU()))
			if process != nil {
				sample = append(sample, bench.Seconds("agent CPU", process.CPU()))
			}
			requests = b.countRequests()
			time.Sleep(15 * time.Second)
			if sample = append(sample, bench.Count("idle requests", requests())); process != nil {
				sample = append(sample, bench.Bytes("peak memory", process.PeakMemory()), bench.Bytes("memory, less the program's file", process.OwnMemory()))
			}
			return sample
		})
	})

	It("drift repair, of 100 edits", func(ctx context.Context) {
		b.compare(ctx, func(agent string) bench.Sample {
			b.deliver(ctx, agent, 0, 10)
			// The stock agent repairs on a timer of four to six minutes, so it gets all of its edits at once.
			atOnce := 1
			if agent == stockAgent {
				atOnce = 10 * objectsPerWork
			}
			times := b.editEach(ctx, agent, 10, atOnce)
			slices.Sort(times)
			return bench.Sample{bench.Seconds("median", times[49]), bench.Seconds("p99", times[98])}
		})
	})
})

// agentBench runs one agent at a time, named by its component. With the empty name it plays the floor.
type agentBench struct {
	fleet *harness.Fleet
	spoke *harness.Cluster
}

func startAgentBench(ctx context.Context) agentBench {
	fleet := harness.Start(harness.Options{Spokes: 1, Idle: []string{"hub"}})
	b := agentBench{fleet, fleet.Spokes[0]}
	Expect(b.spoke.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: agentNamespace}})).To(Succeed())
	ports, err := fleet.Sandbox.FreePorts(1)
	Expect(err).NotTo(HaveOccurred())
	Expect(fleet.Sandbox.Add(sandbox.Component{Name: stockAgent, Command: []string{
		bench.OCM.Program("work"), "agent", "--kubeconfig=" + b.spoke.Kubeconfig(), "--namespace=default",
		fmt.Sprintf("--listen=127.0.0.1:%d", ports[0]), "--disable-leader-election", "--spoke-cluster-name=" + b.spoke.WorkNamespace(), "--agent-id=stock",
		"--workload-source-driver=kube", "--workload-source-config=" + fleet.Hub.Kubeconfig(),
		"--kube-api-qps=5000", "--kube-api-burst=10000", "--hub-kube-api-qps=5000", "--hub-kube-api-burst=10000", "--workload-agent-workers=32",
	}})).To(Succeed())
	fleet.Stop(b.spoke.Name)
	return b
}

func (b agentBench) compare(ctx context.Context, job func(agent string) bench.Sample) {
	stock := b.contender(ctx, "OCM, tuned", stockAgent, job)
	stock.Needs = bench.OCM
	bench.Compare(b.contender(ctx, "Muster", b.spoke.Name, job), b.contender(ctx, "floor", "", job), stock)
}

// contender gives the job a fresh agent that has shown itself ready by applying one work.
func (b agentBench) contender(ctx context.Context, name, agent string, job func(agent string) bench.Sample) bench.Contender {
	return bench.Contender{Name: name, Run: func() bench.Sample {
		defer b.clear(ctx)
		if agent != "" {
			b.fleet.Start(agent)
			defer b.fleet.Stop(agent)
		}
		b.deliver(ctx, agent, -1, 1)
		return job(agent)
	}}
}

func (b agentBench) countRequests() func() int {
	before := b.spoke.Requests()
	return func() int {
		return b.spoke.Requests().Since(before).Where(func(r harness.Request) bool {
			return r.Verb != "LIST" && slices.Contains([]string{"configmaps", "secrets", "appliedmanifestworks", "events"}, r.Resource) // the lists are ours
		}).Total()
	}
}

func (agentBench) each(count int, job func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(32)
	for i := range count {
		group.Go(func() error { return job(i) })
	}
	return group.Wait()
}

func agentObjectName(work, object int) string { return fmt.Sprintf("w%d-%d", work, object) }

func agentObject(name string) *coreapply.ConfigMapApplyConfiguration {
	return coreapply.ConfigMap(name, agentNamespace).WithData(map[string]string{"key": agentPayload})
}

// deliver creates works with consecutive numbers, and times them until a watch shows all of them Available.
func (b agentBench) deliver(ctx context.Context, agent string, first, count int) time.Duration {
	events := b.watch(ctx, b.fleet.Hub, &workv1.ManifestWorkList{}, b.spoke.WorkNamespace())
	defer events.Stop()
	var creating errgroup.Group
	defer func() { Expect(creating.Wait()).To(Succeed()) }()
	return bench.Time(func() {
		creating.Go(func() error { return b.each(count, func(i int) error { return b.create(ctx, agent, first+i) }) })
		waiting := map[string]bool{}
		for i := range count {
			waiting[fmt.Sprint("w", first+i)] = true
		}
		for len(waiting) > 0 {
			if work := b.next(events).(*workv1.ManifestWork); meta.IsStatusConditionTrue(work.Status.Conditions, workv1.WorkAvailable) {
				delete(waiting, work.Name)
			}
		}
	})
}

func (agentBench) watch(ctx context.Context, cluster *harness.Cluster, list client.ObjectList, namespace string) watch.Interface {
	Expect(cluster.List(ctx, list, client.InNamespace(namespace), client.Limit(1))).To(Succeed())
	// The server hangs up on a watcher that falls behind.
	events, err := watchtools.NewRetryWatcherWithContext(ctx, list.GetResourceVersion(), &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return cluster.Watch(ctx, list, &client.ListOptions{Namespace: namespace, Raw: &options})
		},
	})
	Expect(err).NotTo(HaveOccurred())
	return events
}

func (agentBench) next(events watch.Interface) runtime.Object {
	select {
	case event := <-events.ResultChan():
		Expect(event.Type).To(BeElementOf(watch.Added, watch.Modified))
		return event.Object
	case <-time.After(10 * time.Minute):
		Fail("nothing has happened for ten minutes")
		return nil
	}
}

func (b agentBench) create(ctx context.Context, agent string, number int) error {
	work := &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Namespace: b.spoke.WorkNamespace(), Name: fmt.Sprint("w", number)}}
	for i := range objectsPerWork {
		raw := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q,"namespace":%q},"data":{"key":%q}}`,
			agentObjectName(number, i), agentNamespace, agentPayload)
		work.Spec.Workload.Manifests = append(work.Spec.Workload.Manifests, workv1.Manifest{RawExtension: runtime.RawExtension{Raw: raw}})
	}
	if err := b.fleet.Hub.Create(ctx, work); err != nil || agent != "" {
		return err
	}
	return b.applyAsFloor(ctx, work, number)
}

// applyAsFloor makes the writes that the contract asks of an agent, and nothing else: the finalizer, the record,
// a server-side apply of each object, and both statuses.
func (b agentBench) applyAsFloor(ctx context.Context, work *workv1.ManifestWork, number int) error {
	finalizer := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"finalizers":[%q]}}`, workv1.ManifestWorkFinalizer))
	if err := b.fleet.Hub.Patch(ctx, work, finalizer); err != nil {
		return err
	}
	record := &workv1.AppliedManifestWork{ObjectMeta: metav1.ObjectMeta{Name: "floor-" + work.Name}, Spec: workv1.AppliedManifestWorkSpec{ManifestWorkName: work.Name}}
	if err := b.spoke.Create(ctx, record); err != nil {
		return err
	}
	if err := b.each(objectsPerWork, func(i int) error { return b.applyObject(ctx, agentObjectName(number, i)) }); err != nil {
		return err
	}
	for _, kind := range []string{workv1.WorkApplied, workv1.WorkAvailable} {
		meta.SetStatusCondition(&work.Status.Conditions, metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: kind, ObservedGeneration: 1})
	}
	for i := range int32(objectsPerWork) {
		id := workv1.ResourceIdentifier{Resource: "configmaps", Namespace: agentNamespace, Name: agentObjectName(number, int(i))}
		record.Status.AppliedResources = append(record.Status.AppliedResources, workv1.AppliedManifestResourceMeta{ResourceIdentifier: id, Version: "v1"})
		work.Status.ResourceStatus.Manifests = append(work.Status.ResourceStatus.Manifests, workv1.ManifestCondition{
			ResourceMeta: workv1.ManifestResourceMeta{Ordinal: i, Version: "v1", Kind: "ConfigMap", Resource: id.Resource, Namespace: id.Namespace, Name: id.Name},
			Conditions:   work.Status.Conditions,
		})
	}
	if err := b.spoke.Status().Update(ctx, record); err != nil {
		return err
	}
	return b.fleet.Hub.Status().Update(ctx, work)
}

func (b agentBench) applyObject(ctx context.Context, name string) error {
	return b.spoke.Apply(ctx, agentObject(name), client.FieldOwner("floor"), client.ForceOwnership)
}

// editEach edits each object of the first works, some at a time, and times it until a watch shows it repaired.
func (b agentBench) editEach(ctx context.Context, agent string, works, atOnce int) (times []time.Duration) {
	events := b.watch(ctx, b.spoke, &corev1.ConfigMapList{}, agentNamespace)
	defer events.Stop()
	editedAt := map[string]time.Time{}
	for i := range works * objectsPerWork {
		edited := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: agentNamespace, Name: agentObjectName(i%works, i/works)}}
		editedAt[edited.Name] = time.Now()
		Expect(b.spoke.Patch(ctx, edited, client.RawPatch(types.MergePatchType, []byte(`{"data":{"key":"drift"}}`)))).To(Succeed())
		if agent == "" {
			Expect(b.applyObject(ctx, edited.Name)).To(Succeed())
		}
		for (i+1)%atOnce == 0 && len(editedAt) > 0 {
			seen := b.next(events).(*corev1.ConfigMap)
			if at, waiting := editedAt[seen.Name]; waiting && seen.Data["key"] == agentPayload {
				times = append(times, time.Since(at))
				delete(editedAt, seen.Name)
			}
		}
	}
	return times
}

// clear removes all that a run has left, with its agent stopped.
func (b agentBench) clear(ctx context.Context) {
	for cluster, kind := range map[*harness.Cluster]string{b.fleet.Hub: "ManifestWorkList", b.spoke: "AppliedManifestWorkList"} {
		list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: workv1.GroupVersion.String(), Kind: kind}}
		Expect(cluster.List(ctx, list)).To(Succeed())
		Expect(b.each(len(list.Items), func(i int) error {
			if err := cluster.Patch(ctx, &list.Items[i], client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))); err != nil {
				return err
			}
			return cluster.Delete(ctx, &list.Items[i])
		})).To(Succeed())
	}
	Expect(b.spoke.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(agentNamespace))).To(Succeed())
	Expect(b.spoke.DeleteAllOf(ctx, &corev1.Secret{}, client.InNamespace(wire.SystemNamespace), client.MatchingFields{"type": string(applier.BackupType)})).To(Succeed())
}
