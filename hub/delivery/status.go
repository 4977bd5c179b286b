package delivery

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/kind"
)

// These keep a status small at any size of fleet, and its message within a column of `kubectl get`.
const (
	maxProblems        = 10
	clustersPerProblem = 5
	maxSummaryRunes    = 100
)

// Urgency orders states from the most pressing.
func Urgency(state hubv1.State) int {
	return slices.Index([]hubv1.State{
		hubv1.StateDegraded, hubv1.StateOffline, hubv1.StateRemoving, hubv1.StateProgressing, hubv1.StateWaiting, hubv1.StateReady,
	}, state)
}

// status sums the object up. Conditions that have not changed keep their times from before.
func (o *object) status(r ruling, before []metav1.Condition) hubv1.FleetStatus {
	status := hubv1.FleetStatus{
		ObservedGeneration: o.intent.generation,
		Counts:             o.tally.Counts,
		Problems:           o.problems(),
		Rollout:            r.rollout,
		Removal:            r.removal,
		Conditions:         slices.Clone(before),
	}
	if o.intent.revision != nil {
		status.Revision = o.intent.revision.ID
	}
	for _, key := range o.kind.NodeTotals {
		if status.Nodes == nil {
			status.Nodes = map[string]int32{}
		}
		status.Nodes[key] = o.tally.nodes[key]
	}

	set := func(conditionType string, holds bool, reason, message string) {
		condition := metav1.Condition{
			Type: conditionType, Status: metav1.ConditionFalse, Reason: reason, Message: wire.Message(message),
			ObservedGeneration: o.intent.generation, LastTransitionTime: metav1.NewTime(o.clock.Now()).Rfc3339Copy(),
		}
		if holds {
			condition.Status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	counts, stall := status.Counts, o.stallOf(r)
	reason, message := o.summary(&status, stall)
	moving := r.busy || counts.NumberProgressing+counts.NumberWaiting+counts.NumberRemoving > 0
	if r.busy && len(status.Problems) == 0 {
		reason, message = ReasonRollingOut, "every cluster is Ready, and the last are soaking"
	}
	set(wire.ConditionReady, stall == nil && !moving && !o.intent.deleting && counts.NumberReady == counts.NumberDesired, reason, message)
	if r.busy {
		reason = ReasonRollingOut
	}
	set(wire.ConditionReconciling, stall == nil && moving, reason, "")
	if stall != nil {
		set(wire.ConditionStalled, true, stall.Reason, stall.Message)
	} else {
		set(wire.ConditionStalled, false, "NotStalled", "")
	}
	if held(r.removal) {
		set(hubv1.ConditionRemovalHeld, true, "TooManyRemovals", o.heldMessage())
	} else {
		meta.RemoveStatusCondition(&status.Conditions, hubv1.ConditionRemovalHeld)
	}
	status.Message = shorten(wire.Message(message))
	return status
}

func (o *object) stallOf(r ruling) *kind.Problem {
	switch stall := o.stalled(); {
	case o.intent.deleting:
		return nil
	case stall != nil:
		return stall
	case r.rollout.Failed():
		return &kind.Problem{Reason: "Rollout" + string(r.rollout.Phase), Message: r.rollout.Message}
	default:
		return nil
	}
}

func (o *object) heldMessage() string {
	return fmt.Sprintf("%d deselected clusters keep it until `kubectl muster approve %s`", o.tally.awaitingGuard(), o.key)
}

// summary picks the one thing that an operator should read first.
func (o *object) summary(status *hubv1.FleetStatus, stall *kind.Problem) (reason, message string) {
	switch {
	case stall != nil:
		return stall.Reason, stall.Message
	case held(status.Removal) && !o.intent.deleting:
		return ReasonRemovalHeld, o.heldMessage()
	case len(status.Problems) > 0:
		worst := status.Problems[0]
		who := worst.Clusters[0]
		if worst.Count > 1 {
			who = fmt.Sprintf("%s and %d more", who, worst.Count-1)
		}
		if worst.State == hubv1.StateOffline {
			who += " offline"
		}
		return string(worst.State), who + ": " + cmp.Or(worst.Message, worst.Reason)
	case o.intent.deleting:
		return string(hubv1.StateRemoving), "being deleted"
	case status.NumberDesired == 0:
		return "NoClusters", "selects no cluster"
	default:
		return string(hubv1.StateReady), "ready on every cluster"
	}
}

func (o *object) problems() []hubv1.Problem {
	var problems []hubv1.Problem
	for cause, clusters := range o.tally.groups {
		first := firstFew(clusters, clustersPerProblem)
		problems = append(problems, hubv1.Problem{
			State: cause.state, Reason: cause.reason, Clusters: first, Message: o.slots[first[0]].verdict.Message,
			Count: int32(clusters.Len()),
		})
	}
	slices.SortFunc(problems, func(a, b hubv1.Problem) int {
		return cmp.Or(cmp.Compare(Urgency(a.State), Urgency(b.State)), cmp.Compare(b.Count, a.Count), strings.Compare(a.Reason, b.Reason))
	})
	return problems[:min(len(problems), maxProblems)]
}

func shorten(message string) string {
	if runes := []rune(message); len(runes) > maxSummaryRunes {
		return string(runes[:maxSummaryRunes-3]) + "..."
	}
	return message
}
