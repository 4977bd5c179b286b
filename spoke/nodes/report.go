package nodes

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

// setFinalizer adds the finalizer, or removes it. The writer does not wait for it: a node's record outlives an
// object that vanishes, and is withdrawn all the same.
func setFinalizer(ctx context.Context, c client.Client, object client.Object, held bool) error {
	if controllerutil.ContainsFinalizer(object, spokev1.NodeFinalizer) == held {
		return nil
	}
	patch := client.MergeFromWithOptions(object.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
	if held {
		controllerutil.AddFinalizer(object, spokev1.NodeFinalizer)
	} else {
		controllerutil.RemoveFinalizer(object, spokev1.NodeFinalizer)
	}
	return c.Patch(ctx, object, patch)
}

// finish ends a reporter's pass. A write from a stale cache needs no retry, because the newer version queues the
// object again.
func finish(err error) (reconcile.Result, error) {
	if apierrors.IsConflict(err) {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}
