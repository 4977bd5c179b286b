package rollout

import (
	"fmt"
	"time"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/hub/fleet"
)

// Stage is how far a rollout has taken one cluster.
type Stage int

// The stages.
const (
	// Due clusters can take the revision as soon as it is their turn.
	Due Stage = iota
	// Preparing clusters wait for something that will come, such as an image or a dependency.
	Preparing
	// Deferred clusters cannot take it now, and nobody waits for them: they are offline, on hold, or there is
	// nothing that can be rendered for them.
	Deferred
	// Updated clusters were given it by this rollout.
	Updated
	// Unaffected clusters had the same content already.
	Unaffected
)

// Member is one selected cluster, as the planner sees it.
type Member struct {
	Cluster *fleet.Cluster
	Stage   Stage
	// New is set if the cluster had no revision before this one, and so has nothing to lose.
	New bool

	// The rest is for Updated and Unaffected clusters.

	// State is Ready, Progressing, Degraded or Offline, and Message says why.
	State   hubv1.State
	Message string
	// Unheard is set while an Offline cluster may only have yet to find a hub that has just started.
	Unheard bool
	// UpdatedAt is when the revision was written, and ReadyAt when its soak began.
	UpdatedAt, ReadyAt time.Time
}

type outcome int

const (
	inFlight outcome = iota
	passed
	failed
)

// judge says how an Updated cluster fares, why if it has failed, and when that changes if nothing else does.
func (p *Policy) judge(m *Member, retriedAt, now time.Time) (result outcome, why string, until time.Time) {
	soakEnds := m.ReadyAt.Add(p.Soak)
	soaking := !m.ReadyAt.IsZero()
	switch {
	case m.State == hubv1.StateDegraded:
		return failed, m.Message, time.Time{}
	case m.State == hubv1.StateOffline && (!soaking || m.Cluster.LastSeen.Before(soakEnds)):
		if m.Unheard {
			return inFlight, "", time.Time{}
		}
		return failed, "went silent after taking the update", time.Time{}
	case soaking && !now.Before(soakEnds):
		return passed, "", time.Time{}
	case soaking:
		return inFlight, "", soakEnds
	case p.deadline == 0 || m.State == hubv1.StateReady:
		return inFlight, "", time.Time{}
	}
	deadline := later(m.UpdatedAt, retriedAt).Add(p.deadline)
	if now.Before(deadline) {
		return inFlight, "", deadline
	}
	return failed, fmt.Sprintf("not Ready within %s: %s", p.deadline, m.Message), time.Time{}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
