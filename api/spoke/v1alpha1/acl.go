package v1alpha1

import "k8s.io/apimachinery/pkg/runtime"

func aclTypes() []runtime.Object {
	return []runtime.Object{
		&AclPolicy{}, &AclPolicyList{}, &AclRole{}, &AclRoleList{},
		&AclBinding{}, &AclBindingList{}, &AuthMethod{}, &AuthMethodList{},
	}
}

// The names of the ACL kinds, which are the same on the hub and on a spoke.
const (
	AclPolicyKind  = "AclPolicy"
	AclRoleKind    = "AclRole"
	AclBindingKind = "AclBinding"
	AuthMethodKind = "AuthMethod"
)

// AclReference names another ACL object on the same cluster.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
type AclReference string

// AclCommon is what the specs of the ACL kinds share.
type AclCommon struct {
	// Description is shown in Consul.
	// +kubebuilder:validation:MaxLength=512
	// +optional
	Description string `json:"description,omitempty"`
	// Adopt takes over an RBAC or Consul object of the same name that Muster did not create, which is otherwise
	// a conflict. It is overwritten, and deleted with this object.
	// +optional
	Adopt bool `json:"adopt,omitempty"`
}

// Datacenters limits a grant to some Consul datacenters. Without any, it holds in all of them.
// +kubebuilder:validation:MaxItems=64
// +kubebuilder:validation:items:MinLength=1
// +kubebuilder:validation:items:MaxLength=64
type Datacenters []string

// AclStatus is how the ACL kinds report.
type AclStatus struct {
	Status `json:",inline"`

	// ConsulID identifies the object's counterpart in Consul, while it has one. For an auth method, which has no
	// ID, it is the CreateIndex.
	// +optional
	ConsulID string `json:"consulID,omitempty"`
}
