// Package hub assembles the controllers that run on the hub.
package hub

import (
	"context"
	"net/http"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"muster.dev/muster/hub/addon"
	"muster.dev/muster/hub/delivery"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/images"
	"muster.dev/muster/hub/kinds"
	"muster.dev/muster/hub/membership"
)

// Options are the hub's settings.
type Options struct {
	// Workers bounds the concurrent writes of works.
	Workers int
	Images  images.Options
	// AgentImage is what the OCM add-on deploys.
	AgentImage string
	Clock      clock.WithTickerAndDelayedExecution
}

// DefaultOptions are the settings that ship.
func DefaultOptions() Options {
	return Options{Workers: 32, Images: images.DefaultOptions(), Clock: clock.RealClock{}}
}

// NewManager returns a manager that runs the whole hub.
func (o *Options) NewManager(ctx context.Context, config *rest.Config, options manager.Options) (manager.Manager, error) {
	if err := installCRDs(ctx, config); err != nil {
		return nil, err
	}
	options.Cache = cache.Options{
		DefaultTransform: cache.TransformStripManagedFields(),
		SyncPeriod:       new(time.Duration(0)),
		ByObject: map[client.Object]cache.ByObject{
			&coordinationv1.Lease{}: fleet.LeaseCache(),
			&corev1.Secret{}:        delivery.SourceCache(),
		},
	}
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return shallow{next} })
	mgr, err := manager.New(config, options)
	if err != nil {
		return nil, err
	}
	clusters, err := fleet.Watch(ctx, mgr, o.Clock)
	if err != nil {
		return nil, err
	}
	moduleImages, err := images.NewService(ctx, mgr, o.Clock, o.Images)
	if err != nil {
		return nil, err
	}
	if err := membership.Add(ctx, mgr, clusters, o.Clock); err != nil {
		return nil, err
	}
	if err := addon.Add(mgr, clusters, o.AgentImage); err != nil {
		return nil, err
	}
	return mgr, delivery.Add(mgr, delivery.Options{Kinds: kinds.All(moduleImages), Fleet: clusters, Clock: o.Clock, Workers: o.Workers})
}
