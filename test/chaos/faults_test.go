package chaos_test

import (
	"context"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/sandbox"
	"muster.dev/muster/internal/sandbox/etcd"
	"muster.dev/muster/test/harness"
)

// standby is the hub's second replica.
const standby = "hub-standby"

// fault breaks something, which stays broken until heal unless the operator needs it.
type fault func(c *campaign, ctx context.Context, spoke *harness.Cluster)

// faults are all but the restore, which has a round to itself.
var faults = []fault{
	func(c *campaign, _ context.Context, _ *harness.Cluster) { c.kill(sandbox.Hub, standby) },
	func(c *campaign, _ context.Context, spoke *harness.Cluster) { c.kill(spoke.Name) },
	func(c *campaign, _ context.Context, spoke *harness.Cluster) { c.kill(spoke.APIServer()) },
	func(c *campaign, _ context.Context, _ *harness.Cluster) { c.kill(sandbox.Consul) },
	func(c *campaign, ctx context.Context, _ *harness.Cluster) { c.restartHubServer(ctx, func() {}) },
	func(c *campaign, _ context.Context, spoke *harness.Cluster) {
		c.note("FAULT: cut the link of %s", spoke.Name)
		c.links[spoke.Name].set(linkCut)
	},
	func(c *campaign, _ context.Context, spoke *harness.Cluster) {
		c.note("FAULT: stall the link of %s", spoke.Name)
		c.links[spoke.Name].set(linkStalled)
	},
	(*campaign).failOver,
}

func (c *campaign) kill(names ...string) {
	c.note("FAULT: kill %s", strings.Join(names, " and "))
	for _, name := range names {
		c.fleet.Kill(name)
		c.round.faulty[name] = true
	}
}

func (c *campaign) restartHubServer(ctx context.Context, meanwhile func()) {
	server := c.fleet.Hub.APIServer()
	c.kill(server)
	meanwhile()
	c.fleet.Start(server)
	delete(c.round.faulty, server)
	c.auditFor(ctx, c.pause(time.Second))
}

// failOver kills the leader in the middle of its work, and waits for the other replica to take its place.
func (c *campaign) failOver(ctx context.Context, _ *harness.Cluster) {
	replicas := []string{sandbox.Hub, standby}
	for _, name := range replicas {
		c.fleet.Start(name)
		delete(c.round.faulty, name)
	}
	leader := func() (string, error) {
		lease := &coordinationv1.Lease{}
		err := c.fleet.Hub.Get(ctx, client.ObjectKey{Namespace: wire.SystemNamespace, Name: sandbox.HubProgram}, lease)
		identity := ptr.Deref(lease.Spec.HolderIdentity, "")
		return identity[strings.LastIndex(identity, "_")+1:], err
	}
	var former string
	Eventually(func() (_ string, err error) {
		former, err = leader()
		return former, err
	}).Should(BeElementOf(replicas))
	c.edit(ctx)
	c.kill(former)
	c.edit(ctx)
	Eventually(func() (string, error) {
		c.restartExited()
		return leader()
	}).Should(BeElementOf(slices.DeleteFunc(replicas, func(name string) bool { return name == former })))
}

// heal undoes every fault, servers first.
func (c *campaign) heal() {
	c.note("heal")
	for _, link := range c.links {
		link.set(linkUp)
	}
	for _, name := range []string{sandbox.Consul, c.fleet.Spokes[0].APIServer(), c.fleet.Spokes[1].APIServer()} {
		if c.round.faulty[name] {
			c.fleet.Start(name)
		}
	}
	clear(c.round.faulty)
	c.restartExited()
}

func programs() []string { return append([]string{sandbox.Hub, standby}, spokes...) }

// restartExited does a Deployment's job. That no program crashed is checked from the logs.
func (c *campaign) restartExited() {
	for _, name := range programs() {
		if _, running := c.fleet.Sandbox.Pid(name); !running && !c.round.faulty[name] && !c.round.faulty[name+"-apiserver"] {
			c.fleet.Start(name)
		}
	}
}

// snapshot is the hub's part of etcd, and the model at that time.
type snapshot struct {
	keys  map[string]string
	model model
}

func (c *campaign) store() *clientv3.Client {
	store, err := clientv3.New(clientv3.Config{Endpoints: []string{"unix://" + c.fleet.Sandbox.StatePath(etcd.Socket)}, Logger: zap.NewNop()})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(store.Close)
	return store
}

func (c *campaign) backUp(ctx context.Context) snapshot {
	response, err := c.store().Get(ctx, c.fleet.Hub.EtcdPrefix(), clientv3.WithPrefix())
	Expect(err).NotTo(HaveOccurred())
	backup := snapshot{map[string]string{}, c.model.clone()}
	for _, pair := range response.Kvs {
		if pair.Lease == 0 { // the rest are events, which expire
			backup.keys[string(pair.Key)] = string(pair.Value)
		}
	}
	return backup
}

// restore puts the hub back to a snapshot, with resource versions that go on rising, as etcd's --bump-revision does.
// The spokes may then follow the old works. What the snapshot knows nothing of must stay, and be adopted when the
// operator applies the model again.
func (c *campaign) restore(ctx context.Context, backup snapshot) {
	c.note("FAULT: restore the hub to %v", backup.model.revisions)
	c.round.excuse(func(f fact) bool { return strings.HasPrefix(f.what, "work of ") })
	for _, u := range units {
		for _, cluster := range spokes {
			// The restored hub reports as of the snapshot until it hears otherwise.
			c.round.unsettled[placement{u.name, cluster}] = !slices.Contains(backup.model.clusters(u), cluster)
		}
		if backup.model.revisions[u.name] == 0 {
			continue
		}
		// A cluster that is labelled again before the object is applied again rightly gets the old revision too.
		for _, cluster := range spokes {
			old := backup.model.factsOn(u, cluster)
			reloaded := u.isModule() && backup.model.revisions[u.name] != c.model.revisions[u.name]
			for current := range c.model.factsOn(u, cluster) {
				if _, inBoth := old[current]; !inBoth || reloaded && strings.HasPrefix(current.what, "label ") {
					delete(c.round.kept, current)
				}
			}
		}
	}
	c.restartHubServer(ctx, func() {
		store := c.store()
		Expect(store.Delete(ctx, c.fleet.Hub.EtcdPrefix(), clientv3.WithPrefix())).Error().To(Succeed())
		for key, value := range backup.keys {
			Expect(store.Put(ctx, key, value)).Error().To(Succeed())
		}
	})
	c.auditFor(ctx, 3*time.Second+c.pause(5*time.Second))
	c.note("apply the model again")
	c.writeAll(ctx)
}
