package fleet

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	addonv1beta1 "open-cluster-management.io/api/addon/v1beta1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"muster.dev/muster/api/wire"
)

// ReconnectGrace is how long agents get to find a hub that has just started. After an outage of the hub every Lease
// is stale, which says nothing about the clusters.
const ReconnectGrace = 90 * time.Second

// These bound what one misbehaving spoke can make the hub remember, resolve and build. Linux allows 64 bytes.
const maxKernels, maxKernelBytes = 64, 128

func plausible(kernels []wire.Kernel) []wire.Kernel {
	kernels = slices.DeleteFunc(kernels, func(k wire.Kernel) bool { return len(k.Release)+len(k.Architecture) > maxKernelBytes })
	return slices.Clone(kernels[:min(len(kernels), maxKernels)])
}

// heartbeat is what an agent's Lease says.
type heartbeat struct {
	// renewed is by the spoke's clock, and serves only to tell one beat from the next.
	renewed time.Time
	// stored is by the API server's clock, which is the hub's too, give or take.
	stored  time.Time
	expires time.Time
	report  wire.Report
}

// readLease returns nil for a Lease that was never renewed.
func readLease(lease *coordinationv1.Lease) *heartbeat {
	if lease.Spec.RenewTime == nil {
		return nil
	}
	beat := &heartbeat{renewed: lease.Spec.RenewTime.Time}
	for _, entry := range lease.ManagedFields {
		if entry.Time != nil && entry.Time.After(beat.stored) {
			beat.stored = entry.Time.Time
		}
	}
	if beat.stored.IsZero() {
		beat.stored = beat.renewed
	}
	beat.expires = beat.stored.Add(leaseDuration(lease))
	// A report that does not parse says nothing, which holds nothing back and removes nothing.
	if json.Unmarshal([]byte(lease.Annotations[wire.ReportAnnotation]), &beat.report) != nil {
		beat.report = wire.Report{}
	}
	beat.report.Hold = wire.Message(beat.report.Hold)
	beat.report.Kernels = plausible(beat.report.Kernels)
	return beat
}

func leaseDuration(lease *coordinationv1.Lease) time.Duration {
	return time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
}

// facts are what the hub's API server says of the fleet.
type facts struct {
	managed map[string]*clusterv1.ManagedCluster
	addOns  map[string]*addonv1beta1.ManagedClusterAddOn // by cluster
	beats   map[string]*heartbeat                        // by namespace
}

// describe is the one place that decides who applies a cluster's works.
func (f facts) describe(name string, now time.Time) *Cluster {
	managed, addOn := f.managed[name], f.addOns[name]
	if managed == nil {
		return nil
	}
	cluster := &Cluster{
		Name:     managed.Name,
		UID:      managed.UID,
		Labels:   managed.Labels,
		Accepted: managed.Spec.HubAcceptsClient,
		Applier:  Klusterlet,
		Leaving:  managed.DeletionTimestamp != nil,
		Purge:    managed.Annotations[wire.PurgeAnnotation] == "true",
		Unreachable: slices.ContainsFunc(managed.Spec.Taints, func(taint clusterv1.Taint) bool {
			return taint.Key == clusterv1.ManagedClusterTaintUnreachable || taint.Key == clusterv1.ManagedClusterTaintUnavailable
		}),
		addOnNamespaceTaken: f.managed[addOnPrefix+name] != nil,
	}
	// A beat from before the ManagedCluster existed is about an earlier cluster of that name.
	beatIn := func(namespace string) *heartbeat {
		if beat := f.beats[namespace]; beat != nil && !beat.stored.Before(managed.CreationTimestamp.Time) {
			return beat
		}
		return nil
	}
	switch _, joined := managed.Annotations[wire.JoinedAnnotation]; {
	case joined: // an install strategy gives it an add-on too, which nothing there can register
		cluster.Applier = Agent
	case addOn != nil && addOn.DeletionTimestamp != nil && !cluster.Leaving:
		cluster.HandingBack = true
	case addOn != nil:
		cluster.Applier = AddOn
	case beatIn(managed.Name) != nil:
		cluster.Applier = Agent
	}

	if !cluster.HasAgent() {
		describeByKlusterlet(cluster, managed)
	} else if beat := beatIn(cluster.WorkNamespace()); beat != nil {
		cluster.Report = beat.report
		if cluster.Online = now.Before(beat.expires); !cluster.Online {
			cluster.LastSeen = beat.stored
		}
	}
	if len(cluster.Kernels) == 0 {
		cluster.Kernels = claimedKernels(managed)
	}
	return cluster
}

func describeByKlusterlet(cluster *Cluster, managed *clusterv1.ManagedCluster) {
	available := meta.FindStatusCondition(managed.Status.Conditions, clusterv1.ManagedClusterConditionAvailable)
	if available == nil {
		return
	}
	if cluster.Online = available.Status == metav1.ConditionTrue; !cluster.Online {
		cluster.LastSeen = available.LastTransitionTime.Time
	}
}

func claimedKernels(managed *clusterv1.ManagedCluster) []wire.Kernel {
	var kernels []wire.Kernel
	for _, claim := range managed.Status.ClusterClaims {
		if claim.Name == wire.KMMKernelClaim {
			for release := range strings.FieldsSeq(claim.Value) {
				kernels = append(kernels, wire.Kernel{Release: release})
			}
		}
	}
	return plausible(kernels)
}
