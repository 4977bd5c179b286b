// Package wire names the labels, annotations and objects through which the hub, the agent and the CLI talk.
// Releases store these names in users' clusters, so none of them may change without a migration.
package wire

// SystemNamespace is where Muster runs, on the hub and on a spoke.
const SystemNamespace = "muster-system"

// Finalizer holds a hub object until its works are gone.
const Finalizer = "muster.dev/works"

// Labels that tie a work, a revision or a travelling Secret to its hub object and cluster. They stand in for
// an owner reference, which would let a deleted CRD or a restored backup garbage-collect the fleet.
const (
	KindLabel    = "muster.dev/kind"
	NameLabel    = "muster.dev/name"
	ClusterLabel = "muster.dev/cluster"
)

// Annotations on a work.
const (
	// ContentAnnotation is the hash of the whole bundle that the work is a part of.
	ContentAnnotation = "muster.dev/content"
	// PartsAnnotation is the number of works in a bundle that has several. They share their kind, name and
	// content. An object may move between parts, so nothing is pruned until all of them are applied.
	PartsAnnotation = "muster.dev/parts"
	// RecordAnnotation is the hub's JSON record of when and why it wrote the work.
	RecordAnnotation = "muster.dev/record"
	// ClassAnnotation names the class of agent that applies the work. Without it, the cluster's main agent does.
	ClassAnnotation = "muster.dev/class"
)

// AgentLabel, on an AppliedManifestWork, repeats its spec.agentID for selectors: MainAgentID, followed by "-<class>"
// for an agent with a class.
const AgentLabel, MainAgentID = "muster.dev/agent", "muster"

// DataFromAnnotation, on a Secret manifest without data, names the Secret in the work's namespace that holds it.
const DataFromAnnotation = "muster.dev/data-from"

// Annotations by which an operator instructs the hub about one hub object.
const (
	// ApproveRemovalAnnotation releases the held removal whose status.removal.token it repeats.
	ApproveRemovalAnnotation = "muster.dev/approve-removal"
	// RetryAnnotation restarts a failed rollout whenever its value changes.
	RetryAnnotation = "muster.dev/retry"
)

// The kstatus condition types.
const (
	ConditionReady       = "Ready"
	ConditionReconciling = "Reconciling"
	ConditionStalled     = "Stalled"
)
