package crds

import (
	"context"
	"errors"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/manifests"
)

// ManagedClusterModules names the definition that Muster shares with KMM-hub.
const ManagedClusterModules = "managedclustermodules.hub.kmm.sigs.x-k8s.io"

// ErrKMMHub says that the ManagedClusterModules of a cluster are still KMM-hub's.
var ErrKMMHub = errors.New("KMM-hub is installed here, and the two would fight over its works: " +
	"stop KMM-hub without deleting its CRD, then run `kubectl muster install --take-over`")

// EnsureHub is Ensure for the hub's definitions. It changes nothing on a KMM-hub that has not been taken over.
func EnsureHub(ctx context.Context, config *rest.Config) error {
	i, err := newInstaller(config)
	if err != nil {
		return err
	}
	switch live, err := i.client.Get(ctx, ManagedClusterModules, metav1.GetOptions{}); {
	case client.IgnoreNotFound(err) != nil:
		return fmt.Errorf("reading CRD %s: %w", ManagedClusterModules, err)
	case err == nil && !Owned(live):
		return ErrKMMHub
	}
	return Ensure(ctx, config, manifests.HubCRDs())
}

// Terminating says whether the definition of a hub kind is being deleted, which deletes every object of the kind
// though nobody asked for its removal from the fleet. The reader must not be a cache, which may learn of it too late.
func Terminating(ctx context.Context, reader client.Reader, gvk schema.GroupVersionKind) (bool, error) {
	resource, _ := meta.UnsafeGuessKindToResource(gvk) // safe for Muster's kinds, whose plurals are regular
	crd := &metav1.PartialObjectMetadata{}
	crd.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	err := reader.Get(ctx, client.ObjectKey{Name: resource.GroupResource().String()}, crd)
	return apierrors.IsNotFound(err) || crd.DeletionTimestamp != nil, client.IgnoreNotFound(err)
}
