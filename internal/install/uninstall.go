package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/manifests"
	"muster.dev/muster/manifests/charts"
)

// Side is the hub's or the agent's part of Muster, as far as removing it goes.
type Side struct {
	// Name is that of its chart, Deployment and leader's Lease.
	Name string
	// objects renders all that the chart can hold. Only the names matter.
	objects func() ([]*unstructured.Unstructured, error)
	// held are the resources on which it may hold a finalizer.
	held []string
}

// HubSide is what Hub installs.
func HubSide() Side {
	values := charts.Hub{Pod: charts.Pod{Image: "any"}}
	held := []string{"managedclusters.cluster.open-cluster-management.io", "managedclusteraddons.addon.open-cluster-management.io"}
	for _, name := range names(manifests.HubCRDs()) {
		if !strings.HasSuffix(name, ".open-cluster-management.io") {
			held = append(held, name)
		}
	}
	return Side{charts.HubName, values.Objects, held}
}

// AgentSide is what the agent's chart installs.
func AgentSide() Side {
	values := charts.Agent{Pod: charts.Pod{Image: "any"}, ClusterName: "any"}
	return Side{charts.AgentName, values.Objects, names(manifests.SpokeCRDs())}
}

func names(definitions []manifests.CRD) []string {
	var found []string
	for _, definition := range definitions {
		found = append(found, definition.Name)
	}
	return found
}

// Uninstall stops the program and deletes its chart's objects. CRDs, their objects and the namespace stay, so that
// nothing that Muster delivered changes and a later install carries on.
func (s Side) Uninstall(ctx context.Context, config *rest.Config, out io.Writer) error {
	if err := s.Stop(ctx, config, out); err != nil {
		return err
	}
	c, err := newClient(config)
	if err != nil {
		return err
	}
	objects, err := s.objects()
	if err != nil {
		return err
	}
	for _, object := range slices.Backward(objects) {
		if object.GetKind() == "Namespace" || object.GetAnnotations()["helm.sh/resource-policy"] == "keep" {
			continue
		}
		if err := c.Delete(ctx, object); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

// Stop deletes the Deployment, waits until the program has stopped, and removes the finalizers that it held.
func (s Side) Stop(ctx context.Context, config *rest.Config, out io.Writer) error {
	c, err := newClient(config)
	if err != nil {
		return err
	}
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: wire.SystemNamespace, Name: s.Name}}
	if err := c.Delete(ctx, deployment); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting Deployment %s: %w", s.Name, err)
	}
	// A program that still ran would put its finalizers back. A Lease expires without an event, hence the polling.
	var reported string
	if err := wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		sign, err := s.signOfLife(ctx, c)
		if sign != "" && sign != reported {
			reported = sign
			fmt.Fprintf(out, "Waiting for %s to stop: %s\n", s.Name, sign)
		}
		return sign == "", err
	}); err != nil {
		if reported != "" {
			return fmt.Errorf("%s has not stopped (%s): %w", s.Name, reported, err)
		}
		return err
	}
	var errs []error
	for _, resource := range s.held {
		errs = append(errs, release(ctx, c, resource, out))
	}
	return errors.Join(errs...)
}

// signOfLife says why the program may still be running, or "" if it is not.
func (s Side) signOfLife(ctx context.Context, c client.Client) (string, error) {
	pods := &corev1.PodList{}
	if err := c.List(ctx, pods, client.InNamespace(wire.SystemNamespace), client.MatchingLabels{"app.kubernetes.io/name": s.Name}); err != nil {
		return "", err
	}
	for _, pod := range pods.Items {
		// The timestamp is the end of the grace period. A pod on a dead node outstays it.
		if pod.DeletionTimestamp == nil || pod.DeletionTimestamp.After(time.Now()) {
			return "pod " + pod.Name + " is still there", nil
		}
	}
	lease := &coordinationv1.Lease{}
	err := c.Get(ctx, client.ObjectKey{Namespace: wire.SystemNamespace, Name: s.Name}, lease)
	if err != nil || !isHeld(lease) {
		return "", client.IgnoreNotFound(err)
	}
	return wire.Message(*lease.Spec.HolderIdentity) + " holds the leader's Lease", nil
}

func isHeld(lease *coordinationv1.Lease) bool {
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return ptr.Deref(lease.Spec.HolderIdentity, "") != "" && lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time) < duration
}

// release removes Muster's finalizers from every object of one kind.
func release(ctx context.Context, c client.Client, resource string, out io.Writer) error {
	gvk, err := c.RESTMapper().KindFor(schema.ParseGroupResource(resource).WithVersion(""))
	if meta.IsNoMatchError(err) {
		return nil
	} else if err != nil {
		return err
	}
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(gvk)
	if err := c.List(ctx, list); err != nil {
		return fmt.Errorf("listing %s: %w", resource, err)
	}
	var group errgroup.Group
	group.SetLimit(concurrentWrites)
	for _, object := range list.Items {
		if !slices.ContainsFunc(object.Finalizers, isMusters) {
			continue
		}
		if object.DeletionTimestamp != nil {
			fmt.Fprintf(out, "%s %s was being deleted; what it had yet to remove stays\n", gvk.Kind, object.Name)
		}
		group.Go(func() error {
			if err := update(ctx, c, &object, func() { object.Finalizers = slices.DeleteFunc(object.Finalizers, isMusters) }); err != nil {
				return fmt.Errorf("removing the finalizer of %s %s: %w", gvk.Kind, object.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func isMusters(finalizer string) bool {
	domain, _, _ := strings.Cut(finalizer, "/")
	return strings.HasSuffix("."+domain, ".muster.dev")
}

// update patches what change does to an object's metadata, and starts again if another writer got in between.
func update(ctx context.Context, c client.Client, object *metav1.PartialObjectMetadata, change func()) error {
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		before := object.DeepCopy()
		change()
		err := c.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
		if apierrors.IsConflict(err) {
			*object = metav1.PartialObjectMetadata{TypeMeta: before.TypeMeta}
			return cmp.Or(c.Get(ctx, client.ObjectKeyFromObject(before), object), err)
		}
		return err
	}))
}
