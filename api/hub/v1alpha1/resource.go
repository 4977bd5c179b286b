package v1alpha1

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func resourceTypes() []runtime.Object {
	return []runtime.Object{&ManagedResource{}, &ManagedResourceList{}}
}

// ManagedResource applies any manifests on the selected clusters, keeps them there, and reports their health.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=fleet,shortName=mr
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.status.numberDesired`
// +kubebuilder:printcolumn:name="Applied",type=integer,JSONPath=`.status.numberApplied`
// +kubebuilder:printcolumn:name="Degraded",type=integer,JSONPath=`.status.numberDegraded`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.numberReady`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="metadata.name may have at most 63 characters"
type ManagedResource struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ManagedResourceSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status FleetStatus `json:"status,omitzero"`
}

// ManagedResourceSpec is a bundle of manifests, and where it goes.
// +kubebuilder:validation:XValidation:rule="has(self.clusterSelector) || has(self.placementRef)",message="set clusterSelector or placementRef"
// +kubebuilder:validation:XValidation:rule="self.?allowEmpty.orValue(false) || (has(self.manifests) && size(self.manifests) > 0) || (has(self.secretRefs) && size(self.secretRefs) > 0)",message="set manifests or secretRefs, or allowEmpty to remove all that was delivered"
type ManagedResourceSpec struct {
	Targeting `json:",inline"`
	Delivery  `json:",inline"`

	// Manifests are whole objects of any kind but Secret.
	// +kubebuilder:validation:MaxItems=10000
	// +optional
	Manifests []Manifest `json:"manifests,omitempty"`
	// SecretRefs name Secrets in the hub's namespace, muster-system. Each of their keys holds YAML or JSON
	// documents, which may be compressed with gzip.
	// +kubebuilder:validation:MaxItems=64
	// +listType=map
	// +listMapKey=name
	// +optional
	SecretRefs []ManifestSource `json:"secretRefs,omitempty"`
	// InjectLabels are set on every object, and on the pod and claim templates of workloads.
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule=`self.all(key, key.matches("^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$"))`,message="keys must be label keys"
	// +optional
	InjectLabels map[string]string `json:"injectLabels,omitempty"`
	// SubstituteVariables replaces ${CLUSTER_NAME}, ${CLUSTER_LABEL:key} and ${CLUSTER_LABEL:key:-default} in the
	// strings of the manifests and of injectLabels.
	// +optional
	SubstituteVariables bool `json:"substituteVariables,omitempty"`
	// Equivalences are sets of kinds that are names for the same objects, so that a manifest may change from one
	// to another without its object being deleted. Those of the old extensions group are always known.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MinItems=2
	// +kubebuilder:validation:items:MaxItems=16
	// +optional
	Equivalences [][]metav1.GroupKind `json:"equivalences,omitempty"`
	// Class hands the bundle to the extra agent of that class on each cluster, in place of the main one.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$`
	// +optional
	Class string `json:"class,omitempty"`
	// AllowEmpty accepts a bundle, or one of its Secrets, without objects, and so removes those that it had.
	// +optional
	AllowEmpty bool `json:"allowEmpty,omitempty"`
}

// ManifestSource names a Secret that holds manifests.
type ManifestSource struct {
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
}

// Manifest is a whole object.
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:XValidation:rule=`self.apiVersion != "v1" || !(self.kind in ["Secret", "SecretList"])`,message="a Secret may come only from secretRefs",fieldPath=".kind"
// +kubebuilder:validation:XValidation:rule=`self.kind != "List"`,message="put the items of a List directly in manifests",fieldPath=".kind"
type Manifest struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	APIVersion string `json:"apiVersion"`
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Kind     string           `json:"kind"`
	Metadata ManifestMetadata `json:"metadata"`

	// Raw is the object as JSON, and all that is encoded. The fields above show the schema the part of it to
	// check: as an embedded resource it could have no variable in its namespace or labels.
	Raw []byte `json:"-"`
}

// ManifestMetadata is an object's metadata.
// +kubebuilder:pruning:PreserveUnknownFields
type ManifestMetadata struct {
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// MarshalJSON implements json.Marshaler.
func (m Manifest) MarshalJSON() ([]byte, error) { return json.RawMessage(m.Raw).MarshalJSON() }

// UnmarshalJSON implements json.Unmarshaler.
func (m *Manifest) UnmarshalJSON(data []byte) error {
	type fields Manifest
	*m = Manifest{Raw: slices.Clone(data)}
	return json.Unmarshal(data, (*fields)(m))
}

// ManagedResourceList is a list of ManagedResources.
// +kubebuilder:object:root=true
type ManagedResourceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ManagedResource `json:"items"`
}

// Target implements Object.
func (r *ManagedResource) Target() Target { return Target{Targeting: r.Spec.Targeting} }

// Delivery implements Object.
func (r *ManagedResource) Delivery() *Delivery { return &r.Spec.Delivery }

// FleetStatus implements Object.
func (r *ManagedResource) FleetStatus() *FleetStatus { return &r.Status }
