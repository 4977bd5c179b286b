// Package hub assembles the controllers that run on the hub.
package hub

import (
	"context"

	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// Options are the hub's settings.
type Options struct {
	Clock clock.WithTickerAndDelayedExecution
}

// DefaultOptions are the settings that ship.
func DefaultOptions() Options {
	return Options{Clock: clock.RealClock{}}
}

// NewManager returns a manager that runs the whole hub.
func (o *Options) NewManager(ctx context.Context, config *rest.Config, options manager.Options) (manager.Manager, error) {
	if err := installCRDs(ctx, config); err != nil {
		return nil, err
	}
	return manager.New(config, options)
}
