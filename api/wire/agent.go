package wire

// AgentName names the agent's Lease and ServiceAccount in its work namespace on the hub.
const AgentName = "muster-agent"

// AddOnName names Muster's OCM add-on.
const AddOnName = "muster"

// Secrets in a spoke's SystemNamespace.
const (
	// HubKubeconfigSecret holds, under HubKubeconfigKey, what `join` handed over or the klusterlet keeps current.
	HubKubeconfigSecret = AddOnName + "-hub-kubeconfig"
	HubKubeconfigKey    = "kubeconfig"
	// HubCredentialSecret holds the credential for which a joined cluster's agent traded the hand-over.
	HubCredentialSecret = "muster-hub-credential"
)

// ReportAnnotation carries a Report, as JSON, on the agent's Lease: one write is both heartbeat and report.
const ReportAnnotation = "muster.dev/report"

// HoldName names the ConfigMap in a spoke's SystemNamespace by which a site freezes its own cluster.
// Its optional key HoldReasonKey says why.
const (
	HoldName      = "muster-hold"
	HoldReasonKey = "reason"
)

// Annotations on a ManagedCluster.
const (
	// JoinedAnnotation marks a cluster that joined without OCM, and so runs Muster's agent alone.
	JoinedAnnotation = "muster.dev/joined"
	// PurgeAnnotation asks that a cluster which leaves the fleet lose its drivers and manifests too.
	PurgeAnnotation = "muster.dev/purge"
	// AbandonAnnotation, also on a ManagedClusterAddOn, asks that a departure stop waiting for the cluster.
	AbandonAnnotation = "muster.dev/abandon"
)

// Report is what an agent tells the hub about its cluster.
type Report struct {
	// Version is the agent's.
	Version string `json:"version,omitempty"`
	// Kernels are the distinct kernels of the cluster's nodes, sorted.
	Kernels []Kernel `json:"kernels,omitempty"`
	// Hold is why the site has frozen the cluster. It is empty when it has not.
	Hold string `json:"hold,omitempty"`
}

// Kernel is a kernel that some node runs.
type Kernel struct {
	Release string `json:"release"`
	// Architecture is as Go names it. It is empty when the cluster does not say.
	Architecture string `json:"architecture,omitempty"`
}
