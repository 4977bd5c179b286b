package ocm

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// applyWorks is the least of a work agent: it applies and deletes, but neither prunes nor repairs.
func (s *standIn) applyWorks(ctx context.Context, cluster string) (err error) {
	works := &workv1.ManifestWorkList{}
	if err := s.hub.List(ctx, works, client.InNamespace(cluster)); err != nil {
		return err
	}
	for i := range works.Items {
		if work := &works.Items[i]; work.DeletionTimestamp != nil {
			err = errors.Join(err, s.remove(ctx, work))
		} else {
			err = errors.Join(err, s.apply(ctx, work))
		}
	}
	return err
}

func (s *standIn) apply(ctx context.Context, work *workv1.ManifestWork) error {
	if controllerutil.AddFinalizer(work, workv1.ManifestWorkFinalizer) {
		return s.hub.Update(ctx, work)
	}
	if !setTrue(&work.Status.Conditions, workv1.WorkApplied, work.Generation) {
		return nil
	}
	objects, err := decode(work)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := s.spokes[work.Namespace].Apply(ctx, client.ApplyConfigurationFromUnstructured(object),
			client.FieldOwner(workv1.DefaultFieldManager), client.ForceOwnership); err != nil {
			return err
		}
	}
	setTrue(&work.Status.Conditions, workv1.WorkAvailable, work.Generation)
	return s.hub.Status().Update(ctx, work)
}

func (s *standIn) remove(ctx context.Context, work *workv1.ManifestWork) error {
	if !controllerutil.RemoveFinalizer(work, workv1.ManifestWorkFinalizer) {
		return nil
	}
	objects, err := decode(work)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if orphaned(work.Spec.DeleteOption, object) {
			continue
		}
		err := s.spokes[work.Namespace].Delete(ctx, object, client.PropagationPolicy(metav1.DeletePropagationBackground))
		if client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
			return err
		}
	}
	return s.hub.Update(ctx, work)
}

func orphaned(option *workv1.DeleteOption, object client.Object) bool {
	resource, _ := meta.UnsafeGuessKindToResource(object.GetObjectKind().GroupVersionKind())
	rule := workv1.OrphaningRule{Group: resource.Group, Resource: resource.Resource, Namespace: object.GetNamespace(), Name: object.GetName()}
	return option != nil && (option.PropagationPolicy == workv1.DeletePropagationPolicyTypeOrphan ||
		option.SelectivelyOrphan != nil && slices.Contains(option.SelectivelyOrphan.OrphaningRules, rule))
}

// stage orders kinds so that a namespace precedes its contents, and a Deployment follows its account.
var stage = map[string]int{"Namespace": -1, "Deployment": 1}

func decode(work *workv1.ManifestWork) ([]*unstructured.Unstructured, error) {
	objects := make([]*unstructured.Unstructured, len(work.Spec.Workload.Manifests))
	for i, manifest := range work.Spec.Workload.Manifests {
		objects[i] = &unstructured.Unstructured{}
		if err := objects[i].UnmarshalJSON(manifest.Raw); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(objects, func(a, b *unstructured.Unstructured) int { return cmp.Compare(stage[a.GetKind()], stage[b.GetKind()]) })
	return objects, nil
}
