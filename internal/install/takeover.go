package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kmmhubv1 "muster.dev/muster/api/kmmhub/v1beta1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/crds"
	"muster.dev/muster/manifests"
)

const (
	moduleKind = "ManagedClusterModule"
	// kmmHubLease is the default name of KMM-hub's leader's Lease.
	kmmHubLease = "kmm-hub.sigs.x-k8s.io"
)

// TakeOver makes a stopped KMM-hub's CRD and works Muster's. It changes no work's spec. The hub refuses to start
// until the last step has marked the CRD, so a takeover that is interrupted can be run again.
func TakeOver(ctx context.Context, config *rest.Config, out io.Writer) error {
	c, err := newClient(config)
	if err != nil {
		return err
	}
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := c.Get(ctx, client.ObjectKey{Name: crds.ManagedClusterModules}, crd); client.IgnoreNotFound(err) != nil {
		return err
	} else if err != nil || crds.Owned(crd) {
		fmt.Fprintln(out, "There is no KMM-hub to take over")
		return nil
	}
	if err := checkStopped(ctx, c); err != nil {
		return fmt.Errorf("KMM-hub is not stopped:\n%w", err)
	}
	if err := extend(ctx, c, crd); err != nil {
		return fmt.Errorf("extending CRD %s: %w", crd.Name, err)
	}
	if err := adoptModules(ctx, c, out); err != nil {
		return err
	}
	mark := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"taken-over"}}}`, crds.DefinitionAnnotation)
	if err := c.Patch(ctx, crd, client.RawPatch(types.MergePatchType, mark)); err != nil {
		return fmt.Errorf("marking CRD %s: %w", crd.Name, err)
	}
	return nil
}

// checkStopped names everything of KMM-hub that still acts, and how to stop it.
func checkStopped(ctx context.Context, c client.Client) error {
	var (
		deployments appsv1.DeploymentList
		leases      coordinationv1.LeaseList
		webhooks    admissionv1.ValidatingWebhookConfigurationList
	)
	errs := []error{
		c.List(ctx, &deployments, client.MatchingLabels{"app.kubernetes.io/name": "kmm-hub", "control-plane": "controller"}),
		c.List(ctx, &leases, client.MatchingFields{"metadata.name": kmmHubLease}),
		c.List(ctx, &webhooks),
	}
	for _, d := range deployments.Items {
		if ptr.Deref(d.Spec.Replicas, 1) > 0 {
			errs = append(errs, fmt.Errorf("its controller is deployed: kubectl -n %s scale deployment %s --replicas=0", d.Namespace, d.Name))
		}
	}
	for _, lease := range leases.Items {
		if isHeld(&lease) {
			errs = append(errs, fmt.Errorf("it holds Lease %s/%s, which expires %d s after it stops", lease.Namespace, lease.Name, *lease.Spec.LeaseDurationSeconds))
		}
	}
	for _, configuration := range webhooks.Items {
		// Once its server is gone, the webhook refuses every write to a module.
		if slices.ContainsFunc(configuration.Webhooks, func(w admissionv1.ValidatingWebhook) bool { return w.Name == "vmanagedclustermodule.kb.io" }) {
			errs = append(errs, fmt.Errorf("its webhook is registered: kubectl delete validatingwebhookconfiguration %s", configuration.Name))
		}
	}
	return errors.Join(errs...)
}

func extend(ctx context.Context, c client.Client, crd *apiextensionsv1.CustomResourceDefinition) error {
	shipped, err := manifests.HubCRD(kmmhubv1.GroupVersion.WithKind(moduleKind))
	if err != nil {
		return err
	}
	crd.Spec = shipped.Spec
	return c.Update(ctx, crd, fieldOwner)
}

func adoptModules(ctx context.Context, c client.Client, out io.Writer) error {
	var (
		modules kmmhubv1.ManagedClusterModuleList
		works   workv1.ManifestWorkList
	)
	if err := c.List(ctx, &modules); err != nil {
		return fmt.Errorf("listing ManagedClusterModules: %w", err)
	}
	if err := c.List(ctx, &works, client.HasLabels{wire.KMMWorkLabel}); err != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("listing KMM-hub's works: %w", err)
	}
	byModule := map[string][]workv1.ManifestWork{}
	for _, work := range works.Items {
		if work.DeletionTimestamp == nil && work.Name == work.Labels[wire.KMMWorkLabel] {
			byModule[work.Name] = append(byModule[work.Name], work)
		}
	}
	var errs []error
	for _, module := range modules.Items {
		if module.DeletionTimestamp != nil {
			continue // the garbage collector finishes what its user asked for
		}
		if err := adoptModule(ctx, c, &module, byModule[module.Name], out); err != nil {
			errs = append(errs, fmt.Errorf("%s %s: %w", moduleKind, module.Name, err))
		}
	}
	return errors.Join(errs...)
}

func adoptModule(ctx context.Context, c client.Client, module *kmmhubv1.ManagedClusterModule, works []workv1.ManifestWork, out io.Writer) error {
	for _, work := range works {
		if why := reloads(module, &work); why != "" {
			if err := suspend(ctx, c, module); err != nil {
				return fmt.Errorf("suspending it: %w", err)
			}
			fmt.Fprintf(out, "Suspended %s, which would be reloaded on cluster %s: %s. To go ahead, set spec.suspend to false.\n",
				module.Name, work.Namespace, wire.Message(why))
			break
		}
	}
	var group errgroup.Group
	group.SetLimit(concurrentWrites)
	for _, work := range works {
		group.Go(func() error { return adoptWork(ctx, c, &work) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Fprintf(out, "Adopted the works of %s: %d\n", module.Name, len(works))
	return nil
}

// suspend repeats its patch until the API server has taken up the extended schema, and no longer prunes the field.
func suspend(ctx context.Context, c client.Client, module *kmmhubv1.ManagedClusterModule) error {
	return wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		err := c.Patch(ctx, module, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"suspend":true}}`)), client.FieldValidation("Ignore"))
		return module.Spec.Suspend, err
	})
}

func adoptWork(ctx context.Context, c client.Client, listed *workv1.ManifestWork) error {
	work := &metav1.PartialObjectMetadata{ObjectMeta: listed.ObjectMeta}
	work.SetGroupVersionKind(schema.GroupVersion(workv1.GroupVersion).WithKind("ManifestWork"))
	if err := update(ctx, c, work, func() {
		work.OwnerReferences = slices.DeleteFunc(work.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == moduleKind })
		metav1.SetMetaDataLabel(&work.ObjectMeta, wire.KindLabel, moduleKind)
		metav1.SetMetaDataLabel(&work.ObjectMeta, wire.NameLabel, work.Name)
		metav1.SetMetaDataLabel(&work.ObjectMeta, wire.ClusterLabel, work.Namespace)
	}); err != nil {
		return fmt.Errorf("adopting its work on cluster %s: %w", listed.Namespace, err)
	}
	return nil
}
