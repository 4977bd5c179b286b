package acl

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

const (
	workers = 8
	// passTimeout frees a worker from a server that hangs. What a pass has done stays done.
	passTimeout = 5 * time.Minute
	firstRetry  = 20 * time.Millisecond
	lastRetry   = 15 * time.Second
	// patience is how long a wait for another object goes unreported. Most end sooner, and so cost no write.
	patience = time.Second
)

// object is an object of any ACL kind.
type object interface {
	client.Object
	AclStatus() *spokev1.AclStatus
}

// behaviour is what is particular to one kind.
type behaviour[T object] interface {
	// sync makes the object true on both sides, even if one fails. The note describes success.
	sync(context.Context, T) (note string, err error)
	// removeRBAC undoes the Kubernetes side.
	removeRBAC(context.Context, T) error
}

// reconciler is what the kinds have in common: deletion, finalizers, retries and status.
type reconciler[T object] struct {
	*site
	behaviour[T]
	empty T
	// waiting holds, by name, the time since when an object has waited for another.
	waiting sync.Map
}

// The agent acts on these kinds, holds finalizers on them, and reports in their status.
// +kubebuilder:rbac:groups=spoke.muster.dev,resources=aclpolicies;aclroles;aclbindings;authmethods,verbs=list;watch;patch
// +kubebuilder:rbac:groups=spoke.muster.dev,resources=aclpolicies/status;aclroles/status;aclbindings/status;authmethods/status,verbs=update

// addController runs a kind's behaviour when one of its objects changes, when Consul does, or when a source fires.
func addController[T object](mgr manager.Manager, s *site, b behaviour[T], empty T, list client.ObjectList, sources ...source.Source) error {
	kind := keyOf(empty).Kind
	fromConsul := source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		s.watcher.Subscribe(kind, func(name string) {
			requests := named(name)
			if name == "" {
				requests = s.requests(ctx, list)
			}
			for _, request := range requests {
				queue.Add(request)
			}
		})
		return nil
	})
	build := builder.ControllerManagedBy(mgr).Named(strings.ToLower(kind)).WithOptions(controller.Options{
		MaxConcurrentReconciles: workers,
		ReconciliationTimeout:   passTimeout,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, lastRetry),
	})
	for _, from := range append(sources, fromConsul, source.Kind[client.Object](s.cache, empty, &handler.EnqueueRequestForObject{})) {
		build = build.WatchesRawSource(from)
	}
	return build.Complete(&reconciler[T]{site: s, behaviour: b, empty: empty})
}

func (r *reconciler[T]) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	since, waited := r.waiting.LoadAndDelete(request.Name)
	if !waited {
		since = time.Now() // real time: it paces writes, and has no bearing on the outcome
	}
	o := r.empty.DeepCopyObject().(T)
	if err := r.client.Get(ctx, request.NamespacedName, o); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	reported := o.AclStatus().DeepCopy()

	var note string
	var err error
	if o.GetDeletionTimestamp() == nil {
		note, err = r.sync(ctx, o)
	} else if err = r.finalize(ctx, o); err == nil {
		return reconcile.Result{}, nil
	}

	v := judge(note, err)
	if v.ready == metav1.ConditionUnknown && !v.inconclusive && !isReady(o) {
		r.waiting.Store(request.Name, since)
		if left := patience - time.Since(since.(time.Time)); left > 0 {
			return reconcile.Result{RequeueAfter: left}, nil
		}
	}
	if !v.inconclusive {
		o.AclStatus().SetReady(o.GetGeneration(), v.ready, v.reason, v.message)
	}
	if !equality.Semantic.DeepEqual(reported, o.AclStatus()) {
		// After a conflict, the change that caused it brings another pass.
		if err := r.client.Status().Update(ctx, o); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return reconcile.Result{}, err
		}
	}
	switch {
	case !v.retry:
		return reconcile.Result{}, nil
	case v.inconclusive:
		return reconcile.Result{RequeueAfter: firstRetry}, nil
	}
	return reconcile.Result{}, err
}

// finalize undoes both sides, and lets go of each one that is done.
func (r *reconciler[T]) finalize(ctx context.Context, o T) error {
	var done []string
	inRBAC := r.removeRBAC(ctx, o)
	if inRBAC == nil {
		done = append(done, rbacFinalizer)
	}
	inConsul := r.removeFromConsul(ctx, o)
	if inConsul == nil {
		done = append(done, consulFinalizer)
	}
	return errors.Join(inRBAC, inConsul, r.setFinalizers(ctx, o, controllerutil.RemoveFinalizer, done...))
}
