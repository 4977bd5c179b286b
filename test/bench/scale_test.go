//go:build bench

package bench_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
	"muster.dev/muster/spoke/heartbeat"
	"muster.dev/muster/test/bench"
	"muster.dev/muster/test/harness"
	"muster.dev/muster/test/puppet"
)

// It takes a quarter of an hour, so it runs only when BENCH names it.
var _ = It("scale: five objects on 10,000 clusters and on 1,000, with heartbeats", func(ctx SpecContext) {
	if suite, _ := GinkgoConfiguration(); !slices.Contains(suite.FocusStrings, "scale") {
		Skip("run it with BENCH=scale BENCH_RUNS=1")
	}
	at := func(clusters int) func() bench.Sample {
		return func() bench.Sample {
			f := startSimulatedFleet(ctx, clusters)
			defer f.stop()
			hub := bench.Watch(f.fleet, "hub")
			f.beat()
			converge := bench.Time(func() { f.create(ctx, 5) })
			sample := bench.Sample{bench.Seconds("time to Ready", converge), bench.Seconds("hub CPU", hub.CPU()), bench.Bytes("hub peak memory", hub.PeakMemory())}

			update := bench.Time(func() {
				patch := client.MergeFrom(f.modules[0].DeepCopy())
				f.modules[0].Spec.ModuleSpec.ModuleLoader.Container.Modprobe.Parameters = []string{"debug=1"}
				Expect(f.Hub.Patch(ctx, f.modules[0], patch)).To(Succeed())
				f.awaitReady(ctx)
			})
			// Only a hub that has read everything can report on a new object.
			f.fleet.Stop("hub")
			marker := f.Module("marker")
			marker.Spec.Selector = map[string]string{"no": "cluster"}
			Expect(f.Hub.Create(ctx, marker)).To(Succeed())
			restart := bench.Time(func() {
				f.fleet.Start("hub")
				Expect(f.fleet.Hub.Kubectl("wait", "mcm/marker", "--for=condition=Ready", "--timeout=10m")).Error().To(Succeed())
			})
			restarted := bench.Watch(f.fleet, "hub")
			deletion := bench.Time(func() { Expect(f.fleet.Hub.Kubectl("delete", "mcm", f.modules[0].Name)).Error().To(Succeed()) })
			return append(sample, bench.Seconds("edit one object, to Ready", update), bench.Seconds("restart", restart),
				bench.Bytes("peak memory after it", restarted.PeakMemory()), bench.Seconds("delete one object", deletion))
		}
	}
	bench.Compare(bench.Contender{Name: "10,000", Run: at(10_000)}, bench.Contender{Name: "1,000", Run: at(1000)})
})

var _ = It("plugin: each command with five objects on 3,000 clusters and on 10", func(ctx SpecContext) {
	at := func(clusters int) func() bench.Sample {
		f := startSimulatedFleet(ctx, clusters)
		DeferCleanup(f.stop)
		f.create(ctx, 5)
		edited := f.Module(f.modules[0].Name)
		edited.SetGroupVersionKind(kmmhubv1.GroupVersion.WithKind("ManagedClusterModule"))
		edited.Spec.ModuleSpec.ModuleLoader.Container.Modprobe.Parameters = []string{"debug=1"}
		text, err := yaml.Marshal(edited)
		Expect(err).NotTo(HaveOccurred())
		file, object := filepath.Join(GinkgoT().TempDir(), "module.yaml"), "mcm/"+edited.Name
		Expect(os.WriteFile(file, text, 0o600)).To(Succeed())

		return func() (sample bench.Sample) {
			for _, command := range []struct{ name, args, says string }{
				{"status", "status", object[4:]},
				{"status KIND/NAME", "status " + object, "Revision"},
				{"status --cluster", "status --cluster " + f.Clusters[0], "Ready"},
				{"why", "why " + object + " --cluster " + f.Clusters[0], "Ready"},
				{"diff", "diff -f " + file, "debug=1"},
				{"preflight", "preflight --kernel 6.8.0", "Every module is ready"},
				{"kernels", "kernels", puppet.Kernel},
				{"rollout status", "rollout status " + object, "ready on every cluster"},
				{"rollout history", "rollout history " + object, "current"},
			} {
				sample = append(sample, bench.Seconds(command.name, bench.Time(func() {
					output, _ := f.fleet.Hub.Kubectl(strings.Fields("muster " + command.args)...) // diff exits with 1
					Expect(output).To(ContainSubstring(command.says))
				})))
			}
			return sample
		}
	}
	bench.Compare(bench.Contender{Name: "3,000", Run: at(3000)}, bench.Contender{Name: "10", Run: at(10)})
})

