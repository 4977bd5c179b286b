package delivery

import (
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// dependencies knows which objects depend on which, and where each object is Ready. It has a lock of its own so
// that no object ever needs another's.
type dependencies struct {
	// onReadiness is told of a dependent whose dependency has become Ready on a cluster, or ceased to be, and
	// onCycle of an object that has come to be on a cycle, or ceased to be.
	onReadiness func(dependent Key, cluster string)
	onCycle     func(Key)

	mu         sync.Mutex
	needs      map[Key][]Key
	dependents map[Key]sets.Set[Key]
	cycles     map[Key]string
	ready      map[Key]sets.Set[string]
}

func newDependencies(onReadiness func(Key, string), onCycle func(Key)) *dependencies {
	return &dependencies{
		onReadiness: onReadiness, onCycle: onCycle,
		needs: map[Key][]Key{}, dependents: map[Key]sets.Set[Key]{}, cycles: map[Key]string{}, ready: map[Key]sets.Set[string]{},
	}
}

// declare replaces what an object depends on.
func (d *dependencies) declare(key Key, needs []Key) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if slices.Equal(d.needs[key], needs) {
		return
	}
	for _, need := range d.needs[key] {
		setMember(d.dependents, need, key, false)
	}
	for _, need := range needs {
		setMember(d.dependents, need, key, true)
	}
	d.needs[key] = needs

	// Only an object that depends on this one, however indirectly, can be on a cycle with it.
	for affected, seen := []Key{key}, sets.New(key); len(affected) > 0; affected = affected[1:] {
		object := affected[0]
		if cycle := d.findCycle(object); cycle != d.cycles[object] {
			if d.cycles[object] = cycle; cycle == "" {
				delete(d.cycles, object)
			}
			d.onCycle(object)
		}
		for dependent := range d.dependents[object].Difference(seen) {
			affected = append(affected, dependent)
			seen.Insert(dependent)
		}
	}
	if len(needs) == 0 {
		delete(d.needs, key)
	}
}

func (d *dependencies) findCycle(start Key) string {
	seen := sets.New[Key]()
	var walk func(from Key) []string
	walk = func(from Key) []string {
		for _, need := range d.needs[from] {
			if need == start {
				return []string{from.String(), start.String()}
			}
			if !seen.Has(need) {
				seen.Insert(need)
				if rest := walk(need); rest != nil {
					return append([]string{from.String()}, rest...)
				}
			}
		}
		return nil
	}
	return strings.Join(walk(start), " needs ")
}

// cycle describes the cycle that an object is on, if any.
func (d *dependencies) cycle(key Key) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.cycles[key]
}

// unmet returns the first of an object's dependencies that is not Ready on a cluster.
func (d *dependencies) unmet(key Key, cluster string) (Key, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, need := range d.needs[key] {
		if !d.ready[need].Has(cluster) {
			return need, true
		}
	}
	return Key{}, false
}

func (d *dependencies) setReady(key Key, cluster string, ready bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ready[key].Has(cluster) == ready {
		return
	}
	setMember(d.ready, key, cluster, ready)
	for dependent := range d.dependents[key] {
		d.onReadiness(dependent, cluster)
	}
}

// forgetReady is for an object whose spec has changed: what was Ready was so at an older generation.
func (d *dependencies) forgetReady(key Key) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.ready, key)
}

// setMember adds or removes a member, and keeps no empty set.
func setMember[K, M comparable](groups map[K]sets.Set[M], key K, member M, present bool) {
	switch group := groups[key]; {
	case present && group == nil:
		groups[key] = sets.New(member)
	case present:
		group.Insert(member)
	case group.Delete(member).Len() == 0:
		delete(groups, key)
	}
}
