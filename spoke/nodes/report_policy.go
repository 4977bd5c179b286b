package nodes

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/spoke/nodes/plan"
)

// policyReporter keeps a NodePolicy's status and finalizer.
type policyReporter struct {
	client client.Client
	ledger *ledger
}

// Reconcile implements reconcile.Reconciler.
func (r *policyReporter) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	policy := &spokev1.NodePolicy{}
	if err := r.client.Get(ctx, req.NamespacedName, policy); err != nil {
		return finish(err)
	}
	deleting := policy.DeletionTimestamp != nil
	if !deleting {
		if err := setFinalizer(ctx, r.client, policy, true); err != nil {
			return finish(err)
		}
	}
	sweep, summary, visited := r.ledger.policy(policy.Name, versionOf(policy))
	switch {
	case !visited:
		return finish(nil)
	case deleting && summary.nodes == 0:
		return finish(setFinalizer(ctx, r.client, policy, false))
	case summary.provisional > 0 && reported(policy):
		return finish(nil) // what was reported before the restart says more
	}
	status := policyStatus(policy, sweep, &summary)
	if equality.Semantic.DeepEqual(status, policy.Status) {
		return finish(nil)
	}
	policy.Status = status
	return finish(r.client.Status().Update(ctx, policy))
}

func reported(policy *spokev1.NodePolicy) bool {
	return policy.Status.ObservedGeneration == policy.Generation
}

func policyStatus(policy *spokev1.NodePolicy, s *sweep, summary *summary) spokev1.NodePolicyStatus {
	status := spokev1.NodePolicyStatus{Status: *policy.Status.Status.DeepCopy()}
	status.Nodes = summary.totals()
	for _, compiled := range s.policies.List {
		if compiled.Object.Name == policy.Name && compiled.Arrival != nil {
			status.Gate = new(compiled.Arrival.GateStatus)
		}
	}
	ready, troubled := summary.trouble()
	switch {
	case summary.findings[plan.Withheld].count > 0:
		ready.Message = s.guard.explain(plan.PolicySource(policy.Name)) + "; " + ready.Message
	case !troubled:
		ready = metav1.Condition{Status: metav1.ConditionTrue, Reason: "Applied", Message: fmt.Sprintf("nodes selected: %d", summary.targeted)}
	}
	status.SetReady(policy.Generation, ready.Status, ready.Reason, ready.Message)
	return status
}
