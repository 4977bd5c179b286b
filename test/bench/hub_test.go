//go:build bench

package bench_test

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/test/bench"
	"muster.dev/muster/test/harness"
	"muster.dev/muster/test/puppet"
)

var _ = DescribeTable("hub: one module to", func(ctx SpecContext, clusters int) {
	b := startHubBench(ctx, clusters, func(g *puppet.Group, name string) client.Object { return g.Module(name) })
	bench.Compare(append(b.contenders(ctx),
		bench.Contender{Name: "KMM-hub", Needs: bench.KMM, Run: func() bench.Sample { return b.run(ctx, b.kmmHub(ctx)) }},
	)...)
}, Entry("100 works", 100), Entry("1,000 works", 1000))

var _ = It("hub: one ConfigMap to 1,000 works", func(ctx SpecContext) {
	bench.Compare(startHubBench(ctx, 1000, func(g *puppet.Group, name string) client.Object {
		resource := &hubv1.ManagedResource{ObjectMeta: metav1.ObjectMeta{Name: name}}
		resource.Spec.ClusterSelector = &metav1.LabelSelector{MatchLabels: map[string]string{puppet.GroupLabel: g.Name}}
		resource.Spec.Manifests = []hubv1.Manifest{{Raw: fmt.Appendf(nil,
			`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"namespace":"default","name":"site"},"data":{"text":"%0256d"}}`, 0)}}
		return resource
	}).contenders(ctx)...)
})

type hubBench struct {
	*puppet.Group
	fleet *harness.Fleet
	// subject makes Muster's object, and work is what Muster writes for it, which the floor and OCM write too.
	subject func(name string) client.Object
	work    *workv1.ManifestWork
}

func (b *hubBench) contenders(ctx context.Context) []bench.Contender {
	return []bench.Contender{
		{Name: "Muster", Run: func() bench.Sample { return b.run(ctx, b.muster(ctx)) }},
		{Name: "floor", Run: func() bench.Sample { return b.floor(ctx) }},
		{Name: "OCM, tuned", Needs: bench.OCM, Run: func() bench.Sample { return b.run(ctx, b.replicaSet(ctx)) }},
	}
}

// hubContender is a hub controller, and how to ask things of it.
type hubContender struct {
	component string
	// object makes one that selects the whole group.
	object func(name string) client.Object
	// deselect drops the group's last cluster, and reselect undoes that.
	deselect, reselect func()
}

func startHubBench(ctx context.Context, clusters int, subject func(*puppet.Group, string) client.Object) *hubBench {
	fleet := harness.Start(harness.Options{})
	b := &hubBench{fleet: fleet, Group: puppet.Add(ctx, fleet.Hub, "c", clusters), work: &workv1.ManifestWork{}}
	b.subject = func(name string) client.Object { return subject(b.Group, name) }
	sample := b.subject("sample")
	b.awaitWorks(ctx, watch.Added, clusters, func() { Expect(b.Hub.Create(ctx, sample)).To(Succeed()) })
	Expect(b.Hub.Get(ctx, client.ObjectKeyFromObject(&b.works(ctx).Items[0]), b.work)).To(Succeed())
	fleet.Stop("hub")
	b.clear(ctx, sample)
	return b
}

func (b *hubBench) muster(ctx context.Context) hubContender {
	label := func(value any) func() {
		return func() { Expect(b.Label(ctx, b.Clusters[len(b.Clusters)-1], puppet.GroupLabel, value)).To(Succeed()) }
	}
	return hubContender{component: "hub", object: b.subject, deselect: label(nil), reselect: label(b.Name)}
}

