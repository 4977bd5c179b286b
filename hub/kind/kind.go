// Package kind is the contract between a hub kind and the delivery path that all kinds share. A kind says only
// how it renders for one cluster and how its feedback reads.
package kind

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/hub/fleet"
)

// Kind describes one hub kind. Its functions are pure, and safe to call concurrently.
type Kind struct {
	GVK schema.GroupVersionKind
	// New returns an empty object.
	New func() hubv1.Object
	// Compile checks what the CRD's schema cannot, and does the work that all clusters share. An error names
	// the field at fault, and stalls the object.
	Compile func(Input) (Renderer, error)
	// Observe reads the status of a work that Muster's agent has applied at its current generation.
	Observe func(*workv1.ManifestWorkStatus) Observation

	// The rest is optional.

	// Sources names the Secrets in the hub's namespace that an object renders from.
	Sources func(hubv1.Object) []string
	// Project copies into the status of an object that selects one cluster what was observed there.
	// The observation is zero while there is no evidence about the current revision.
	Project func(hubv1.Object, Observation)
	// Subscribe registers a function to call with an object's name when it would render differently though
	// neither it nor its clusters changed.
	Subscribe func(changed func(name string))
	// Fixed names the fields of the spec that an override may not set.
	Fixed []string
	// NodeTotals are the keys of status.nodes.
	NodeTotals []string
	// BareWorkName gives works their object's name, without the kind in front.
	BareWorkName bool
	// OutlivesMembership leaves what was delivered in place when a cluster leaves the fleet.
	OutlivesMembership bool
	// Grants marks a kind whose removal takes access away, and so is never held back.
	Grants bool
}

// Input is one revision of an object, with the overrides for some clusters applied.
type Input struct {
	// Object has its name, and the part of its spec that is not about targeting or delivery.
	Object hubv1.Object
	// Sources holds the data of each Secret that Kind.Sources named.
	Sources map[string]map[string][]byte
}

// Renderer gives the bundle for one cluster, and never blocks. It depends only on the cluster's name, labels,
// applier and kernels. Returning the same pointer for several clusters spares encoding it again. After an
// error the cluster keeps the works it has, and is Degraded unless the error is a Problem that says otherwise.
type Renderer func(*fleet.Cluster) (*Bundle, error)

// Bundle is all that one cluster gets of one object.
type Bundle struct {
	// Works has more than one entry only when the manifests do not fit in one, and none when there are none.
	Works []workv1.ManifestWorkSpec
	// Labels and Annotations go on each work.
	Labels, Annotations map[string]string
	// Secrets holds, by a name that is derived from the object and the content, the data that manifests refer
	// to with wire.DataFromAnnotation.
	Secrets map[string]map[string][]byte
	// NeedsAgent is set when a klusterlet alone could not make the bundle true.
	NeedsAgent bool
}

// Problem is an error that says how the cluster is to be counted.
type Problem struct {
	State   hubv1.State
	Reason  string
	Message string
}

func (p *Problem) Error() string { return p.Message }

// Degraded returns a Problem that someone has to fix.
func Degraded(reason, format string, args ...any) error {
	return &Problem{State: hubv1.StateDegraded, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Waiting returns a Problem that will pass by itself.
func Waiting(reason, format string, args ...any) error {
	return &Problem{State: hubv1.StateWaiting, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Always is the Renderer of a bundle that is the same for every cluster.
func Always(bundle *Bundle) Renderer {
	return func(*fleet.Cluster) (*Bundle, error) { return bundle, nil }
}

// Manifest wraps an object for a work. The object must have its apiVersion and kind set.
func Manifest(object runtime.Object) workv1.Manifest {
	return workv1.Manifest{RawExtension: runtime.RawExtension{Object: object}}
}

// ServerSideApply is the update strategy of everything that Muster ships.
func ServerSideApply() *workv1.UpdateStrategy {
	return &workv1.UpdateStrategy{
		Type:            workv1.UpdateStrategyTypeServerSideApply,
		ServerSideApply: &workv1.ServerSideApplyConfig{Force: true, FieldManager: workv1.DefaultFieldManager},
	}
}
