package delivery

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/kind"
	"muster.dev/muster/hub/render"
)

const (
	// gatherDelay lets the verdicts of a burst reach the planner and the status together.
	gatherDelay = 10 * time.Millisecond
	// quietRetries, about 1.5 s, pass before a failing write shows: a new cluster's namespace takes a moment.
	quietRetries = 5
)

// syncSlot takes one step for one object on one cluster.
func (e *Engine) syncSlot(ctx context.Context, key slotKey) error {
	o := e.object(key.Key)
	if o == nil {
		return nil
	}
	o.mu.Lock()
	next, changed := o.evaluate(key.cluster)
	var works []*Work
	if !next.idle() {
		works = o.slots[key.cluster].works
		o.writing++
	}
	changed = changed || len(o.slots) == 0
	o.mu.Unlock()
	if changed {
		e.objectQueue.AddAfter(key.Key, gatherDelay)
	}
	e.slotQueue.addAt(key, next.until)
	if next.idle() {
		return nil
	}

	err := e.take(ctx, o, key, next, works)
	if apierrors.IsConflict(err) {
		err = nil // the watch has a newer version of the work, and will bring the slot back
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	o.writing--
	if s := o.slots[key.cluster]; s != nil && err != nil && e.slotQueue.NumRequeues(key) >= quietRetries {
		s.trouble = err
		_, changed = o.evaluate(key.cluster)
	} else {
		changed = len(o.slots) == 0
	}
	if changed {
		e.objectQueue.Add(key.Key)
	}
	return err
}

func (e *Engine) take(ctx context.Context, o *object, key slotKey, next step, works []*Work) error {
	if next.load != "" {
		if err := e.recall(ctx, o, next.load); err != nil {
			return err
		}
		e.slotQueue.Add(key)
	}
	cluster := e.fleet.Cluster(key.cluster)
	if next.write != nil && cluster != nil {
		return e.write(ctx, o, cluster, next, works)
	}
	if next.unshare != nil && cluster != nil {
		if err := e.unshareSecrets(ctx, o, cluster, next.unshare); err != nil {
			return err
		}
	}
	for work, record := range next.annotate {
		if err := e.annotate(ctx, work, record, next.clearStatus); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	for _, work := range slices.Concat(next.remove, next.release) {
		if err := e.remove(ctx, work, slices.Contains(next.release, work)); client.IgnoreNotFound(err) != nil {
			return err
		}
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
		if err := e.shareSecrets(ctx, o, cluster, rendered.Secrets); err != nil {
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
		if err := e.put(ctx, work); err != nil {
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
		if err := e.deleteSecrets(ctx, work.Namespace, ownerLabels(work.Owner)); err != nil {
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
