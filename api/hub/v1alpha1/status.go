package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// State is where one selected cluster stands with one hub object.
type State string

// The states. Each selected cluster is in exactly one.
const (
	// StateReady means that the current revision is in effect.
	StateReady State = "Ready"
	// StateProgressing means that the current revision is on its way.
	StateProgressing State = "Progressing"
	// StateWaiting means that it is held on purpose.
	StateWaiting State = "Waiting"
	// StateDegraded means that it cannot be rendered, written, applied or made healthy.
	StateDegraded State = "Degraded"
	// StateOffline means that the cluster sends no heartbeat.
	StateOffline State = "Offline"
	// StateRemoving is for a cluster that is no longer selected and still has the object.
	StateRemoving State = "Removing"
)

// FleetStatus sums up one hub object across the fleet. Its size does not depend on the fleet's.
type FleetStatus struct {
	// ObservedGeneration is the generation that this status is about.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Revision identifies what the spec delivers.
	// +optional
	Revision string `json:"revision,omitempty"`

	Counts `json:",inline"`

	// Nodes counts the nodes of all clusters by state, for the kinds that act on nodes.
	// +optional
	Nodes map[string]int32 `json:"nodes,omitempty"`
	// Message is the most pressing fact, in a few words.
	// +optional
	Message string `json:"message,omitempty"`
	// Problems groups by cause the clusters that are not simply Ready, worst first.
	// +optional
	Problems []Problem `json:"problems,omitempty"`
	// Rollout is how the current revision's rollout stands.
	// +optional
	Rollout *RolloutStatus `json:"rollout,omitempty"`
	// Removal is the removal guard's memory.
	// +optional
	Removal *RemovalStatus `json:"removal,omitempty"`
	// Conditions are kstatus's Ready, Reconciling and Stalled, and RemovalHeld.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ConditionRemovalHeld is True while the removal guard waits for approval.
const ConditionRemovalHeld = "RemovalHeld"

// Counts are numbers of clusters. Ready, progressing, waiting, degraded and offline add up to desired.
type Counts struct {
	// NumberDesired counts the selected clusters.
	// +optional
	NumberDesired int32 `json:"numberDesired"`
	// NumberApplied counts those whose work is applied at the current revision.
	// +optional
	NumberApplied int32 `json:"numberApplied"`
	// +optional
	NumberReady int32 `json:"numberReady"`
	// +optional
	NumberProgressing int32 `json:"numberProgressing"`
	// +optional
	NumberWaiting int32 `json:"numberWaiting"`
	// +optional
	NumberDegraded int32 `json:"numberDegraded"`
	// +optional
	NumberOffline int32 `json:"numberOffline"`
	// NumberUnverified counts the Ready clusters that have no agent to confirm more than the apply.
	// +optional
	NumberUnverified int32 `json:"numberUnverified"`
	// NumberRemoving counts the clusters that are no longer selected and still have the object.
	// +optional
	NumberRemoving int32 `json:"numberRemoving"`
}

// Problem is a group of clusters in one state for one reason.
type Problem struct {
	State  State  `json:"state"`
	Reason string `json:"reason"`
	// Count is the number of clusters in the group.
	Count int32 `json:"count"`
	// Clusters names the first few.
	Clusters []string `json:"clusters"`
	// Message is that of the first cluster named.
	// +optional
	Message string `json:"message,omitempty"`
}

// RolloutPhase is how a rollout stands.
type RolloutPhase string

// The phases. All but the first last until the revision changes or someone retries.
const (
	RolloutProgressing RolloutPhase = "Progressing"
	RolloutComplete    RolloutPhase = "Complete"
	RolloutHalted      RolloutPhase = "Halted"
	RolloutRolledBack  RolloutPhase = "RolledBack"
)

// RolloutStatus is the stored verdict on one attempt at one revision.
type RolloutStatus struct {
	Revision string `json:"revision"`
	// ID marks the works that this rollout writes. It lasts through retries and edits until one completes, so
	// that an edit which leaves a failed canary as it is does not get past it.
	ID int64 `json:"id"`
	// Retry is the value of the muster.dev/retry annotation that this attempt answers.
	// +optional
	Retry string       `json:"retry,omitempty"`
	Phase RolloutPhase `json:"phase"`
	// StartedAt is when this attempt began.
	StartedAt metav1.Time `json:"startedAt"`
	// Message says why the rollout failed.
	// +optional
	Message string `json:"message,omitempty"`
}

// Failed reports whether there is a rollout, and it has stopped for good.
func (s *RolloutStatus) Failed() bool {
	return s != nil && (s.Phase == RolloutHalted || s.Phase == RolloutRolledBack)
}

// RemovalStatus lets the removal guard outlast a hub restart.
type RemovalStatus struct {
	// Recent counts the removals of the last ten minutes.
	// +optional
	Recent []RemovalBatch `json:"recent,omitempty"`
	// HeldSince is when the guard closed. It is unset while the guard is open.
	// +optional
	HeldSince *metav1.Time `json:"heldSince,omitempty"`
	// Token identifies exactly the removals that are held. An approval repeats it.
	// +optional
	Token string `json:"token,omitempty"`
}

// RemovalBatch is a number of clusters that lost the object at about the same time.
type RemovalBatch struct {
	At       metav1.Time `json:"at"`
	Clusters int32       `json:"clusters"`
}
