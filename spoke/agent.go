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
	"muster.dev/muster/spoke/credential"
	"muster.dev/muster/spoke/heartbeat"
	"muster.dev/muster/spoke/modules"
	"muster.dev/muster/spoke/nodes"
	"muster.dev/muster/spoke/work"
)

// Options are the agent's settings.
type Options struct {
	// ClusterName is the cluster's name on the hub.
	ClusterName string
	// Hub reaches the hub with this cluster's own credential.
	Hub *rest.Config
	// Target, if set, is the cluster to manage. The one that the agent runs on then only holds its Lease.
	Target *rest.Config
	// ReloadHub, if set, reads Hub again, so that a rotated credential needs no restart.
	ReloadHub func() (*rest.Config, error)
	// ProxyCA, in PEM, is trusted on the way to the hub.
	ProxyCA []byte
	// WorkNamespace holds the cluster's works on the hub. It defaults to ClusterName.
	WorkNamespace string
	// HeartbeatInterval is how often the hub hears from the agent. It waits for four before it counts it offline.
	HeartbeatInterval time.Duration
	// ConsulSyncPeriod is how often Consul is checked for drift.
	ConsulSyncPeriod time.Duration
	// Work sets up the applier. An agent with a class runs nothing else.
	Work    work.Settings
	Modules modules.Options
	Clock   clock.WithTickerAndDelayedExecution
}

// DefaultOptions are the settings that ship.
func DefaultOptions() Options {
	return Options{
		Clock: clock.RealClock{}, Work: work.DefaultSettings(), Modules: modules.DefaultOptions(),
		HeartbeatInterval: heartbeat.DefaultInterval, ConsulSyncPeriod: acl.DefaultSyncPeriod,
	}
}

// NewManager returns a manager that runs the whole agent. Neither building nor starting it needs the hub.
func (o *Options) NewManager(ctx context.Context, config *rest.Config, options manager.Options) (manager.Manager, error) {
	if err := o.Work.Validate(); err != nil {
		return nil, err
	}
	config = cmp.Or(o.Target, config)
	if err := installCRDs(ctx, config); err != nil {
		return nil, err
	}
	options.Cache.ByObject = map[client.Object]cache.ByObject{
		&corev1.Node{}:      {Transform: nodes.Trim},
		&corev1.ConfigMap{}: heartbeat.HoldCache(),
	}
	mgr, err := manager.New(config, options)
	if err != nil {
		return nil, err
	}
	// The hub times the credential, so it keeps real time whatever o.Clock says.
	hub, err := credential.Add(mgr, credential.Options{
		Hub: o.Hub, Reload: o.ReloadHub, ProxyCA: o.ProxyCA, Spoke: config, Clock: clock.RealClock{},
	})
	if err != nil {
		return nil, err
	}
	applier, err := work.Add(mgr, work.Options{Settings: o.Work, Hub: hub, Namespace: o.workNamespace(), Clock: o.Clock})
	if err != nil || o.Work.Class != "" {
		return mgr, err
	}
	return mgr, o.addMainDuties(ctx, mgr, hub, applier)
}

func (o *Options) workNamespace() string { return cmp.Or(o.WorkNamespace, o.ClusterName) }

// addMainDuties adds what only a cluster's main agent does.
func (o *Options) addMainDuties(ctx context.Context, mgr manager.Manager, hub *rest.Config, applier *work.Applier) error {
	// The hub times the heartbeat, so it keeps real time whatever o.Clock says.
	if err := heartbeat.Add(mgr, heartbeat.Options{
		Hub: hub, ClusterName: o.ClusterName, WorkNamespace: o.workNamespace(), Interval: o.HeartbeatInterval, Clock: clock.RealClock{},
		After: applier.FirstPassDone(),
	}); err != nil {
		return err
	}
	moduleStates, err := modules.Add(ctx, mgr, o.Modules, o.Clock)
	if err != nil {
		return err
	}
	if err := nodes.Add(ctx, mgr, nodes.Options{Clock: o.Clock, Modules: moduleStates}); err != nil {
		return err
	}
	return acl.Add(ctx, mgr, acl.Options{ClusterName: o.ClusterName, SyncPeriod: o.ConsulSyncPeriod, Clock: o.Clock})
}
