package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/api/wire"
)

// NodePolicy keeps labels, annotations, taints and a readiness gate on the nodes that it selects.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes.targeted`
// +kubebuilder:printcolumn:name="Gated",type=integer,JSONPath=`.status.nodes.gated`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type NodePolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodePolicySpec `json:"spec"`
	// +optional
	Status NodePolicyStatus `json:"status,omitzero"`
}

// NodePolicyList is a list of NodePolicies.
// +kubebuilder:object:root=true
type NodePolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodePolicy `json:"items"`
}

// NodePolicySpec says what to keep on which nodes.
// +kubebuilder:validation:XValidation:rule="!has(self.controlPlane) || has(self.nodeSelector)",message="is required with controlPlane",fieldPath=".nodeSelector"
type NodePolicySpec struct {
	// NodeSelector picks nodes by label, and every node if it is unset or empty. It never sees a label that
	// this policy sets.
	// +optional
	NodeSelector *NodeSelector `json:"nodeSelector,omitempty"`
	// +optional
	Labels Labels `json:"labels,omitempty"`
	// +optional
	Annotations Annotations `json:"annotations,omitempty"`
	// +listType=map
	// +listMapKey=key
	// +listMapKey=effect
	// +kubebuilder:validation:MaxItems=32
	// +optional
	Taints []Taint `json:"taints,omitempty"`
	// AllowMassEviction lets a NoExecute taint land on more than half of a cluster's running nodes at once.
	// +optional
	AllowMassEviction bool `json:"allowMassEviction,omitempty"`
	// ControlPlane gives the nodes the control-plane role label and its NoSchedule taint.
	// +optional
	ControlPlane *ControlPlane `json:"controlPlane,omitempty"`
	// Gate holds the taint muster.dev/not-ready:NoSchedule on a node that joins or reboots, until it is fit
	// for pods.
	// +optional
	Gate *Gate `json:"gate,omitempty"`
}

// ControlPlane marks nodes as the control plane.
type ControlPlane struct {
	// AllowScheduling lifts the taint.
	// +optional
	AllowScheduling bool `json:"allowScheduling,omitempty"`
}

// Gate lists what must be true of a node before it takes pods.
type Gate struct {
	// Modules are names of Modules, in any namespace. Each that targets the node must be loaded on its
	// current boot. A name that no Module has keeps the gate closed.
	// +listType=set
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	// +optional
	Modules []string `json:"modules,omitempty"`
	// Conditions are node conditions that must hold.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	// +optional
	Conditions []GateCondition `json:"conditions,omitempty"`
	// Timeout is how long a node may wait before it is reported as stuck. Its gate stays closed.
	// It defaults to 15m.
	// +optional
	Timeout wire.Duration `json:"timeout,omitempty"`
}

// GateCondition is a node condition and the status that it must have.
type GateCondition struct {
	Type QualifiedName `json:"type"`
	// +kubebuilder:default="True"
	// +kubebuilder:validation:Enum="True";"False";"Unknown"
	// +optional
	Status corev1.ConditionStatus `json:"status,omitempty"`
}

// NodePolicyStatus is how a policy stands on one cluster.
type NodePolicyStatus struct {
	Status `json:",inline"`

	// Gate tells the nodes that join from those that were already running.
	// +optional
	Gate *GateStatus `json:"gate,omitempty"`
}

// GateStatus is when a gate began to apply.
type GateStatus struct {
	// Selector is the node selector that Since is about.
	Selector string `json:"selector"`
	// Since is a creation time: nodes that are newer joined with the gate in place.
	Since metav1.Time `json:"since"`
}

// The node totals of a NodePolicy. A targeted node is ready if it counts towards none of the others.
const (
	NodesTargeted   = wire.NodesTargeted
	NodesReady      = "ready"
	NodesGated      = "gated"
	NodesStuck      = "stuck"
	NodesConflicted = "conflicted"
	NodesFailed     = wire.NodesFailed
)

// NodePolicyTotals lists the node totals of a NodePolicy.
func NodePolicyTotals() []string {
	return []string{NodesTargeted, NodesReady, NodesGated, NodesStuck, NodesConflicted, NodesFailed}
}
