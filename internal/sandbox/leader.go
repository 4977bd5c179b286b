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

// ensureLeader starts a component that elects a leader, and waits until its Lease is being renewed.
func (s *Sandbox) ensureLeader(ctx context.Context, c Component) error {
	cluster := s.Cluster(c.Cluster)
	if _, running := s.Pid(cluster.APIServer()); !running {
		return fmt.Errorf("it needs %s, which is not running", cluster.APIServer())
	}
	admin, err := cluster.NewClient()
	if err != nil {
		return err
	}
	e := election{admin, client.ObjectKey{Namespace: wire.SystemNamespace, Name: c.Lease}, s.StatePath(c.Name + ".identity"), time.Now()}

	// One that is running may be about to exit over a Lease that it has already lost.
	if _, running := s.Pid(c.Name); running {
		if err := s.await(ctx, c, e.renewed); !errors.Is(err, errExited) {
			return err
		}
	}
	vacant, err := e.vacate(ctx)
	if err != nil {
		return err
	}
	if err := s.spawn(ctx, c); err != nil {
		return err
	}
	if err := s.await(ctx, c, s.probe); err != nil {
		return err
	}
	if err := s.await(ctx, c, e.renewed); err != nil || !vacant {
		return err
	}
	return e.noteIdentity(ctx)
}

// revive does a Deployment's job for a component that nobody stopped. Stopping one removes its pid file.
func (s *Sandbox) revive(ctx context.Context, c Component) error {
	if _, err := os.Stat(s.Path(c.Name + ".pid")); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return s.ensure(ctx, c)
}

type election struct {
	admin client.Client
	lease client.ObjectKey
	// identityFile holds the name under which the component last took the Lease.
	identityFile string
	began        time.Time
}

func (e election) read(ctx context.Context) (lease *coordinationv1.Lease, holder string, err error) {
	lease = &coordinationv1.Lease{}
	err = client.IgnoreNotFound(e.admin.Get(ctx, e.lease, lease))
	return lease, ptr.Deref(lease.Spec.HolderIdentity, ""), err
}

// vacate releases the Lease if the component died holding it, to save its successor the wait until it expires.
// It says whether the Lease is now free: a second replica, or a program run by hand, keeps it.
func (e election) vacate(ctx context.Context) (bool, error) {
	lease, holder, err := e.read(ctx)
	if err != nil || holder == "" {
		return true, err
	}
	if identity, _ := os.ReadFile(e.identityFile); string(identity) != holder { // without the file, it never led
		return false, nil
	}
	lease.Spec.HolderIdentity = nil
	return true, e.admin.Update(ctx, lease)
}

func (e election) renewed(ctx context.Context, _ Component) error {
	lease, holder, err := e.read(ctx)
	if err == nil && (holder == "" || lease.Spec.RenewTime == nil || lease.Spec.RenewTime.Time.Before(e.began)) {
		return fmt.Errorf("nobody holds the Lease %s", e.lease)
	}
	return err
}

func (e election) noteIdentity(ctx context.Context) error {
	_, holder, err := e.read(ctx)
	if err != nil {
		return err
	}
	return os.WriteFile(e.identityFile, []byte(holder), 0o600)
}
