package wire

// KMM's names, which Muster keeps so that it can take over a KMM-hub fleet in place.
const (
	// KMMWorkLabel holds the ManagedClusterModule's name on its works.
	KMMWorkLabel = "kmm.node.kubernetes.io/managedclustermodule.name"
	// KMMKernelClaim is the ClusterClaim that lists a cluster's kernel releases, one to a line.
	KMMKernelClaim = "kernel-versions.kmm.node.kubernetes.io"
)

// ModuleUpgradeAnnotation carries a ManagedClusterModule's spec.upgrade, as JSON, on its Module, which must
// stay valid for KMM's own CRD.
const ModuleUpgradeAnnotation = "muster.dev/upgrade"

// The agent reports on a Module in annotations, because KMM's CRD would prune the fields from its status.
// They mean what the fields of a spoke kind's Status mean.
const (
	ModuleObservedGenerationAnnotation = "status.muster.dev/observed-generation"
	// ModuleReadyAnnotation is "True", "Unknown" while on its way, or "False" when it has failed.
	ModuleReadyAnnotation   = "status.muster.dev/ready"
	ModuleReasonAnnotation  = "status.muster.dev/reason"
	ModuleMessageAnnotation = "status.muster.dev/message"
	// ModuleNodesAnnotationPrefix, followed by one of ModuleNodeTotals, holds a decimal count of nodes.
	ModuleNodesAnnotationPrefix = "status.muster.dev/nodes-"
)

// The node totals of a module.
const (
	NodesTargeted = "targeted"
	NodesLoaded   = "loaded"
	NodesFailed   = "failed"
	NodesUnmapped = "unmapped"
)

// ModuleNodeTotals lists the node totals of a module.
func ModuleNodeTotals() []string {
	return []string{NodesTargeted, NodesLoaded, NodesFailed, NodesUnmapped}
}

// ReleasedAnnotation marks a Module that the hub has let go of and left in place. The agent holds no finalizer on
// it and no taint for it, because the agent may be about to go. Delivering the Module again removes the mark.
const ReleasedAnnotation = "muster.dev/released"
