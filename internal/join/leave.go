package join

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	addonv1beta1 "open-cluster-management.io/api/addon/v1beta1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/membership"
)

const (
	// offlinePatience is how long to wait for an offline cluster, in case it has nothing to confirm.
	offlinePatience = 5 * time.Second
	// forcePatience is how long a cluster that is online gets to leave properly before it is forced.
	forcePatience = 30 * time.Second
)

// LeaveOptions describe a departure.
type LeaveOptions struct {
	Name string
	// Purge unloads the cluster's drivers and deletes its manifests too.
	Purge bool
	// Force finishes without the cluster's confirmation.
	Force bool
	// Progress is told what the departure waits for.
	Progress io.Writer
}

// Departure says how a cluster left.
type Departure struct {
	// AddOn is set if only the add-on went, and the cluster stays with its klusterlet.
	AddOn bool
	// Unconfirmed lists what may still be in effect on the cluster, and Record is the ConfigMap that repeats it.
	Unconfirmed []string
	Record      client.ObjectKey
}

// Leave takes a joined cluster out of the fleet, or the add-on off an OCM cluster, and waits until the hub has done
// it. If it gives up waiting, the hub carries on. It is safe to repeat.
func Leave(ctx context.Context, hub client.Client, options LeaveOptions) (Departure, error) {
	object, err := departing(ctx, hub, options.Name)
	if err != nil {
		return Departure{}, err
	}
	if object.GetDeletionTimestamp() == nil && !controllerutil.ContainsFinalizer(object, wire.Finalizer) {
		return Departure{}, fmt.Errorf("no hub holds cluster %q, so nothing would revoke its grants and its credential: install or start the hub first", options.Name)
	}
	_, addOn := object.(*addonv1beta1.ManagedClusterAddOn)
	if options.Purge && addOn {
		return Departure{}, errors.New("nothing is purged when the add-on goes: the cluster stays selected, and its klusterlet takes over")
	} else if options.Purge {
		if err := annotate(ctx, hub, object, wire.PurgeAnnotation); err != nil {
			return Departure{}, err
		}
	}
	if err := hub.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())}); client.IgnoreNotFound(err) != nil {
		return Departure{}, err
	}
	if err := awaitRelease(ctx, hub, object, &options); err != nil {
		return Departure{}, err
	}

	departure := Departure{AddOn: addOn, Record: membership.RecordKey(options.Name, object.GetUID())}
	record := &corev1.ConfigMap{}
	err = hub.Get(ctx, departure.Record, record)
	departure.Unconfirmed = strings.Fields(record.Data[membership.RecordUnconfirmedKey])
	return departure, client.IgnoreNotFound(err)
}

// departing returns the object to delete. It is never a ManagedCluster that is OCM's, unless that is going already.
func departing(ctx context.Context, hub client.Reader, name string) (client.Object, error) {
	cluster := &clusterv1.ManagedCluster{}
	if err := hub.Get(ctx, client.ObjectKey{Name: name}, cluster); err != nil {
		return nil, err
	}
	if cluster.DeletionTimestamp != nil || metav1.HasAnnotation(cluster.ObjectMeta, wire.JoinedAnnotation) {
		return cluster, nil
	}
	addOn := &addonv1beta1.ManagedClusterAddOn{}
	err := hub.Get(ctx, client.ObjectKey{Namespace: name, Name: wire.AddOnName}, addOn)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("cluster %q neither joined with `kubectl muster join` nor runs the add-on", name)
	}
	return addOn, err
}

func annotate(ctx context.Context, hub client.Client, object client.Object, key string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:"true"}}}`, object.GetUID(), key)
	return client.IgnoreNotFound(hub.Patch(ctx, object, client.RawPatch(types.MergePatchType, patch)))
}

func awaitRelease(ctx context.Context, hub client.Client, object client.Object, options *LeaveOptions) error {
	start, uid, blocked := time.Now(), object.GetUID(), ""
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		err := hub.Get(ctx, client.ObjectKeyFromObject(object), object)
		if err != nil || object.GetUID() != uid || !controllerutil.ContainsFinalizer(object, wire.Finalizer) {
			return true, client.IgnoreNotFound(err)
		}
		cluster := &clusterv1.ManagedCluster{}
		if err := hub.Get(ctx, client.ObjectKey{Name: options.Name}, cluster); err != nil {
			return false, client.IgnoreNotFound(err)
		}
		condition := meta.FindStatusCondition(cluster.Status.Conditions, membership.ConditionBlocked)
		if condition != nil && condition.Message != blocked {
			blocked = condition.Message
			fmt.Fprintln(options.Progress, wire.Message(blocked))
		}
		switch waited := time.Since(start); {
		case object.GetAnnotations()[wire.AbandonAnnotation] == "true":
		case options.Force && (!available(cluster) || waited > forcePatience):
			return false, annotate(ctx, hub, object, wire.AbandonAnnotation)
		case condition != nil && !available(cluster) && waited > offlinePatience:
			return false, fmt.Errorf("cluster %q is offline and will finish leaving when it returns; if it never will, add --force", options.Name)
		}
		return false, nil
	})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("cluster %q is still leaving: %s", options.Name, wire.Message(cmp.Or(blocked, "is the hub running?")))
	}
	return err
}
