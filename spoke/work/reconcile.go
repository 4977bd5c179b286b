package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/work/manifest"
	"muster.dev/muster/spoke/work/target"
)

const (
	// patience is how long a failure goes unreported if it may pass by itself: a CRD not yet served, a
	// namespace in another part of the bundle, an object on its way from another work. The hub would count
	// it against a rollout.
	patience = 5 * time.Second
	// A failing work is retried after half the time it has been failing, within these bounds.
	soonestRetry, latestRetry = 50 * time.Millisecond, 30 * time.Second
	// A work's backup and its record's UIDs are written after a lull in new generations, or at the latest after
	// maxBookkeepingDelay. Nothing waits for them, so they make way for works and statuses that somebody does.
	lull, maxBookkeepingDelay = 100 * time.Millisecond, 10 * time.Second
)

// state is what is remembered of a work between passes. But for the atomics, only its worker touches it.
type state struct {
	name string
	// uid is empty for a work that is gone.
	uid          types.UID
	plan         *plan
	equivalences string
	failingSince time.Time
	// unrecordedSince is when the backup or the record's status fell behind.
	unrecordedSince time.Time
	// dropped is the removal of what the plan no longer has, and ending that of everything.
	dropped, ending *removal
	// next is the earliest time that this pass has asked for another.
	next time.Time

	// seen is the last generation that has staked its claims or was held, and applied the last wholly applied.
	seen, applied atomic.Int64
	// reported is set once a pass has had its say about the status.
	reported, failing atomic.Bool
	// settled tells other works how far this one's removal has got.
	settled atomic.Pointer[settlement]
}

func (s *state) wakeAt(at time.Time) {
	if !at.IsZero() && (s.next.IsZero() || at.Before(s.next)) {
		s.next = at
	}
}

func (a *Applier) knownState(name string) *state {
	value, _ := a.states.Load(name)
	s, _ := value.(*state)
	return s
}

// stateOf starts afresh for a work that was deleted and created again.
func (a *Applier) stateOf(work *workv1.ManifestWork) *state {
	s := a.knownState(work.Name)
	if s == nil || s.uid != work.UID {
		a.forget(work.Name)
		s = &state{name: work.Name, uid: work.UID}
		a.states.Store(work.Name, s)
	}
	return s
}

func (a *Applier) forget(name string) {
	if s := a.knownState(name); s != nil {
		a.dropPlan(s)
		a.states.Delete(name)
	}
}

func (a *Applier) dropPlan(s *state) {
	s.plan = nil
	s.applied.Store(0)
	a.objects.Release(s.name, nil)
	a.pods.Release(s.name, nil)
	a.autoscalers.Release(s.name, nil)
	a.wake(a.claims.set(s.name, nil)...)
}

func (a *Applier) handles(work *workv1.ManifestWork) bool {
	return work.Annotations[wire.ClassAnnotation] == a.Class
}

