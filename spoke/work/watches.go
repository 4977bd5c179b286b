package work

import (
	"context"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fieldselectors "k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/work/health"
	"muster.dev/muster/spoke/work/manifest"
	"muster.dev/muster/spoke/work/mirror"
	"muster.dev/muster/spoke/work/target"
)

// everyWork holds the watch of each kind that was ever applied. With nothing labelled it costs a connection's
// stream, whereas starting it again would delay the next work.
const everyWork = ""

// scaleTarget is what a HorizontalPodAutoscaler scales.
type scaleTarget struct {
	kind metav1.GroupKind
	name string
}

func (a *Applier) setUpWatches() {
	a.hold = mirror.New(mirror.Source[object]{
		ListerWatcherWithContext: a.client.Metadata(byName(corev1.SchemeGroupVersion.WithResource("configmaps"), wire.SystemNamespace, wire.HoldName)),
		Reduce:                   reduceObject,
		Changed:                  func(types.NamespacedName, *object) { a.wakeAll() },
	})
	a.objects = mirror.NewSet(func(selection target.Selection) mirror.Source[object] {
		return mirror.Source[object]{
			ListerWatcherWithContext: a.client.Metadata(selection),
			Reduce:                   reduceObject,
			Changed:                  func(key types.NamespacedName, last *object) { a.objectChanged(selection, key, last) },
			Fatal: func(err error) bool {
				if apierrors.IsNotFound(err) {
					a.catalog.Forget(selection.Resource.GroupVersion())
					a.wake(a.claims.worksWith(func(id target.ID) bool { return id.Resource == selection.Resource.Resource })...)
				}
				return apierrors.IsNotFound(err)
			},
		}
	})
	a.pods = typedSet(a, a.core.RESTClient(), "pods", health.ReducePod)
	a.autoscalers = typedSet(a, a.scaling.RESTClient(), "horizontalpodautoscalers", func(o metav1.Object) *scaleTarget {
		ref := o.(*autoscalingv1.HorizontalPodAutoscaler).Spec.ScaleTargetRef
		return &scaleTarget{metav1.GroupKind(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()), ref.Name}
	})
}

// typedSet mirrors selections of a built-in resource, and wakes the works that hold them.
func typedSet[T any](a *Applier, client rest.Interface, resource string, reduce func(metav1.Object) *T) (set *mirror.Set[target.Selection, T]) {
	return mirror.NewSet(func(selection target.Selection) mirror.Source[T] {
		return mirror.Source[T]{
			ListerWatcherWithContext: cache.NewFilteredListWatchFromClient(client, resource, selection.Namespace, selection.Narrow),
			Reduce:                   reduce,
			Changed:                  func(types.NamespacedName, *T) { a.wake(set.Holders(selection)...) },
		}
	})
}

func byName(resource schema.GroupVersionResource, namespace, name string) target.Selection {
	return target.Selection{Resource: resource, Namespace: namespace, Fields: fieldselectors.OneTermEqualSelector("metadata.name", name).String()}
}

func (a *Applier) objectChanged(selection target.Selection, key types.NamespacedName, last *object) {
	if selection.Fields != "" {
		a.wake(a.objects.Holders(selection)...)
		return
	}
	id := target.ID{Group: selection.Resource.Group, Resource: selection.Resource.Resource, Namespace: key.Namespace, Name: key.Name}
	for _, claim := range a.claims.on(id) {
		a.wake(claim.work)
	}
	for _, owner := range last.owners {
		if record := a.records.Get("", owner.Name); record != nil {
			a.wake(record.Spec.ManifestWorkName)
		}
	}
	if manifest.WaveOf(id) == manifest.Containers {
		a.wakeFailing()
	}
}

// wakeFailing retries the works that may have been waiting for a namespace or a CRD.
func (a *Applier) wakeFailing() {
	a.states.Range(func(_, value any) bool {
		if s := value.(*state); s.failing.Load() {
			a.wake(s.name)
		}
		return true
	})
}

// watchKind starts, if need be, the watch of the objects of a resource that some work wants.
func (a *Applier) watchKind(ctx context.Context, resource schema.GroupVersionResource) *mirror.Mirror[object] {
	return a.objects.Hold(ctx, everyWork, target.Selection{Resource: resource, Labels: wire.AppliedLabel})
}

// watchOf starts, if need be, the watch that covers a manifest's object. One that is only read has no label.
func (a *Applier) watchOf(ctx context.Context, in *intent) *mirror.Mirror[object] {
	if in.mode == read {
		return a.objects.Hold(ctx, in.work, byName(in.ref.GVR(), in.ref.Namespace, in.ref.Name))
	}
	return a.watchKind(ctx, in.ref.GVR())
}

// filled waits for a mirror, but no longer than for a request.
func filled[T any](ctx context.Context, m *mirror.Mirror[T]) error {
	return filledWithin(ctx, m, target.RequestTimeout)
}

func filledWithin[T any](ctx context.Context, m *mirror.Mirror[T], limit time.Duration) error {
	select {
	case <-m.Synced():
		return nil
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return m.Wait(ctx)
}
