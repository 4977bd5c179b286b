package work

import (
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/spoke/work/manifest"
	"muster.dev/muster/spoke/work/target"
)

// settlement holds the objects of a record that no other removal need wait for. The record lists them until
// its whole removal is done, so two removals that went by records alone could wait for each other.
type settlement struct {
	record  types.UID
	objects map[target.ID]bool
}

func (s *state) publishSettled(r *removal, record *workv1.AppliedManifestWork) {
	settled := &settlement{record: record.UID, objects: make(map[target.ID]bool, len(r.departures))}
	for id, d := range r.departures {
		settled.objects[id] = d.over() || d.deleted != "" && manifest.WaveOf(id) != manifest.CustomResources
	}
	s.settled.Store(settled)
}

// holdings yields each object that a record still has, and whether its work is about to delete or release it.
// A work that is orphaned, held or not wholly applied lets go of nothing, though it may have no claims.
func (a *Applier) holdings(record *workv1.AppliedManifestWork) iter.Seq2[target.ID, bool] {
	name := record.Spec.ManifestWorkName
	work, s := a.hub.workOrOutrun(name), a.knownState(name)
	ends := record.DeletionTimestamp != nil || work != nil && (work.DeletionTimestamp != nil || !a.handles(work))
	prunes := work != nil && s != nil && s.applied.Load() == work.Generation
	var settled map[target.ID]bool
	if s != nil {
		if last := s.settled.Load(); last != nil && last.record == record.UID {
			settled = last.objects
		}
	}
	return func(yield func(target.ID, bool) bool) {
		for _, e := range inventoryOf(record) {
			id := e.ResourceIdentifier
			dropped := prunes && !slices.ContainsFunc(a.claims.on(id), func(claim *intent) bool { return claim.work == name })
			if !settled[id] && !yield(id, ends || dropped) {
				return
			}
		}
	}
}

// partRemovingCustomResources names another part of the work's bundle that has a custom resource yet to go.
func (a *Applier) partRemovingCustomResources(work *workv1.ManifestWork) (name string) {
	if work == nil {
		return ""
	}
	for _, part := range a.hub.works.List() {
		if part.Name == work.Name || !sameBundle(work, part) || name != "" && name < part.Name {
			continue
		}
		if record := a.records.of(part.Name); record != nil {
			for id, leaving := range a.holdings(record) {
				if leaving && manifest.WaveOf(id) == manifest.CustomResources {
					name = part.Name
					break
				}
			}
		}
	}
	return name
}
