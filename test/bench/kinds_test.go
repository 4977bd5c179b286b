//go:build bench

package bench_test

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/test/bench"
	"muster.dev/muster/test/harness"
	"muster.dev/muster/test/puppet"
)

// Each spec has VERSION where an edit changes it. A NodeRegistration is for one cluster, so it is not here.
var _ = DescribeTableSubtree("kinds: on", Ordered, func(clusters int) {
	var b *hubBench
	BeforeAll(func(ctx SpecContext) {
		fleet := harness.Start(harness.Options{})
		b = &hubBench{fleet: fleet, Group: puppet.Add(ctx, fleet.Hub, "c", clusters)}
		Expect(b.Hub.Create(ctx, source("v1"))).To(Succeed())
		Expect(b.Hub.Create(ctx, source("v2"))).To(Succeed())
	})
	DescribeTable("clusters,", func(ctx SpecContext, kind, spec string) {
		run := &kindRun{hubBench: b, kind: kind, spec: spec}
		bench.Compare(
			bench.Contender{Name: "Muster", Run: func() bench.Sample { return run.muster(ctx) }},
			bench.Contender{Name: "floor", Run: func() bench.Sample { return run.floor(ctx) }},
		)
	},
		Entry("a module", "ManagedClusterModule", `{spokeNamespace: drivers, moduleSpec: {selector: {}, moduleLoader: {container: {
			modprobe: {moduleName: dummy}, kernelMappings: [{regexp: '^6', containerImage: "registry.example/driver:VERSION"}]}}}}`),
		Entry("a NodePolicy", "NodePolicy", `{nodeSelector: {}, labels: {example.com/version: VERSION}}`),
		Entry("an AclPolicy that names its cluster", "AclPolicy", `{consul: {rules: 'key_prefix "${CLUSTER_NAME}/VERSION" { policy = "read" }'}}`),
		Entry("an AclRole", "AclRole", `{policies: [VERSION]}`),
		Entry("an AclBinding", "AclBinding", `{role: VERSION, subjects: [{kind: Group, name: on-call}], clusterWide: true}`),
		Entry("an AuthMethod", "AuthMethod", `{type: kubernetes, description: VERSION}`),
		Entry("a ConfigMap that names its cluster", "ManagedResource", `{substituteVariables: true, manifests: [
			{apiVersion: v1, kind: ConfigMap, metadata: {name: site, namespace: default}, data: {site: "${CLUSTER_NAME}-VERSION"}}]}`),
		Entry("a Secret", "ManagedResource", `{secretRefs: [{name: VERSION}]}`),
	)
}, Entry("100", 100), Entry("1,000", 1000))

func source(version string) *corev1.Secret {
	secret := &corev1.Secret{StringData: map[string]string{
		"secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: default}, stringData: {key: " + version + "}}",
	}}
	secret.Namespace, secret.Name = wire.SystemNamespace, version
	return secret
}

type kindRun struct {
	*hubBench
	kind, spec string
	// made is all that the hub created in the clusters' namespaces, by namespace.
	made map[string][]unstructured.Unstructured
}

func (r *kindRun) object(version string) *unstructured.Unstructured {
	group := "hub.muster.dev/v1alpha1"
	if r.kind == "ManagedClusterModule" {
		group = "hub.kmm.sigs.x-k8s.io/v1beta1"
	}
	object := &unstructured.Unstructured{}
	text := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: sample}, spec: %s}", group, r.kind, r.spec)
	Expect(yaml.Unmarshal([]byte(strings.NewReplacer("VERSION", version, "\t", " ").Replace(text)), object)).To(Succeed())
	Expect(unstructured.SetNestedMap(object.Object, map[string]any{}, "spec", "clusterSelector")).To(Succeed())
	return object
}

func (r *kindRun) muster(ctx context.Context) bench.Sample {
	hub := bench.Watch(r.fleet, "hub")
	awaitIdle(hub)
	spent := hub.CPU()
	create := r.awaitWorks(ctx, watch.Added, len(r.Clusters), func() { Expect(r.Hub.Create(ctx, r.object("v1"))).To(Succeed()) })
	spent = hub.CPU() - spent

	r.made = map[string][]unstructured.Unstructured{}
	for _, gvk := range []schema.GroupVersionKind{
		corev1.SchemeGroupVersion.WithKind("Secret"), rbacv1.SchemeGroupVersion.WithKind("Role"),
		rbacv1.SchemeGroupVersion.WithKind("RoleBinding"), puppet.WorkAPI.WithKind("ManifestWork"),
	} {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(gvk)
		Expect(r.Hub.List(ctx, list, client.HasLabels{wire.KindLabel, wire.ClusterLabel})).To(Succeed())
		for _, object := range list.Items {
			object.SetResourceVersion("")
			object.SetManagedFields(nil)
			r.made[object.GetNamespace()] = append(r.made[object.GetNamespace()], object)
		}
	}

	edit := r.awaitWorks(ctx, watch.Modified, len(r.Clusters), func() { Expect(r.Hub.Patch(ctx, r.object("v2"), client.Merge)).To(Succeed()) })
	deletion := r.awaitWorks(ctx, watch.Deleted, len(r.Clusters), func() { Expect(r.Hub.Delete(ctx, r.object("v2"))).To(Succeed()) })
	Expect(r.fleet.Hub.Kubectl("wait", r.kind+"/sample", "--for=delete")).Error().To(Succeed())
	return bench.Sample{bench.Seconds("create", create), bench.Seconds("hub CPU for that", spent), bench.Seconds("edit", edit), bench.Seconds("delete", deletion)}
}

func (r *kindRun) floor(ctx context.Context) bench.Sample {
	r.fleet.Stop("hub")
	defer r.fleet.Start("hub")
	forAll := func(event watch.EventType, do func(client.Object) error) bench.Figure {
		name := map[watch.EventType]string{watch.Added: "create", watch.Deleted: "delete"}[event]
		return bench.Seconds(name, r.awaitWorks(ctx, event, len(r.Clusters), func() {
			Expect(puppet.Each(r.Clusters, func(cluster string) error {
				for _, object := range r.made[cluster] {
					if err := do(object.DeepCopy()); err != nil {
						return err
					}
				}
				return nil
			})).To(Succeed())
		}))
	}
	return bench.Sample{
		forAll(watch.Added, func(object client.Object) error { return r.Hub.Create(ctx, object) }),
		forAll(watch.Deleted, func(object client.Object) error { return r.Hub.Delete(ctx, object) }),
	}
}
