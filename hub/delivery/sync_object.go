package delivery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/kind"
	"muster.dev/muster/internal/crds"
)

// upkeep is the engine's own bookkeeping for an object.
type upkeep struct {
	// stale is set when the intent must be compiled again, and compiling while it is.
	stale, compiling bool
	// unsettled is set when every slot must be evaluated again.
	unsettled bool
	// resuming is set while the slots first meet an intent that is not news, because the hub has just taken
	// the lead or been restored. A work that they lack is then lost, and not merely new.
	resuming bool
	// writing counts the slots with requests under way.
	writing int
	// historyRead is set once the object's revisions have been listed.
	historyRead bool
	// forgotten is set once the engine has dropped the object.
	forgotten bool

	// stored is the status as last seen on the server, and reported the last that this hub wrote or found right.
	stored     map[string]any
	reported   *hubv1.FleetStatus
	reportedAt time.Time
}

// syncObject does what concerns an object as a whole. Its cost depends on the fleet only when the spec has
// changed or clusters await a ruling.
func (e *Engine) syncObject(ctx context.Context, key Key) error {
	o := e.object(key)
	if o == nil {
		return nil
	}
	o.mu.Lock()
	live, stale, unsettled := o.live, o.stale, o.unsettled
	o.stale, o.compiling, o.unsettled = false, stale, false
	o.mu.Unlock()

	var failure error
	if stale {
		var next *intent
		if live != nil {
			next, failure = e.prepare(ctx, o, live)
		}
		o.mu.Lock()
		o.stale, o.compiling = o.stale || failure != nil, false
		if next != nil {
			advanced := o.intent != nil && o.intent.uid == next.uid && o.intent.generation <= next.generation
			o.resuming = !advanced && claimed(live)
			o.enact(next)
		} else if failure == nil {
			o.intent, o.reported = nil, nil
			e.dependencies.declare(key, nil)
		}
		o.mu.Unlock()
	}
	if stale || unsettled {
		e.settle(o, e.everyCluster(o))
	}

	o.mu.Lock()
	o.resuming = false
	if o.intent == nil || o.live == nil || o.live.GetUID() != o.intent.uid {
		o.mu.Unlock()
		e.forget(o)
		return failure
	}
	decided := o.govern()
	finished := o.intent.deleting && len(o.slots) == 0 && o.writing == 0
	o.mu.Unlock()
	if finished {
		return errors.Join(failure, e.finalize(ctx, o, live))
	}
	if err := e.report(ctx, o, decided); err != nil {
		return errors.Join(failure, client.IgnoreNotFound(err))
	}

	o.mu.Lock()
	affected := o.obey(decided)
	o.mu.Unlock()
	if e.settle(o, affected) {
		e.objectQueue.Add(key)
	}
	e.objectQueue.addAt(key, decided.until)
	return failure
}

// prepare compiles an object and stores what must exist before any of its works do. It returns no intent
// for an object whose works are to be left as they are.
func (e *Engine) prepare(ctx context.Context, o *object, live *unstructured.Unstructured) (*intent, error) {
	if live.GetDeletionTimestamp() != nil {
		if !claimed(live) {
			return nil, nil
		}
		// Deleting a CRD deletes its objects, and is no instruction to strip the fleet.
		if going, err := crds.Terminating(ctx, e.client, o.kind.GVK); err != nil {
			return nil, err
		} else if going {
			return nil, e.setFinalizer(ctx, live, false)
		}
		return compile(o.kind, live, readSource(ctx, e.cache)), nil
	}

	next := compile(o.kind, live, readSource(ctx, e.cache))
	stored := make(chan error, 1)
	go func() { stored <- e.storeRevision(ctx, o, live, next.revision) }()
	err := errors.Join(e.setFinalizer(ctx, live, true), <-stored)
	switch {
	case apierrors.IsConflict(err):
		return nil, err // a newer version is on its way
	case err != nil:
		next.stall = asProblem(err, "NotStored")
	}
	return next, err
}

func readSource(ctx context.Context, reader client.Reader) sourceReader {
	return func(name string) (map[string][]byte, error) {
		secret := &corev1.Secret{}
		if err := reader.Get(ctx, client.ObjectKey{Namespace: wire.SystemNamespace, Name: name}, secret); err != nil {
			return nil, sourceError(name, err)
		}
		return secret.Data, nil
	}
}

func sourceError(name string, err error) error {
	if apierrors.IsNotFound(err) {
		return kind.Degraded("SourceMissing", "spec.secretRefs: there is no Secret %s/%s", wire.SystemNamespace, name)
	}
	return kind.Degraded(ReasonUnreadable, "spec.secretRefs: %v", err)
}

// everyCluster lists the clusters that an object has a slot for or may select, and forgets what was rendered.
func (e *Engine) everyCluster(o *object) []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, s := range o.slots {
		s.rendering = rendering{}
	}
	return o.candidates()
}

func (o *object) candidates() []string {
	names := sets.New(slices.Collect(maps.Keys(o.slots))...)
	if o.intent != nil && o.intent.selection != nil {
		for _, cluster := range o.fleet.Clusters() {
			if o.intent.selection.Matches(cluster) {
				names.Insert(cluster.Name)
			}
		}
	}
	return sets.List(names)
}

// finalize lets a deleted object go. It asks the server, since the watch may not yet show a work just created.
func (e *Engine) finalize(ctx context.Context, o *object, live *unstructured.Unstructured) error {
	owned := ownerLabels(o.key)
	if left, err := e.works.list(ctx, owned.String()); err != nil {
		return err
	} else if len(left) > 0 {
		return fmt.Errorf("%d works are left, such as %s/%s", len(left), left[0].Namespace, left[0].Name)
	}
	if o.kind.Sources != nil {
		if err := e.sweepSecrets(ctx, o.key); err != nil {
			return err
		}
	}
	if err := e.deleteRevisions(ctx, o.kind, owned); err != nil {
		return err
	}
	return client.IgnoreNotFound(e.setFinalizer(ctx, live, false))
}

func ownerLabels(key Key) labels.Set {
	return labels.Set{wire.KindLabel: key.Kind, wire.NameLabel: key.Name}
}

// claimed reports whether an object has the hub's finalizer, without which no work is written for it.
func claimed(live metav1.Object) bool { return slices.Contains(live.GetFinalizers(), wire.Finalizer) }

func (e *Engine) setFinalizer(ctx context.Context, live *unstructured.Unstructured, present bool) error {
	if claimed(live) == present {
		return nil
	}
	finalizers := slices.DeleteFunc(live.GetFinalizers(), func(name string) bool { return name == wire.Finalizer })
	if present {
		finalizers = append(finalizers, wire.Finalizer)
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"finalizers": finalizers, "resourceVersion": live.GetResourceVersion()}})
	if err != nil {
		return err
	}
	return e.client.Patch(ctx, reference(live), client.RawPatch(types.MergePatchType, patch))
}

// reference names an object for a write whose answer is of no interest.
func reference(live *unstructured.Unstructured) *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: live.GetName(), UID: live.GetUID()}}
	object.SetGroupVersionKind(live.GroupVersionKind())
	return object
}
