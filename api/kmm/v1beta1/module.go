package v1beta1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Module is a kernel module, and the device plugin that goes with it, on the nodes of one cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Desired",type=string,JSONPath=`.metadata.annotations.status\.muster\.dev/nodes-targeted`
// +kubebuilder:printcolumn:name="Loaded",type=string,JSONPath=`.metadata.annotations.status\.muster\.dev/nodes-loaded`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.metadata.annotations.status\.muster\.dev/message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Module struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec ModuleSpec `json:"spec,omitzero"`
	// +optional
	Status ModuleStatus `json:"status,omitzero"`
}

// ModuleList is a list of Modules.
// +kubebuilder:object:root=true
type ModuleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Module `json:"items"`
}

// ModuleSpec says what to load and where.
// +kubebuilder:validation:XValidation:rule="!(has(self.dra) && has(self.devicePlugin))",message="cannot be combined with devicePlugin",fieldPath=".dra"
type ModuleSpec struct {
	// Selector picks nodes by label. An empty one picks them all.
	Selector map[string]string `json:"selector"`
	// Tolerations are those of the pods that run for this module.
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:XValidation:rule=`!has(self.operator) || self.operator in ["", "Equal", "Exists"]`,message="must be Equal or Exists",fieldPath=".operator"
	// +kubebuilder:validation:items:XValidation:rule=`!has(self.effect) || self.effect in ["", "NoSchedule", "PreferNoSchedule", "NoExecute"]`,message="must be NoSchedule, PreferNoSchedule or NoExecute",fieldPath=".effect"
	// +kubebuilder:validation:items:XValidation:rule=`self.?key.orValue("") != "" || self.?operator.orValue("") == "Exists"`,message="must be Exists when key is empty",fieldPath=".operator"
	// +kubebuilder:validation:items:XValidation:rule=`self.?operator.orValue("") != "Exists" || self.?value.orValue("") == ""`,message="must be empty when operator is Exists",fieldPath=".value"
	// +kubebuilder:validation:items:XValidation:rule=`!has(self.tolerationSeconds) || self.?effect.orValue("") == "NoExecute"`,message="must be NoExecute when tolerationSeconds is set",fieldPath=".effect"
	// +optional
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// ImageRepoSecret holds the credentials for the module's images.
	// +optional
	ImageRepoSecret *corev1.LocalObjectReference `json:"imageRepoSecret,omitempty"`
	// ImageRebuildTriggerGeneration rebuilds the module's images whenever it changes.
	// +optional
	ImageRebuildTriggerGeneration *int `json:"imageRebuildTriggerGeneration,omitempty"`
	// +optional
	ModuleLoader *ModuleLoader `json:"moduleLoader,omitempty"`
	// DevicePlugin runs on each node where the module is loaded.
	// +optional
	DevicePlugin *Plugin `json:"devicePlugin,omitempty"`
	// DRA is a Dynamic Resource Allocation driver, in place of a device plugin.
	// +optional
	DRA *DRA `json:"dra,omitempty"`
}

// ModuleStatus holds KMM's counters.
type ModuleStatus struct {
	// +optional
	ImageRebuildTriggerGeneration *int `json:"imageRebuildTriggerGeneration,omitempty"`
	// +optional
	ModuleLoader NodeCounters `json:"moduleLoader,omitzero"`
	// +optional
	DevicePlugin NodeCounters `json:"devicePlugin,omitzero"`
	// +optional
	DRA NodeCounters `json:"dra,omitzero"`
}

// NodeCounters counts the nodes of one part of a module.
type NodeCounters struct {
	NodesMatchingSelectorNumber int32 `json:"nodesMatchingSelectorNumber,omitempty"`
	DesiredNumber               int32 `json:"desiredNumber,omitempty"`
	AvailableNumber             int32 `json:"availableNumber,omitempty"`
}
