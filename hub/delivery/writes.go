package delivery

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/kind"
	"muster.dev/muster/hub/render"
)

// confirm checks that what calls for a vanished work is still so. When the hub is restored under a running
// controller, its caches learn of that one by one. A work put back on the word of an old cache would be deleted
// on the word of the new one, and take along objects that the restore should have left alone.
func (e *Engine) confirm(ctx context.Context, o *object, wanted *intent, cluster *fleet.Cluster) error {
	live, managed := &metav1.PartialObjectMetadata{}, &clusterv1.ManagedCluster{}
	live.SetGroupVersionKind(o.kind.GVK)
	if err := errors.Join(
		e.client.Get(ctx, client.ObjectKey{Name: o.key.Name}, live), e.client.Get(ctx, client.ObjectKey{Name: cluster.Name}, managed),
	); err != nil {
		return err
	}
	if live.UID != wanted.uid || live.Generation != wanted.generation || managed.UID != cluster.UID || !maps.Equal(managed.Labels, cluster.Labels) {
		return errors.New("the hub's caches are behind its API server")
	}
	return nil
}

// write makes a cluster's works hold a revision, first part first.
func (e *Engine) write(ctx context.Context, o *object, cluster *fleet.Cluster, next step, works []*Work) error {
	rendered, err := next.write.Render(cluster)
	if err != nil {
		return err
	}
	record, namespace := next.record, cluster.WorkNamespace()
	record.ClusterUID, record.Secrets = cluster.UID, len(rendered.Secrets) > 0
	record.OldSecrets = slices.ContainsFunc(works, func(old *Work) bool {
		return old.Namespace == namespace && (old.Record.Secrets || old.Record.OldSecrets)
	})
	if record.Secrets {
		if err := e.shareSecrets(ctx, o, cluster, rendered.Secrets, !record.OldSecrets); err != nil {
			return err
		}
	}
	for i, part := range rendered.Parts {
		work := &workSpec{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: render.WorkName(o.kind, o.key.Name, i)}, Spec: part.Spec}
		record.Spec, record.Generation = part.Hash, 1
		if at := slices.IndexFunc(works, func(old *Work) bool { return old.Namespace == namespace && old.Name == work.Name }); at >= 0 {
			old := works[at]
			if old.Content == rendered.Content && !old.edited() {
				continue
			}
			work.ResourceVersion, work.Finalizers = old.ResourceVersion, old.Finalizers
			work.Labels, work.Annotations = old.Labels, old.Annotations
			if record.Generation = old.Generation; old.edited() || old.Record.Spec != part.Hash {
				record.Generation++
			}
		}
		work.Labels = merged(work.Labels, rendered.Labels, ownerLabels(o.key), map[string]string{wire.ClusterLabel: cluster.Name})
		work.Annotations = merged(work.Annotations, rendered.Annotations,
			map[string]string{wire.ContentAnnotation: rendered.Content, wire.RecordAnnotation: record.String()})
		if len(rendered.Parts) > 1 {
			work.Annotations[wire.PartsAnnotation] = strconv.Itoa(len(rendered.Parts))
		}
		err := e.put(ctx, work)
		if i == 0 && refusal(err) && record.Secrets && !record.OldSecrets {
			// No work records these Secrets, so deselecting the cluster would not take them back.
			return errors.Join(err, e.deleteSecrets(ctx, o.key, namespace))
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) put(ctx context.Context, work *workSpec) error {
	err := e.works.put(ctx, work)
	if !apierrors.IsAlreadyExists(err) {
		e.count("write", work.Namespace, work.Name, err)
		return err
	}
	// Most likely it is the hub's own, which the watch has yet to show.
	existing, err := e.works.get(ctx, work.Namespace, work.Name)
	if err != nil || !slices.ContainsFunc([]string{wire.KindLabel, wire.NameLabel, wire.ClusterLabel}, func(label string) bool {
		return existing.Labels[label] != work.Labels[label]
	}) {
		return err
	}
	if _, kmms := existing.Labels[wire.KMMWorkLabel]; kmms && existing.Labels[wire.KindLabel] == "" {
		return kind.Degraded(reasonWorkConflict, "ManifestWork %s is KMM-hub's; adopt it with `kubectl muster install --take-over`", work.Name)
	}
	return kind.Degraded(reasonWorkConflict, "ManifestWork %s exists, and is not this object's", work.Name)
}

func (e *Engine) annotate(ctx context.Context, work *Work, record Record, clearStatus bool) error {
	precondition := map[string]any{"resourceVersion": work.ResourceVersion}
	if clearStatus {
		if err := e.works.patch(ctx, work, map[string]any{"metadata": precondition, "status": nil}, "status"); err != nil {
			return err
		}
		precondition = map[string]any{"uid": work.UID}
	}
	precondition["annotations"] = map[string]string{wire.RecordAnnotation: record.String()}
	err := e.works.patch(ctx, work, map[string]any{"metadata": precondition})
	e.count("annotate", work.Namespace, work.Name, err)
	return err
}

func (e *Engine) remove(ctx context.Context, work *Work, orphan bool) error {
	if orphan {
		if err := e.works.patch(ctx, work, map[string]any{
			"metadata": map[string]any{"uid": work.UID},
			"spec":     map[string]any{"deleteOption": workv1.DeleteOption{PropagationPolicy: workv1.DeletePropagationPolicyTypeOrphan}},
		}); err != nil {
			return err
		}
		if wait, err := e.klusterletStillOwns(ctx, work); wait || err != nil {
			return err // the status that ends the wait brings the slot back
		}
	}
	// The first part goes only with the whole bundle, and takes the bundle's Secrets along.
	if (work.Record.Secrets || work.Record.OldSecrets) && work.Name == render.WorkName(e.kinds[work.Owner.Kind], work.Owner.Name, 0) {
		if err := e.deleteSecrets(ctx, work.Owner, work.Namespace); err != nil {
			return err
		}
	}
	err := e.works.delete(ctx, work)
	e.count("delete", work.Namespace, work.Name, err)
	return err
}

func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

// klusterletStillOwns reports whether a klusterlet has yet to act on a work's Orphan option. It does so only when
// it applies the work: on deletion it ignores the option, and removes whatever it still owns.
func (e *Engine) klusterletStillOwns(ctx context.Context, work *Work) (bool, error) {
	if cluster := e.fleet.Cluster(work.Cluster); cluster == nil || cluster.Applier == fleet.Agent || work.Namespace != cluster.Name {
		return false, nil
	}
	live, err := e.works.get(ctx, work.Namespace, work.Name)
	if err != nil || !slices.Contains(live.Finalizers, workv1.ManifestWorkFinalizer) {
		return false, err
	}
	applied := meta.FindStatusCondition(live.Status.Conditions, workv1.WorkApplied)
	return applied == nil || applied.ObservedGeneration != live.Generation, nil
}
