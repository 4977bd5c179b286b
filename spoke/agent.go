// Package spoke assembles the controllers that run in the agent.
package spoke

import (
	"context"

	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// Options are the agent's settings.
type Options struct {
	// ClusterName is the cluster's name on the hub.
	ClusterName string
	// Hub reaches the hub with this cluster's own credential.
	Hub *rest.Config
	// WorkNamespace holds the cluster's works on the hub. It defaults to ClusterName.
	WorkNamespace string
	Clock         clock.WithTickerAndDelayedExecution
}

// DefaultOptions are the settings that ship.
func DefaultOptions() Options {
	return Options{Clock: clock.RealClock{}}
}

// NewManager returns a manager that runs the whole agent. Neither building nor starting it needs the hub.
func (o *Options) NewManager(_ context.Context, config *rest.Config, options manager.Options) (manager.Manager, error) {
	return manager.New(config, options)
}
