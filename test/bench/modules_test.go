//go:build bench

package bench_test

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/sandbox/kubelet"
	"muster.dev/muster/test/bench"
	"muster.dev/muster/test/harness"
)

// moduleBench is one spoke's nodes, whose simulated kubelet completes each worker pod at once.
type moduleBench struct {
	nodeBench
	module *kmmv1.Module
}

var _ = DescribeTable("modules:", func(ctx context.Context, count int) {
	fleet := harness.Start(harness.Options{Spokes: 1})
	b := moduleBench{nodeBench{fleet: fleet, spoke: fleet.Spokes[0], count: count}, &kmmv1.Module{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "nic"},
		Spec: kmmv1.ModuleSpec{Selector: map[string]string{}, ModuleLoader: &kmmv1.ModuleLoader{Container: kmmv1.LoaderContainer{
			Modprobe: kmmv1.Modprobe{ModuleName: "nic"}, KernelMappings: []kmmv1.KernelMapping{{Regexp: ".", ContainerImage: "nic:1"}},
		}}},
	}}
	b.each(func(name string) error { return b.spoke.Create(ctx, kubelet.NewNode(name)) })
	bench.Compare(
		bench.Contender{Name: "Muster", Run: func() bench.Sample { return b.load(ctx) }},
		bench.Contender{Name: "floor", Run: func() bench.Sample { return b.runPods(ctx) }},
	)
},
	Entry("a module on 10 nodes", 10),
	Entry("a module on 500 nodes", 500),
)

func (b moduleBench) load(ctx context.Context) bench.Sample {
	b.visitAll(ctx)
	module, agent := b.module.DeepCopy(), bench.Watch(b.fleet, b.spoke.Name)
	sample := b.untilLabelled(ctx, func() { Expect(b.spoke.Create(ctx, module)).To(Succeed()) })
	Eventually(func() (string, error) {
		err := b.spoke.Get(ctx, client.ObjectKeyFromObject(module), module)
		return module.Annotations[wire.ModuleReadyAnnotation], err
	}).Should(Equal("True"))
	sample = append(sample, bench.Seconds("agent CPU", agent.CPU()), bench.Bytes("agent peak memory", agent.PeakMemory()))

	Expect(b.spoke.Delete(ctx, module)).To(Succeed())
	Eventually(b.spoke.Get, 5*time.Minute).WithArguments(ctx, client.ObjectKeyFromObject(module), module).ShouldNot(Succeed())
	Eventually(b.spoke.Kubectl).WithArguments("get", "nodes", "--selector", module.ReadyLabel(), "--output", "name").Should(BeEmpty())
	return sample
}

// runPods is the least that any loader does: on each node, a pod that ends and is deleted, and a label. It keeps
// no record, so it would not know what to unload.
func (b moduleBench) runPods(ctx context.Context) bench.Sample {
	b.fleet.Stop(b.spoke.Name)
	defer b.fleet.Start(b.spoke.Name)
	label := func(node, value string) error {
		patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, b.module.ReadyLabel(), value)
		return b.spoke.Patch(ctx, nodeMetadata(node), client.RawPatch(types.MergePatchType, patch))
	}
	defer b.each(func(node string) error { return label(node, "null") })
	return b.untilLabelled(ctx, func() {
		b.each(func(node string) error {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: node + rand.String(5)}, Spec: corev1.PodSpec{
				NodeName: node, RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "modprobe", Image: "nic:1"}},
			}}
			if err := b.runToEnd(ctx, pod); err != nil {
				return err
			}
			return label(node, `""`)
		})
	})
}

func (b moduleBench) runToEnd(ctx context.Context, pod *corev1.Pod) error {
	if err := b.spoke.Create(ctx, pod); err != nil {
		return err
	}
	watcher, err := b.spoke.Watch(ctx, &corev1.PodList{}, client.InNamespace(pod.Namespace), client.MatchingFields{"metadata.name": pod.Name},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: pod.ResourceVersion}})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if seen, isPod := event.Object.(*corev1.Pod); isPod && seen.Status.Phase == corev1.PodSucceeded {
			return b.spoke.Delete(ctx, pod)
		}
	}
	return fmt.Errorf("the watch of pod %s ended before the pod did", pod.Name)
}

func (b moduleBench) untilLabelled(ctx context.Context, job func()) bench.Sample {
	before := b.spoke.Requests()
	sample := b.labelled(ctx, b.module.ReadyLabel(), job)
	return append(sample, bench.Count("all writes", b.spoke.Requests().Since(before).Where(harness.Request.Writes).Total()))
}
