package program

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// Leader election holds a Lease. Kubernetes cannot limit create by name.
// +kubebuilder:rbac:namespace=muster-system,groups=coordination.k8s.io,resources=leases,verbs=get;create;update

// ElectionIDFlag names the leader's Lease.
const ElectionIDFlag = "leader-election-id"

// configureElection derives the timings from the Lease's duration, in the proportions of Kubernetes' own
// controllers: of 15 s, a leader renews every 2 s and gives up after 10 s, which leaves it 5 s to stop.
func configureElection(options *manager.Options, config *rest.Config, lease time.Duration) error {
	if lease < time.Second {
		return fmt.Errorf("--leader-elect-lease-duration is %s, and must be at least 1s", lease)
	}
	renew, retry := lease*2/3, lease*2/15
	options.LeaseDuration, options.RenewDeadline, options.RetryPeriod = &lease, &renew, &retry

	host, err := os.Hostname()
	if err != nil {
		return err
	}
	// A pod never runs its container twice at once, so one that restarts may take its Lease back without waiting.
	identity := host + "_" + cmp.Or(os.Getenv("POD_UID"), string(uuid.NewUUID()))
	options.LeaderElectionResourceLockInterface, err = resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock,
		options.LeaderElectionNamespace, options.LeaderElectionID, resourcelock.ResourceLockConfig{Identity: identity}, config, renew)
	return err
}
