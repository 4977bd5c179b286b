package membership

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	addonv1beta1 "open-cluster-management.io/api/addon/v1beta1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
)

const (
	// byCluster indexes namespaces and grants by the cluster that Muster made them for.
	byCluster = "cluster"
	workers   = 16
)

// Add makes the manager's leader keep the fleet's membership.
func Add(ctx context.Context, mgr manager.Manager, registry *fleet.Registry, clock clock.PassiveClock) error {
	access, err := newAccessCache(ctx, mgr)
	if err != nil {
		return err
	}
	r := &reconciler{registry: registry, clock: clock, started: clock.Now(), hub: mgr.GetClient(), live: mgr.GetAPIReader()}
	if r.access, err = client.New(mgr.GetConfig(), client.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), Cache: &client.CacheOptions{Reader: access},
	}); err != nil {
		return err
	}
	if r.addOns, err = ServesAddOns(mgr.GetRESTMapper()); err != nil {
		return err
	}

	b := builder.ControllerManagedBy(mgr).Named("membership").
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		For(&clusterv1.ManagedCluster{}).
		WatchesRawSource(source.Func(func(_ context.Context, q workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			registry.Subscribe(func(cluster string) { q.Add(requestFor(cluster)) })
			return nil
		}))
	for _, kind := range []client.Object{&corev1.Namespace{}, &corev1.ServiceAccount{}, &rbacv1.RoleBinding{}} {
		b = b.WatchesRawSource(source.Kind(access, kind, handler.EnqueueRequestsFromMapFunc(r.concerned)))
	}
	if r.addOns {
		b = b.Watches(&addonv1beta1.ManagedClusterAddOn{}, handler.EnqueueRequestsFromMapFunc(clusterOfAddOn))
	}
	return b.Complete(r)
}

// ServesAddOns reports whether the hub has OCM's add-on API, in the version that Muster speaks.
func ServesAddOns(mapper meta.RESTMapper) (bool, error) {
	_, err := mapper.KindFor(schema.GroupVersion(addonv1beta1.GroupVersion).WithResource("managedclusteraddons"))
	if meta.IsNoMatchError(err) {
		return false, nil
	}
	return err == nil, err
}

// newAccessCache holds every namespace, but only the agents' own accounts and bindings.
func newAccessCache(ctx context.Context, mgr manager.Manager) (cache.Cache, error) {
	agents := cache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", wire.AgentName)}
	access, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultTransform: cache.TransformStripManagedFields(),
		ByObject:         map[client.Object]cache.ByObject{&corev1.ServiceAccount{}: agents, &rbacv1.RoleBinding{}: agents},
	})
	if err != nil {
		return nil, err
	}
	for _, kind := range []client.Object{&corev1.Namespace{}, &rbacv1.RoleBinding{}} {
		if err := access.IndexField(ctx, kind, byCluster, func(object client.Object) []string {
			return []string{object.GetLabels()[wire.ClusterLabel]}
		}); err != nil {
			return nil, err
		}
	}
	return access, mgr.Add(access)
}

func requestFor(cluster string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: cluster}}
}

// concerned names the cluster that an object was made for, and the one whose name it has, if there is one.
func (r *reconciler) concerned(_ context.Context, object client.Object) []reconcile.Request {
	var requests []reconcile.Request
	if cluster := object.GetLabels()[wire.ClusterLabel]; cluster != "" {
		requests = append(requests, requestFor(cluster))
	}
	if r.registry.Cluster(object.GetName()) != nil {
		requests = append(requests, requestFor(object.GetName()))
	}
	return requests
}

func clusterOfAddOn(_ context.Context, addOn client.Object) []reconcile.Request {
	if addOn.GetName() != wire.AddOnName {
		return nil
	}
	return []reconcile.Request{requestFor(addOn.GetNamespace())}
}
