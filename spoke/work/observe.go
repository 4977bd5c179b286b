package work

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/work/health"
	"muster.dev/muster/spoke/work/rules"
	"muster.dev/muster/spoke/work/target"
)

// observation is what one version of an object says. It is zero for an object that is not there.
type observation struct {
	uid     types.UID
	version string
	// failure is why it is not known whether the object is there.
	failure    string
	health     health.Verdict
	feedback   []workv1.FeedbackValue
	conditions []metav1.Condition
	// workload is set for an object that is not healthy and has pods, which may know why.
	workload *workload
}

type workload struct {
	health.Workload
	// current remembers which ReplicaSets are of the workload's revision.
	current map[types.UID]bool
	verdict health.Verdict
}

func (o *observation) verdict() health.Verdict {
	if o.workload != nil && o.workload.verdict.State == health.Failed {
		return o.workload.verdict
	}
	return o.health
}

// observe brings the item's observation up to the object's latest version, which is never older than the
// reply to the agent's last write. It reads the body only when that version is new and the body matters.
func (c *convergence) observe(ctx context.Context, applied bool) error {
	// An executor has to show that it may read what it reports on.
	if c.live != nil && c.live.version != c.seen.version && (c.needsBody() || c.state.plan.executor != "" && !c.fetched) {
		if err := c.fetch(ctx, c.client); err != nil {
			c.seen = observation{failure: wire.Message(err.Error())}
			return err
		}
	}
	switch {
	case c.live == nil:
		c.seen = observation{}
	case c.live.version != c.seen.version:
		c.seen = c.read(ctx)
	}
	if complete := meta.FindStatusCondition(c.seen.conditions, workv1.ManifestComplete); applied && complete != nil && complete.Status == metav1.ConditionTrue {
		c.complete, c.frozen, c.fight = cmp.Or(c.complete, complete), true, fight{}
	}
	if c.seen.workload != nil {
		return c.inspectPods(ctx, c.seen.workload)
	}
	return nil
}

func (c *convergence) read(ctx context.Context) observation {
	seen := observation{uid: c.live.uid, version: c.live.version}
	if c.needsBody() {
		body := &unstructured.Unstructured{Object: c.body}
		if seen.health = health.Of(body); seen.health.State != health.Healthy {
			if pods := health.WorkloadOf(body); pods != nil {
				seen.workload = &workload{Workload: *pods, current: map[types.UID]bool{}}
			}
		}
		seen.conditions = rules.Conditions(ctx, body, c.config.Conditions)
		if len(c.config.Feedback) > 0 {
			var synced metav1.Condition
			seen.feedback, synced = rules.Feedback(body, c.config.Feedback)
			meta.SetStatusCondition(&seen.conditions, synced)
		}
	}
	if c.live.deleting {
		seen.health, seen.workload = health.Verdict{State: health.Progressing, Reason: "Terminating", Message: "it is being deleted"}, nil
	}
	return seen
}

func (it *item) podSelection() target.Selection {
	return target.Selection{Namespace: it.ref.Namespace, Labels: it.seen.workload.Selector}
}

// inspectPods looks for a failing pod of the workload's present version.
func (c *convergence) inspectPods(ctx context.Context, w *workload) error {
	watch := c.applier.pods.Hold(ctx, c.work, c.podSelection())
	if err := filled(ctx, watch); err != nil {
		return fmt.Errorf("watching its pods: %w", err)
	}
	pods := slices.DeleteFunc(watch.List(), func(pod *health.Pod) bool { return pod.Verdict.State != health.Failed })
	slices.SortFunc(pods, func(a, b *health.Pod) int { return cmp.Compare(a.Name, b.Name) })
	w.verdict = health.Verdict{}
	for _, pod := range pods {
		current, err := c.isCurrent(ctx, w, pod)
		if err != nil {
			return fmt.Errorf("reading its ReplicaSet: %w", err)
		}
		if current {
			w.verdict = pod.Verdict
			w.verdict.Message = fmt.Sprintf("pod %s: %s", pod.Name, pod.Verdict.Message)
			break
		}
	}
	return nil
}

func (c *convergence) isCurrent(ctx context.Context, w *workload, pod *health.Pod) (bool, error) {
	if !w.ByReplicaSet || pod.Controller.Kind != "ReplicaSet" {
		return pod.Controller.UID == w.UID && (w.Revision == "" || pod.Revision == w.Revision), nil
	}
	if current, known := w.current[pod.Controller.UID]; known {
		return current, nil
	}
	id := target.ID{Group: appsv1.GroupName, Resource: "replicasets", Namespace: c.ref.Namespace, Name: pod.Controller.Name}
	set, err := c.applier.client.Get(ctx, target.Ref{ID: id, Version: "v1"})
	if err != nil && !apierrors.IsNotFound(err) {
		return false, err
	}
	current := err == nil && set.Annotations[health.RevisionAnnotation] == w.Revision &&
		slices.ContainsFunc(set.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == w.UID })
	w.current[pod.Controller.UID] = current
	return current, nil
}