// simulatedFleet has a real hub, and agents that report every work ready as soon as they see it.
type simulatedFleet struct {
	*puppet.Group
	fleet   *harness.Fleet
	modules []*kmmhubv1.ManagedClusterModule
	beat    func()
	stop    func()
}

func startSimulatedFleet(ctx context.Context, clusters int) *simulatedFleet {
	fleet := harness.Start(harness.Options{})
	f := &simulatedFleet{fleet: fleet, Group: puppet.Add(ctx, fleet.Hub, "c", clusters)}
	awaitIdle(bench.Watch(fleet, "hub"))

	running, cancel := context.WithCancel(ctx)
	var agents sync.WaitGroup
	reports := workqueue.NewTyped[*metav1.PartialObjectMetadata]()
	informer := metadatainformer.NewFilteredMetadataInformer(metadata.NewForConfigOrDie(fleet.Hub.Config),
		puppet.WorkAPI.WithResource("manifestworks"), metav1.NamespaceAll, 0, nil, nil).Informer()
	Expect(informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(work any) { reports.Add(work.(*metav1.PartialObjectMetadata)) },
		UpdateFunc: func(old, next any) {
			if work := next.(*metav1.PartialObjectMetadata); work.Generation != old.(*metav1.PartialObjectMetadata).Generation {
				reports.Add(work)
			}
		},
	})).Error().To(Succeed())
	agents.Go(func() { informer.RunWithContext(running) })
	for range 32 {
		agents.Go(func() {
			for work, done := reports.Get(); !done && running.Err() == nil; work, done = reports.Get() {
				if client.IgnoreNotFound(f.Report(running, work, metav1.ConditionTrue, "")) != nil {
					reports.Add(work)
				}
				reports.Done(work)
			}
		})
	}
	f.beat = func() {
		for share := range slices.Chunk(f.Clusters, 100) {
			agents.Go(func() {
				var pulses []func(context.Context) error
				for _, cluster := range share {
					pulses = append(pulses, f.Pulse(cluster, 4*heartbeat.DefaultInterval))
				}
				pace := time.NewTicker(heartbeat.DefaultInterval / time.Duration(len(share)))
				defer pace.Stop()
				for i := 0; running.Err() == nil; i++ {
					<-pace.C
					_ = pulses[i%len(pulses)](running) // a lost beat shows as Offline
				}
			})
		}
	}
	f.stop = func() {
		cancel()
		reports.ShutDown()
		agents.Wait()
		Expect(fleet.Sandbox.Down(context.WithoutCancel(ctx))).To(Succeed())
	}
	return f
}

func (f *simulatedFleet) create(ctx context.Context, objects int) {
	for i := range objects {
		f.modules = append(f.modules, f.Module(fmt.Sprint("driver-", i)))
		Expect(f.Hub.Create(ctx, f.modules[i])).To(Succeed())
	}
	f.awaitReady(ctx)
}

func (f *simulatedFleet) awaitReady(ctx context.Context) {
	for _, module := range f.modules {
		Eventually(func() (*kmmhubv1.ManagedClusterModule, error) {
			return module, f.Hub.Get(ctx, client.ObjectKeyFromObject(module), module)
		}, 20*time.Minute, 200*time.Millisecond).Should(Satisfy(func(m *kmmhubv1.ManagedClusterModule) bool {
			return m.Status.ObservedGeneration == m.Generation && int(m.Status.NumberReady) == len(f.Clusters)
		}))
	}
}
