package delivery

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/kind"
)

// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// statusInterval is the least time between two writes that change only counts and messages.
const statusInterval = time.Second

// report stores the object's status. If it returns nil, the ruling is stored, though counts may follow later.
func (e *Engine) report(ctx context.Context, o *object, decided ruling) error {
	o.mu.Lock()
	live, before := o.live, o.reported
	if before == nil {
		if before = (&hubv1.FleetStatus{}); o.intent.typed != nil {
			before = o.intent.typed.FleetStatus()
		}
	}
	status := o.status(decided, before.Conditions)
	if wait := statusInterval - time.Since(o.reportedAt); wait > 0 && !pressing(before, &status) {
		o.mu.Unlock()
		e.objectQueue.AddAfter(o.key, wait)
		return nil
	}
	draft, stored := o.draft(status), o.stored
	o.mu.Unlock()

	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(draft)
	if err != nil || live == nil {
		return err
	}
	wanted, _ := content["status"].(map[string]any)
	changed := !reflect.DeepEqual(wanted, stored)
	if changed {
		patch, err := json.Marshal([]map[string]any{
			{"op": "test", "path": "/metadata/uid", "value": live.GetUID()},
			{"op": "add", "path": "/status", "value": wanted},
		})
		if err != nil {
			return err
		}
		if err := e.client.Status().Patch(ctx, reference(live), client.RawPatch(types.JSONPatchType, patch)); err != nil {
			return err
		}
		e.announce(live, before, draft.FleetStatus())
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	if o.reported = draft.FleetStatus(); changed {
		o.stored, o.reportedAt = wanted, time.Now()
	}
	return nil
}

// draft is an object that holds the status, with what the kind adds to it.
func (o *object) draft(status hubv1.FleetStatus) hubv1.Object {
	draft := o.kind.New()
	if o.kind.Project == nil || o.intent.typed == nil {
		*draft.FleetStatus() = status
		return draft
	}
	draft, _ = o.intent.typed.DeepCopyObject().(hubv1.Object)
	*draft.FleetStatus() = status
	var observation kind.Observation
	if s := o.slots[draft.Target().Cluster]; s != nil && s.verdict.Applied {
		observation = s.verdict.Observation
	}
	o.kind.Project(draft, observation)
	return draft
}

// pressing reports whether someone may be waiting for a change, or the hub is about to act on it.
func pressing(before, after *hubv1.FleetStatus) bool {
	settled := func(status *hubv1.FleetStatus) bool { return status.NumberProgressing == 0 }
	return before.ObservedGeneration != after.ObservedGeneration || before.Revision != after.Revision ||
		!equality.Semantic.DeepEqual(before.Rollout, after.Rollout) || !equality.Semantic.DeepEqual(before.Removal, after.Removal) ||
		!settled(before) && settled(after) ||
		slices.ContainsFunc(after.Conditions, func(c metav1.Condition) bool {
			return !meta.IsStatusConditionPresentAndEqual(before.Conditions, c.Type, c.Status)
		})
}

// announce records an event for each turn that an operator would want to find in `kubectl describe`.
func (e *Engine) announce(live *unstructured.Unstructured, before, after *hubv1.FleetStatus) {
	event := func(eventType, reason, message string) {
		e.events.Eventf(reference(live), nil, eventType, reason, "Deliver", "%s", wire.Message(message))
	}
	if after.Revision != "" && after.Revision != before.Revision {
		event(corev1.EventTypeNormal, "NewRevision", "delivering revision "+after.Revision)
	}
	for conditionType, eventType := range map[string]string{
		wire.ConditionReady: corev1.EventTypeNormal, wire.ConditionStalled: corev1.EventTypeWarning, hubv1.ConditionRemovalHeld: corev1.EventTypeWarning,
	} {
		was, is := meta.FindStatusCondition(before.Conditions, conditionType), meta.FindStatusCondition(after.Conditions, conditionType)
		if is != nil && is.Status == metav1.ConditionTrue && (was == nil || was.Status != is.Status || was.Reason != is.Reason) {
			event(eventType, conditionType, is.Message)
		}
	}
	for _, problem := range after.Problems {
		known := slices.ContainsFunc(before.Problems, func(old hubv1.Problem) bool {
			return old.State == problem.State && old.Reason == problem.Reason
		})
		if !known && (problem.State == hubv1.StateDegraded || problem.State == hubv1.StateOffline) {
			event(corev1.EventTypeWarning, string(problem.State), problem.Clusters[0]+": "+problem.Message)
		}
	}
}
