package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AclBinding gives a role to users, groups and service accounts.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="metadata.name may have at most 63 characters"
type AclBinding struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AclBindingSpec `json:"spec"`
	// +optional
	Status AclStatus `json:"status,omitzero"`
}

// AclStatus returns the status, for code that serves every ACL kind.
func (b *AclBinding) AclStatus() *AclStatus { return &b.Status }

// AclBindingList is a list of AclBindings.
// +kubebuilder:object:root=true
type AclBindingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AclBinding `json:"items"`
}

// AclBindingSpec says who gets a role, and where. ${CLUSTER_NAME} stands for the cluster's name.
// +kubebuilder:validation:XValidation:rule="(has(self.subjects) && size(self.subjects) > 0) || has(self.selector)",message="set subjects or selector"
// +kubebuilder:validation:XValidation:rule="!has(self.selector) || has(self.authMethod)",message="selector needs authMethod",fieldPath=".selector"
// +kubebuilder:validation:XValidation:rule="!(has(self.clusterWide) && self.clusterWide && has(self.namespaces) && size(self.namespaces) > 0)",message="set namespaces or clusterWide, not both",fieldPath=".clusterWide"
// +kubebuilder:validation:XValidation:rule=`(has(self.privileged) && self.privileged) || !has(self.subjects) || self.subjects.all(s, !s.name.matches("(?i)^ *system:(authenticated|unauthenticated|serviceaccounts|anonymous) *$"))`,message="a binding to everyone needs privileged: true",fieldPath=".subjects"
type AclBindingSpec struct {
	AclCommon `json:",inline"`

	// Privileged allows a binding to everyone.
	// +optional
	Privileged bool `json:"privileged,omitempty"`
	// Role names an AclRole. While it is missing on a cluster, nothing is granted there.
	Role AclReference `json:"role"`
	// +kubebuilder:validation:MaxItems=256
	// +optional
	Subjects []Subject `json:"subjects,omitempty"`
	// Namespaces get a RoleBinding each, as soon as they exist.
	// +listType=set
	// +kubebuilder:validation:MaxItems=1024
	// +optional
	Namespaces []NamespaceName `json:"namespaces,omitempty"`
	// ClusterWide grants the role in every namespace and on cluster-scoped resources. Without it or namespaces,
	// nothing is granted in Kubernetes.
	// +optional
	ClusterWide bool `json:"clusterWide,omitempty"`
	// AuthMethod names the AuthMethod through which the subjects get the role in Consul.
	// +optional
	AuthMethod AclReference `json:"authMethod,omitempty"`
	// Selector is the Consul binding rule's selector. It defaults to one that matches the service accounts among
	// the subjects, and is required for an auth method that is not of type kubernetes.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=8192
	// +optional
	Selector string `json:"selector,omitempty"`
}

// NamespaceName is the name of a namespace, which may contain ${CLUSTER_NAME}.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^([-a-z0-9]|\$\{CLUSTER_NAME\})+$`
type NamespaceName string

// Subject is who gets a role.
// +kubebuilder:validation:XValidation:rule=`(self.kind == "ServiceAccount") == has(self.__namespace__)`,message="a ServiceAccount needs a namespace, and a User or Group has none"
type Subject struct {
	// +kubebuilder:validation:Enum=User;Group;ServiceAccount
	Kind string `json:"kind"`
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Name string `json:"name"`
	// +optional
	Namespace NamespaceName `json:"namespace,omitempty"`
	// APIGroup is accepted so that subjects can be copied from a RoleBinding. It follows from Kind.
	// +kubebuilder:validation:Enum="";rbac.authorization.k8s.io
	// +optional
	APIGroup string `json:"apiGroup,omitempty"`
}
