package membership

import (
	"context"
	"errors"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	addonv1beta1 "open-cluster-management.io/api/addon/v1beta1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
)

// Each cluster gets a work namespace, and its agent an identity that is bound to one role there.
// +kubebuilder:rbac:groups="",resources=namespaces;serviceaccounts,verbs=list;watch;create;delete
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=rolebindings,verbs=list;watch;create;delete
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=clusterroles,resourceNames=muster-member,verbs=bind
// A finalizer holds a cluster or its add-on until its works are gone, and conditions say how it stands.
// +kubebuilder:rbac:groups=cluster.open-cluster-management.io,resources=managedclusters;managedclusters/status,verbs=patch
// +kubebuilder:rbac:groups=addon.open-cluster-management.io,resources=managedclusteraddons,verbs=patch

// afterRace gives the caches time to learn of the write that won.
const afterRace = 500 * time.Millisecond

type reconciler struct {
	registry *fleet.Registry
	clock    clock.PassiveClock
	started  time.Time
	// hub reads from the manager's cache, access from this package's, and live from the API server.
	hub, access client.Client
	live        client.Reader
	// addOns is set if the hub serves OCM's add-on API.
	addOns bool
}

// member is one cluster, as one pass sees it.
type member struct {
	*fleet.Cluster
	managed *clusterv1.ManagedCluster
	// addOn is nil if the cluster has none.
	addOn *addonv1beta1.ManagedClusterAddOn
	// blocked is what the pass found in the cluster's way, if anything.
	blocked *obstacle
	result  reconcile.Result
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	select {
	case <-r.registry.Synced():
	case <-ctx.Done():
		return reconcile.Result{}, nil
	}
	m := &member{Cluster: r.registry.Cluster(request.Name), managed: &clusterv1.ManagedCluster{}}
	err := r.reconcile(ctx, request.Name, m)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return reconcile.Result{RequeueAfter: afterRace}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	return m.result, nil
}

func (r *reconciler) reconcile(ctx context.Context, name string, m *member) error {
	if r.addOns {
		addOn := &addonv1beta1.ManagedClusterAddOn{}
		if err := r.hub.Get(ctx, client.ObjectKey{Namespace: name, Name: wire.AddOnName}, addOn); err == nil {
			m.addOn = addOn
		} else if !apierrors.IsNotFound(err) {
			return err
		}
	}
	if m.Cluster == nil {
		return r.forget(ctx, name, m.addOn)
	}
	if err := r.hub.Get(ctx, client.ObjectKey{Name: name}, m.managed); err != nil {
		return client.IgnoreNotFound(err)
	}
	if m.managed.UID != m.UID || m.Leaving != (m.managed.DeletionTimestamp != nil) {
		return nil // the registry is about to hear of it, and will call again
	}
	if err := r.admit(ctx, m); err != nil {
		return err
	}
	vacated, err := r.vacate(ctx, m)
	if err != nil {
		return err
	}
	if err := r.writeStatus(ctx, m); err != nil || !vacated {
		return err
	}
	return r.release(ctx, m)
}

func (r *reconciler) admit(ctx context.Context, m *member) error {
	if !m.Accepted {
		// One that has an agent is suspended, and still has works to let go of. Any other has merely asked to join.
		if err := r.suspend(ctx, m.Name); err != nil || !m.HasAgent() {
			return err
		}
	}
	if m.Leaving {
		return nil
	}
	// No work can exist before its namespace does, so none exists that this finalizer does not cover.
	if m.Applier == fleet.AddOn {
		if m.addOn == nil || m.addOn.DeletionTimestamp != nil {
			return nil // the registry is about to hear of it, and will call again
		}
		if err := r.editFinalizers(ctx, m.addOn, controllerutil.AddFinalizer); err != nil {
			return err
		}
	}
	if m.Accepted {
		err := Admit(ctx, r.access, m.Cluster)
		if problem, ok := errors.AsType[*NamespaceError](err); ok {
			m.blocked = &obstacle{reason: ReasonNamespaceUnusable, message: problem.Error()}
		} else if err != nil {
			return err
		}
	}
	return r.editFinalizers(ctx, m.managed, controllerutil.AddFinalizer)
}

// suspend takes away an agent's rights but not its identity, so that giving them back is all it takes to resume.
func (r *reconciler) suspend(ctx context.Context, cluster string) error {
	bindings := &rbacv1.RoleBindingList{}
	if err := r.access.List(ctx, bindings, client.MatchingFields{byCluster: cluster}); err != nil {
		return err
	}
	for i := range bindings.Items {
		if err := deleteOwn(ctx, r.access, client.ObjectKeyFromObject(&bindings.Items[i]), &rbacv1.RoleBinding{}, cluster); err != nil {
			return err
		}
	}
	return nil
}

// forget handles a cluster that is absent without having left: its finalizer was stripped, or the hub is being
// restored. Its works and namespaces stay.
func (r *reconciler) forget(ctx context.Context, name string, addOn *addonv1beta1.ManagedClusterAddOn) error {
	// `join` writes the grant right after the ManagedCluster, and the two caches may learn of them in either order.
	if err := r.live.Get(ctx, client.ObjectKey{Name: name}, &clusterv1.ManagedCluster{}); !apierrors.IsNotFound(err) {
		return err
	}
	if err := r.suspend(ctx, name); err != nil || addOn == nil || addOn.DeletionTimestamp == nil {
		return err
	}
	return r.editFinalizers(ctx, addOn, controllerutil.RemoveFinalizer)
}

// release lets go of whatever is being deleted.
func (r *reconciler) release(ctx context.Context, m *member) error {
	if m.addOn != nil && (m.Leaving || m.addOn.DeletionTimestamp != nil && m.Applier != fleet.AddOn) {
		if err := r.editFinalizers(ctx, m.addOn, controllerutil.RemoveFinalizer); err != nil {
			return err
		}
	}
	if !m.Leaving {
		return nil
	}
	return r.editFinalizers(ctx, m.managed, controllerutil.RemoveFinalizer)
}

func (r *reconciler) editFinalizers(ctx context.Context, object client.Object, edit func(client.Object, string) bool) error {
	before := object.DeepCopyObject().(client.Object)
	if !edit(object, wire.Finalizer) {
		return nil
	}
	return client.IgnoreNotFound(r.hub.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}
