package nodes

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"muster.dev/muster/spoke/nodes/plan"
)

// echoTimeout is when to look at a node again if no event says to. The event that follows a write comes far sooner.
const echoTimeout = 5 * time.Second

// writer brings one node at a time to its plan.
type writer struct {
	Options

	client               client.Client
	matcher              matcher
	ledger               *ledger
	queue, registrations *trigger

	// inForce guards current, which is nil until the policies have been read.
	inForce sync.RWMutex
	current *sweep
	// superseded holds, by node, a resourceVersion that a write has shown to be old, until the cache moves on.
	superseded sync.Map
}

// Reconcile implements reconcile.Reconciler. A node gets its verdicts when the cache shows it as planned, so
// they tell what is true of it, not what was sent.
func (w *writer) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	w.inForce.RLock()
	s := w.current
	w.inForce.RUnlock()
	if s == nil {
		return reconcile.Result{}, nil // the first sweep queues every node
	}

	node := &corev1.Node{}
	switch err := w.client.Get(ctx, req.NamespacedName, node, client.UnsafeDisableDeepCopy); {
	case apierrors.IsNotFound(err):
		return reconcile.Result{}, w.forget(ctx, s, req.Name)
	case err != nil:
		return reconcile.Result{}, err
	}
	if replaced, _ := w.superseded.Load(node.Name); replaced == node.ResourceVersion {
		return reconcile.Result{}, nil // its next version queues it, whatever has changed
	}
	w.superseded.Delete(node.Name)

	input, err := w.input(ctx, s, node)
	if err != nil {
		return reconcile.Result{}, err
	}
	result := plan.Plan(input)
	if input.Withheld, err = w.consultGuard(ctx, s, node.Name, plan.Ready(node), result.Evicts); err != nil {
		return reconcile.Result{}, err
	}
	if len(input.Withheld) > 0 {
		result = plan.Plan(input)
	}

	written, err := w.write(ctx, node, result.Node)
	if isRefusal(err) {
		result, written, err = w.writeParts(ctx, input, result.Parts())
	}
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		// What got in first may be a routine update that has already come, and queued nothing.
		w.superseded.LoadOrStore(node.Name, node.ResourceVersion)
		return reconcile.Result{RequeueAfter: firstRetry}, nil
	case err == nil && written != node:
		return reconcile.Result{RequeueAfter: echoTimeout}, nil
	case err != nil && !isRefusal(err):
		// Judge the node as it is, not as it was to become.
		sources := result.Sources()
		input.Frozen = frozen(result.Parts())
		result = plan.Plan(input)
		result.Blame(sources, plan.Retrying, err.Error())
	}
	w.queue.at(node.Name, result.Recheck)
	w.ledger.enter(s, node.Name, result.Verdicts)
	if err != nil {
		return reconcile.Result{}, fmt.Errorf("writing the node: %w", err)
	}
	return reconcile.Result{}, nil
}

func (w *writer) input(ctx context.Context, s *sweep, node *corev1.Node) (plan.Input, error) {
	candidates, err := w.matcher.candidates(ctx, node)
	return plan.Input{
		Node: node, Policies: s.policies, Registrations: candidates, Modules: w.Modules.OnNode, Started: s.started, Now: w.Clock.Now(),
	}, err
}

// consultGuard returns the policies whose NoExecute taints are withheld. When that changes, it does for every node.
func (w *writer) consultGuard(ctx context.Context, s *sweep, node string, running bool, evicts map[plan.Source]bool) (map[plan.Source]bool, error) {
	withheld, changed := s.guard.observe(node, running, evicts, w.Clock.Now())
	if changed {
		var nodes corev1.NodeList
		if err := w.client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		for i := range nodes.Items {
			w.queue.last(nodes.Items[i].Name)
		}
	}
	return withheld, nil
}

func (w *writer) forget(ctx context.Context, s *sweep, node string) error {
	w.superseded.Delete(node)
	w.queue.at(node, time.Time{})
	w.ledger.enter(s, node, nil)
	_, err := w.consultGuard(ctx, s, node, false, nil)
	return err
}

// writeParts writes, one by one, the parts of a plan that was refused as a whole, so that one refused label or
// taint holds back nothing else. Its error is a refusal unless something else went wrong.
func (w *writer) writeParts(ctx context.Context, input plan.Input, parts []plan.Part) (plan.Result, *corev1.Node, error) {
	input.Frozen = frozen(parts)
	var refusal error
	refused := map[plan.Source]string{}
	for _, part := range parts {
		delete(input.Frozen, part)
		result := plan.Plan(input)
		switch written, err := w.write(ctx, input.Node, result.Node); {
		case isRefusal(err):
			input.Frozen[part], refusal = true, err
			for _, source := range result.Behind(part) {
				refused[source] = err.Error()
			}
		case err != nil:
			return result, input.Node, err
		default:
			input.Node = written
		}
	}
	result := plan.Plan(input)
	for source, message := range refused {
		result.Blame([]plan.Source{source}, plan.Refused, message)
	}
	return result, input.Node, refusal
}

func frozen(parts []plan.Part) map[plan.Part]bool {
	set := make(map[plan.Part]bool, len(parts))
	for _, part := range parts {
		set[part] = true
	}
	return set
}
