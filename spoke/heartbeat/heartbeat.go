// Package heartbeat tells the hub that the agent is alive, which kernels its cluster runs and whether the site
// has frozen it, all in one write to one Lease.
package heartbeat

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"muster.dev/muster/api/wire"
)

// DefaultInterval keeps ten thousand clusters under 500 small writes a second.
const DefaultInterval = 20 * time.Second

const (
	// leaseIntervals is how many beats in a row must be lost before the cluster counts as offline.
	leaseIntervals = 4
	// jitter spreads out the beats of agents that started together.
	jitter = 0.2
	// firstRetry doubles, up to the interval, while beats fail.
	firstRetry = 250 * time.Millisecond
	// requestTimeout leaves room for a hub that is merely slow.
	requestTimeout = 15 * time.Second
)

// The kernels of the cluster's nodes go into the report.
// +kubebuilder:rbac:groups="",resources=nodes,verbs=list;watch
// So does the site's hold.
// +kubebuilder:rbac:groups="",namespace=muster-system,resources=configmaps,verbs=list;watch

// Options are the heartbeat's settings.
type Options struct {
	Hub                        *rest.Config
	ClusterName, WorkNamespace string
	Interval                   time.Duration
	Clock                      clock.Clock
	// After, if set, delays the first beat until it is closed. A beat vouches for the status of the cluster's
	// works, which may be stale until the agent has looked at each of them.
	After <-chan struct{}
}

type heartbeat struct {
	Options
	spoke   client.Reader
	leases  coordinationclient.LeaseInterface
	changed chan struct{}
	// lease is what the last beat wrote, or nil if that beat failed.
	lease *coordinationv1.Lease
}

// HoldCache is how the manager should cache ConfigMaps: the site's hold, and no other.
func HoldCache() cache.ByObject {
	return cache.ByObject{
		Namespaces: map[string]cache.Config{wire.SystemNamespace: {}},
		Field:      fields.OneTermEqualSelector("metadata.name", wire.HoldName),
	}
}

// Add makes the manager's leader send heartbeats.
func Add(mgr manager.Manager, options Options) error {
	if options.Interval <= 0 {
		return fmt.Errorf("the heartbeat interval must be positive, not %v", options.Interval)
	}
	hub, err := coordinationclient.NewForConfig(options.Hub)
	if err != nil {
		return err
	}
	h := &heartbeat{Options: options, spoke: mgr.GetCache(), leases: hub.Leases(options.WorkNamespace), changed: make(chan struct{}, 1)}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		for _, kind := range []client.Object{&corev1.Node{}, &corev1.ConfigMap{}} {
			if err := h.watch(ctx, mgr.GetCache(), kind); err != nil && ctx.Err() == nil {
				return err
			}
		}
		h.run(ctx)
		return nil
	}))
}

// run beats until the context ends.
func (h *heartbeat) run(ctx context.Context) {
	if h.After != nil {
		select {
		case <-h.After:
		case <-ctx.Done():
		}
	}
	retry := firstRetry
	for ctx.Err() == nil {
		pause := h.Interval
		if err := h.beat(ctx); err == nil {
			retry = firstRetry
		} else if ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot send the heartbeat")
			pause = min(retry, h.Interval)
			retry = 2 * pause
		}
		h.sleep(ctx, wait.Jitter(pause, jitter))
	}
}

func (h *heartbeat) watch(ctx context.Context, informers cache.Informers, kind client.Object) error {
	informer, err := informers.GetInformer(ctx, kind)
	if err != nil {
		return err
	}
	notify := func(any) {
		select {
		case h.changed <- struct{}{}:
		default:
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: notify, DeleteFunc: notify,
		UpdateFunc: func(before, after any) {
			if node, ok := after.(*corev1.Node); !ok || kernelOf(node) != kernelOf(before.(*corev1.Node)) {
				notify(after)
			}
		},
	})
	return err
}

// sleep ends early when there is something new to report.
func (h *heartbeat) sleep(ctx context.Context, pause time.Duration) {
	timer := h.Clock.NewTimer(pause)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C():
			return
		case <-h.changed:
			if report, err := h.report(ctx); err == nil && h.lease != nil && report != h.lease.Annotations[wire.ReportAnnotation] {
				return
			}
		}
	}
}

func (h *heartbeat) report(ctx context.Context) (string, error) {
	nodes := &corev1.NodeList{}
	if err := h.spoke.List(ctx, nodes, client.UnsafeDisableDeepCopy); err != nil {
		return "", err
	}
	hold := &corev1.ConfigMap{}
	if err := h.spoke.Get(ctx, client.ObjectKey{Namespace: wire.SystemNamespace, Name: wire.HoldName}, hold); apierrors.IsNotFound(err) {
		hold = nil
	} else if err != nil {
		return "", err
	}
	data, err := json.Marshal(newReport(nodes.Items, hold))
	return string(data), err
}

// beat costs one request, because it remembers the Lease's version. An update creates a Lease that is missing.
func (h *heartbeat) beat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	lease := h.lease
	h.lease = nil
	report, err := h.report(ctx)
	if err != nil {
		return err
	}
	if lease == nil {
		if lease, err = h.leases.Get(ctx, wire.AgentName, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: wire.AgentName}}
		} else if err != nil {
			return err
		}
	}
	metav1.SetMetaDataLabel(&lease.ObjectMeta, wire.ClusterLabel, h.ClusterName)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, wire.ReportAnnotation, report)
	lease.ManagedFields = nil
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity:       &h.ClusterName,
		LeaseDurationSeconds: new(int32(math.Ceil((leaseIntervals * h.Interval).Seconds()))),
		RenewTime:            new(metav1.NewMicroTime(h.Clock.Now())),
	}
	if lease, err = h.leases.Update(ctx, lease, metav1.UpdateOptions{}); err != nil {
		return err
	}
	h.lease = lease
	return nil
}
