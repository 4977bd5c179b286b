package manifest

import (
	"strings"

	workv1 "open-cluster-management.io/api/work/v1"
)

// Wave is a step of the order in which objects are applied, and in reverse removed.
type Wave int

// The waves. No object needs another of its own wave in order to be created.
const (
	// Containers hold other objects: namespaces and CRDs.
	Containers Wave = iota
	// Settings are what pods and bindings refer to.
	Settings
	Bindings
	// Workloads are all other built-in kinds.
	Workloads
	CustomResources
	// Admission comes last, because a webhook that is not up yet refuses everything else.
	Admission
	// Waves is their number.
	Waves
)

// WaveOf places an object in the order.
func WaveOf(id workv1.ResourceIdentifier) Wave {
	switch id.Group + "/" + id.Resource {
	case "/namespaces", "apiextensions.k8s.io/customresourcedefinitions":
		return Containers
	case "/configmaps", "/serviceaccounts", "/resourcequotas", "/limitranges", "/persistentvolumes",
		"rbac.authorization.k8s.io/roles", "rbac.authorization.k8s.io/clusterroles", "networking.k8s.io/networkpolicies",
		"scheduling.k8s.io/priorityclasses", "storage.k8s.io/storageclasses", "node.k8s.io/runtimeclasses":
		return Settings
	case "/secrets", // a token Secret is deleted if its ServiceAccount is missing
		"/services", // pods learn of the Services that exist when they start
		"rbac.authorization.k8s.io/rolebindings", "rbac.authorization.k8s.io/clusterrolebindings":
		return Bindings
	}
	switch id.Group {
	case "admissionregistration.k8s.io":
		return Admission
	case "apiregistration.k8s.io", "networking.k8s.io", "storage.k8s.io", "coordination.k8s.io", "discovery.k8s.io":
		return Workloads
	}
	if strings.Contains(id.Group, ".") {
		return CustomResources
	}
	return Workloads
}
