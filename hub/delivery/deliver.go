package delivery

import (
	"errors"
	"slices"
	"time"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/kind"
	"muster.dev/muster/hub/membership"
	"muster.dev/muster/hub/render"
	"muster.dev/muster/hub/rollout"
)

// pass is one evaluation of a selected cluster. It sets the slot's verdict and its standing in the rollout.
type pass struct {
	*object
	s       *slot
	cluster *fleet.Cluster
	held    holdings
}

func (o *object) deliver(s *slot, cluster *fleet.Cluster) step {
	p := pass{object: o, s: s, cluster: cluster, held: o.holdings(s, cluster)}
	s.member = rollout.Member{Cluster: cluster, Stage: rollout.Deferred, New: appliedRevision(p.held.first) == ""}
	if !cluster.Accepted {
		s.verdict = verdict(hubv1.StateWaiting, "ClusterNotAccepted", "the ManagedCluster's spec.hubAcceptsClient is false")
		return step{}
	}
	if err := membership.CheckName(cluster.WorkNamespace()); err != nil {
		s.verdict = verdictOf(asProblem(err, "UnusableClusterName"))
		return step{}
	}

	next, final := p.decide()
	if !final && !cluster.Online {
		s.verdict = offline(cluster, p.held.first, s.verdict.Applied)
	}
	return next
}

// decide reports final if the verdict is the hub's own finding, which holds even while the cluster is offline.
func (p pass) decide() (next step, final bool) {
	wanted, problem := p.wanted()
	if problem != nil {
		p.s.verdict, p.s.admittedAt = verdictOf(problem), time.Time{}
		p.standAs(rollout.Preparing, problem.State == hubv1.StateWaiting)
		return p.keep(), problem.State == hubv1.StateDegraded
	}
	record := p.held.record()
	switch {
	case p.forEarlierCluster():
		p.s.verdict = Verdict{Observation: applying}
		next = step{clearStatus: true}
		for _, part := range p.held.parts {
			next.amend(part, func(record *Record) { record.ClusterUID = p.cluster.UID })
		}
		return next, false
	case p.mustRollBack():
		next, err := p.writeEarlier(record.LastGood, p.newRecord(record.LastGood))
		if p.s.verdict = verdict(hubv1.StateProgressing, "RollingBack", "returning to revision "+record.LastGood); err != nil {
			p.s.verdict = verdict(hubv1.StateDegraded, "RollbackFailed", wire.Message("cannot return to revision "+record.LastGood+": "+err.Error()))
		}
		return next, err != nil
	case p.held.whole && p.held.first.Content == wanted.content, wanted.empty && len(p.s.works) == 0:
		return p.inEffect(), false
	case p.held.leaving != nil:
		p.s.verdict = Verdict{Observation: p.held.leaving.Observation}
		return step{}, false
	}

	// Repairing, moving or re-rendering the revision that a cluster has is no rollout.
	has := p.held.first != nil && (record.Revision == p.intent.revision.ID || p.held.first.Content == wanted.content)
	if wait := p.gate(has); wait != nil {
		p.s.verdict = verdictOf(wait)
		return p.keep(), false
	}
	p.s.verdict = Verdict{Observation: applying}
	if !has {
		record = p.newRecord(p.intent.revision.ID)
		if p.intent.policy != nil {
			record.Rollout = p.rollout.ID
		}
	}
	record.Revision = p.intent.revision.ID
	p.standUpdated(record, hubv1.StateProgressing, applying.Message)
	if wanted.empty {
		return step{remove: slices.Concat(p.held.parts, p.held.surplus, p.held.strays)}, false
	}
	return step{write: p.intent.revision, record: record}, false
}

func (p pass) wanted() (rendering, *kind.Problem) {
	if stall := p.stalled(); stall != nil {
		return rendering{}, stall
	}
	wanted := p.s.render(p.intent.revision, p.cluster)
	if wanted.err != nil {
		return wanted, asProblem(wanted.err, "RenderFailed")
	}
	return wanted, nil
}

func (p pass) forEarlierCluster() bool {
	return len(p.held.parts) > 0 && slices.ContainsFunc(p.held.parts, func(part *Work) bool {
		return part.Record.ClusterUID != "" && part.Record.ClusterUID != p.cluster.UID
	})
}

// byThisRollout reports whether the current rollout wrote a record.
func (p pass) byThisRollout(record Record) bool {
	return p.intent.policy != nil && record.Rollout == p.rollout.ID
}

func (p pass) mustRollBack() bool {
	record := p.held.record()
	return p.byThisRollout(record) && p.rollout.Phase == hubv1.RolloutRolledBack &&
		record.LastGood != "" && record.LastGood != record.Revision && p.frozen() == nil
}

// frozen is why the hub changes nothing on the cluster, not even to undo.
func (p pass) frozen() *kind.Problem {
	switch {
	case p.intent.delivery.Suspend:
		return waiting("Suspended", "spec.suspend is set")
	case p.cluster.Hold != "":
		return waiting(reasonSiteHold, "the site holds changes: "+p.cluster.Hold)
	default:
		return nil
	}
}

