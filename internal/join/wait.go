package join

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const pollInterval = 250 * time.Millisecond

// AwaitAvailable returns once the hub has heard from a cluster's agent.
func AwaitAvailable(ctx context.Context, hub client.Reader, name string) error {
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		cluster := &clusterv1.ManagedCluster{}
		err := hub.Get(ctx, client.ObjectKey{Name: name}, cluster)
		return available(cluster), err
	})
	if err != nil {
		return fmt.Errorf("the hub has not heard from the agent; see `kubectl --namespace muster-system logs deployment/muster-agent` on the cluster: %w", err)
	}
	return nil
}

func available(cluster *clusterv1.ManagedCluster) bool {
	return meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ManagedClusterConditionAvailable)
}
