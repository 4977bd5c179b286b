package work_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"muster.dev/muster/api/wire"
)

var _ = Describe("Gardener's per-object behaviours", func() {
	It("ignore creates and prunes; mode Ignore lets go; keep-object, read from the live object, stays; an equivalent kind stays", func() {
		ignored, handed, kept := annotated(configMap("ignored", "x: v1"), wire.IgnoreAnnotation, "1"), configMap("handed", "x: v1"), configMap("kept", "")
		renamed := configMap("renamed", "")
		w := newWork("w", ignored, handed, kept, renamed)
		w.Annotations[wire.EquivalencesAnnotation] = `[[{"group":"","kind":"ConfigMap"},{"group":"","kind":"ServiceAccount"}]]`
		w.create().applied()
		tamper(ignored, "data: {x: theirs}")
		tamper(kept, `metadata: {annotations: {`+wire.KeepObjectAnnotation+`: "True"}}`)
		w.ship(ignored, handed, kept, renamed, configMap("more", "")).applied()
		Expect(field(ignored, "data", "x")()).To(Equal("theirs"))

		w.ship(annotated(configMap("handed", "x: v2"), wire.ModeAnnotation, wire.ModeIgnore),
			object(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: renamed, namespace: $NS}}`)).applied()
		Eventually(uid(ignored)).Should(BeEmpty())
		for _, o := range []*unstructured.Unstructured{handed, kept, renamed} {
			expectReleased(o)
		}
		Expect(field(handed, "data", "x")()).To(Equal("v1"))
	})

	It("delete-on-invalid-update recreates, but not for a manifest that is invalid in itself", func() {
		immutable := func(data string) *unstructured.Unstructured {
			o := annotated(configMap("a", data), wire.DeleteOnInvalidUpdateAnnotation, "true")
			o.Object["immutable"] = true
			return o
		}
		o := immutable("x: v1")
		w := newWork("w", o).create().applied()
		first := uid(o)()
		w.ship(immutable("bad/key: v2")).shows("Applied=False")
		Expect(uid(o)()).To(Equal(first))
		w.ship(immutable("x: v2")).applied()
		Expect(field(o, "data", "x")()).To(Equal("v2"))
		Expect(uid(o)()).NotTo(Equal(first))
	})

	It("preserves replicas and resources", func() {
		preserving := func(image string) *unstructured.Unstructured {
			return annotated(annotated(deployment("d", image, 1), wire.PreserveReplicasAnnotation, "true"), wire.PreserveResourcesAnnotation, "true")
		}
		o := preserving("app:1")
		w := newWork("w", o).create().applied()
		tamper(o, "spec: {replicas: 0, template: {spec: {containers: [{name: main, resources: {requests: {cpu: 300m}}}]}}}")
		w.ship(preserving("app:2")).applied()
		Expect(field(o, "spec", "replicas")()).To(BeEquivalentTo(0))
		Expect(field(o, "spec", "template", "spec", "containers")()).To(ConsistOf(And(
			HaveKeyWithValue("image", "app:2"), HaveKeyWithValue("resources", map[string]any{"requests": map[string]any{"cpu": "300m"}}))))
	})

	It("leaves replicas to an autoscaler for as long as there is one", func() {
		o := deployment("d", "app:1", 1)
		autoscaler := object(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h, namespace: $NS},
			spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: extensions/v1beta1, kind: Deployment, name: d}}}`)
		Expect(cluster.Create(ctx, autoscaler)).To(Succeed())
		w := newWork("w", o).create().applied()
		Expect(cluster.Kubectl("scale", "deployment/d", "--namespace", ns, "--replicas=2")).Error().To(Succeed())
		w.ship(deployment("d", "app:2", 1)).applied()
		Expect(field(o, "spec", "replicas")()).To(BeEquivalentTo(2))
		Expect(cluster.Delete(ctx, autoscaler)).To(Succeed())
		Eventually(field(o, "spec", "replicas")).Should(BeEquivalentTo(1))
	})

	It("updates a StatefulSet whose claim templates would get new labels", func() {
		set := func(team string) *unstructured.Unstructured {
			return object(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: s, namespace: $NS, labels: {team: %[1]s}}, spec: {
				replicas: 0, selector: {matchLabels: {app: s}}, template: {metadata: {labels: {app: s}}, spec: {containers: [{name: main, image: "app:1"}]}},
				volumeClaimTemplates: [{metadata: {name: data, labels: {team: %[1]s}}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}`, team)
		}
		newWork("w", set("red")).create().applied().ship(set("blue")).applied()
		Expect(live(set("blue")).GetLabels()).To(HaveKeyWithValue("team", "blue"))
	})
})
