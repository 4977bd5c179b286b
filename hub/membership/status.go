package membership

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
)

// ConditionBlocked is on a ManagedCluster only while something keeps it from being served or from leaving.
const ConditionBlocked = "muster.dev/Blocked"

// The reasons of ConditionBlocked.
const (
	ReasonNamespaceUnusable = "NamespaceUnusable"
	ReasonWorksRemain       = "WorksRemain"
)

type obstacle struct{ reason, message string }

func (r *reconciler) writeStatus(ctx context.Context, m *member) error {
	before := m.managed.DeepCopy()
	changed := setBlocked(&m.managed.Status.Conditions, m.blocked)
	if wait := fleet.ReconnectGrace - r.clock.Since(r.started); wait > 0 && !m.Online && !m.LastSeen.IsZero() && m.LastSeen.Before(r.started) {
		m.result.RequeueAfter = min(cmp.Or(m.result.RequeueAfter, wait), wait)
	} else if m.Applier == fleet.Agent {
		changed = setAvailability(&m.managed.Status.Conditions, m.Cluster) || changed
	}
	if !changed {
		return nil
	}
	patch := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
	return client.IgnoreNotFound(r.hub.Status().Patch(ctx, m.managed, patch))
}

func setBlocked(conditions *[]metav1.Condition, blocked *obstacle) (changed bool) {
	if blocked == nil {
		return meta.RemoveStatusCondition(conditions, ConditionBlocked)
	}
	return set(conditions, ConditionBlocked, metav1.ConditionTrue, blocked.reason, blocked.message)
}

// setAvailability says of a cluster without a klusterlet what a klusterlet would: nothing until it has first reported.
func setAvailability(conditions *[]metav1.Condition, cluster *fleet.Cluster) (changed bool) {
	const joined, available = clusterv1.ManagedClusterConditionJoined, clusterv1.ManagedClusterConditionAvailable
	if !cluster.Online && cluster.LastSeen.IsZero() && meta.FindStatusCondition(*conditions, available) == nil {
		return false
	}
	changed = set(conditions, joined, metav1.ConditionTrue, "ManagedClusterJoined", "Muster's agent has reported")
	if cluster.Online {
		return set(conditions, available, metav1.ConditionTrue, "ManagedClusterAvailable", "Muster's agent is sending heartbeats") || changed
	}
	return set(conditions, available, metav1.ConditionUnknown, "ManagedClusterLeaseUpdateStopped", "Muster's agent is "+offline(cluster)) || changed
}

func set(conditions *[]metav1.Condition, kind string, status metav1.ConditionStatus, reason, message string) (changed bool) {
	return meta.SetStatusCondition(conditions, metav1.Condition{Type: kind, Status: status, Reason: reason, Message: wire.Message(message)})
}

func offline(cluster *fleet.Cluster) string {
	if cluster.LastSeen.IsZero() {
		return "offline"
	}
	return "offline since " + cluster.LastSeen.UTC().Format(time.RFC3339)
}
