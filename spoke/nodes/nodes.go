// Package nodes is the one writer of Nodes. It merges NodePolicies, NodeRegistrations and the module loader's
// wishes into one patch for each node, and reports on the first two.
package nodes

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/spoke/nodestate"
)

// The writer changes labels, annotations and taints, and never creates or deletes a Node.
// +kubebuilder:rbac:groups="",resources=nodes,verbs=get;list;watch;patch
// It acts on these kinds, holds its finalizer on them, and reports in their status.
// +kubebuilder:rbac:groups=spoke.muster.dev,resources=nodepolicies;noderegistrations,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=spoke.muster.dev,resources=nodepolicies/status;noderegistrations/status,verbs=update

const (
	// writers is enough requests in flight to keep an API server busy.
	writers = 32
	// reporters serve a batch of registrations that arrive together.
	reporters = 4
	// statusDelay gathers the changes of many nodes into one write of a policy's status.
	statusDelay = 500 * time.Millisecond
	// A failed write is retried this soon at first, and this often at least. No event tells that a refusal has ended.
	firstRetry, lastRetry = 10 * time.Millisecond, 2 * time.Minute
)

// Options are the writer's dependencies.
type Options struct {
	// Clock times gates and registrations.
	Clock   clock.WithDelayedExecution
	Modules nodestate.Modules
}

// Add runs the writer and its reporters in a manager, whose cache should use Trim for Nodes.
func Add(ctx context.Context, mgr manager.Manager, options Options) error {
	matcher, err := newMatcher(ctx, mgr.GetCache())
	if err != nil {
		return err
	}
	nodes, policies, registrations := newTrigger(options.Clock), newTrigger(options.Clock), newTrigger(options.Clock)
	ledger := newLedger(policies, registrations)
	writer := &writer{Options: options, client: mgr.GetClient(), matcher: matcher, ledger: ledger, queue: nodes, registrations: registrations}
	options.Modules.Subscribe(nodes.now)

	named := func(name string, workers int) *builder.Builder {
		return builder.ControllerManagedBy(mgr).Named(name).WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, lastRetry),
		})
	}
	sweeps := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{sweepRequest}
	})
	return errors.Join(
		named("node-writer", writers).
			Watches(&corev1.Node{}, writer.onNode()).
			Watches(&spokev1.NodeRegistration{}, writer.onRegistration(), builder.WithPredicates(specChanged)).
			WatchesRawSource(nodes).
			Complete(writer),
		named("node-sweep", 1).
			Watches(&spokev1.NodePolicy{}, sweeps, builder.WithPredicates(specChanged)).
			WatchesRawSource(firstSweep).
			Complete(reconcile.Func(writer.sweep)),
		named("node-policy", reporters).
			Watches(&spokev1.NodePolicy{}, onPolicy()).
			WatchesRawSource(policies).
			Complete(&policyReporter{client: mgr.GetClient(), ledger: ledger}),
		named("node-registration", reporters).
			For(&spokev1.NodeRegistration{}).
			WatchesRawSource(registrations).
			Complete(&registrationReporter{client: mgr.GetClient(), clock: options.Clock, matcher: matcher, ledger: ledger, queue: registrations}),
	)
}

// specChanged passes a new generation, which a deletion is too, and a new object under an old name.
var specChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return versionOf(e.ObjectOld) != versionOf(e.ObjectNew) }}

// version identifies one spec of one object.
type version struct {
	uid        types.UID
	generation int64
}

func versionOf(object client.Object) version { return version{object.GetUID(), object.GetGeneration()} }