// run gives a fresh controller the whole job: fan out, take 100 status updates, and drop one cluster.
func (b *hubBench) run(ctx context.Context, c hubContender) bench.Sample {
	b.fleet.Start(c.component)
	process := bench.Watch(b.fleet, c.component)
	cpu := func(job func()) time.Duration {
		awaitIdle(process)
		before := process.CPU()
		job()
		awaitIdle(process)
		return process.CPU() - before
	}

	object := c.object("driver")
	var elapsed time.Duration
	fanOut := cpu(func() {
		elapsed = b.awaitWorks(ctx, watch.Added, len(b.Clusters), func() { Expect(b.Hub.Create(ctx, object)).To(Succeed()) })
	})
	works := b.works(ctx).Items
	updates := cpu(func() {
		pace := time.NewTicker(100 * time.Millisecond)
		defer pace.Stop()
		for i := range 100 {
			<-pace.C
			Expect(b.Report(ctx, &works[i], metav1.ConditionTrue, "")).To(Succeed())
		}
	})
	deselection := cpu(func() { b.awaitWorks(ctx, watch.Deleted, 1, c.deselect) })
	sample := bench.Sample{
		bench.Seconds("time", elapsed), bench.Seconds("CPU for that", fanOut), bench.Seconds("CPU for 100 status updates", updates),
		bench.Seconds("CPU to deselect one cluster", deselection), bench.Bytes("peak memory", process.PeakMemory()),
		bench.Bytes("memory, less the program's file", process.OwnMemory()),
	}
	b.fleet.Stop(c.component)
	c.reselect()
	b.clear(ctx, object)
	return sample
}

// floor is a plain client that creates the same works, 32 at a time.
func (b *hubBench) floor(ctx context.Context) bench.Sample {
	defer b.clear(ctx)
	time.Sleep(2 * time.Second) // as the others get, for the server to settle
	return bench.Sample{bench.Seconds("time", b.awaitWorks(ctx, watch.Added, len(b.Clusters), func() {
		Expect(puppet.Each(b.Clusters, func(cluster string) error {
			meta := metav1.ObjectMeta{Namespace: cluster, Name: "driver", Labels: b.work.Labels, Annotations: b.work.Annotations}
			return b.Hub.Create(ctx, (&workv1.ManifestWork{ObjectMeta: meta, Spec: b.work.Spec}).DeepCopy())
		})).To(Succeed())
	}))}
}

// awaitIdle returns after a second and a half in which a process has used under 3% of a core.
func awaitIdle(process *bench.Process) {
	for {
		before := process.CPU()
		time.Sleep(1500 * time.Millisecond)
		if process.CPU()-before < 45*time.Millisecond {
			return
		}
	}
}

func workMetadata() *metav1.PartialObjectMetadataList {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(puppet.WorkAPI.WithKind("ManifestWorkList"))
	return list
}

func (b *hubBench) works(ctx context.Context) *metav1.PartialObjectMetadataList {
	list := workMetadata()
	Expect(b.Hub.List(ctx, list)).To(Succeed())
	return list
}

// awaitWorks times from the start of a job until a watch has shown so many events of one type.
func (b *hubBench) awaitWorks(ctx context.Context, event watch.EventType, n int, job func()) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	version, done := b.works(ctx).ResourceVersion, make(chan error, 1)
	// The server ends a watch that falls behind in a burst.
	follow := func() error {
		events, err := b.fleet.Hub.Watch(ctx, workMetadata(), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: version}})
		if err != nil {
			return err
		}
		defer events.Stop()
		for seen := range events.ResultChan() {
			work, ok := seen.Object.(client.Object)
			if !ok {
				return fmt.Errorf("watching works: %v", seen.Object)
			}
			if version = work.GetResourceVersion(); seen.Type == event {
				if n--; n == 0 {
					break
				}
			}
		}
		return nil
	}
	go func() {
		var err error
		for n > 0 && err == nil {
			err = follow()
		}
		done <- err
	}()
	return bench.Time(func() {
		job()
		Expect(<-done).To(Succeed())
	})
}

// clear removes objects and all works while no controller runs.
func (b *hubBench) clear(ctx context.Context, objects ...client.Object) {
	for _, object := range objects {
		Expect(puppet.Patch(ctx, b.Hub, object, map[string]any{"metadata": map[string]any{"finalizers": nil}})).To(Succeed())
		Expect(b.Hub.Delete(ctx, object)).To(Succeed())
	}
	Expect(puppet.Each(b.Clusters, func(cluster string) error {
		return b.Hub.DeleteAllOf(ctx, &workv1.ManifestWork{}, client.InNamespace(cluster))
	})).To(Succeed())
}
