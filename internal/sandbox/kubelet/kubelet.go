// Package kubelet stands in for one cluster's kubelets and scheduler. It runs no container: it writes the statuses
// that they would. It writes each of them once, so that a user may edit a node or a pod to simulate a fault.
package kubelet

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// nodeIndex indexes pods by the node that they are bound to; the unbound ones are under "".
const nodeIndex = "spec.nodeName"

// Run serves every node of the cluster until ctx ends.
func Run(ctx context.Context, config *rest.Config) error {
	mgr, err := manager.New(config, manager.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	k := kubelet{mgr.GetClient()}
	err = errors.Join(
		mgr.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, nodeIndex, func(pod client.Object) []string {
			return []string{pod.(*corev1.Pod).Spec.NodeName}
		}),
		builder.ControllerManagedBy(mgr).For(&corev1.Node{}).
			Complete(quietly(reconcile.AsReconciler(k.client, objectFunc[*corev1.Node](k.register)))),
		builder.ControllerManagedBy(mgr).For(&corev1.Pod{}).
			Watches(&corev1.Node{}, handler.EnqueueRequestsFromMapFunc(k.podsAffectedBy)).
			WithOptions(controller.Options{MaxConcurrentReconciles: 8}).
			Complete(quietly(reconcile.AsReconciler(k.client, objectFunc[*corev1.Pod](k.serve)))),
	)
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

type kubelet struct {
	client client.Client
}

func (k kubelet) register(ctx context.Context, node *corev1.Node) error {
	if !fillStatus(node) {
		return nil
	}
	return k.client.Status().Update(ctx, node)
}

func (k kubelet) serve(ctx context.Context, pod *corev1.Pod) error {
	if pod.Spec.NodeName == "" {
		return k.schedule(ctx, pod)
	}
	node := &corev1.Node{}
	if err := k.client.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, node); err != nil || unreachable(node) {
		return err
	}
	if pod.DeletionTimestamp != nil {
		return k.client.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
	}
	if !run(pod) {
		return nil
	}
	return k.client.Status().Update(ctx, pod)
}

// podsAffectedBy returns the node's pods, and those that wait for a node.
func (k kubelet) podsAffectedBy(ctx context.Context, node client.Object) (requests []reconcile.Request) {
	for _, name := range []string{"", node.GetName()} {
		pods, err := k.podsOn(ctx, name)
		if err != nil {
			log.FromContext(ctx).Error(err, "Cannot list pods")
		}
		for i := range pods {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&pods[i])})
		}
	}
	return requests
}

func (k kubelet) podsOn(ctx context.Context, node string) ([]corev1.Pod, error) {
	pods := &corev1.PodList{}
	err := k.client.List(ctx, pods, client.MatchingFields{nodeIndex: node}, client.UnsafeDisableDeepCopy)
	return pods.Items, err
}

type objectFunc[T client.Object] func(context.Context, T) error

func (f objectFunc[T]) Reconcile(ctx context.Context, object T) (reconcile.Result, error) {
	return reconcile.Result{}, f(ctx, object)
}

// quietly drops the errors that mean the cache is behind: the event that it lacks brings the object back.
func quietly(reconciler reconcile.Reconciler) reconcile.Func {
	return func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		result, err := reconciler.Reconcile(ctx, request)
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			err = nil
		}
		return result, err
	}
}
