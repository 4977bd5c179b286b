package work

import (
	"context"
	"slices"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/api/wire"
)

// backUp only logs a failure, which leaves the work no less applied.
func (a *Applier) backUp(ctx context.Context, s *state, work *workv1.ManifestWork, record *workv1.AppliedManifestWork) {
	err := a.backups.write(ctx, work, s.plan.edition(), record)
	if err == nil || ctx.Err() != nil {
		return
	}
	logr.FromContextOrDiscard(ctx).Error(err, "Cannot back the work up, so an agent that starts without the hub would not repair it")
	if s.plan.tooLarge = apierrors.IsInvalid(err); !s.plan.tooLarge {
		s.wakeAt(time.Now().Add(latestRetry))
	}
}

// lacksBackup says that a work is wholly applied and should get one. A work that can complete never does: only its
// status on the hub tells that it must not run again.
func (a *Applier) lacksBackup(s *state, work *workv1.ManifestWork) bool {
	return a.backups.of(s.name) == nil && s.applied.Load() == work.Generation && s.plan.isOf(work) && !s.plan.tooLarge &&
		!slices.ContainsFunc(s.plan.items, func(it *item) bool { return it.hasRuleFor(workv1.ManifestComplete) })
}

// recall returns a work's backup, or nil.
func (a *Applier) recall(ctx context.Context, name string) *workv1.ManifestWork {
	work, err := a.backups.read(ctx, name)
	if err != nil && ctx.Err() == nil {
		logr.FromContextOrDiscard(ctx).Error(err, "Cannot read a backup", "work", name)
	}
	return work
}

// recallAll takes up every backup, which leaves the agent as one that was running when the hub went down.
func (a *Applier) recallAll(ctx context.Context) {
	inParallel(a.backups.List(), func(b *backup) {
		if work := a.recall(ctx, b.work); work != nil {
			s := a.stateOf(work)
			s.equivalences = work.Annotations[wire.EquivalencesAnnotation]
			a.replan(ctx, s, work)
			a.recalled.Store(work.Name, work)
			a.wake(work.Name)
		}
	})
}

// repairAlone is the pass of an agent that has yet to hear from the hub. It removes nothing and reports nothing.
func (a *Applier) repairAlone(ctx context.Context, name string) {
	recalled, _ := a.recalled.Load(name)
	record := a.records.of(name)
	if recalled == nil || record == nil || record.DeletionTimestamp != nil {
		return
	}
	s := a.knownState(name)
	a.pass(ctx, s, func(ctx context.Context) error {
		a.resolve(ctx, s, recalled.(*workv1.ManifestWork), nil)
		return a.applyPlan(ctx, s, record)
	})
}