// gate is why the cluster may not be written now, or nil.
func (p pass) gate(hasRevision bool) *kind.Problem {
	admittedAt := p.s.admittedAt
	p.s.admittedAt = time.Time{}
	if wait := p.frozen(); wait != nil || hasRevision {
		return wait
	}
	if unmet, found := p.dependencies.unmet(p.key, p.cluster.Name); found {
		p.standAs(rollout.Preparing, true)
		return waiting("DependencyNotReady", unmet.String()+" is not Ready on the cluster")
	}
	switch {
	case p.intent.policy == nil:
		return nil
	case p.rollout.Phase == hubv1.RolloutComplete && p.held.first == nil:
		return nil // a cluster that joins has nothing to lose to a revision that has proved itself
	case !admittedAt.IsZero() && !p.rollout.Failed():
		p.s.admittedAt = admittedAt
		return nil
	}
	p.standAs(rollout.Due, true)
	return waiting(p.wait.Reason, p.wait.Message)
}

func waiting(reason, message string) *kind.Problem {
	return &kind.Problem{State: hubv1.StateWaiting, Reason: reason, Message: message}
}

// inEffect is for a cluster whose works hold what the current revision renders.
func (p pass) inEffect() step {
	p.s.verdict, p.s.admittedAt = evidence(p.held.parts, p.cluster), time.Time{}
	next, record := p.held.tidy(), p.held.record()
	if record.OldSecrets && p.s.verdict.Applied {
		next.unshare = p.intent.revision
		next.amend(p.held.first, func(record *Record) { record.OldSecrets = false })
	}

	state, now := p.s.verdict.State, p.clock.Now()
	if !p.cluster.Online {
		state = hubv1.StateOffline
		// Agents cannot beat while the hub is down, so silence from before it started proves nothing yet.
		if patience := p.startedAt.Add(fleet.ReconnectGrace); p.cluster.LastSeen.Before(p.startedAt) && now.Before(patience) {
			p.s.member.Unheard, next.until = true, patience
		}
	}
	p.standUpdated(record, state, p.s.verdict.Message)
	if state == hubv1.StateWaiting {
		p.s.member.Stage = rollout.Deferred
	}
	if p.s.member.Stage != rollout.Updated {
		return next
	}
	switch soaking := now.Before(fromMillis(record.ReadyAt).Add(p.intent.policy.Soak)); {
	case state == hubv1.StateReady && record.ReadyAt == 0:
		next.amend(p.held.first, func(record *Record) { record.ReadyAt = now.UnixMilli() })
	case p.s.verdict.State != hubv1.StateReady && record.ReadyAt != 0 && soaking:
		p.s.member.ReadyAt = time.Time{}
		next.amend(p.held.first, func(record *Record) { record.ReadyAt = 0 })
	}
	return next
}

// standAs sets the stage of a cluster that lacks the revision. An offline one stays deferred.
func (p pass) standAs(stage rollout.Stage, condition bool) {
	if condition && p.cluster.Online {
		p.s.member.Stage = stage
	}
}

func (p pass) standUpdated(record Record, state hubv1.State, message string) {
	m := &p.s.member
	m.Stage, m.State, m.Message = rollout.Unaffected, state, message
	if p.byThisRollout(record) {
		m.Stage, m.New = rollout.Updated, record.Previous == ""
		m.UpdatedAt, m.ReadyAt = fromMillis(record.UpdatedAt), fromMillis(record.ReadyAt)
	}
}

// newRecord is for writing another revision over what the cluster has.
func (p pass) newRecord(revision string) Record {
	record := Record{Revision: revision, Previous: appliedRevision(p.held.first), LastGood: p.held.record().LastGood}
	if record.UpdatedAt = p.s.admittedAt.UnixMilli(); p.s.admittedAt.IsZero() {
		record.UpdatedAt = p.clock.Now().UnixMilli()
	}
	if p.wasGood() {
		record.LastGood = p.held.record().Revision
	}
	return record
}

// wasGood reports whether the revision that the cluster has is one to come back to. One that an earlier rollout
// found Ready is, whatever ails the cluster now.
func (p pass) wasGood() bool {
	record, ready := p.held.record(), p.held.whole && evidence(p.held.parts, p.cluster).State == hubv1.StateReady
	if p.byThisRollout(record) {
		return ready && !p.rollout.Failed()
	}
	return ready || record.ReadyAt != 0
}

// keep holds a cluster on the revision that it has, which may still need repair, or a move to another namespace.
func (p pass) keep() step {
	record := p.held.record()
	moving := len(p.held.strays) > 0 && len(p.held.parts) == 0
	switch {
	case p.held.whole:
		return p.held.tidy()
	case p.held.leaving != nil, !moving && p.intent.delivery.Suspend:
		return step{}
	}
	next, err := p.writeEarlier(record.Revision, record)
	if err != nil && p.cluster.HandingBack {
		// The agent is going, and the klusterlet cannot take this over.
		return p.depart(p.held.strays, p.cluster)
	}
	return next
}

// writeEarlier fails if the revision is lost, or cannot be rendered for the cluster as it is now.
func (p pass) writeEarlier(id string, record Record) (step, error) {
	revision, looked := p.revision(id)
	if !looked {
		return step{load: id}, nil
	}
	if revision == nil {
		return step{}, errors.New("it is no longer stored")
	}
	switch earlier := p.s.render(revision, p.cluster); {
	case earlier.err != nil:
		return step{}, earlier.err
	case earlier.empty:
		return step{remove: p.held.parts}, nil
	default:
		return step{write: revision, record: record}, nil
	}
}

func (o *object) revision(id string) (revision *render.Revision, looked bool) {
	if current := o.intent.revision; current != nil && current.ID == id {
		return current, true
	}
	revision, looked = o.earlier[id]
	return revision, looked || id == ""
}
