package nodes

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/spoke/nodes/plan"
)

// sweep is one set of policies, and the visit to every node that it calls for.
type sweep struct {
	// versions has every policy, also those that are being deleted.
	versions map[string]version
	policies *plan.Policies
	guard    *evictionGuard
	// started is when the agent made its first sweep.
	started time.Time
}

var (
	sweepRequest = request("policies")
	// firstSweep starts the writer on a cluster that has no policies.
	firstSweep = source.Func(func(_ context.Context, q queue) error {
		q.Add(sweepRequest)
		return nil
	})
)

// sweep puts the policies in force as they now are.
func (w *writer) sweep(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var (
		objects spokev1.NodePolicyList
		nodes   corev1.NodeList
	)
	if err := w.client.List(ctx, &objects, client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, err
	}
	// The writers wait meanwhile, so a node that is too new for this list is sure to meet the new policies.
	w.inForce.Lock()
	defer w.inForce.Unlock()
	if err := w.client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, err
	}

	previous := w.current
	if previous == nil {
		previous = &sweep{guard: &evictionGuard{}, started: w.Clock.Now()}
	}
	policies, err := plan.Compile(objects.Items, previous.policies, nodes.Items)
	if err != nil {
		return reconcile.Result{}, reconcile.TerminalError(err)
	}
	next := &sweep{versions: map[string]version{}, policies: policies, guard: previous.guard.next(policies), started: previous.started}
	for i := range objects.Items {
		next.versions[objects.Items[i].Name] = versionOf(&objects.Items[i])
	}
	if err := w.census(ctx, next, nodes.Items); err != nil {
		return reconcile.Result{}, err
	}

	w.current = next
	w.revisit(next, nodes.Items)
	return reconcile.Result{}, nil
}

// census shows the guard every node before any is tainted.
func (w *writer) census(ctx context.Context, s *sweep, nodes []corev1.Node) error {
	if s.guard.idle() {
		return nil
	}
	for i := range nodes {
		input, err := w.input(ctx, s, &nodes[i])
		if err != nil {
			return err
		}
		s.guard.count(nodes[i].Name, plan.Ready(&nodes[i]), plan.Plan(input).Evicts, input.Now)
	}
	s.guard.decide(w.Clock.Now())
	return nil
}

func (w *writer) revisit(s *sweep, nodes []corev1.Node) {
	unvisited := make(map[string]bool, len(nodes))
	for i := range nodes {
		unvisited[nodes[i].Name] = true
	}
	w.ledger.begin(s, unvisited)
	for i := range nodes {
		w.queue.last(nodes[i].Name)
	}
}
