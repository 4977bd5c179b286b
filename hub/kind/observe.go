package kind

import (
	"cmp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
)

// Observation is what a work's status says of its cluster.
type Observation struct {
	// State is Ready, Progressing or Degraded.
	State           hubv1.State
	Reason, Message string
	// Nodes counts the cluster's nodes by the kind's NodeTotals.
	Nodes map[string]int32
	// Details holds the feedback values that only the kind's Project understands.
	Details map[string]string
}

// The names of the feedback values that ObserveReport reads.
const (
	FeedbackGeneration         = "generation"
	FeedbackObservedGeneration = "observedGeneration"
	FeedbackReady              = "ready"
	FeedbackReason             = "reason"
	FeedbackMessage            = "message"
	// FeedbackNodesPrefix is followed by a key of Observation.Nodes.
	FeedbackNodesPrefix = "nodes."
	// FeedbackDetailPrefix is followed by a key of Observation.Details.
	FeedbackDetailPrefix = "detail."
)

// ObserveReport reads the feedback of a work that ships one object on which the agent reports.
func ObserveReport(status *workv1.ManifestWorkStatus) Observation {
	values := feedback(status)
	if generation := values[FeedbackGeneration]; generation == "" || generation != values[FeedbackObservedGeneration] {
		return Observation{State: hubv1.StateProgressing, Reason: "AwaitingReport", Message: "applied; the agent has not reported on it yet"}
	}
	observation := Observation{State: hubv1.StateProgressing, Reason: cmp.Or(values[FeedbackReason], "Reported"), Message: values[FeedbackMessage]}
	switch metav1.ConditionStatus(values[FeedbackReady]) {
	case metav1.ConditionTrue:
		observation.State = hubv1.StateReady
	case metav1.ConditionFalse:
		observation.State = hubv1.StateDegraded
	case metav1.ConditionUnknown:
	}
	for name, value := range values {
		if key, found := strings.CutPrefix(name, FeedbackNodesPrefix); found {
			if count, err := strconv.ParseInt(value, 10, 32); err == nil {
				observation.Nodes = with(observation.Nodes, key, int32(count))
			}
		}
		if key, found := strings.CutPrefix(name, FeedbackDetailPrefix); found {
			observation.Details = with(observation.Details, key, value)
		}
	}
	return observation
}

// ObserveHealth reads the health that the agent gives a work of plain manifests.
func ObserveHealth(status *workv1.ManifestWorkStatus) Observation {
	if c := meta.FindStatusCondition(status.Conditions, workv1.WorkDegraded); c != nil && c.Status == metav1.ConditionTrue {
		return Observation{State: hubv1.StateDegraded, Reason: c.Reason, Message: c.Message}
	}
	if c := meta.FindStatusCondition(status.Conditions, workv1.WorkProgressing); c != nil && c.Status == metav1.ConditionTrue {
		return Observation{State: hubv1.StateProgressing, Reason: c.Reason, Message: c.Message}
	}
	return Observation{State: hubv1.StateReady}
}

func feedback(status *workv1.ManifestWorkStatus) map[string]string {
	values := map[string]string{}
	for _, manifest := range status.ResourceStatus.Manifests {
		for _, value := range manifest.StatusFeedbacks.Values {
			switch field := value.Value; {
			case field.String != nil:
				values[value.Name] = *field.String
			case field.Integer != nil:
				values[value.Name] = strconv.FormatInt(*field.Integer, 10)
			case field.Boolean != nil:
				values[value.Name] = strconv.FormatBool(*field.Boolean)
			}
		}
	}
	return values
}

// with allocates on first use: most works have no entries, and the hub remembers every work.
func with[V any](entries map[string]V, key string, value V) map[string]V {
	if entries == nil {
		entries = map[string]V{}
	}
	entries[key] = value
	return entries
}
