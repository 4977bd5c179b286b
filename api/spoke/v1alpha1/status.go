package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/api/wire"
)

// Status is how every spoke kind reports, and what the hub reads back through the work's feedback.
type Status struct {
	// ObservedGeneration is the generation that this status is about.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions holds Ready: True when the spec is in effect, Unknown while it is on its way, and False
	// when it has failed.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Nodes counts nodes by state, for the kinds that act on nodes.
	// +optional
	Nodes map[string]int32 `json:"nodes,omitempty"`
}

// SetReady records the verdict on a generation.
func (s *Status) SetReady(generation int64, ready metav1.ConditionStatus, reason, message string) {
	s.ObservedGeneration = generation
	meta.SetStatusCondition(&s.Conditions, metav1.Condition{
		Type: wire.ConditionReady, Status: ready, Reason: reason, Message: wire.Message(message), ObservedGeneration: generation,
	})
}
