package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
)

// ensureLeader starts a component that elects a leader, and waits until it, or another replica, renews the Lease.
func (s *Sandbox) ensureLeader(ctx context.Context, c Component) error {
	began, cluster := time.Now(), s.Cluster(c.Cluster)
	if _, running := s.Pid(cluster.APIServer()); !running {
		return fmt.Errorf("it needs %s, which is not running", cluster.APIServer())
	}
	admin, err := cluster.NewClient()
	if err != nil {
		return err
	}
	leading := func(ctx context.Context, c Component) error {
		lease := &coordinationv1.Lease{}
		if err := admin.Get(ctx, client.ObjectKey{Namespace: wire.SystemNamespace, Name: c.Lease}, lease); err != nil {
			return err
		}
		if spec := lease.Spec; ptr.Deref(spec.HolderIdentity, "") == "" || spec.RenewTime == nil || spec.RenewTime.Time.Before(began) {
			return fmt.Errorf("nobody renews the Lease %s", c.Lease)
		}
		return s.probe(ctx, c)
	}
	// One that is running may be about to exit over a Lease that it has already lost.
	if _, running := s.Pid(c.Name); running {
		if err := s.await(ctx, c, leading); !errors.Is(err, errExited) {
			return err
		}
	}
	if err := s.spawn(ctx, c); err != nil {
		return err
	}
	return s.await(ctx, c, leading)
}

// revive does a Deployment's job for a component that nobody stopped. Stopping one removes its pid file.
func (s *Sandbox) revive(ctx context.Context, c Component) error {
	if _, err := os.Stat(s.Path(c.Name + ".pid")); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return s.ensure(ctx, c)
}
