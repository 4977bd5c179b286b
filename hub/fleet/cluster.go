// Package fleet knows the member clusters: who applies their works and where, whether they are online, and
// which kernels they run.
package fleet

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"muster.dev/muster/api/wire"
)

// Applier is the one program that applies a cluster's works.
type Applier string

// The appliers.
const (
	// Agent is Muster's agent on a cluster without a klusterlet.
	Agent Applier = "Agent"
	// AddOn is Muster's agent beside a klusterlet.
	AddOn Applier = "AddOn"
	// Klusterlet is OCM's stock work agent.
	Klusterlet Applier = "Klusterlet"
)

// Cluster is an immutable snapshot of one member.
type Cluster struct {
	Name   string
	UID    types.UID
	Labels map[string]string
	// Accepted is the ManagedCluster's hubAcceptsClient.
	Accepted bool
	Applier  Applier
	// Leaving is set while the ManagedCluster is being deleted, and Purge if it is to lose its drivers and
	// manifests too.
	Leaving, Purge bool
	// HandingBack is set while the add-on is being removed. Applier is then already Klusterlet.
	HandingBack bool
	// Unreachable is set while OCM's taints keep the cluster out of Placements.
	Unreachable bool
	Online      bool
	// LastSeen is when an offline cluster was last heard from. It is zero if it is online or was never seen.
	LastSeen time.Time
	wire.Report

	// addOnNamespaceTaken is set when another cluster has the name of this one's add-on namespace.
	addOnNamespaceTaken bool
}

// HasAgent reports whether Muster's agent applies the cluster's works.
func (c *Cluster) HasAgent() bool { return c.Applier != Klusterlet }

// WorkNamespace is where the cluster's works live. A klusterlet applies every work in its cluster's own
// namespace, so the add-on's works must live elsewhere.
func (c *Cluster) WorkNamespace() string {
	if c.Applier == AddOn {
		return c.AddOnNamespace()
	}
	return c.Name
}

// AgentSubject is who the cluster's agent is to the hub's RBAC.
func (c *Cluster) AgentSubject() rbacv1.Subject {
	if c.Applier == AddOn {
		group := "system:open-cluster-management:cluster:" + c.Name + ":addon:" + wire.AddOnName
		return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: group}
	}
	return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: c.Name, Name: wire.AgentName}
}

// AddOnNamespace is the cluster's work namespace while it runs the add-on. It is never a cluster's own.
func (c *Cluster) AddOnNamespace() string {
	plain := addOnPrefix + c.Name
	if c.addOnNamespaceTaken || len(plain) > validation.DNS1123LabelMaxLength || plain == wire.SystemNamespace {
		return hashedAddOnNamespace(c.Name)
	}
	return plain
}

const addOnPrefix = "muster-"

func hashedAddOnNamespace(cluster string) string {
	sum := sha256.Sum256([]byte(cluster))
	plain, suffix := addOnPrefix+cluster, "-"+hex.EncodeToString(sum[:8])
	return plain[:min(len(plain), validation.DNS1123LabelMaxLength-len(suffix))] + suffix
}
