package delivery

import (
	"errors"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/kind"
)

// Verdict is where one cluster stands with one object. The zero Verdict is not counted.
type Verdict struct {
	kind.Observation
	// Applied is set if the cluster has applied the current revision.
	Applied bool
}

// Reasons that more than one place gives or reads.
const (
	ReasonUnverified   = "Unverified"
	ReasonRollingOut   = "RollingOut"
	ReasonRemovalHeld  = "RemovalHeld"
	reasonDeselected   = "Deselected"
	reasonSiteHold     = "SiteHold"
	ReasonUnreadable   = "Unreadable"
	reasonWriteFailed  = "WriteFailed"
	reasonWorkConflict = "WorkConflict"
	reasonNotAvailable = "NotAvailable"
)

func verdict(state hubv1.State, reason, message string) Verdict {
	return Verdict{Observation: kind.Observation{State: state, Reason: reason, Message: message}}
}

func verdictOf(problem *kind.Problem) Verdict {
	return verdict(problem.State, problem.Reason, problem.Message)
}

func (v Verdict) equal(other Verdict) bool {
	return v.State == other.State && v.Reason == other.Reason && v.Message == other.Message && v.Applied == other.Applied &&
		maps.Equal(v.Nodes, other.Nodes) && maps.Equal(v.Details, other.Details)
}

// failing is the verdict while the slot's writes are refused.
func (v Verdict) failing(err error) Verdict {
	failed := verdictOf(asProblem(err, reasonWriteFailed))
	if v.State == hubv1.StateRemoving {
		failed.State = v.State
	}
	return failed
}

// refusal tells a write that is wrong, which fails a rollout, from a server that is in trouble, which must not.
func refusal(err error) bool {
	_, found := errors.AsType[*kind.Problem](err)
	return found || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
}

// evidence is what the parts of a bundle say together: the worst of what each says.
func evidence(parts []*Work, cluster *fleet.Cluster) Verdict {
	severity := []hubv1.State{hubv1.StateReady, hubv1.StateProgressing, hubv1.StateWaiting, hubv1.StateDegraded}
	v := Verdict{Applied: true, Observation: kind.Observation{State: hubv1.StateReady}}
	for i, part := range parts {
		v.Applied = v.Applied && part.Applied
		if i == 0 || slices.Index(severity, part.Observation.State) > slices.Index(severity, v.State) {
			v.Observation = part.Observation
		}
	}
	// A klusterlet says that objects exist, and nothing about kernels or health.
	if len(parts) > 0 && !cluster.HasAgent() && v.Applied && v.State != hubv1.StateDegraded && v.Reason != reasonNotAvailable {
		v.Observation = kind.Observation{
			State: hubv1.StateReady, Reason: ReasonUnverified, Message: "applied by the klusterlet; only Muster's agent can verify it",
		}
	}
	return v
}

// AtRevision parts an Offline message into what concerns the cluster, and what concerns the object.
const AtRevision = " at revision "

// offline replaces a verdict that rests on what a silent cluster once said, or has yet to do.
func offline(cluster *fleet.Cluster, first *Work, applied bool) Verdict {
	v := verdict(hubv1.StateOffline, "NoHeartbeat", "never seen")
	v.Applied = applied
	if cluster.LastSeen.IsZero() {
		return v
	}
	v.Message = "last seen " + cluster.LastSeen.UTC().Format(time.RFC3339)
	if revision := appliedRevision(first); revision != "" {
		v.Message += AtRevision + revision
	}
	return v
}

func appliedRevision(first *Work) string {
	switch {
	case first == nil:
		return ""
	case first.Applied:
		return first.Record.Revision
	default:
		return first.Record.Previous
	}
}