// handle makes one pass over a work.
func (a *Applier) handle(ctx context.Context, name string) {
	if !a.connected.Load() {
		a.repairAlone(ctx, name)
		return
	}
	work, record := a.hub.workOrOutrun(name), a.records.of(name)
	if record == nil && a.backups.of(name) == nil && (work == nil || !a.handles(work)) {
		a.forget(name)
		orphans.DeleteLabelValues(name)
		return
	}
	if work != nil {
		orphans.DeleteLabelValues(name)
	}
	s := a.stateOf(cmp.Or(work, &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	a.pass(ctx, s, func(ctx context.Context) error {
		if work != nil && work.DeletionTimestamp == nil && a.handles(work) {
			return a.maintain(ctx, s, work)
		}
		switch err := a.backups.discard(ctx, name); {
		case err != nil:
			return err
		case work != nil && work.DeletionTimestamp != nil:
			return a.finalize(ctx, s, work, record)
		case record == nil:
			return nil // the backup's going brings the pass that forgets the work
		case work == nil:
			return a.keepOrphaned(ctx, s, record)
		default:
			return a.handOver(ctx, s, work, record)
		}
	})
}

// pass runs one, and arranges for the next if that needs no event.
func (a *Applier) pass(ctx context.Context, s *state, run func(context.Context) error) {
	log := logr.FromContextOrDiscard(ctx).WithValues("work", s.name)
	s.next = time.Time{}
	err := run(logr.NewContext(ctx, log))
	if s.failing.Store(err != nil); err == nil {
		s.failingSince = time.Time{}
	} else if ctx.Err() == nil {
		if s.hasFailedFor(0) && !errors.As(err, &invalid{}) {
			failedFor := time.Since(s.failingSince)
			s.wakeAt(time.Now().Add(min(max(failedFor/2, soonestRetry), latestRetry)))
		}
		if s.hasFailedFor(patience) || isDefinite(err) {
			log.Error(err, "Cannot finish the work")
		}
	}
	if !s.next.IsZero() {
		a.queue.AddAfter(s.name, time.Until(s.next))
	}
}

// hasFailedFor is called on a failure, and starts the count if that is the first.
func (s *state) hasFailedFor(duration time.Duration) bool {
	if s.failingSince.IsZero() {
		s.failingSince = time.Now()
	}
	if time.Since(s.failingSince) < duration {
		s.wakeAt(s.failingSince.Add(duration))
		return false
	}
	return true
}

// maintain applies a work, prunes what it has dropped, and reports.
func (a *Applier) maintain(ctx context.Context, s *state, work *workv1.ManifestWork) error {
	s.ending = s.ending.onlyFor(a.records.of(s.name))
	account := account{held: !a.takeUp(ctx, s, work), generation: work.Generation}
	var err error
	if s.plan != nil {
		var record *workv1.AppliedManifestWork
		if record, account.recordErr = a.prepare(ctx, s, work); account.recordErr == nil {
			if err = a.applyPlan(ctx, s, record); err == nil {
				if s.applied.Swap(s.plan.generation) != s.plan.generation {
					a.lastBusy.Store(new(time.Now()))
				}
			} else {
				s.applied.Store(0)
			}
			account.pruning, account.pruneErr = a.prune(ctx, s, work, record, err == nil)
		}
	}
	if errors.As(err, &invalid{}) && account.pruneErr != nil {
		err = errors.New(err.Error()) // there is something to retry after all
	}
	err = errors.Join(account.recordErr, err, account.pruneErr)
	if ctx.Err() == nil && (err == nil || s.plan.hasDefiniteFailure() || s.hasFailedFor(patience)) {
		a.hub.publish(work, buildStatus(s.plan, account, a.hub.statusOf(s.name), time.Now()))
		s.reported.Store(true)
	}
	return err
}

// prepare does what must come before any object is written: without the finalizer the work's deletion could be
// missed, without the record its objects, and an older backup could one day undo them.
func (a *Applier) prepare(ctx context.Context, s *state, work *workv1.ManifestWork) (record *workv1.AppliedManifestWork, err error) {
	if held := a.backups.of(s.name); held != nil && held.edition != s.plan.edition() {
		if err := a.backups.discard(ctx, s.name); err != nil {
			return nil, err
		}
	}
	if record = a.records.of(s.name); record != nil && record.DeletionTimestamp != nil {
		if _, err := a.giveUpRecord(ctx, s, record); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("its record %s is being deleted", record.Name)
	}
	var (
		finalizing   sync.WaitGroup
		finalizerErr error
	)
	finalizing.Go(func() { finalizerErr = a.hub.setFinalizer(ctx, work, true) })
	if record, err = a.records.ensure(ctx, s.name, s.plan.entries()); err == nil && record.Status.EvictionStartTime != nil {
		record, err = a.records.setOrphaned(ctx, record, nil)
	}
	finalizing.Wait()
	if err != nil {
		return nil, fmt.Errorf("writing its record: %w", err)
	}
	// What is already applied goes on being repaired while the hub is down.
	if finalizerErr != nil && s.applied.Load() == s.plan.generation && !apierrors.IsNotFound(finalizerErr) {
		s.wakeAt(time.Now().Add(time.Second))
		return record, nil
	}
	return record, finalizerErr
}

// entries lists the objects that the plan writes.
func (p *plan) entries() []entry {
	entries := make([]entry, 0, len(p.items))
	for _, it := range p.items {
		if it.intent != nil && it.writes() {
			entries = append(entries, entry{ResourceIdentifier: it.ref.ID, Version: it.ref.Version, UID: string(it.seen.uid)})
		}
	}
	return entries
}

func (p *plan) hasDefiniteFailure() bool {
	return slices.ContainsFunc(p.items, func(it *item) bool { return isDefinite(it.err) })
}

// applyPlan converges every object, wave by wave. Its error is invalid only if nothing is worth a retry.
func (a *Applier) applyPlan(ctx context.Context, s *state, record *workv1.AppliedManifestWork) (err error) {
	var waves [manifest.Waves][]*item
	for _, it := range s.plan.items {
		if it.intent != nil && it.mode != unmanaged {
			wave := manifest.WaveOf(it.ref.ID)
			waves[wave] = append(waves[wave], it)
		}
	}
	for _, wave := range waves {
		inParallel(wave, func(it *item) { a.converge(ctx, s, record, it) })
	}

	now, watchedPods := time.Now(), map[target.Selection]bool{}
	for ordinal, it := range s.plan.items {
		if it.err != nil && (err == nil || errors.As(err, &invalid{})) {
			err = it.failure(ordinal)
		}
		if s.wakeAt(it.fight.next(now)); it.intent == nil {
			continue
		}
		if it.lacksData() && it.writes() && !it.frozen {
			s.wakeAt(now.Add(latestRetry))
		}
		if it.seen.workload != nil {
			watchedPods[it.podSelection()] = true
		}
	}
	a.pods.Release(s.name, func(selection target.Selection) bool { return watchedPods[selection] })
	if err == nil && s.plan.isComplete() {
		s.plan.freeze()
	}
	return err
}

func (it *item) failure(ordinal int) error {
	return fmt.Errorf("manifest %d (%s): %w", ordinal, it, it.err)
}

// prune removes what the record lists and the plan does not, and then keeps the books. It says
// what holds that up, if anything does.
func (a *Applier) prune(ctx context.Context, s *state, work *workv1.ManifestWork, record *workv1.AppliedManifestWork, applied bool) (string, error) {
	entries := s.plan.entries()
	dropped := without(inventoryOf(record), entries)
	var holdup string
	if len(dropped) > 0 {
		if s.dropped == nil {
			s.dropped = &removal{notBefore: time.Now().Add(a.PruneGrace)}
		}
		if applied {
			spares, err := s.sparedByPlan()
			if err != nil {
				return "", err
			}
			s.dropped.spares = spares
			progress, err := a.remove(ctx, s, s.dropped, work, record, dropped)
			if holdup = progress.holdup; err != nil {
				return "", err
			} else if progress.done {
				dropped, s.dropped = nil, nil
			}
		}
	}

	return holdup, a.keepBooks(ctx, s, work, record, append(entries, dropped...))
}

// keepBooks brings the backup and the record up to date, when there is time.
func (a *Applier) keepBooks(ctx context.Context, s *state, work *workv1.ManifestWork, record *workv1.AppliedManifestWork, entries []entry) error {
	slices.SortFunc(entries, compareEntries)
	recorded := slices.Equal(entries, record.Status.AppliedResources) && (len(entries) > 0 || record.Annotations[inventoryAnnotation] == "")
	lacksBackup := a.lacksBackup(s, work)
	if recorded && !lacksBackup {
		s.unrecordedSince = time.Time{}
		return nil
	}
	if s.unrecordedSince.IsZero() {
		s.unrecordedSince = time.Now()
	}
	busy := time.Since(*a.lastBusy.Load()) < lull || a.hub.queue.Len() > 0
	if waited := time.Since(s.unrecordedSince); busy && waited < maxBookkeepingDelay {
		s.wakeAt(time.Now().Add(max(lull, waited)))
		return nil
	}
	if lacksBackup {
		a.backUp(ctx, s, work, record)
	}
	if !recorded {
		if _, err := a.records.setInventory(ctx, record, entries); err != nil {
			return fmt.Errorf("writing its record: %w", err)
		}
	}
	s.unrecordedSince = time.Time{}
	return nil
}
