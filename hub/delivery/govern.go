package delivery

import (
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/rollout"
)

// ruling is what the planner and the removal guard decide for the object as a whole. It takes effect only
// once rollout and removal are stored, so that a hub which dies in between decides the same again.
type ruling struct {
	rollout *hubv1.RolloutStatus
	removal *hubv1.RemovalStatus
	wait    rollout.Wait
	busy    bool
	admit   []string
	release []string
	until   time.Time
}

// enact puts an intent in force. Every slot must be evaluated afterwards.
func (o *object) enact(next *intent) {
	if o.intent == nil || o.intent.uid != next.uid {
		o.rollout, o.removal = nil, nil
		if next.typed != nil {
			o.rollout, o.removal = next.typed.FleetStatus().Rollout, next.typed.FleetStatus().Removal
		}
	}
	clear(o.earlier)
	o.intent = next
	o.dependencies.declare(o.key, next.dependsOn(o.key.Kind))
	for _, s := range o.slots {
		s.released = false
	}
	if next.stall != nil {
		return
	}

	var retry string
	if o.live != nil {
		retry = o.live.GetAnnotations()[wire.RetryAnnotation]
	}
	// A counter would start again when a restore loses the status, and take old works for this rollout's own.
	attempt := &hubv1.RolloutStatus{
		Revision: next.revision.ID, ID: o.clock.Now().UnixMilli(), Retry: retry,
		Phase: hubv1.RolloutProgressing, StartedAt: metav1.NewTime(o.clock.Now()).Rfc3339Copy(),
	}
	switch last := o.rollout; {
	case next.policy == nil:
		attempt = nil
	case last == nil:
	case last.Revision != attempt.Revision && last.Phase == hubv1.RolloutComplete:
		attempt.ID = max(attempt.ID, last.ID+1)
	case last.Revision != attempt.Revision, last.Retry != retry && last.Failed():
		attempt.ID = last.ID
	default:
		// A retry of a rollout that has not failed is used up, or it would undo the failure to come.
		o.rollout = last.DeepCopy()
		o.rollout.Retry = retry
		return
	}
	o.rollout, o.wait = attempt, rollout.Wait{}
	for _, s := range o.slots {
		s.admittedAt = time.Time{}
	}
}

// govern walks the slots only while clusters are waiting for a ruling.
func (o *object) govern() ruling {
	r := ruling{rollout: o.rollout, removal: o.removal, wait: o.wait}
	if o.intent.deleting {
		return r
	}
	now := o.clock.Now()
	if o.intent.policy != nil && o.stalled() == nil && !o.intent.delivery.Suspend &&
		(o.rollout.Phase == hubv1.RolloutProgressing || o.due > 0) {
		o.plan(&r, now)
	}
	if o.tally.awaitingGuard() > 0 || held(o.removal) {
		o.guard(&r, now)
	}
	return r
}

func (o *object) plan(r *ruling, now time.Time) {
	var members []*rollout.Member
	for _, s := range o.slots {
		if o.rollout.Failed() {
			break // nothing that a cluster does changes that
		}
		if s.member.Cluster != nil {
			members = append(members, &s.member)
		}
	}
	plan := o.intent.policy.Plan(o.rollout, members, now)
	r.wait, r.busy, r.admit, r.until = plan.Wait, plan.Busy, plan.Admit, plan.Until
	r.rollout = o.rollout.DeepCopy()
	r.rollout.Phase, r.rollout.Message = plan.Phase, wire.Message(plan.Failure)
}

func (o *object) guard(r *ruling, now time.Time) {
	removals := rollout.Removals{
		Selected:  int(o.tally.NumberDesired),
		Approval:  o.live.GetAnnotations()[wire.ApproveRemovalAnnotation],
		Unguarded: o.kind.Grants,
	}
	for _, s := range o.slots {
		if s.awaitsGuard() {
			removals.Clusters = append(removals.Clusters, s.cluster)
			if s.lapsedAt.After(removals.Latest) {
				removals.Latest = s.lapsedAt
			}
		}
	}
	answer := rollout.Guard(o.removal, removals, now)
	r.removal, r.until = answer.Status, rollout.Sooner(r.until, answer.Until)
	if answer.Release {
		r.release = removals.Clusters
	}
}

// obey gives effect to a ruling, and returns the clusters that must be evaluated again.
func (o *object) obey(r ruling) (clusters []string) {
	everyone := r.wait != o.wait || !equality.Semantic.DeepEqual(r.rollout, o.rollout) || held(r.removal) != held(o.removal)
	o.rollout, o.removal, o.wait = r.rollout, r.removal, r.wait
	now := o.clock.Now()
	for _, name := range r.admit {
		if s := o.slots[name]; s != nil {
			s.admittedAt = now
		}
	}
	for _, name := range r.release {
		if s := o.slots[name]; s != nil && s.awaitsGuard() {
			s.released = true
		}
	}
	if !everyone {
		return append(r.admit, r.release...)
	}
	for name := range o.slots {
		clusters = append(clusters, name)
	}
	return clusters
}

func held(removal *hubv1.RemovalStatus) bool { return removal != nil && removal.HeldSince != nil }
