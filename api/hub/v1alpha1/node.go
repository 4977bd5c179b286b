package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

func nodeTypes() []runtime.Object {
	return []runtime.Object{&NodePolicy{}, &NodePolicyList{}, &NodeRegistration{}, &NodeRegistrationList{}}
}

// NodePolicy keeps labels, annotations, taints and a readiness gate on nodes of the selected clusters.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=fleet
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.status.numberDesired`
// +kubebuilder:printcolumn:name="Applied",type=integer,JSONPath=`.status.numberApplied`
// +kubebuilder:printcolumn:name="Degraded",type=integer,JSONPath=`.status.numberDegraded`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.numberReady`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes.targeted`,priority=1
// +kubebuilder:printcolumn:name="Gated",type=integer,JSONPath=`.status.nodes.gated`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="metadata.name may have at most 63 characters"
type NodePolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodePolicySpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status FleetStatus `json:"status,omitzero"`
}

// NodePolicySpec says what to keep on which nodes of which clusters.
// +kubebuilder:validation:XValidation:rule="has(self.clusterSelector) || has(self.placementRef)",message="set clusterSelector or placementRef"
type NodePolicySpec struct {
	Targeting              `json:",inline"`
	Delivery               `json:",inline"`
	spokev1.NodePolicySpec `json:",inline"`
}

// NodePolicyList is a list of NodePolicies.
// +kubebuilder:object:root=true
type NodePolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodePolicy `json:"items"`
}

// Target implements Object.
func (p *NodePolicy) Target() Target { return Target{Targeting: p.Spec.Targeting} }

// Delivery implements Object.
func (p *NodePolicy) Delivery() *Delivery { return &p.Spec.Delivery }

// FleetStatus implements Object.
func (p *NodePolicy) FleetStatus() *FleetStatus { return &p.Status }

// NodeRegistration is one machine that is expected to join one cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=fleet
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.spec.cluster`
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.status.nodeName`
// +kubebuilder:printcolumn:name="Registered",type=string,JSONPath=`.status.conditions[?(@.type=="Registered")].status`
// +kubebuilder:printcolumn:name="Initialized",type=string,JSONPath=`.status.conditions[?(@.type=="Initialized")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Initialized")].reason`
// +kubebuilder:printcolumn:name="Deadline",type=string,JSONPath=`.status.deadline`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.status.numberDesired`,priority=1
// +kubebuilder:printcolumn:name="Applied",type=integer,JSONPath=`.status.numberApplied`,priority=1
// +kubebuilder:printcolumn:name="Degraded",type=integer,JSONPath=`.status.numberDegraded`,priority=1
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.numberReady`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="metadata.name may have at most 63 characters"
type NodeRegistration struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodeRegistrationSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status NodeRegistrationStatus `json:"status,omitzero"`
}

// NodeRegistrationSpec says which machine to expect, and where.
type NodeRegistrationSpec struct {
	// Cluster names the ManagedCluster.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Cluster string `json:"cluster"`

	Delivery                     `json:",inline"`
	spokev1.NodeRegistrationSpec `json:",inline"`
}

// NodeRegistrationStatus is how far the machine has got. Its conditions include Registered and Initialized.
type NodeRegistrationStatus struct {
	FleetStatus                  `json:",inline"`
	spokev1.RegistrationProgress `json:",inline"`
}

// NodeRegistrationList is a list of NodeRegistrations.
// +kubebuilder:object:root=true
type NodeRegistrationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeRegistration `json:"items"`
}

// Target implements Object.
func (r *NodeRegistration) Target() Target { return Target{Cluster: r.Spec.Cluster} }

// Delivery implements Object.
func (r *NodeRegistration) Delivery() *Delivery { return &r.Spec.Delivery }

// FleetStatus implements Object.
func (r *NodeRegistration) FleetStatus() *FleetStatus { return &r.Status.FleetStatus }
