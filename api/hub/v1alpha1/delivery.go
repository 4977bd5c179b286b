package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"muster.dev/muster/api/wire"
)

// Object is an object of any hub kind.
// +kubebuilder:object:generate=false
type Object interface {
	metav1.Object
	runtime.Object
	// Target says which clusters the object is for.
	Target() Target
	// Delivery says how it gets to them.
	Delivery() *Delivery
	// FleetStatus says how far it got.
	FleetStatus() *FleetStatus
}

// Target is every way in which a hub kind can pick clusters. The ones that are set intersect.
// +kubebuilder:object:generate=false
type Target struct {
	Targeting
	// Labels is KMM's selector map. Empty selects every cluster; nil is unset.
	Labels map[string]string
	// Cluster is one cluster's name.
	Cluster string
}

// Targeting picks clusters. If both fields are set, a cluster must match both.
type Targeting struct {
	// ClusterSelector picks ManagedClusters by label. An empty one picks them all.
	// +optional
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`
	// PlacementRef picks the clusters that an OCM Placement has decided on.
	// +optional
	PlacementRef *PlacementRef `json:"placementRef,omitempty"`
}

// PlacementRef names an OCM Placement.
type PlacementRef struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// +kubebuilder:default=muster-system
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Namespace string `json:"namespace,omitempty"`
}

// Delivery says how changes reach the selected clusters.
type Delivery struct {
	// Rollout paces changes. Without it, every cluster gets them at once.
	// +optional
	Rollout *Rollout `json:"rollout,omitempty"`
	// Suspend stops the hub from creating, changing or withdrawing this object's works. Spokes go on
	// enforcing what they have, and deleting the object still removes it.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
	// DependsOn lists hub objects that must be Ready on a cluster before this one is written for it.
	// +kubebuilder:validation:MaxItems=32
	// +optional
	DependsOn []Dependency `json:"dependsOn,omitempty"`
	// Overrides patch the spec for some clusters. Those that match apply in order.
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Overrides []Override `json:"overrides,omitempty"`
	// DeletionPolicy says what happens on a cluster when the object is deleted or no longer selects it:
	// Delete, the default, removes what was delivered, and Orphan leaves it there.
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// DeletionPolicy says whether withdrawing an object removes what it delivered.
// +kubebuilder:validation:Enum=Delete;Orphan
type DeletionPolicy string

// The deletion policies.
const (
	DeletionPolicyDelete DeletionPolicy = "Delete"
	DeletionPolicyOrphan DeletionPolicy = "Orphan"
)

// Dependency names another hub object.
type Dependency struct {
	// Kind defaults to that of the object that depends on it.
	// +kubebuilder:validation:Enum=ManagedClusterModule;ManagedResource;NodePolicy;NodeRegistration;AclPolicy;AclRole;AclBinding;AuthMethod
	// +optional
	Kind string `json:"kind,omitempty"`
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
}

// Override changes the spec for the clusters that it selects.
type Override struct {
	ClusterSelector metav1.LabelSelector `json:"clusterSelector"`
	// Patch is a JSON merge patch of the spec. It cannot change targeting or delivery.
	// +kubebuilder:pruning:PreserveUnknownFields
	Patch runtime.RawExtension `json:"patch"`
}

// Rollout paces a new revision across the fleet.
type Rollout struct {
	// Canary clusters go first, and the rest wait until they have passed.
	// +optional
	Canary *Canary `json:"canary,omitempty"`
	// MaxConcurrency is how many clusters may be updating or soaking at once: a number, or a percentage of
	// the selected clusters, rounded up. It defaults to all of them.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule=`type(self) == int ? self >= 1 : self.matches("^(100|[1-9][0-9]?)%$")`,message="must be at least 1, or a percentage from 1% to 100%"
	// +optional
	MaxConcurrency *intstr.IntOrString `json:"maxConcurrency,omitempty"`
	// MaxFailures is how many clusters may fail without failing the rollout: a number, or a percentage
	// rounded down. It defaults to 0. A failed canary always fails the rollout.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule=`type(self) == int ? self >= 0 : self.matches("^(100|[1-9]?[0-9])%$")`,message="must be at least 0, or a percentage from 0% to 100%"
	// +optional
	MaxFailures *intstr.IntOrString `json:"maxFailures,omitempty"`
	// MinSuccessTime is how long a cluster must stay Ready on the new revision to pass.
	// +optional
	MinSuccessTime wire.Duration `json:"minSuccessTime,omitempty"`
	// ProgressDeadline is how long a cluster may take to become Ready before it counts as failed.
	// Without it there is no limit.
	// +optional
	ProgressDeadline wire.Duration `json:"progressDeadline,omitempty"`
	// OnFailure is Halt, the default, which leaves every cluster where it is, or Rollback, which returns
	// each updated cluster to its last good revision.
	// +optional
	OnFailure FailurePolicy `json:"onFailure,omitempty"`
	// Window limits when clusters may start to update. A rollback does not wait for it.
	// +optional
	Window *Window `json:"window,omitempty"`
}

// FailurePolicy says what a failed rollout does.
// +kubebuilder:validation:Enum=Halt;Rollback
type FailurePolicy string

// The failure policies.
const (
	FailurePolicyHalt     FailurePolicy = "Halt"
	FailurePolicyRollback FailurePolicy = "Rollback"
)

// Canary picks the clusters that try a revision first.
// +kubebuilder:validation:XValidation:rule="has(self.clusterSelector) || (has(self.everyKernel) && self.everyKernel)",message="set clusterSelector or everyKernel"
type Canary struct {
	// +optional
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`
	// EveryKernel adds clusters until each kernel among the selected clusters has a canary.
	// +optional
	EveryKernel bool `json:"everyKernel,omitempty"`
}

// Window is a recurring maintenance window.
type Window struct {
	// Schedule is a five-field cron expression for when the window opens.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Schedule string `json:"schedule"`
	// Duration is how long it stays open.
	Duration wire.Duration `json:"duration"`
	// TimeZone is an IANA name. It defaults to UTC.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	TimeZone string `json:"timeZone,omitempty"`
}
