package wire

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Gardener's annotations, by which a manifest asks for a behaviour. They travel on the manifest itself.
const (
	// IgnoreAnnotation creates the object and never updates it.
	IgnoreAnnotation = "resources.gardener.cloud/ignore"
	// ModeAnnotation, when ModeIgnore, lets go of the object and leaves it as it is.
	ModeAnnotation = "resources.gardener.cloud/mode"
	ModeIgnore     = "Ignore"
	// KeepObjectAnnotation never deletes the object.
	KeepObjectAnnotation = "resources.gardener.cloud/keep-object"
	// DeleteOnInvalidUpdateAnnotation recreates the object when the API server refuses an update as invalid.
	DeleteOnInvalidUpdateAnnotation = "resources.gardener.cloud/delete-on-invalid-update"
	// PreserveReplicasAnnotation, when exactly "true", keeps a workload's live replicas.
	PreserveReplicasAnnotation = "resources.gardener.cloud/preserve-replicas"
	// PreserveResourcesAnnotation, when exactly "true", keeps a workload's live requests and limits.
	PreserveResourcesAnnotation = "resources.gardener.cloud/preserve-resources"
)

// EquivalencesAnnotation, on a work, holds as JSON the Equivalences that apply besides the default ones.
const EquivalencesAnnotation = "muster.dev/equivalences"

// Equivalences are sets of kinds that are names for the same objects.
type Equivalences [][]metav1.GroupKind

var defaultEquivalences = Equivalences{
	{{Group: "apps", Kind: "Deployment"}, {Group: "extensions", Kind: "Deployment"}},
	{{Group: "apps", Kind: "DaemonSet"}, {Group: "extensions", Kind: "DaemonSet"}},
	{{Group: "apps", Kind: "ReplicaSet"}, {Group: "extensions", Kind: "ReplicaSet"}},
	{{Group: "apps", Kind: "StatefulSet"}, {Group: "extensions", Kind: "StatefulSet"}},
	{{Group: "networking.k8s.io", Kind: "Ingress"}, {Group: "extensions", Kind: "Ingress"}},
	{{Group: "networking.k8s.io", Kind: "NetworkPolicy"}, {Group: "extensions", Kind: "NetworkPolicy"}},
	{{Group: "policy", Kind: "PodSecurityPolicy"}, {Group: "extensions", Kind: "PodSecurityPolicy"}},
}

// Canonical returns a function that gives equivalent kinds, and only those, the same name. It counts the
// default equivalences in, and merges sets that overlap.
func (e Equivalences) Canonical() func(metav1.GroupKind) metav1.GroupKind {
	alias := map[metav1.GroupKind]metav1.GroupKind{}
	canonical := func(kind metav1.GroupKind) metav1.GroupKind {
		for next, found := alias[kind]; found; next, found = alias[kind] {
			kind = next
		}
		return kind
	}
	for _, set := range slices.Concat(defaultEquivalences, e) {
		for _, kind := range set {
			if from, to := canonical(kind), canonical(set[0]); from != to {
				alias[from] = to
			}
		}
	}
	return canonical
}
