package modules

import (
	"cmp"
	"context"
	"maps"
	"os"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/spoke/nodestate"
	"muster.dev/muster/spoke/scope"
)

// Options are the loader's settings.
type Options struct {
	// WorkerImage holds muster-agent and kmod's modprobe, both on its PATH.
	WorkerImage string
	// FirmwareDir is where nodes keep the firmware of modules.
	FirmwareDir string
}

// DefaultOptions use the agent's own image, which its pod names in MUSTER_IMAGE. Firmware stays out of
// /lib/firmware, whose files belong to the node's distribution.
func DefaultOptions() Options {
	return Options{WorkerImage: cmp.Or(os.Getenv("MUSTER_IMAGE"), "localhost/muster"), FirmwareDir: "/var/lib/firmware"}
}

const nodeIndex = "spec.node"

// startKey is no Module's. It gets a cluster that has none its first round.
var startKey client.ObjectKey

// Add adds the loader to a manager, and returns what it has to tell the node writer.
func Add(ctx context.Context, mgr manager.Manager, options Options, clock clock.PassiveClock) (nodestate.Modules, error) {
	own, err := newCache(ctx, mgr)
	if err != nil {
		return nil, err
	}
	untyped, err := dynamic.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	l := &loader{
		Options: options, clock: clock, client: own.GetClient(), nodes: mgr.GetCache(), reader: mgr.GetAPIReader(), writer: mgr.GetClient(),
		kmm: &kmm{client: untyped}, board: &board{postings: map[client.ObjectKey]*posting{}}, reportedAt: map[client.ObjectKey]time.Time{},
	}

	everyModule := func(ctx context.Context, _ client.Object) []reconcile.Request {
		var modules kmmv1.ModuleList
		if err := own.GetCache().List(ctx, &modules, client.UnsafeDisableDeepCopy); err != nil {
			log.FromContext(ctx).Error(err, "Listing Modules")
		}
		requests := []reconcile.Request{{NamespacedName: startKey}}
		for i := range modules.Items {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&modules.Items[i])})
		}
		return requests
	}
	itsModule := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: object.GetNamespace(), Name: object.GetLabels()[moduleLabel]}}}
	})
	waitingNeighbours := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) (requests []reconcile.Request) {
		neighbours, err := neighboursOf(ctx, own.GetCache(), object.(*spokev1.NodeModule))
		if err != nil {
			log.FromContext(ctx).Error(err, "Listing a node's records")
		}
		for i := range neighbours {
			if other := &neighbours[i]; other.Status.Worker == nil && other.Status.State != spokev1.ModuleReady {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: other.Namespace, Name: other.Spec.Module}})
			}
		}
		return requests
	})
	watch := func(object client.Object, handler handler.EventHandler, predicates ...predicate.Predicate) source.Source {
		return source.Kind(own.GetCache(), object, handler, predicates...)
	}
	return l.board, builder.ControllerManagedBy(mgr).Named("modules").
		WithOptions(controller.Options{
			// While one node's write keeps failing, the other nodes' retries are timed by this alone.
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](10*time.Millisecond, 30*time.Second),
		}).
		WatchesRawSource(watch(&kmmv1.Module{}, &handler.EnqueueRequestForObject{})).
		WatchesRawSource(watch(&spokev1.NodeModule{}, itsModule)).
		// A record that goes may have been what kept another Module from changing the same kernel module.
		WatchesRawSource(watch(&spokev1.NodeModule{}, handler.EnqueueRequestsFromMapFunc(everyModule), predicate.Funcs{
			CreateFunc: func(event.CreateEvent) bool { return false }, UpdateFunc: func(event.UpdateEvent) bool { return false },
		})).
		// So may a worker that ends.
		WatchesRawSource(watch(&spokev1.NodeModule{}, waitingNeighbours, predicate.Funcs{UpdateFunc: workerEnded})).
		WatchesRawSource(watch(&corev1.Pod{}, itsModule)).
		WatchesRawSource(watch(&appsv1.DaemonSet{}, itsModule, predicate.GenerationChangedPredicate{})).
		Watches(&corev1.Node{}, handler.EnqueueRequestsFromMapFunc(everyModule), builder.WithPredicates(predicate.Funcs{UpdateFunc: nodeChanged})).
		WatchesRawSource(source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			return l.kmm.start(ctx, func() {
				for _, request := range everyModule(ctx, nil) {
					queue.Add(request)
				}
			})
		})).
		Complete(l)
}

// newCache holds Modules, and only those pods and DaemonSets that run for one.
func newCache(ctx context.Context, mgr manager.Manager) (cluster.Cluster, error) {
	labelled, err := labels.Parse(moduleLabel)
	if err != nil {
		return nil, err
	}
	own, err := scope.New(mgr, map[client.Object]cache.ByObject{
		&spokev1.NodeModule{}: {Label: labelled},
		&appsv1.DaemonSet{}:   {Label: labelled},
		&corev1.Pod{}:         {Label: labelled, Transform: trimPod},
	})
	if err != nil {
		return nil, err
	}
	return own, own.GetFieldIndexer().IndexField(ctx, &spokev1.NodeModule{}, nodeIndex, func(object client.Object) []string {
		return []string{object.(*spokev1.NodeModule).Spec.Node}
	})
}

func trimPod(object any) (any, error) {
	if pod, ok := object.(*corev1.Pod); ok {
		pod.ManagedFields, pod.Spec = nil, corev1.PodSpec{NodeName: pod.Spec.NodeName}
	}
	return object, nil
}

func workerEnded(update event.UpdateEvent) bool {
	before, after := &update.ObjectOld.(*spokev1.NodeModule).Status, &update.ObjectNew.(*spokev1.NodeModule).Status
	return before.Worker != nil && (after.Worker == nil || after.Workers != before.Workers)
}

func nodeChanged(update event.UpdateEvent) bool {
	before, after := update.ObjectOld.(*corev1.Node), update.ObjectNew.(*corev1.Node)
	return before.Status.NodeInfo.BootID != after.Status.NodeInfo.BootID || kernelOf(before) != kernelOf(after) ||
		unreachable(before) != unreachable(after) || hasUpgradeTaint(before) != hasUpgradeTaint(after) || !maps.Equal(before.Labels, after.Labels)
}
