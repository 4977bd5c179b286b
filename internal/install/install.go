// Package install puts the hub's or the agent's side of Muster on a cluster, and takes it off again.
package install

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/crds"
	"muster.dev/muster/manifests/charts"
)

const fieldOwner = client.FieldOwner("muster-install")

// concurrentWrites bounds the requests that a pass over the fleet has in flight.
const concurrentWrites = 16

// Hub installs or upgrades the hub's CRDs, namespace, ServiceAccount, RBAC and, given an image, its Deployment.
func Hub(ctx context.Context, config *rest.Config, values charts.Hub) error {
	objects, err := values.Objects()
	if err != nil {
		return err
	}
	if err := crds.EnsureHub(ctx, config); err != nil {
		return err
	}
	return Apply(ctx, config, objects)
}

// Agent installs or upgrades the agent's namespace, ServiceAccount, RBAC and, given an image, its Deployment.
// The agent installs its CRDs itself.
func Agent(ctx context.Context, config *rest.Config, values charts.Agent) error {
	objects, err := values.Objects()
	if err != nil {
		return err
	}
	return Apply(ctx, config, objects)
}

// Apply applies objects in order.
func Apply(ctx context.Context, config *rest.Config, objects []*unstructured.Unstructured) error {
	c, err := newClient(config)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := apply(ctx, c, object.DeepCopy()); err != nil {
			return fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

func apply(ctx context.Context, c client.Client, object *unstructured.Unstructured) error {
	configuration := client.ApplyConfigurationFromUnstructured(object)
	if object.GetKind() != "Namespace" {
		return c.Apply(ctx, configuration, fieldOwner, client.ForceOwnership)
	}
	// A level of pod security that an administrator chose stays.
	if err := c.Apply(ctx, configuration, fieldOwner); !apierrors.IsConflict(err) {
		return err
	}
	return nil
}

// HelmRelease returns the name of the Helm release that installed a chart, or "" if Helm did not.
func HelmRelease(ctx context.Context, config *rest.Config, chart string) (string, error) {
	c, err := newClient(config)
	if err != nil {
		return "", err
	}
	account := &corev1.ServiceAccount{}
	err = c.Get(ctx, client.ObjectKey{Namespace: wire.SystemNamespace, Name: chart}, account)
	return account.Annotations["meta.helm.sh/release-name"], client.IgnoreNotFound(err)
}

func newClient(config *rest.Config) (client.Client, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	return client.New(config, client.Options{Scheme: api.NewScheme()})
}
