package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/api/wire"
)

// NodeRegistration is one machine that is expected to join the cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.status.nodeName`
// +kubebuilder:printcolumn:name="Registered",type=string,JSONPath=`.status.conditions[?(@.type=="Registered")].status`
// +kubebuilder:printcolumn:name="Initialized",type=string,JSONPath=`.status.conditions[?(@.type=="Initialized")].status`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type NodeRegistration struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodeRegistrationSpec `json:"spec"`
	// +optional
	Status NodeRegistrationStatus `json:"status,omitzero"`
}

// NodeRegistrationList is a list of NodeRegistrations.
// +kubebuilder:object:root=true
type NodeRegistrationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeRegistration `json:"items"`
}

// NodeRegistrationSpec says how to recognise the machine's node, and what to copy to it.
// +kubebuilder:validation:XValidation:rule="has(self.providerID) || has(self.nodeName)",message="set providerID or nodeName"
// +kubebuilder:validation:XValidation:rule="!has(self.taints) || !has(self.startupTaints) || self.startupTaints.all(s, !self.taints.exists(t, t.key == s.key && t.effect == s.effect))",message="a taint cannot also be a startup taint",fieldPath=".startupTaints"
// +kubebuilder:validation:XValidation:rule=`!has(self.labels) || !("karpenter.sh/registered" in self.labels || "karpenter.sh/initialized" in self.labels)`,message="karpenter.sh/registered and karpenter.sh/initialized are set as the node gets there",fieldPath=".labels"
type NodeRegistrationSpec struct {
	// ProviderID matches the node's spec.providerID.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	ProviderID string `json:"providerID,omitempty"`
	// NodeName matches the node's name, if no node has the provider ID and that node has no other.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	// +optional
	NodeName string `json:"nodeName,omitempty"`
	// NodePool becomes the label karpenter.sh/nodepool.
	// +optional
	NodePool LabelValue `json:"nodePool,omitempty"`
	// NodeClass becomes the label karpenter-ibm.sh/ibmnodeclass.
	// +optional
	NodeClass LabelValue `json:"nodeClass,omitempty"`
	// Provisioner becomes the label provisioner.
	// +optional
	Provisioner LabelValue `json:"provisioner,omitempty"`
	// Labels are copied once: what someone changes or removes on the node afterwards is not put back.
	// +optional
	Labels Labels `json:"labels,omitempty"`
	// Taints are copied once, like labels.
	// +listType=map
	// +listMapKey=key
	// +listMapKey=effect
	// +kubebuilder:validation:MaxItems=32
	// +optional
	Taints []Taint `json:"taints,omitempty"`
	// StartupTaints are copied when the node registers, for others to remove. It is not initialized until
	// they have.
	// +listType=map
	// +listMapKey=key
	// +listMapKey=effect
	// +kubebuilder:validation:MaxItems=32
	// +optional
	StartupTaints []Taint `json:"startupTaints,omitempty"`
	// Timeout is how long the node may take to register, and again to initialize, before that is reported
	// as a failure. A late node is still taken. It defaults to 15m.
	// +optional
	Timeout wire.Duration `json:"timeout,omitempty"`
}

// NodeRegistrationStatus is how far the machine has got. Its conditions include Registered and Initialized.
type NodeRegistrationStatus struct {
	Status               `json:",inline"`
	RegistrationProgress `json:",inline"`
}

// RegistrationProgress is what the hub repeats of a registration, besides its conditions.
type RegistrationProgress struct {
	// NodeName is the node that registered.
	// +optional
	NodeName string `json:"nodeName,omitempty"`
	// Deadline is when the step that the machine is at times out.
	// +optional
	Deadline *metav1.Time `json:"deadline,omitempty"`
}

// The condition types of a NodeRegistration, which are Karpenter's.
const (
	ConditionRegistered  = "Registered"
	ConditionInitialized = "Initialized"
)
