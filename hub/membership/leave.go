package membership

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
)

// A departure waits for the cluster's works, lets go of those that users wrote, and can abandon the rest.
// +kubebuilder:rbac:groups=work.open-cluster-management.io,resources=manifestworks,verbs=list;patch;delete

// worksShown bounds how many works a condition names.
const worksShown = 5

// Departures are rare and short, so they are rechecked, ever less often, instead of costing a watch on every work.
const (
	soonestRecheck = 250 * time.Millisecond
	latestRecheck  = 20 * time.Second
)

// vacate gives up each namespace that the cluster no longer needs as soon as it holds no work, and reports whether
// all of them are given up. Delivery removes or moves its own works; this only waits for that.
func (r *reconciler) vacate(ctx context.Context, m *member) (bool, error) {
	namespaces, err := r.unneeded(ctx, m)
	if err != nil {
		return false, err
	}
	var remaining []workv1.ManifestWork
	for _, namespace := range namespaces {
		works, err := r.worksIn(ctx, m, namespace)
		if err != nil {
			return false, err
		}
		if len(works) == 0 {
			if err := r.giveUp(ctx, m, namespace); err != nil {
				return false, err
			}
		}
		remaining = append(remaining, works...)
	}
	if len(remaining) == 0 {
		return true, nil
	}
	if err := r.finishMoved(ctx, m, remaining); err != nil {
		return false, err
	}
	deleted := m.departing().GetDeletionTimestamp()
	if deleted == nil {
		// Without a deletion to say so, such as on a hub that is half restored, nothing is taken away.
		m.result.RequeueAfter = latestRecheck
		return false, nil
	}

	m.result.RequeueAfter = min(max(r.clock.Since(deleted.Time)/8, soonestRecheck), latestRecheck)
	m.blocked = &obstacle{reason: ReasonWorksRemain, message: describeRemaining(m.Cluster, remaining)}
	if m.abandoned() {
		m.result.RequeueAfter = soonestRecheck
		return false, r.abandon(ctx, m, remaining)
	}
	for i := range remaining {
		if work := &remaining[i]; work.Labels[wire.KindLabel] == "" {
			if err := r.letGo(ctx, work, m.Leaving && m.Purge); err != nil {
				return false, err
			}
		}
	}
	return false, nil
}

// finishMoved ends the works that were let go of in a namespace which the add-on's agent has moved away from, as it
// does when another cluster takes that name. The agent has them anew, and will never look at these again.
func (r *reconciler) finishMoved(ctx context.Context, m *member, works []workv1.ManifestWork) error {
	if m.Applier != fleet.AddOn || !m.Online {
		return nil
	}
	for i := range works {
		work := &works[i]
		option, left := work.Spec.DeleteOption, work.Namespace != m.WorkNamespace() && work.Namespace != m.Name
		if left && work.DeletionTimestamp != nil && option != nil && option.PropagationPolicy == workv1.DeletePropagationPolicyTypeOrphan {
			if err := r.stripFinalizers(ctx, work); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reconciler) stripFinalizers(ctx context.Context, work *workv1.ManifestWork) error {
	strip := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
	return client.IgnoreNotFound(r.hub.Patch(ctx, work, strip))
}

func (r *reconciler) unneeded(ctx context.Context, m *member) ([]string, error) {
	made := &corev1.NamespaceList{}
	if err := r.access.List(ctx, made, client.MatchingFields{byCluster: m.Name}); err != nil {
		return nil, err
	}
	var names []string
	for i := range made.Items {
		if name := made.Items[i].Name; name != m.Name && (m.Leaving || name != m.WorkNamespace()) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	if m.Leaving && CheckName(m.Name) == nil {
		names = append(names, m.Name)
	}
	return names, nil
}

// worksIn also counts the works that users wrote, where Muster's agent applies them: nothing could finish with them
// once the agent is cut off.
func (r *reconciler) worksIn(ctx context.Context, m *member, namespace string) ([]workv1.ManifestWork, error) {
	var options []client.ListOption
	if !r.agentHas(ctx, m, namespace) {
		options = append(options, client.HasLabels{wire.KindLabel}, client.MatchingLabels{wire.ClusterLabel: m.Name})
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(schema.GroupVersion(workv1.GroupVersion).WithKind("ManifestWorkList"))
	if err := r.live.List(ctx, list, append(options, client.InNamespace(namespace))...); err != nil {
		return nil, err
	}
	works := make([]workv1.ManifestWork, len(list.Items))
	for i, item := range list.Items {
		// The status is the spoke's, which must not be able to block its own removal with one that does not decode.
		status, _ := item.Object["status"].(map[string]any)
		delete(item.Object, "status")
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &works[i]); err != nil {
			return nil, err
		}
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(status, &works[i].Status)
	}
	return works, nil
}

// agentHas reports whether a namespace is for the cluster's Muster agent alone.
func (r *reconciler) agentHas(ctx context.Context, m *member, name string) bool {
	if name == m.Name && m.Applier != fleet.Agent || name != m.Name && r.registry.Cluster(name) != nil {
		return false
	}
	namespace := &corev1.Namespace{}
	return r.access.Get(ctx, client.ObjectKey{Name: name}, namespace) == nil && CheckNamespace(namespace, m.Name) == nil
}

func (r *reconciler) giveUp(ctx context.Context, m *member, namespace string) error {
	if err := Revoke(ctx, r.access, namespace, m.Name); err != nil || !r.agentHas(ctx, m, namespace) {
		return err
	}
	return deleteOwn(ctx, r.access, client.ObjectKey{Name: namespace}, &corev1.Namespace{}, m.Name)
}

// letGo deletes a work and, unless it is purged, leaves its objects on the cluster.
func (r *reconciler) letGo(ctx context.Context, work *workv1.ManifestWork, purge bool) error {
	if work.DeletionTimestamp != nil {
		return nil
	}
	if !purge {
		orphan := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"deleteOption":{"propagationPolicy":"Orphan"}}}`))
		if err := r.hub.Patch(ctx, work, orphan); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	return client.IgnoreNotFound(r.hub.Delete(ctx, work, client.Preconditions{UID: &work.UID}))
}

func describeRemaining(cluster *fleet.Cluster, works []workv1.ManifestWork) string {
	var shown []string
	for i := range works[:min(len(works), worksShown)] {
		shown = append(shown, subjectOf(&works[i]))
	}
	message := "waiting for the cluster to let go of " + strings.Join(shown, ", ")
	if more := len(works) - len(shown); more > 0 {
		message += fmt.Sprintf(" and %d more", more)
	}
	if !cluster.Online {
		return message + "; it is " + offline(cluster)
	}
	for i := range works {
		if deleting := meta.FindStatusCondition(works[i].Status.Conditions, workv1.WorkDeleting); deleting != nil && deleting.Message != "" {
			return fmt.Sprintf("%s; %s: %s", message, subjectOf(&works[i]), deleting.Message)
		}
	}
	return message
}

// subjectOf names a work as its user knows it.
func subjectOf(work *workv1.ManifestWork) string {
	if kind := work.Labels[wire.KindLabel]; kind != "" {
		return kind + "/" + work.Labels[wire.NameLabel]
	}
	return "ManifestWork/" + work.Name
}
