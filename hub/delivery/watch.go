package delivery

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
)

// SourceCache is how the manager must cache Secrets: those in the hub's namespace, bar the engine's own copies.
func SourceCache() cache.ByObject {
	notOurs, err := labels.NewRequirement(revisionLabel, selection.DoesNotExist, nil)
	utilruntime.Must(err)
	return cache.ByObject{Namespaces: map[string]cache.Config{wire.SystemNamespace: {}}, Label: labels.NewSelector().Add(*notOurs)}
}

// watch connects every event to the slots and objects that it concerns, and returns when all is read.
func (e *Engine) watch(ctx context.Context) error {
	e.fleet.Subscribe(e.onCluster)
	e.fleet.SubscribePlacements(e.onPlacement)

	onWorks := handler(e.onWork)
	onWorks.UpdateFunc = func(before, after any) {
		// A work whose labels were edited has left its slot.
		if old, work := before.(*Work), after.(*Work); old.Owner != work.Owner || old.Cluster != work.Cluster {
			e.onWork(old, true)
		}
		e.onWork(after.(*Work), false)
	}
	_, works := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		Logger: &e.log, ListerWatcher: e.works.listWatch(wire.KindLabel), ObjectType: &workStatus{}, Handler: onWorks,
		Transform: func(object any) (any, error) {
			if work, ok := object.(*workStatus); ok {
				return digest(work, e.kinds[work.Labels[wire.KindLabel]]), nil
			}
			return object, nil
		},
	})
	go works.RunWithContext(ctx)
	synced := []toolscache.DoneChecker{works.HasSyncedChecker()}

	subscribe := func(object client.Object, handler toolscache.ResourceEventHandler) error {
		informer, err := e.cache.GetInformer(ctx, object, cache.BlockUntilSynced(false))
		if err != nil {
			return fmt.Errorf("has `kubectl muster install` run? %w", err)
		}
		registration, err := informer.AddEventHandler(handler)
		if err == nil {
			synced = append(synced, registration.HasSyncedChecker())
		}
		return err
	}
	for _, k := range e.options.Kinds {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(k.GVK)
		if err := subscribe(object, handler(e.onObject)); err != nil {
			return err
		}
		if k.Subscribe != nil {
			k.Subscribe(func(name string) { e.revisit(Key{k.GVK.Kind, name}) })
		}
	}
	if err := subscribe(&corev1.Secret{}, handler(e.onSource)); err != nil {
		return err
	}
	toolscache.WaitFor(ctx, "", synced...)
	select {
	case <-e.fleet.Synced():
	case <-ctx.Done():
	}
	return nil
}

func handler[T metav1.Object](on func(object T, gone bool)) toolscache.ResourceEventHandlerFuncs {
	deliver := func(object any, gone bool) {
		if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		if typed, ok := object.(T); ok {
			on(typed, gone)
		}
	}
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { deliver(object, false) },
		UpdateFunc: func(_, object any) { deliver(object, false) },
		DeleteFunc: func(object any) { deliver(object, true) },
	}
}

func (e *Engine) onObject(live *unstructured.Unstructured, gone bool) {
	key := Key{live.GetKind(), live.GetName()}
	e.edit(key, func(o *object) {
		before := o.live
		if gone {
			o.live = nil
		} else {
			o.live = live
			o.stored, _ = live.Object["status"].(map[string]any)
		}
		if gone || before == nil || before.GetUID() != live.GetUID() || before.GetGeneration() != live.GetGeneration() {
			e.dependencies.forgetReady(key)
			o.stale = true
		} else if before.GetAnnotations()[wire.RetryAnnotation] != live.GetAnnotations()[wire.RetryAnnotation] ||
			claimed(before) && !claimed(live) {
			o.stale = true
		}
	})
	e.objectQueue.Add(key)
}

func (e *Engine) onWork(work *Work, gone bool) {
	if e.kinds[work.Owner.Kind] == nil || work.Cluster == "" {
		return
	}
	e.edit(work.Owner, func(o *object) { o.noteWork(work, gone) })
	key := slotKey{work.Owner, work.Cluster}
	e.window.leave(key)
	e.slotQueue.Add(key)
}

func (e *Engine) onCluster(name string) {
	cluster := e.fleet.Cluster(name)
	for _, o := range e.allObjects() {
		o.mu.Lock()
		concerned := o.slots[name] != nil || cluster != nil && o.intent != nil && o.intent.selection != nil && o.intent.selection.Matches(cluster)
		o.mu.Unlock()
		if concerned {
			e.slotQueue.Add(slotKey{o.key, name})
		}
	}
}

func (e *Engine) onPlacement(placement types.NamespacedName) {
	for _, o := range e.allObjects() {
		o.mu.Lock()
		concerned := o.intent != nil && o.intent.selection != nil && o.intent.selection.Placement != nil && *o.intent.selection.Placement == placement
		o.mu.Unlock()
		if concerned {
			e.revisit(o.key)
		}
	}
}

func (e *Engine) onSource(secret *corev1.Secret, _ bool) {
	for _, o := range e.allObjects() {
		o.mu.Lock()
		// While an object is being compiled, it is not yet known which Secrets it reads.
		if o.kind.Sources != nil && (o.compiling || o.intent != nil && slices.Contains(o.intent.sources, secret.Name)) {
			o.stale = true
			e.objectQueue.Add(o.key)
		}
		o.mu.Unlock()
	}
}

// revisit has every slot of an object rendered and evaluated again.
func (e *Engine) revisit(key Key) {
	if o := e.object(key); o != nil {
		o.mu.Lock()
		o.unsettled = true
		o.mu.Unlock()
		e.objectQueue.Add(key)
	}
}
