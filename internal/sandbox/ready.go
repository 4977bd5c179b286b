package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
)

// check says why a component is not ready yet.
type check func(context.Context, Component) error

var errExited = errors.New("it exited")

// await waits until ready stops objecting, or the component exits.
func (s *Sandbox) await(ctx context.Context, c Component, ready check) error {
	var objection error
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		objection = ready(ctx, c)
		if !s.running(c.Name) {
			return false, errExited
		}
		return objection == nil, nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("it is still not ready: %w", objection)
	}
	return err
}

func (s *Sandbox) readiness(c Component) (check, error) {
	cluster := s.Cluster(c.Cluster)
	if c.Lease == "" && c.Name != cluster.ControllerManager() {
		return s.probe, nil
	}
	if !s.running(cluster.APIServer()) {
		return nil, fmt.Errorf("it needs %s, which is not running", cluster.APIServer())
	}
	admin, err := cluster.NewClient()
	if c.Lease == "" {
		// A controller manager serves no probe here. No pod is admitted until it has made the default ServiceAccount.
		return func(ctx context.Context, _ Component) error {
			return admin.Get(ctx, client.ObjectKey{Namespace: corev1.NamespaceDefault, Name: "default"}, &corev1.ServiceAccount{})
		}, err
	}
	began := time.Now()
	return func(ctx context.Context, c Component) error {
		if err := renewed(ctx, admin, client.ObjectKey{Namespace: wire.SystemNamespace, Name: c.Lease}, began); err != nil {
			return err
		}
		return s.probe(ctx, c)
	}, err
}

// renewed fails until somebody, who may be another replica, has renewed the Lease since the given time.
func renewed(ctx context.Context, admin client.Client, key client.ObjectKey, since time.Time) error {
	lease := &coordinationv1.Lease{}
	if err := admin.Get(ctx, key, lease); err != nil {
		return err
	}
	if spec := lease.Spec; ptr.Deref(spec.HolderIdentity, "") == "" || spec.RenewTime == nil || spec.RenewTime.Time.Before(since) {
		return fmt.Errorf("nobody renews the Lease %s", key)
	}
	return nil
}

// awaitAvailable waits until the hub has heard from a spoke's agent, if both are running.
func (s *Sandbox) awaitAvailable(ctx context.Context, spoke Cluster) error {
	hub, err := s.Cluster(Hub).NewClient()
	if err != nil || !s.running(Hub) || !s.running(spoke.Name) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	err = s.await(ctx, Component{Name: spoke.Name}, func(ctx context.Context, _ Component) error {
		cluster := &clusterv1.ManagedCluster{}
		if err := hub.Get(ctx, client.ObjectKey{Name: spoke.Name}, cluster); err != nil {
			return err
		}
		if !meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ManagedClusterConditionAvailable) {
			return errors.New("its ManagedCluster is not Available")
		}
		return hub.Get(ctx, client.ObjectKey{Namespace: spoke.WorkNamespace(), Name: wire.AgentName}, &coordinationv1.Lease{})
	})
	if err != nil {
		return fmt.Errorf("waiting for its agent: %w%s%s", err, s.logExcerpt(spoke.Name), s.logExcerpt(Hub))
	}
	return nil
}

func (s *Sandbox) probe(ctx context.Context, c Component) error {
	if c.Probe == "" {
		return nil
	}
	client := http.DefaultClient
	if strings.HasPrefix(c.Probe, "https:") {
		config, err := s.Cluster(c.Cluster).Admin()
		if err != nil {
			return err
		}
		if client, err = rest.HTTPClientFor(config); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Probe, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", request.URL.Path, response.Status)
	}
	return nil
}
