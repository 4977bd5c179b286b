package delivery

import (
	"slices"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/hub/fleet"
)

// withdraw is for a cluster that has works and is not selected. Only a positive instruction removes them: the
// object's deletion, the cluster's, or a deselection that the guard has let through.
func (o *object) withdraw(s *slot, cluster *fleet.Cluster) step {
	if s.lapsedAt.IsZero() {
		s.lapsedAt = o.clock.Now()
	}
	removing := func(reason, message string) { s.verdict = verdict(hubv1.StateRemoving, reason, message) }
	removing("Deleting", "deleting its work")

	remaining := slices.DeleteFunc(slices.Clone(s.works), (*Work).deleting)
	switch {
	case len(remaining) == 0 && cluster != nil && !cluster.Online:
		removing("ClusterOffline", "the cluster must come back to remove it, or be unjoined with --force")
	case len(remaining) == 0:
		removing(s.works[0].Observation.Reason, s.works[0].Observation.Message)
	case o.intent.deleting || s.released:
		return drop(remaining, o.intent.delivery.DeletionPolicy == hubv1.DeletionPolicyOrphan)
	case cluster == nil && s.clusterSeen, cluster != nil && cluster.Leaving:
		return o.depart(remaining, cluster)
	case cluster == nil:
		removing("ClusterUnknown", "there is no ManagedCluster of this name, so its work is left alone")
	case cluster.HandingBack:
		return o.depart(remaining, cluster)
	case o.intent.stall != nil && !o.kind.Grants:
		removing(o.intent.stall.Reason, "kept while the spec cannot be delivered")
	case o.intent.delivery.Suspend && !o.kind.Grants:
		removing("Suspended", "spec.suspend is set")
	case cluster.Hold != "" && !o.kind.Grants:
		removing(reasonSiteHold, "the site holds changes: "+cluster.Hold)
	case held(o.removal):
		removing(ReasonRemovalHeld, "kept until `kubectl muster approve "+o.key.String()+"`")
	default:
		removing(reasonDeselected, "no longer selected")
	}
	return step{}
}

// awaitsGuard reports whether only the removal guard stands between the slot and its removal.
func (s *slot) awaitsGuard() bool {
	return s.verdict.State == hubv1.StateRemoving && (s.verdict.Reason == reasonDeselected || s.verdict.Reason == ReasonRemovalHeld)
}

// depart lets go of a cluster that leaves the fleet or loses its agent. Access always ends; drivers and
// workloads stay unless the cluster is to be purged.
func (o *object) depart(works []*Work, cluster *fleet.Cluster) step {
	purge := cluster != nil && cluster.Purge
	orphan := o.intent.delivery.DeletionPolicy == hubv1.DeletionPolicyOrphan
	return drop(works, o.kind.OutlivesMembership && (orphan || !purge))
}

func drop(works []*Work, orphan bool) step {
	if orphan {
		return step{release: works}
	}
	return step{remove: works}
}
