package work

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/work/manifest"
	"muster.dev/muster/spoke/work/target"
)

// end removes or releases all of a record's objects, and then the record.
func (a *Applier) end(ctx context.Context, s *state, work *workv1.ManifestWork, record *workv1.AppliedManifestWork, grace time.Duration, spares sparing) (progress, error) {
	if s.ending = s.ending.onlyFor(record); s.ending == nil {
		s.ending = &removal{record: record.UID, notBefore: time.Now().Add(grace)}
	}
	s.ending.spares = spares
	progress, err := a.remove(ctx, s, s.ending, work, record, inventoryOf(record))
	if progress.done {
		err = a.records.remove(ctx, record)
		progress.done = err == nil
	}
	return progress, err
}

// finalize carries out a work's deletion, as its latest delete option says.
func (a *Applier) finalize(ctx context.Context, s *state, work *workv1.ManifestWork, record *workv1.AppliedManifestWork) error {
	a.dropPlan(s)
	defer s.reported.Store(true)
	if record != nil {
		option, grace, bundle := work.Spec.DeleteOption, a.PruneGrace, work
		if option != nil && option.PropagationPolicy == workv1.DeletePropagationPolicyTypeOrphan {
			grace, bundle = 0, nil
		}
		progress, err := a.end(ctx, s, bundle, record, grace, func(_ schema.GroupKind, id target.ID) bool { return manifest.Orphans(option, id) })
		if err != nil && s.hasFailedFor(patience) {
			progress.holdup = err.Error()
		}
		if progress.holdup != "" {
			status := a.hub.statusOf(s.name).DeepCopy()
			meta.SetStatusCondition(&status.Conditions, metav1.Condition{
				Type: workv1.WorkDeleting, Status: metav1.ConditionTrue, Reason: "WorkDeleting", Message: wire.Message(progress.holdup),
				ObservedGeneration: work.Generation, LastTransitionTime: *work.DeletionTimestamp,
			})
			a.hub.publish(work, *status)
		}
		if !progress.done {
			return err
		}
	}
	if a.hub.outrun.CompareAndDelete(s.name, work) {
		a.wake(s.name) // to forget it
		return nil
	}
	return client.IgnoreNotFound(a.hub.setFinalizer(ctx, work, false))
}

// handOver leaves a work whose class has changed to its new agent. What the work still names stays in place.
func (a *Applier) handOver(ctx context.Context, s *state, work *workv1.ManifestWork, record *workv1.AppliedManifestWork) error {
	a.dropPlan(s)
	defer s.reported.Store(true)
	if s.ending.onlyFor(record) == nil {
		// If there is an agent of the new class it puts both back. If not, neither would be true.
		if err := a.hub.setFinalizer(ctx, work, false); err != nil {
			return err
		}
		a.hub.publish(work, workv1.ManifestWorkStatus{})
	}
	next, named := newPlan(work), map[[2]string]bool{}
	for _, it := range next.items {
		named[[2]string{it.manifest.GVK.Kind, it.manifest.Name}] = true
	}
	unreadable := next.hasDefiniteFailure()
	_, err := a.end(ctx, s, nil, record, a.PruneGrace, func(kind schema.GroupKind, id target.ID) bool {
		return unreadable || named[[2]string{kind.Kind, id.Name}] || manifest.Orphans(work.Spec.DeleteOption, id)
	})
	return err
}

// giveUpRecord answers the deletion of a record by somebody else. That is no instruction to remove its objects,
// since it also happens when the records' CRD is deleted, so they are taken out of the garbage collector's reach
// first. A foreground deletion does ask for them to go.
func (a *Applier) giveUpRecord(ctx context.Context, s *state, record *workv1.AppliedManifestWork) (progress, error) {
	cascades := slices.Contains(record.Finalizers, metav1.FinalizerDeleteDependents)
	return a.end(ctx, s, nil, record, 0, func(schema.GroupKind, target.ID) bool { return !cascades })
}

// keepOrphaned reports a work that vanished without being deleted, as all do when the hub is restored empty.
func (a *Applier) keepOrphaned(ctx context.Context, s *state, record *workv1.AppliedManifestWork) (err error) {
	s.reported.Store(true)
	if record.DeletionTimestamp != nil {
		_, err := a.giveUpRecord(ctx, s, record)
		return err
	}
	if record.Status.EvictionStartTime == nil {
		// A work may be deleted between the writes of its record and its finalizer.
		if used, err := a.hasObjects(ctx, record); err != nil {
			return err
		} else if !used {
			return a.records.remove(ctx, record)
		}
		if record, err = a.records.setOrphaned(ctx, record, &metav1.Time{Time: a.Clock.Now().Truncate(time.Second)}); err != nil {
			return client.IgnoreNotFound(err)
		}
		logr.FromContextOrDiscard(ctx).Info("The work vanished from the hub without being deleted; its objects stay")
		a.events.Eventf(record, nil, corev1.EventTypeWarning, "Orphaned", "Keep", "Work %s vanished from the hub without being deleted; its objects stay", s.name)
	}
	orphans.WithLabelValues(s.name).Set(1)
	if a.EvictAfter == 0 {
		return nil
	}
	if wait := record.Status.EvictionStartTime.Add(a.EvictAfter).Sub(a.Clock.Now()); wait > 0 {
		a.Clock.AfterFunc(wait, func() { a.wake(s.name) })
		return nil
	}
	_, err = a.end(ctx, s, nil, record, 0, func(schema.GroupKind, target.ID) bool { return false })
	return err
}

func (a *Applier) hasObjects(ctx context.Context, record *workv1.AppliedManifestWork) (bool, error) {
	for _, e := range inventoryOf(record) {
		found, err := a.lookUp(ctx, refOf(e), false)
		if err != nil || found.object != nil && (found.labelled || found.ownedBy(record)) {
			return true, err
		}
	}
	return false, nil
}

// awaited names a work that may yet claim an object which this one lets go of: any work that has not been
// looked at, or a part of the same bundle that is not applied.
func (a *Applier) awaited(work *workv1.ManifestWork) (waits bool, holdup string) {
	var parts []*workv1.ManifestWork
	for _, other := range a.hub.works.List() {
		if !a.handles(other) {
			continue
		}
		if s := a.knownState(other.Name); other.DeletionTimestamp == nil && (s == nil || s.uid != other.UID || s.seen.Load() != other.Generation) {
			return true, ""
		}
		if sameBundle(work, other) {
			parts = append(parts, other)
		}
	}
	ready := map[string]int{}
	for _, part := range parts {
		if s := a.knownState(part.Name); part.DeletionTimestamp != nil || s != nil && s.applied.Load() == part.Generation {
			ready[part.Annotations[wire.ContentAnnotation]]++
		}
	}
	for _, part := range parts {
		content := part.Annotations[wire.ContentAnnotation]
		// A work that is being deleted waits for the content that replaces its own; any other, for its own.
		matters := content == work.Annotations[wire.ContentAnnotation] != (work.DeletionTimestamp != nil)
		if count, _ := strconv.Atoi(part.Annotations[wire.PartsAnnotation]); matters && part.DeletionTimestamp == nil && ready[content] < max(count, 1) {
			return true, "nothing is removed until every part of the bundle is applied"
		}
	}
	return false, ""
}

func sameBundle(a, b *workv1.ManifestWork) bool {
	kind := a.Labels[wire.KindLabel]
	return kind != "" && b.Labels[wire.KindLabel] == kind && b.Labels[wire.NameLabel] == a.Labels[wire.NameLabel]
}
