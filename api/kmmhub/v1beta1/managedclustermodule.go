package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
)

// ManagedClusterModule loads a kernel module on the nodes of the selected clusters.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=fleet,shortName=mcm
// +kubebuilder:metadata:annotations="muster.dev/definition=unhashed"
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.status.numberDesired`
// +kubebuilder:printcolumn:name="Applied",type=integer,JSONPath=`.status.numberApplied`
// +kubebuilder:printcolumn:name="Degraded",type=integer,JSONPath=`.status.numberDegraded`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.numberReady`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes.targeted`,priority=1
// +kubebuilder:printcolumn:name="Loaded",type=integer,JSONPath=`.status.nodes.loaded`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) + size(self.spec.spokeNamespace) <= 40",message="metadata.name and spec.spokeNamespace may have at most 40 characters together, to fit in the node label",fieldPath=".spec.spokeNamespace"
type ManagedClusterModule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ManagedClusterModuleSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status hubv1.FleetStatus `json:"status,omitzero"`
}

// ManagedClusterModuleSpec is KMM-hub's spec, and Muster's settings.
// +kubebuilder:validation:XValidation:rule="has(self.selector) || has(self.clusterSelector) || has(self.placementRef)",message="set selector, clusterSelector or placementRef"
type ManagedClusterModuleSpec struct {
	// Selector picks ManagedClusters that have all of these labels. An empty one picks them all.
	// +optional
	Selector map[string]string `json:"selector,omitzero"`

	hubv1.Targeting `json:",inline"`
	hubv1.Delivery  `json:",inline"`

	// SpokeNamespace holds the Module on each cluster. It is created if missing, and never deleted.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	SpokeNamespace string `json:"spokeNamespace"`
	// ModuleSpec is the spec of the Module.
	ModuleSpec kmmv1.ModuleSpec `json:"moduleSpec"`
	// Upgrade paces a change across the nodes of one cluster.
	// +optional
	Upgrade *kmmv1.Upgrade `json:"upgrade,omitempty"`
	// UpcomingKernels are kernel releases that no cluster runs yet, whose images are built ahead of time.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=256
	// +optional
	UpcomingKernels []string `json:"upcomingKernels,omitempty"`
}

// ManagedClusterModuleList is a list of ManagedClusterModules.
// +kubebuilder:object:root=true
type ManagedClusterModuleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ManagedClusterModule `json:"items"`
}

// Target implements hubv1.Object.
func (m *ManagedClusterModule) Target() hubv1.Target {
	return hubv1.Target{Targeting: m.Spec.Targeting, Labels: m.Spec.Selector}
}

// Delivery implements hubv1.Object.
func (m *ManagedClusterModule) Delivery() *hubv1.Delivery { return &m.Spec.Delivery }

// FleetStatus implements hubv1.Object.
func (m *ManagedClusterModule) FleetStatus() *hubv1.FleetStatus { return &m.Status }
