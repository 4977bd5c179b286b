package fleet

import (
	"context"
	"errors"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	addonv1beta1 "open-cluster-management.io/api/addon/v1beta1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"muster.dev/muster/api/wire"
)

// Who is in the fleet, who applies each cluster's works, whether it is alive, and what Placements decided.
// +kubebuilder:rbac:groups=cluster.open-cluster-management.io,resources=managedclusters;placementdecisions,verbs=get;list;watch
// +kubebuilder:rbac:groups=addon.open-cluster-management.io,resources=managedclusteraddons,verbs=get;list;watch
// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=get;list;watch

// source is one kind of object that the registry reads.
type source struct {
	object client.Object
	list   client.ObjectList
	// name, if set, is the only name of interest.
	name string
	// optional is set for the APIs that only a hub with OCM has to serve.
	optional bool
	handle   func(runtime.Object, delta)
}

func (r *Registry) sources() []source {
	return []source{
		{object: &clusterv1.ManagedCluster{}, list: &clusterv1.ManagedClusterList{}, handle: typed(r.onCluster)},
		{object: &coordinationv1.Lease{}, list: &coordinationv1.LeaseList{}, name: wire.AgentName, handle: typed(r.onLease)},
		{object: &addonv1beta1.ManagedClusterAddOn{}, list: &addonv1beta1.ManagedClusterAddOnList{}, name: wire.AddOnName, optional: true, handle: typed(r.onAddOn)},
		{object: &clusterv1beta1.PlacementDecision{}, list: &clusterv1beta1.PlacementDecisionList{}, optional: true, handle: typed(r.onDecision)},
	}
}

func typed[T runtime.Object](handle func(T, delta)) func(runtime.Object, delta) {
	return func(object runtime.Object, how delta) {
		if object, ok := object.(T); ok {
			handle(object, how)
		}
	}
}

func (s source) deliver(object any, how delta) {
	if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	if object, ok := object.(client.Object); ok && (s.name == "" || object.GetName() == s.name) {
		s.handle(object, how)
	}
}

// LeaseCache is how the manager must cache Leases for Watch: only the agents', and with the times in their
// managed fields, which are the API server's and so do not depend on a spoke's clock.
func LeaseCache() cache.ByObject {
	return cache.ByObject{
		Field: fields.OneTermEqualSelector("metadata.name", wire.AgentName),
		Transform: func(object any) (any, error) {
			if lease, ok := object.(*coordinationv1.Lease); ok {
				for i := range lease.ManagedFields {
					lease.ManagedFields[i].FieldsV1 = nil
				}
			}
			return object, nil
		},
	}
}

// Watch returns a registry that the manager keeps current.
func Watch(ctx context.Context, mgr manager.Manager, clock clock.WithDelayedExecution) (*Registry, error) {
	registry := newRegistry(clock)
	var synced []toolscache.InformerSynced
	for _, source := range registry.sources() {
		informer, err := mgr.GetCache().GetInformer(ctx, source.object)
		if source.optional && meta.IsNoMatchError(err) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("watching %T (has `kubectl muster install` run?): %w", source.object, err)
		}
		registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerDetailedFuncs{
			AddFunc: func(object any, initial bool) {
				if initial {
					source.deliver(object, listed)
				} else {
					source.deliver(object, watched)
				}
			},
			UpdateFunc: func(_, object any) { source.deliver(object, watched) },
			DeleteFunc: func(object any) { source.deliver(object, deleted) },
		})
		if err != nil {
			return nil, err
		}
		synced = append(synced, registration.HasSynced)
	}
	return registry, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		if toolscache.WaitForCacheSync(ctx.Done(), synced...) {
			registry.markSynced()
		}
		return nil
	}))
}

// Load returns a registry of the fleet as it is now.
func Load(ctx context.Context, reader client.Reader, clock clock.WithDelayedExecution) (*Registry, error) {
	registry := newRegistry(clock)
	sources := registry.sources()
	results := make(chan error)
	for _, source := range sources {
		go func() { results <- source.load(ctx, reader) }()
	}
	var err error
	for range sources {
		err = errors.Join(err, <-results)
	}
	registry.markSynced()
	return registry, err
}

func (s source) load(ctx context.Context, reader client.Reader) error {
	var options []client.ListOption
	if s.name != "" {
		options = append(options, client.MatchingFields{"metadata.name": s.name})
	}
	if err := reader.List(ctx, s.list, options...); s.optional && meta.IsNoMatchError(err) {
		return nil
	} else if err != nil {
		return err
	}
	return meta.EachListItem(s.list, func(object runtime.Object) error {
		s.deliver(object, listed)
		return nil
	})
}
