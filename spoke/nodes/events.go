package nodes

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

// onNode queues a node that has changed. One that comes, goes or gets its provider ID may also change what a
// registration matches.
func (w *writer) onNode() handler.EventHandler {
	rematch := func(ctx context.Context, object client.Object, q queue) {
		q.Add(request(object.GetName()))
		registrations, err := w.matcher.naming(ctx, object.(*corev1.Node))
		if err != nil {
			log.FromContext(ctx).Error(err, "Finding the registrations of a node", "node", object.GetName())
		}
		for i := range registrations {
			w.registrations.now(registrations[i].Name)
			for _, node := range w.concernedBy(ctx, &registrations[i]) {
				q.Add(node)
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) { rematch(ctx, e.Object, q) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { rematch(ctx, e.Object, q) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			_, awaited := w.superseded.Load(e.ObjectNew.GetName())
			switch before, after := e.ObjectOld.(*corev1.Node), e.ObjectNew.(*corev1.Node); {
			case before.Spec.ProviderID != after.Spec.ProviderID:
				rematch(ctx, before, q)
				rematch(ctx, after, q)
			case awaited, Changed(before, after):
				q.Add(request(after.Name))
			}
		},
	}
}

// onRegistration queues the nodes that a registration matches, before and after its change.
func (w *writer) onRegistration() handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(w.concernedBy)
}

func (w *writer) concernedBy(ctx context.Context, object client.Object) []reconcile.Request {
	registration := object.(*spokev1.NodeRegistration)
	names, err := w.matcher.nodes(ctx, registration)
	if err != nil {
		log.FromContext(ctx).Error(err, "Finding the nodes of a registration", "registration", registration.Name)
	}
	if registration.Spec.NodeName != "" {
		names = append(names, registration.Spec.NodeName)
	}
	requests := make([]reconcile.Request, len(names))
	for i, name := range names {
		requests[i] = request(name)
	}
	return requests
}

// onPolicy queues a policy for its reporter. The echo of a status write waits like any other change to the
// status, or a busy cluster would have it rewritten without pause.
func onPolicy() handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { q.Add(request(e.Object.GetName())) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			if specChanged.Update(e) || !reported(e.ObjectNew.(*spokev1.NodePolicy)) {
				q.Add(request(e.ObjectNew.GetName()))
			} else {
				q.AddAfter(request(e.ObjectNew.GetName()), statusDelay)
			}
		},
	}
}
