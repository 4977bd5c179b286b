// Package crds installs the definitions that a cluster lacks and upgrades those that are Muster's own.
package crds

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"muster.dev/muster/internal/version"
	"muster.dev/muster/manifests"
)

// Annotations on a CRD that Muster installed.
const (
	// DefinitionAnnotation is the hash of the definition as it shipped.
	DefinitionAnnotation = "muster.dev/definition"
	// VersionAnnotation is the release that wrote the definition.
	VersionAnnotation = "muster.dev/version"
)

const (
	fieldManager = "muster"
	// servedTimeout is generous: a hub with several API servers takes five seconds to establish a CRD.
	servedTimeout = 2 * time.Minute
)

// Ensure creates the definitions that are missing, upgrades Muster's own, and returns once they are served.
// It writes nothing when they are current, and never changes one that somebody else installed.
func Ensure(ctx context.Context, config *rest.Config, definitions []manifests.CRD) error {
	i, err := newInstaller(config)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, shipped := range definitions {
		group.Go(func() error {
			if err := i.ensure(ctx, shipped); err != nil {
				return fmt.Errorf("installing CRD %s: %w", shipped.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// Owned says whether a definition is Muster's to change. One from OCM's or KMM's spoke API stops being so when
// another program writes its spec, as it does when OCM or KMM is installed after Muster.
func Owned(live *apiextensionsv1.CustomResourceDefinition) bool {
	_, marked := live.Annotations[DefinitionAnnotation]
	switch {
	case strings.HasSuffix(live.Spec.Group, ".muster.dev"):
		return true
	case live.Name == ManagedClusterModules:
		return marked
	}
	return marked && !slices.ContainsFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != fieldManager && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:spec"`))
	})
}

// outdated says whether Ensure would upgrade a definition. A later release's stays: an older schema would
// drop the fields that it does not know from every stored object.
func outdated(live *apiextensionsv1.CustomResourceDefinition, shipped manifests.CRD) bool {
	return Owned(live) && live.Annotations[DefinitionAnnotation] != hash(shipped) &&
		!later(live.Annotations[VersionAnnotation], version.String())
}

func later(a, b string) bool {
	first, errA := utilversion.ParseSemantic(a)
	second, errB := utilversion.ParseSemantic(b)
	return errA == nil && errB == nil && first.GreaterThan(second)
}

func hash(shipped manifests.CRD) string {
	return fmt.Sprintf("%x", sha256.Sum256(shipped.YAML))
}

type installer struct {
	client    apiextensionsclient.CustomResourceDefinitionInterface
	discovery *discovery.DiscoveryClient
}

func newInstaller(config *rest.Config) (installer, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	client, err := apiextensionsclient.NewForConfig(config)
	if err != nil {
		return installer{}, err
	}
	return installer{client.CustomResourceDefinitions(), discovery.NewDiscoveryClient(client.RESTClient())}, nil
}

func (i installer) ensure(ctx context.Context, shipped manifests.CRD) error {
	var live *apiextensionsv1.CustomResourceDefinition
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	if err := retry.OnError(retry.DefaultRetry, raced, func() (err error) {
		live, err = i.write(ctx, shipped)
		return err
	}); err != nil {
		return err
	}
	// Discovery follows the Established condition a moment later, and is what clients go by. It has no watch.
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, servedTimeout, true, func(context.Context) (bool, error) {
		return i.served(live)
	})
	if err != nil {
		return fmt.Errorf("waiting until it is served: %w", err)
	}
	return nil
}

func (i installer) write(ctx context.Context, shipped manifests.CRD) (*apiextensionsv1.CustomResourceDefinition, error) {
	live, err := i.client.Get(ctx, shipped.Name, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if !missing && (err != nil || !outdated(live, shipped)) {
		return live, err
	}
	wanted, err := shipped.Parse()
	if err != nil {
		return nil, err
	}
	if !missing {
		wanted.ObjectMeta = live.ObjectMeta
	}
	metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, DefinitionAnnotation, hash(shipped))
	metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, VersionAnnotation, version.String())
	if missing {
		return i.client.Create(ctx, wanted, metav1.CreateOptions{FieldManager: fieldManager})
	}
	return i.client.Update(ctx, wanted, metav1.UpdateOptions{FieldManager: fieldManager})
}

func (i installer) served(crd *apiextensionsv1.CustomResourceDefinition) (bool, error) {
	stored, err := apihelpers.GetCRDStorageVersion(crd)
	if err != nil {
		return false, err
	}
	list, err := i.discovery.ServerResourcesForGroupVersion(crd.Spec.Group + "/" + stored)
	if err != nil {
		if apierrors.IsNotFound(err) {
			return false, nil
		}
		return false, err
	}
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == crd.Spec.Names.Plural }), nil
}
