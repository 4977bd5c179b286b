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
func (o *Options) NewManager(_ context.Context, config *rest.Config, options manager.Options) (manager.Manager, error) {
	return manager.New(config, options)
}
