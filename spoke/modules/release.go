package modules

import (
	"context"
	"errors"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

// release lets go of a Module that has been handed back. Nothing is unloaded, and the labels that its device
// plugin needs stay, but no node is left closed and no report is left to go stale.
func (l *loader) release(ctx context.Context, in *intent, nodes []corev1.Node) error {
	in.upgrade.Drain = false
	p, err := l.survey(ctx, in, nodes)
	if err != nil {
		return err
	}
	verdicts := p.verdicts()
	for i := range verdicts {
		verdicts[i].taint = false
	}
	l.post(in, verdicts, nodes)

	module := in.DeepCopy()
	maps.DeleteFunc(module.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, "status.muster.dev/") })
	if !controllerutil.RemoveFinalizer(module, Finalizer) && len(module.Annotations) == len(in.Annotations) {
		return nil
	}
	return client.IgnoreNotFound(l.client.Patch(ctx, module, lockedPatch(in.Module)))
}

// forget deletes records and their workers, and leaves the kernel as it is.
func (l *loader) forget(ctx context.Context, key client.ObjectKey) error {
	var records spokev1.NodeModuleList
	var pods corev1.PodList
	if err := errors.Join(l.client.List(ctx, &records, ofModule(key)...), l.client.List(ctx, &pods, ofModule(key)...)); err != nil {
		return err
	}
	var errs []error
	for i := range pods.Items {
		if pods.Items[i].Labels[roleLabel] == roleWorker {
			errs = append(errs, l.deleteExactly(ctx, &pods.Items[i]))
		}
	}
	for i := range records.Items {
		errs = append(errs, l.deleteExactly(ctx, &records.Items[i]))
	}
	return errors.Join(errs...)
}

// deleteExactly deletes this very object and no namesake, unless it is on its way out already.
func (l *loader) deleteExactly(ctx context.Context, object client.Object) error {
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	return client.IgnoreNotFound(l.client.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())}))
}
