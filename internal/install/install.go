// Package install puts the hub's or the agent's side of Muster on a cluster, and takes it off again.
package install

import (
	"context"
	"errors"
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

// ErrHelmRelease says that a chart is Helm's to change.
var ErrHelmRelease = errors.New("belongs to Helm release")

// RefuseHelmRelease fails with ErrHelmRelease, and what to do instead, if Helm installed a chart.
func RefuseHelmRelease(ctx context.Context, c client.Reader, chart, instead string) error {
	account := &corev1.ServiceAccount{}
	err := c.Get(ctx, client.ObjectKey{Namespace: wire.SystemNamespace, Name: chart}, account)
	if release := account.Annotations["meta.helm.sh/release-name"]; release != "" {
		return fmt.Errorf("%s %w %s: %s", chart, ErrHelmRelease, release, instead)
	}
	return client.IgnoreNotFound(err)
}

func newClient(config *rest.Config) (client.Client, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	return client.New(config, client.Options{Scheme: api.NewScheme()})
}
