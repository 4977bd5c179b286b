// Package install puts the hub's or the agent's side of Muster on a cluster, and takes the hub's off again.
package install

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api"
	"muster.dev/muster/internal/crds"
	"muster.dev/muster/manifests"
	"muster.dev/muster/manifests/charts"
)

// Hub installs or upgrades the hub's CRDs, namespace, ServiceAccount, RBAC and, given an image, its Deployment.
func Hub(ctx context.Context, config *rest.Config, values charts.Hub) error {
	objects, err := values.Objects()
	if err != nil {
		return err
	}
	if err := crds.Ensure(ctx, config, manifests.HubCRDs()); err != nil {
		return err
	}
	return apply(ctx, config, charts.HubName, objects)
}

// Agent installs or upgrades the agent's namespace, ServiceAccount, RBAC and, given an image, its Deployment.
// The agent installs its CRDs itself.
func Agent(ctx context.Context, config *rest.Config, values charts.Agent) error {
	objects, err := values.Objects()
	if err != nil {
		return err
	}
	return apply(ctx, config, charts.AgentName, objects)
}

// apply uses a field manager for each chart, because both name the namespace on a hub that manages itself.
func apply(ctx context.Context, config *rest.Config, chart string, objects []*unstructured.Unstructured) error {
	c, err := newClient(config)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := c.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner(chart+"-install"), client.ForceOwnership); err != nil {
			return fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

func newClient(config *rest.Config) (client.Client, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	return client.New(config, client.Options{Scheme: api.NewScheme()})
}
