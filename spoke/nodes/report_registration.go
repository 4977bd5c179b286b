package nodes

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/nodes/plan"
)

const (
	reasonNodeNotFound          = "NodeNotFound"
	reasonRegistrationTimeout   = "RegistrationTimeout"
	reasonInitializationTimeout = "InitializationTimeout"
)

// registrationReporter keeps a NodeRegistration's status and finalizer.
type registrationReporter struct {
	client  client.Client
	clock   clock.PassiveClock
	matcher matcher
	ledger  *ledger
	queue   *trigger
}

// Reconcile implements reconcile.Reconciler.
func (r *registrationReporter) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	r.queue.at(req.Name, time.Time{})
	registration := &spokev1.NodeRegistration{}
	if err := r.client.Get(ctx, req.NamespacedName, registration); err != nil {
		return finish(err)
	}
	deleting := registration.DeletionTimestamp != nil
	if !deleting {
		if err := setFinalizer(ctx, r.client, registration, true); err != nil {
			return finish(err)
		}
	}
	matches, err := r.matcher.nodes(ctx, registration)
	if err != nil {
		return finish(err)
	}
	summary, verdicts, complete := r.ledger.registration(registration.Name)
	if !upToDate(registration, matches, verdicts) {
		return finish(nil) // the writer's next verdict queues it again
	}

	status := *registration.Status.DeepCopy()
	switch {
	case deleting && !complete:
		return reconcile.Result{RequeueAfter: statusDelay}, nil
	case deleting && summary.failed == 0:
		return finish(setFinalizer(ctx, r.client, registration, false))
	case !deleting:
		node, progress := "", plan.Progress{Reason: reasonNodeNotFound, Message: "no node has " + identity(&registration.Spec)}
		if len(matches) > 0 {
			node, progress = matches[0], verdicts[matches[0]].Registration
		}
		var recheck time.Time
		status, recheck = registrationStatus(registration, node, progress, r.clock.Now())
		r.queue.at(registration.Name, recheck)
	}
	ready, troubled := summary.trouble()
	if !troubled {
		ready = *meta.FindStatusCondition(status.Conditions, spokev1.ConditionInitialized)
	}
	status.SetReady(registration.Generation, ready.Status, ready.Reason, ready.Message)
	if equality.Semantic.DeepEqual(status, registration.Status) {
		return finish(nil)
	}
	registration.Status = status
	return finish(r.client.Status().Update(ctx, registration))
}

// upToDate reports whether the writer has judged every node that matters against this version of a registration.
func upToDate(registration *spokev1.NodeRegistration, matches []string, verdicts map[string]plan.Verdict) bool {
	current := func(v plan.Verdict) bool {
		return version{v.Registration.UID, v.Registration.Generation} == versionOf(registration)
	}
	for _, node := range matches {
		if !current(verdicts[node]) {
			return false
		}
	}
	for _, verdict := range verdicts {
		// A verdict without a version is about a node that no longer matches, and could not be cleaned.
		if verdict.Registration.UID != "" && !current(verdict) {
			return false
		}
	}
	return true
}

func identity(spec *spokev1.NodeRegistrationSpec) string {
	var ways []string
	if spec.ProviderID != "" {
		ways = append(ways, "provider ID "+spec.ProviderID)
	}
	if spec.NodeName != "" {
		ways = append(ways, "the name "+spec.NodeName)
	}
	return strings.Join(ways, " or ")
}

// registrationStatus returns the status for a node's progress, all but Ready, and when it will time out if it has not yet.
func registrationStatus(registration *spokev1.NodeRegistration, node string, progress plan.Progress, now time.Time) (status spokev1.NodeRegistrationStatus, recheck time.Time) {
	before := &registration.Status
	status.Status = *before.Status.DeepCopy()
	if progress.Registered {
		status.NodeName = node
	}

	step := metav1.Condition{Status: metav1.ConditionFalse, Reason: progress.Reason, Message: progress.Message}
	switch progress.Reason {
	case plan.ReasonInitialized:
		step.Status = metav1.ConditionTrue
	case reasonNodeNotFound, plan.ReasonRegistering, plan.ReasonNodeNotReady, plan.ReasonStartupTaints:
		// Each step has its own deadline, and so has each new spec.
		status.Deadline = before.Deadline
		if before.Deadline == nil || before.NodeName != status.NodeName || before.ObservedGeneration != registration.Generation {
			status.Deadline = new(metav1.NewTime(now.Add(registration.Spec.Timeout.Or(plan.DefaultTimeout))).Rfc3339Copy())
		}
		if now.Before(status.Deadline.Time) {
			step.Status, recheck = metav1.ConditionUnknown, status.Deadline.Time
			break
		}
		step.Reason, step.Message = reasonRegistrationTimeout, "timed out: "+step.Message
		if progress.Registered {
			step.Reason = reasonInitializationTimeout
		}
	}

	registered := step
	if progress.Registered {
		registered = metav1.Condition{Status: metav1.ConditionTrue, Reason: "Registered", Message: fmt.Sprintf("node %s is registered", node)}
	}
	set := func(name string, condition metav1.Condition) {
		condition.Type, condition.Message, condition.ObservedGeneration = name, wire.Message(condition.Message), registration.Generation
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	set(spokev1.ConditionRegistered, registered)
	set(spokev1.ConditionInitialized, step)
	return status, recheck
}
