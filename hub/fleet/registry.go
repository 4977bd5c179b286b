package fleet

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	addonv1beta1 "open-cluster-management.io/api/addon/v1beta1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
)

// Registry keeps a snapshot of each cluster, and tells its subscribers only when one changes: a routine
// heartbeat wakes nobody. It is safe for concurrent use.
type Registry struct {
	clock  clock.WithDelayedExecution
	synced chan struct{}

	mu sync.RWMutex
	facts
	clusters    map[string]*Cluster
	addOnOwners map[string]string      // cluster by add-on namespace
	expiries    map[string]clock.Timer // by namespace
	// decisions holds the clusters on each page of each Placement.
	decisions            map[types.NamespacedName]map[string]sets.Set[string]
	subscribers          []func(cluster string)
	placementSubscribers []func(types.NamespacedName)
}

func newRegistry(now clock.WithDelayedExecution) *Registry {
	return &Registry{
		clock:    now,
		synced:   make(chan struct{}),
		clusters: map[string]*Cluster{},
		facts: facts{
			managed: map[string]*clusterv1.ManagedCluster{},
			addOns:  map[string]*addonv1beta1.ManagedClusterAddOn{},
			beats:   map[string]*heartbeat{},
		},
		addOnOwners: map[string]string{},
		expiries:    map[string]clock.Timer{},
		decisions:   map[types.NamespacedName]map[string]sets.Set[string]{},
	}
}

// Synced is closed once the registry has read everything. Until then it knows no cluster.
func (r *Registry) Synced() <-chan struct{} { return r.synced }

// Cluster returns nil if there is no such cluster.
func (r *Registry) Cluster(name string) *Cluster {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.clusters[name]
}

// Clusters returns them all, in no order.
func (r *Registry) Clusters() []*Cluster {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.clusters))
}

// Placed reports whether a Placement has decided on a cluster, and whether it has decided anything yet.
func (r *Registry) Placed(placement types.NamespacedName, cluster string) (placed, decided bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, page := range r.decisions[placement] {
		if page.Has(cluster) {
			return true, true
		}
	}
	return false, len(r.decisions[placement]) > 0
}

// Subscribe registers a function to call when a cluster appears, changes, goes, or enters or leaves a Placement.
func (r *Registry) Subscribe(changed func(cluster string)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.subscribers = append(r.subscribers, changed)
}

// SubscribePlacements registers a function to call when a Placement gains its first decision or loses its last.
func (r *Registry) SubscribePlacements(changed func(types.NamespacedName)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.placementSubscribers = append(r.placementSubscribers, changed)
}

// update makes an edit that returns the clusters it may have changed, and announces those that it did.
func (r *Registry) update(edit func() []string) {
	r.mu.Lock()
	changed := slices.DeleteFunc(edit(), func(name string) bool { return !r.refresh(name) })
	r.mu.Unlock()
	r.announce(changed)
}

func (r *Registry) announce(clusters []string) {
	r.mu.RLock()
	subscribers := r.subscribers
	r.mu.RUnlock()
	for _, name := range clusters {
		for _, changed := range subscribers {
			changed(name)
		}
	}
}

func (r *Registry) refresh(name string) (changed bool) {
	select {
	case <-r.synced:
	default:
		// Half of the facts would give a wrong applier, or call a live cluster offline.
		return false
	}
	after := r.describe(name, r.clock.Now())
	switch {
	case reflect.DeepEqual(r.clusters[name], after):
		return false
	case after == nil:
		delete(r.clusters, name)
	default:
		r.clusters[name] = after
	}
	return true
}

func (r *Registry) markSynced() {
	r.update(func() []string {
		close(r.synced)
		return slices.Collect(maps.Keys(r.managed))
	})
}

// delta says how an object came to the registry's notice.
type delta int

const (
	listed delta = iota
	watched
	deleted
)

func (r *Registry) onCluster(managed *clusterv1.ManagedCluster, how delta) {
	r.update(func() []string {
		put(r.managed, managed.Name, managed, how)
		return []string{managed.Name, strings.TrimPrefix(managed.Name, addOnPrefix)}
	})
}

func (r *Registry) onAddOn(addOn *addonv1beta1.ManagedClusterAddOn, how delta) {
	cluster := addOn.Namespace
	r.update(func() []string {
		put(r.addOns, cluster, addOn, how)
		put(r.addOnOwners, addOnPrefix+cluster, cluster, how)
		put(r.addOnOwners, hashedAddOnNamespace(cluster), cluster, how)
		return []string{cluster}
	})
}

func (r *Registry) onLease(lease *coordinationv1.Lease, how delta) {
	namespace, beat := lease.Namespace, readLease(lease)
	clustersOfLease := func() []string { return []string{namespace, r.addOnOwners[namespace]} }
	r.update(func() []string {
		if timer := r.expiries[namespace]; timer != nil {
			timer.Stop()
		}
		if how == deleted || beat == nil {
			delete(r.beats, namespace)
			delete(r.expiries, namespace)
			return clustersOfLease()
		}
		now := r.clock.Now()
		if before := r.beats[namespace]; before != nil && before.renewed.Equal(beat.renewed) {
			beat.stored, beat.expires = before.stored, before.expires
		} else if how == watched {
			beat.expires = now.Add(leaseDuration(lease))
		}
		r.beats[namespace] = beat
		r.expiries[namespace] = r.clock.AfterFunc(beat.expires.Sub(now), func() { go r.update(clustersOfLease) })
		return clustersOfLease()
	})
}

func (r *Registry) onDecision(decision *clusterv1beta1.PlacementDecision, how delta) {
	placement := types.NamespacedName{Namespace: decision.Namespace, Name: decision.Labels[clusterv1beta1.PlacementLabel]}
	page := sets.New[string]()
	if how != deleted {
		for _, cluster := range decision.Status.Decisions {
			page.Insert(cluster.ClusterName)
		}
	}

	r.mu.Lock()
	pages, wasDecided := r.decisions[placement]
	if !wasDecided {
		pages = map[string]sets.Set[string]{}
		r.decisions[placement] = pages
	}
	moved := page.SymmetricDifference(pages[decision.Name])
	put(pages, decision.Name, page, how)
	decided := len(pages) > 0
	if !decided {
		delete(r.decisions, placement)
	}
	subscribers := r.placementSubscribers
	r.mu.Unlock()

	if decided != wasDecided {
		for _, changed := range subscribers {
			changed(placement)
		}
	}
	r.announce(moved.UnsortedList())
}

func put[V any](entries map[string]V, key string, value V, how delta) {
	if how == deleted {
		delete(entries, key)
	} else {
		entries[key] = value
	}
}
