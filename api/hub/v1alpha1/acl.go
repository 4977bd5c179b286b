package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

func aclTypes() []runtime.Object {
	return []runtime.Object{
		&AclPolicy{}, &AclPolicyList{}, &AclRole{}, &AclRoleList{},
		&AclBinding{}, &AclBindingList{}, &AuthMethod{}, &AuthMethodList{},
	}
}

// AclPolicy is a set of permissions in Kubernetes, in Consul, or in both, on the selected clusters.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=fleet
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.status.numberDesired`
// +kubebuilder:printcolumn:name="Applied",type=integer,JSONPath=`.status.numberApplied`
// +kubebuilder:printcolumn:name="Degraded",type=integer,JSONPath=`.status.numberDegraded`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.numberReady`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="metadata.name may have at most 63 characters"
type AclPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AclPolicySpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status FleetStatus `json:"status,omitzero"`
}

// AclPolicySpec is the spoke's spec, and which clusters get it.
// +kubebuilder:validation:XValidation:rule="has(self.clusterSelector) || has(self.placementRef)",message="set clusterSelector or placementRef"
type AclPolicySpec struct {
	Targeting             `json:",inline"`
	Delivery              `json:",inline"`
	spokev1.AclPolicySpec `json:",inline"`
}

// AclPolicyList is a list of AclPolicies.
// +kubebuilder:object:root=true
type AclPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AclPolicy `json:"items"`
}

// Target implements Object.
func (p *AclPolicy) Target() Target { return Target{Targeting: p.Spec.Targeting} }

// Delivery implements Object.
func (p *AclPolicy) Delivery() *Delivery { return &p.Spec.Delivery }

// FleetStatus implements Object.
func (p *AclPolicy) FleetStatus() *FleetStatus { return &p.Status }

// AclRole gathers policies into a ClusterRole and a Consul role on the selected clusters.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=fleet
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.status.numberDesired`
// +kubebuilder:printcolumn:name="Applied",type=integer,JSONPath=`.status.numberApplied`
// +kubebuilder:printcolumn:name="Degraded",type=integer,JSONPath=`.status.numberDegraded`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.numberReady`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="metadata.name may have at most 63 characters"
type AclRole struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AclRoleSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status FleetStatus `json:"status,omitzero"`
}

// AclRoleSpec is the spoke's spec, and which clusters get it.
// +kubebuilder:validation:XValidation:rule="has(self.clusterSelector) || has(self.placementRef)",message="set clusterSelector or placementRef"
type AclRoleSpec struct {
	Targeting           `json:",inline"`
	Delivery            `json:",inline"`
	spokev1.AclRoleSpec `json:",inline"`
}

// AclRoleList is a list of AclRoles.
// +kubebuilder:object:root=true
type AclRoleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AclRole `json:"items"`
}

// Target implements Object.
func (r *AclRole) Target() Target { return Target{Targeting: r.Spec.Targeting} }

// Delivery implements Object.
func (r *AclRole) Delivery() *Delivery { return &r.Spec.Delivery }

// FleetStatus implements Object.
func (r *AclRole) FleetStatus() *FleetStatus { return &r.Status }

// AclBinding gives a role to users, groups and service accounts on the selected clusters.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=fleet
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.status.numberDesired`
// +kubebuilder:printcolumn:name="Applied",type=integer,JSONPath=`.status.numberApplied`
// +kubebuilder:printcolumn:name="Degraded",type=integer,JSONPath=`.status.numberDegraded`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.numberReady`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="metadata.name may have at most 63 characters"
type AclBinding struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AclBindingSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status FleetStatus `json:"status,omitzero"`
}

// AclBindingSpec is the spoke's spec, and which clusters get it.
// +kubebuilder:validation:XValidation:rule="has(self.clusterSelector) || has(self.placementRef)",message="set clusterSelector or placementRef"
type AclBindingSpec struct {
	Targeting              `json:",inline"`
	Delivery               `json:",inline"`
	spokev1.AclBindingSpec `json:",inline"`
}

// AclBindingList is a list of AclBindings.
// +kubebuilder:object:root=true
type AclBindingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AclBinding `json:"items"`
}

// Target implements Object.
func (b *AclBinding) Target() Target { return Target{Targeting: b.Spec.Targeting} }

// Delivery implements Object.
func (b *AclBinding) Delivery() *Delivery { return &b.Spec.Delivery }

// FleetStatus implements Object.
func (b *AclBinding) FleetStatus() *FleetStatus { return &b.Status }

// AuthMethod gives each selected cluster a way to log in to Consul.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=fleet
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.status.numberDesired`
// +kubebuilder:printcolumn:name="Applied",type=integer,JSONPath=`.status.numberApplied`
// +kubebuilder:printcolumn:name="Degraded",type=integer,JSONPath=`.status.numberDegraded`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.numberReady`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="metadata.name may have at most 63 characters"
type AuthMethod struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AuthMethodSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status FleetStatus `json:"status,omitzero"`
}

// AuthMethodSpec is the spoke's spec, and which clusters get it.
// +kubebuilder:validation:XValidation:rule="has(self.clusterSelector) || has(self.placementRef)",message="set clusterSelector or placementRef"
type AuthMethodSpec struct {
	Targeting              `json:",inline"`
	Delivery               `json:",inline"`
	spokev1.AuthMethodSpec `json:",inline"`
}

// AuthMethodList is a list of AuthMethods.
// +kubebuilder:object:root=true
type AuthMethodList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AuthMethod `json:"items"`
}

// Target implements Object.
func (m *AuthMethod) Target() Target { return Target{Targeting: m.Spec.Targeting} }

// Delivery implements Object.
func (m *AuthMethod) Delivery() *Delivery { return &m.Spec.Delivery }

// FleetStatus implements Object.
func (m *AuthMethod) FleetStatus() *FleetStatus { return &m.Status }
