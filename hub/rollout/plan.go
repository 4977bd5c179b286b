package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
)

// Plan is the next step of a rollout.
type Plan struct {
	Phase hubv1.RolloutPhase
	// Failure says why, when the phase is Halted or RolledBack.
	Failure string
	// Admit lists the clusters that may take the revision now.
	Admit []string
	// Wait is why the other Due clusters may not.
	Wait Wait
	// Busy is set while some cluster is due, preparing, updating or soaking.
	Busy bool
	// Until is when the plan changes if nothing else does. It is zero if it never would.
	Until time.Time
}

// Wait is why clusters wait.
type Wait struct{ Reason, Message string }

// survey sorts members by how they fare.
type survey struct {
	due, failures    []*Member
	why              map[*Member]string
	inFlight         int
	preparing        int
	canaries         sets.Set[*Member]
	unfinishedCanary bool
	until            time.Time
}

// Plan decides the next step. A Progressing rollout can fail or complete. A Complete one only paces the
// clusters that it had deferred: it pauses while too many of them fail, and never takes the fleet back.
func (p *Policy) Plan(status *hubv1.RolloutStatus, members []*Member, now time.Time) Plan {
	plan := Plan{Phase: status.Phase, Failure: status.Message}
	if status.Failed() {
		return plan.stopped()
	}
	progressing := status.Phase == hubv1.RolloutProgressing
	s := p.survey(status, members, now)
	plan.Until, plan.Busy = s.until, len(s.due)+s.preparing+s.inFlight > 0

	if failure := p.failure(s, len(members)); failure != "" {
		if progressing {
			return Plan{Phase: p.failedPhase, Failure: failure}.stopped()
		}
		plan.Wait = Wait{"RolloutPaused", "paused until this recovers: " + failure}
		return plan
	}
	if progressing && !plan.Busy && p.complete(s, members) {
		plan.Phase = hubv1.RolloutComplete
	}

	eligible := s.due
	plan.Wait = Wait{"AwaitingTurn", "waiting for its turn in the rollout"}
	switch {
	case !progressing || !p.hasCanaries():
	case len(s.canaries) == 0:
		eligible = nil
		plan.Wait = Wait{"NoCanary", "no canary is online, runs Muster's agent and can take this revision"}
	case s.unfinishedCanary:
		eligible = slices.DeleteFunc(eligible, func(m *Member) bool { return !s.canaries.Has(m) })
		plan.Wait = Wait{"AwaitingCanaries", "waiting for the canaries to pass"}
	}
	if len(eligible) == 0 {
		return plan
	}
	if p.window != nil {
		if opens := p.window.opens(now); opens.After(now) {
			plan.Wait = Wait{"OutsideWindow", "the maintenance window opens at " + opens.Format(time.RFC3339)}
			plan.Until = Sooner(plan.Until, opens)
			return plan
		}
	}

	room := scale(p.maxConcurrency, len(members), len(members), true) - s.inFlight
	slices.SortFunc(eligible, byName)
	for _, m := range eligible[:max(0, min(room, len(eligible)))] {
		plan.Admit = append(plan.Admit, m.Cluster.Name)
	}
	return plan
}

func (plan Plan) stopped() Plan {
	plan.Wait = Wait{"Rollout" + string(plan.Phase), "kept on its last revision: the rollout failed"}
	return plan
}

func (p *Policy) survey(status *hubv1.RolloutStatus, members []*Member, now time.Time) *survey {
	s := &survey{why: map[*Member]string{}}
	complete := status.Phase == hubv1.RolloutComplete
	if !complete && p.hasCanaries() {
		s.canaries = p.pickCanaries(members)
	}
	for _, m := range members {
		finished := m.Stage == Unaffected
		switch m.Stage {
		case Due:
			s.due = append(s.due, m)
		case Preparing:
			s.preparing++
		case Updated:
			result, why, until := p.judge(m, status.StartedAt.Time, now)
			finished = result == passed
			s.until = Sooner(s.until, until)
			switch {
			case complete && (m.New || result == failed && !m.ReadyAt.IsZero()):
				// The revision has proved itself; these troubles are the cluster's own.
			case result == inFlight:
				s.inFlight++
			case result == failed:
				s.failures, s.why[m] = append(s.failures, m), why
			}
		case Deferred, Unaffected:
		}
		s.unfinishedCanary = s.unfinishedCanary || !finished && s.canaries.Has(m)
	}
	slices.SortFunc(s.failures, byName)
	return s
}

// failure is empty while the rollout may go on.
func (p *Policy) failure(s *survey, total int) string {
	if i := slices.IndexFunc(s.failures, s.canaries.Has); i >= 0 {
		return fmt.Sprintf("canary %s failed: %s", s.failures[i].Cluster.Name, s.why[s.failures[i]])
	}
	if len(s.failures) <= scale(p.maxFailures, 0, total, false) {
		return ""
	}
	first, others := s.failures[0], ""
	if len(s.failures) > 1 {
		others = fmt.Sprintf(" and %d more", len(s.failures)-1)
	}
	return fmt.Sprintf("%s%s failed: %s", first.Cluster.Name, others, s.why[first])
}

// complete reports whether the revision has met the clusters that must try it.
func (p *Policy) complete(s *survey, members []*Member) bool {
	has := func(stage Stage) bool {
		return slices.ContainsFunc(members, func(m *Member) bool { return m.Stage == stage })
	}
	if !has(Deferred) {
		return len(members) > 0
	}
	return has(Updated) && (!p.hasCanaries() || len(s.canaries) > 0)
}

func byName(a, b *Member) int { return cmp.Compare(a.Cluster.Name, b.Cluster.Name) }

// Sooner returns the earlier of two times, and takes the zero time for never.
func Sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
