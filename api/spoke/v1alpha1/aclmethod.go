package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"muster.dev/muster/api/wire"
)

// AuthMethodKubernetes is the type of auth method that the agent configures by itself.
const AuthMethodKubernetes = "kubernetes"

// AuthMethod is a way to log in to Consul.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="metadata.name may have at most 63 characters"
type AuthMethod struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AuthMethodSpec `json:"spec"`
	// +optional
	Status AclStatus `json:"status,omitzero"`
}

// AclStatus returns the status, for code that serves every ACL kind.
func (m *AuthMethod) AclStatus() *AclStatus { return &m.Status }

// AuthMethodList is a list of AuthMethods.
// +kubebuilder:object:root=true
type AuthMethodList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AuthMethod `json:"items"`
}

// AuthMethodSpec describes a Consul auth method. ${CLUSTER_NAME} stands for the cluster's name.
// +kubebuilder:validation:XValidation:rule=`self.type != "kubernetes" || (!has(self.config) && !has(self.configFrom))`,message="the agent supplies the config of a kubernetes auth method: leave out config and configFrom",fieldPath=".type"
type AuthMethodSpec struct {
	AclCommon `json:",inline"`

	// Type is kubernetes, or another type that the Consul server knows, such as jwt or oidc.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z][-a-z0-9]*$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="Consul cannot change the type of an auth method"
	Type string `json:"type"`
	// DisplayName needs Consul 1.8.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	DisplayName string `json:"displayName,omitempty"`
	// MaxTokenTTL is how long a login lasts. It needs Consul 1.8.
	// +optional
	MaxTokenTTL wire.Duration `json:"maxTokenTTL,omitempty"`
	// TokenLocality says whether a login holds in one datacenter or in all. It needs Consul 1.8.
	// +kubebuilder:validation:Enum=local;global
	// +optional
	TokenLocality string `json:"tokenLocality,omitempty"`
	// Config is passed to Consul as the method's Config. Secrets belong in configFrom.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	Config *runtime.RawExtension `json:"config,omitempty"`
	// ConfigFrom adds entries to the config from Secrets on the spoke.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	// +optional
	ConfigFrom []ConfigFromSecret `json:"configFrom,omitempty"`
}

// ConfigFromSecret is one entry of an auth method's config whose value stays on the spoke.
type ConfigFromSecret struct {
	// Name is the entry's name, such as OIDCClientSecret.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	Name         string       `json:"name"`
	SecretKeyRef SecretKeyRef `json:"secretKeyRef"`
}

// SecretKeyRef names one key of a Secret in the spoke's muster-system namespace.
type SecretKeyRef struct {
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9][-.a-z0-9]*$`
	// +kubebuilder:validation:XValidation:rule=`!self.startsWith("muster-")`,message="Secrets named muster-* hold Muster's own credentials"
	Name string `json:"name"`
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key"`
}
