package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AclRole gathers policies into a ClusterRole and a Consul role.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="metadata.name may have at most 63 characters"
type AclRole struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AclRoleSpec `json:"spec"`
	// +optional
	Status AclStatus `json:"status,omitzero"`
}

// AclStatus returns the status, for code that serves every ACL kind.
func (r *AclRole) AclStatus() *AclStatus { return &r.Status }

// AclRoleList is a list of AclRoles.
// +kubebuilder:object:root=true
type AclRoleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AclRole `json:"items"`
}

// AclRoleSpec lists what a role grants. ${CLUSTER_NAME} stands for the cluster's name.
type AclRoleSpec struct {
	AclCommon `json:",inline"`

	// Policies names AclPolicies. One that is missing on a cluster grants nothing there, and is reported.
	// +kubebuilder:validation:MaxItems=128
	// +optional
	Policies []AclReference `json:"policies,omitempty"`
	// +optional
	Consul *ConsulRole `json:"consul,omitempty"`
}

// ConsulRole is what a role grants in Consul besides its policies.
type ConsulRole struct {
	// +listType=map
	// +listMapKey=serviceName
	// +kubebuilder:validation:MaxItems=128
	// +optional
	ServiceIdentities []ServiceIdentity `json:"serviceIdentities,omitempty"`
	// NodeIdentities need Consul 1.8.1.
	// +listType=map
	// +listMapKey=nodeName
	// +listMapKey=datacenter
	// +kubebuilder:validation:MaxItems=128
	// +optional
	NodeIdentities []NodeIdentity `json:"nodeIdentities,omitempty"`
}

// ServiceIdentity grants what one service needs to register and to discover others.
type ServiceIdentity struct {
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:Pattern=`^([-_a-z0-9]|\$\{CLUSTER_NAME\})+$`
	ServiceName string `json:"serviceName"`
	// +optional
	Datacenters Datacenters `json:"datacenters,omitempty"`
}

// NodeIdentity grants what one Consul agent needs.
type NodeIdentity struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	NodeName string `json:"nodeName"`
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	Datacenter string `json:"datacenter"`
}
