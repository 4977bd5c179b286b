//go:build bench

package bench_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/test/bench"
	"muster.dev/muster/test/harness"
)

var _ = It("bundle: 10 MB of manifests, from a Secret to Ready", func(ctx SpecContext) {
	const objects, perWork = 200, 8
	fleet := harness.Start(harness.Options{Spokes: 1})
	hub, spoke := fleet.Hub, fleet.Spokes[0]
	run := 0
	configMaps := func() (typed []*corev1.ConfigMap, encoded [][]byte) {
		run++
		for i := range objects {
			configMap := &corev1.ConfigMap{
				TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
				ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprintf("run-%d-%d", run, i)},
				Data:       map[string]string{"text": strings.Repeat("x", 50_000)},
			}
			raw, err := json.Marshal(configMap)
			Expect(err).NotTo(HaveOccurred())
			typed, encoded = append(typed, configMap), append(encoded, raw)
		}
		return typed, encoded
	}
	createAll := func(cluster *harness.Cluster, count int, object func(int) client.Object) {
		var group errgroup.Group
		group.SetLimit(16)
		for i := range count {
			group.Go(func() error { return cluster.Create(ctx, object(i)) })
		}
		Expect(group.Wait()).To(Succeed())
	}
	bench.Compare(
		bench.Contender{Name: "Muster", Run: func() bench.Sample {
			_, encoded := configMaps()
			var text bytes.Buffer
			zipper := gzip.NewWriter(&text)
			Expect(zipper.Write(bytes.Join(encoded, []byte("\n---\n")))).Error().To(Succeed())
			Expect(zipper.Close()).To(Succeed())
			name := fmt.Sprint("run-", run)
			Expect(hub.Create(ctx, &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Namespace: wire.SystemNamespace, Name: name}, Data: map[string][]byte{"all": text.Bytes()},
			})).To(Succeed())
			resource := &hubv1.ManagedResource{ObjectMeta: metav1.ObjectMeta{Name: name}}
			resource.Spec.ClusterSelector, resource.Spec.SecretRefs = &metav1.LabelSelector{}, []hubv1.ManifestSource{{Name: name}}

			process := bench.Watch(fleet, "hub")
			elapsed := bench.Time(func() {
				Expect(hub.Create(ctx, resource)).To(Succeed())
				Eventually(func(g Gomega) {
					g.Expect(hub.Get(ctx, client.ObjectKeyFromObject(resource), resource)).To(Succeed())
					g.Expect(resource.Status.NumberReady).To(BeEquivalentTo(1))
				}, "5m", "25ms").Should(Succeed())
			})
			sample := bench.Sample{bench.Seconds("time", elapsed), bench.Seconds("hub CPU", process.CPU()), bench.Bytes("hub peak memory", process.PeakMemory())}
			Expect(hub.Kubectl("delete", "managedresource", name)).Error().To(Succeed())
			return sample
		}},
		// It reads nothing back and writes no status. No agent applies the works of the default namespace.
		bench.Contender{Name: "floor (create the works, then the objects)", Run: func() bench.Sample {
			typed, encoded := configMaps()
			return bench.Sample{bench.Seconds("time", bench.Time(func() {
				createAll(hub, objects/perWork, func(i int) client.Object {
					work := &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: typed[i].Name}}
					for _, raw := range encoded[i*perWork:][:perWork] {
						work.Spec.Workload.Manifests = append(work.Spec.Workload.Manifests, workv1.Manifest{RawExtension: runtime.RawExtension{Raw: raw}})
					}
					return work
				})
				createAll(spoke, objects, func(i int) client.Object { return typed[i] })
			}))}
		}},
	)
})
