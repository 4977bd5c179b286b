// Package spoke assembles the controllers that run in the agent.
package spoke

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"muster.dev/muster/spoke/acl"
	"muster.dev/muster/spoke/heartbeat"
	"muster.dev/muster/spoke/modules"
	"muster.dev/muster/spoke/nodes"
)

// Options are the agent's settings.
type Options struct {
	// ClusterName is the cluster's name on the hub.
	ClusterName string
	// Hub reaches the hub with this cluster's own credential.
	Hub *rest.Config
	// WorkNamespace holds the cluster's works on the hub. It defaults to ClusterName.
	WorkNamespace string
	// HeartbeatInterval is how often the hub hears from the agent. It waits for four before it counts it offline.
	HeartbeatInterval time.Duration
	// ConsulSyncPeriod is how often Consul is checked for drift.
	ConsulSyncPeriod time.Duration
	Modules          modules.Options
	Clock            clock.WithTickerAndDelayedExecution
}

// DefaultOptions are the settings that ship.
func DefaultOptions() Options {
	return Options{
		Clock: clock.RealClock{}, Modules: modules.DefaultOptions(),
		HeartbeatInterval: heartbeat.DefaultInterval, ConsulSyncPeriod: acl.DefaultSyncPeriod,
	}
}

// NewManager returns a manager that runs the whole agent. Neither building nor starting it needs the hub.
func (o *Options) NewManager(ctx context.Context, config *rest.Config, options manager.Options) (manager.Manager, error) {
	if err := installCRDs(ctx, config); err != nil {
		return nil, err
	}
	workNamespace := cmp.Or(o.WorkNamespace, o.ClusterName)
	options.Cache.ByObject = map[client.Object]cache.ByObject{
		&corev1.Node{}: {Transform: nodes.Trim},
	}
	mgr, err := manager.New(config, options)
	if err != nil {
		return nil, err
	}
	// The hub times the heartbeat, so it keeps real time whatever o.Clock says.
	if err := heartbeat.Add(mgr, heartbeat.Options{
		Hub: o.Hub, ClusterName: o.ClusterName, WorkNamespace: workNamespace, Interval: o.HeartbeatInterval, Clock: clock.RealClock{},
	}); err != nil {
		return nil, err
	}
	moduleStates, err := modules.Add(ctx, mgr, o.Modules, o.Clock)
	if err != nil {
		return nil, err
	}
	if err := nodes.Add(ctx, mgr, nodes.Options{Clock: o.Clock, Modules: moduleStates}); err != nil {
		return nil, err
	}
	if err := acl.Add(ctx, mgr, acl.Options{ClusterName: o.ClusterName, SyncPeriod: o.ConsulSyncPeriod, Clock: o.Clock}); err != nil {
		return nil, err
	}
	return mgr, nil
}
