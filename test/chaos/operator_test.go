package chaos_test

import (
	"context"
	"fmt"
	"maps"
	"strings"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"muster.dev/muster/test/harness"
)

// edit makes one random change, to the hub and to the model alike.
func (c *campaign) edit(ctx context.Context) {
	u, spoke, roll := pick(c, units), pick(c, c.fleet.Spokes), c.random.IntN(100)
	exists, where := c.model.revisions[u.name] != 0, placement{u.name, spoke.Name}
	switch {
	case c.round.deleted[u.name]: // its finalizer may hold it until the faults are healed
	case !exists || roll < 50:
		c.revise(ctx, u)
	case roll < 75 && u.pinned == "":
		c.model.labelled[where] = !c.model.labelled[where]
		c.round.unsettled[where] = true
		c.note("label %s for %s: %t", spoke.Name, u.name, c.model.labelled[where])
		c.writeLabel(ctx, u, spoke.Name)
	case roll < 88:
		c.note("delete %s", u.name)
		delete(c.model.revisions, u.name)
		c.round.deleted[u.name] = true
		c.write(ctx, u)
	case c.round.faulty[spoke.APIServer()]:
	case u.bundle != "":
		c.drift(ctx, u, spoke)
	default:
		c.reboot(ctx, spoke, pick(c, nodes))
	}
	wanted := c.model.facts()
	maps.DeleteFunc(c.round.kept, func(f fact, _ sighting) bool {
		_, still := wanted[f]
		return !still
	})
}

func (c *campaign) revise(ctx context.Context, u unit) {
	c.lastRevision++
	c.model.revisions[u.name] = c.lastRevision
	c.note("apply %s at rev%d", u.name, c.lastRevision)
	c.write(ctx, u)
	// An upgrade takes a module's ready label away for a while.
	if u.isModule() {
		c.round.excuse(func(f fact) bool { return strings.HasPrefix(f.what, "label "+u.name) })
	}
}

func (c *campaign) drift(ctx context.Context, u unit, spoke *harness.Cluster) {
	c.note("edit the ConfigMap %s on %s", u.name, spoke.Name)
	c.round.unsettled[placement{u.name, spoke.Name}] = true
	target := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceDefault, Name: u.name}}
	Expect(client.IgnoreNotFound(spoke.Patch(ctx, target, merge(`{"data": {"value": "rev0"}}`)))).To(Succeed())
}

func (c *campaign) reboot(ctx context.Context, spoke *harness.Cluster, node string) {
	c.note("reboot %s of %s", node, spoke.Name)
	for _, u := range units {
		if u.isModule() {
			c.round.unsettled[placement{u.name, spoke.Name}] = true
			c.round.excuse(func(f fact) bool {
				return f.cluster == spoke.Name && strings.Contains(f.what, u.name) && strings.HasSuffix(f.what, node)
			})
		}
	}
	Expect(spoke.Status().Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}},
		merge(`{"status": {"nodeInfo": {"bootID": "%x"}}}`, c.random.Uint64()))).To(Succeed())
}

// write makes the hub hold a unit as the model has it.
func (c *campaign) write(ctx context.Context, u unit) {
	hub, revision := c.fleet.Hub, c.model.revisions[u.name]
	apply := func(manifest string) {
		Expect(hub.Apply(ctx, client.ApplyConfigurationFromUnstructured(parse(manifest)), client.FieldOwner("operator"))).To(Succeed())
	}
	if revision != 0 && u.bundle != "" {
		apply(u.source(revision))
	}
	for _, o := range u.objects {
		if revision == 0 {
			Expect(client.IgnoreNotFound(hub.Delete(ctx, parse(u.manifest(o, 0))))).To(Succeed())
		} else {
			apply(u.manifest(o, revision))
			c.round.unaudited[hubKey{o.kind, u.name}] = true
		}
	}
}

func (c *campaign) writeLabel(ctx context.Context, u unit, cluster string) {
	value := "null"
	if c.model.labelled[placement{u.name, cluster}] {
		value = `"wanted"`
	}
	Expect(c.fleet.Hub.Patch(ctx, &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: cluster}},
		merge(`{"metadata": {"labels": {%q: %s}}}`, u.label(), value))).To(Succeed())
}

// writeAll applies the whole model, as a GitOps tool would.
func (c *campaign) writeAll(ctx context.Context) {
	for _, u := range units {
		for _, cluster := range spokes {
			c.writeLabel(ctx, u, cluster)
		}
		c.write(ctx, u)
	}
}

func parse(manifest string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	Expect(yaml.Unmarshal([]byte(manifest), object)).To(Succeed(), manifest)
	return object
}

func merge(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}
