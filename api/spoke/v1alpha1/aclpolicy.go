package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AclPolicy is a set of permissions in Kubernetes, in Consul, or in both.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="metadata.name may have at most 63 characters"
type AclPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AclPolicySpec `json:"spec"`
	// +optional
	Status AclStatus `json:"status,omitzero"`
}

// AclStatus returns the status, for code that serves every ACL kind.
func (p *AclPolicy) AclStatus() *AclStatus { return &p.Status }

// AclPolicyList is a list of AclPolicies.
// +kubebuilder:object:root=true
type AclPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AclPolicy `json:"items"`
}

// AclPolicySpec lists permissions. ${CLUSTER_NAME} stands for the cluster's name.
// +kubebuilder:validation:XValidation:rule="has(self.kubernetes) || has(self.consul)",message="set kubernetes, consul or both"
// +kubebuilder:validation:XValidation:rule=`(has(self.privileged) && self.privileged) || !has(self.kubernetes) || self.kubernetes.rules.all(r, r.verbs.all(v, !v.matches("(?i)[*]|^ *(escalate|bind|impersonate)")))`,message="the verbs *, escalate, bind and impersonate amount to root and need privileged: true",fieldPath=".kubernetes.rules"
// +kubebuilder:validation:XValidation:rule=`(has(self.privileged) && self.privileged) || !has(self.kubernetes) || self.kubernetes.rules.all(r, !(has(r.apiGroups) && r.apiGroups.exists(g, g.contains("*"))) && !(has(r.resources) && r.resources.exists(n, n.contains("*"))) && !(has(r.nonResourceURLs) && r.nonResourceURLs.exists(u, u == "*" || u == "/*")))`,message="a wildcard amounts to root and needs privileged: true",fieldPath=".kubernetes.rules"
// +kubebuilder:validation:XValidation:rule=`(has(self.privileged) && self.privileged) || !has(self.consul) || (self.consul.rules.contains("/*") && self.consul.rules.contains("*/")) || !self.consul.rules.matches(r'(?im)^([^#/"\n]|"[^"\n]*")*(\bacl|"acl")\s*[=:]\s*"write"')`,message=`acl = "write" amounts to root and needs privileged: true`,fieldPath=".consul.rules"
type AclPolicySpec struct {
	AclCommon `json:",inline"`

	// Privileged allows what amounts to root: wildcards, escalate, bind, impersonate, and Consul's acl = "write".
	// +optional
	Privileged bool `json:"privileged,omitempty"`
	// +optional
	Kubernetes *KubernetesPolicy `json:"kubernetes,omitempty"`
	// +optional
	Consul *ConsulPolicy `json:"consul,omitempty"`
}

// KubernetesPolicy is the RBAC half of a policy.
type KubernetesPolicy struct {
	// Rules go into the ClusterRole of every AclRole that lists the policy.
	// +kubebuilder:validation:MaxItems=128
	Rules []KubernetesRule `json:"rules"`
}

// KubernetesRule is RBAC's PolicyRule, with the bounds that validation needs. The two convert to each other.
// +kubebuilder:validation:XValidation:rule="has(self.nonResourceURLs) ? !has(self.apiGroups) && !has(self.resources) && !has(self.resourceNames) : has(self.apiGroups) && has(self.resources)",message="set either apiGroups and resources, or nonResourceURLs"
type KubernetesRule struct {
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=63
	Verbs []string `json:"verbs"`
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=253
	// +optional
	APIGroups []string `json:"apiGroups,omitempty"`
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	// +optional
	Resources []string `json:"resources,omitempty"`
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=253
	// +optional
	ResourceNames []string `json:"resourceNames,omitempty"`
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	// +optional
	NonResourceURLs []string `json:"nonResourceURLs,omitempty"`
}

// ConsulPolicy is the Consul half of a policy.
type ConsulPolicy struct {
	// Rules are Consul's ACL rules, in HCL or JSON.
	// +kubebuilder:validation:MaxLength=131072
	Rules string `json:"rules"`
	// +optional
	Datacenters Datacenters `json:"datacenters,omitempty"`
}
