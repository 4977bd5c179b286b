package work

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/internal/jsonwatch"
	"muster.dev/muster/spoke/work/mirror"
	"muster.dev/muster/spoke/work/target"
)

const (
	worksResource = "manifestworks"
	// hubPatience bounds the few requests to the hub that a worker waits for.
	hubPatience = 10 * time.Second
)

// hub is the applier's whole use of the hub.
type hub struct {
	namespace string
	client    rest.Interface
	secrets   coreclient.SecretInterface
	works     *mirror.Mirror[workv1.ManifestWork]
	queue     workqueue.TypedRateLimitingInterface[string]
	// pending holds, as a *report, the latest status of each work that has yet to reach the hub.
	pending sync.Map
	// guarding has the UID of each work that is getting the agent's finalizer, or has only just got it.
	guarding *utilcache.Expiring
	// outrun holds, by name, the last *workv1.ManifestWork of works whose deletion outran that finalizer.
	outrun sync.Map
}

type report struct {
	uid    types.UID
	status workv1.ManifestWorkStatus
}

func newHub(options Options, changed func(name string)) (*hub, error) {
	httpClient, err := rest.HTTPClientFor(options.Hub)
	if err != nil {
		return nil, err
	}
	core, err := coreclient.NewForConfigAndClient(options.Hub, httpClient)
	if err != nil {
		return nil, err
	}
	h := &hub{namespace: options.Namespace, secrets: core.Secrets(options.Namespace), guarding: utilcache.NewExpiring()}
	if h.client, err = newWorkClient(options.Hub, httpClient); err != nil {
		return nil, err
	}
	h.queue = workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](10*time.Millisecond, 5*time.Second),
		workqueue.TypedRateLimitingQueueConfig[string]{Name: "work-status"})
	h.works = mirror.New(mirror.Source[workv1.ManifestWork]{
		ListerWatcherWithContext: jsonwatch.New[workv1.ManifestWork](h.client, worksResource, h.namespace, func(*metav1.ListOptions) {}),
		Reduce: func(o metav1.Object) *workv1.ManifestWork {
			work := *o.(*workv1.ManifestWork) // a copy, so as not to keep a whole list alive
			work.ManagedFields = nil
			if held := h.work(work.Name); held != nil && reflect.DeepEqual(&held.Spec, &work.Spec) {
				work.Spec = held.Spec // which its plan shares
			}
			delete(work.Annotations, corev1.LastAppliedConfigAnnotation)
			return &work
		},
		Changed: func(key types.NamespacedName, _ *workv1.ManifestWork) { changed(key.Name) },
		Deleted: h.noteOutrun,
	})
	return h, nil
}

// noteOutrun catches a race in the API server: a delete that has found no finalizer goes through even if one is
// added before it reaches storage. That is a deletion like any other, and must not pass for a vanished work.
func (h *hub) noteOutrun(last *workv1.ManifestWork) {
	if _, recent := h.guarding.Get(last.UID); recent && last.DeletionTimestamp == nil && slices.Contains(last.Finalizers, workv1.ManifestWorkFinalizer) {
		deleted := *last
		deleted.DeletionTimestamp = new(metav1.Now())
		h.outrun.Store(last.Name, &deleted)
	}
}

// workOrOutrun returns a work, or one of that name whose deletion has yet to be carried out.
func (h *hub) workOrOutrun(name string) *workv1.ManifestWork {
	work := h.work(name)
	value, _ := h.outrun.Load(name)
	deleted, _ := value.(*workv1.ManifestWork)
	if work != nil && deleted != nil && work.UID != deleted.UID {
		h.outrun.CompareAndDelete(name, deleted)
	}
	return cmp.Or(work, deleted)
}

func (h *hub) work(name string) *workv1.ManifestWork { return h.works.Get(h.namespace, name) }

func (h *hub) about(work *workv1.ManifestWork, request *rest.Request) *rest.Request {
	return request.Namespace(h.namespace).Resource(worksResource).Name(work.Name)
}

// setFinalizer adds or removes the agent's finalizer.
func (h *hub) setFinalizer(ctx context.Context, work *workv1.ManifestWork, wanted bool) (err error) {
	if slices.Contains(work.Finalizers, workv1.ManifestWorkFinalizer) == wanted {
		return nil
	}
	finalizers := slices.DeleteFunc(append([]string{}, work.Finalizers...), func(f string) bool { return f == workv1.ManifestWorkFinalizer })
	if wanted {
		finalizers = append(finalizers, workv1.ManifestWorkFinalizer)
		h.guarding.Set(work.UID, nil, hubPatience)
	}
	ctx, cancel := context.WithTimeout(ctx, hubPatience)
	defer cancel()
	written := *work
	if written.ObjectMeta, err = submit(ctx, h.about(work, h.client.Patch(types.MergePatchType)), mergeIfUnchanged(work, "finalizers", finalizers)); err != nil {
		return fmt.Errorf("changing the work's finalizer: %w", err)
	}
	h.works.Offer(&written)
	return nil
}

// publish has a status written soon, if it is news. It replaces any that is still waiting.
func (h *hub) publish(work *workv1.ManifestWork, status workv1.ManifestWorkStatus) {
	if h.isPending(work.Name) || !equality.Semantic.DeepEqual(h.statusOf(work.Name), &status) {
		h.pending.Store(work.Name, &report{work.UID, status})
		h.queue.Add(work.Name)
	}
}

func (h *hub) isPending(name string) bool {
	_, pending := h.pending.Load(name)
	return pending
}

// statusOf is the status that a work has, or is about to have.
func (h *hub) statusOf(name string) *workv1.ManifestWorkStatus {
	pending, found := h.pending.Load(name)
	switch work := h.work(name); {
	case work == nil:
		return &workv1.ManifestWorkStatus{}
	case found && pending.(*report).uid == work.UID:
		return &pending.(*report).status
	default:
		return &work.Status
	}
}

// flush writes a work's pending status.
func (h *hub) flush(ctx context.Context, name string) {
	pending, found := h.pending.Load(name)
	if !found {
		return
	}
	if err := h.writeStatus(ctx, h.work(name), pending.(*report)); err != nil && !apierrors.IsNotFound(err) {
		if !apierrors.IsConflict(err) && ctx.Err() == nil {
			logr.FromContextOrDiscard(ctx).Error(err, "Cannot write the status", "work", name)
		}
		h.queue.AddRateLimited(name)
		return
	}
	h.pending.CompareAndDelete(name, pending)
	h.queue.Forget(name)
}

func (h *hub) writeStatus(ctx context.Context, work *workv1.ManifestWork, r *report) (err error) {
	if work == nil || work.UID != r.uid || equality.Semantic.DeepEqual(&work.Status, &r.status) {
		return nil
	}
	written := workv1.ManifestWork{Spec: work.Spec, Status: r.status}
	if written.ObjectMeta, err = submit(ctx, h.about(work, h.client.Put()).SubResource("status"), statusUpdate("ManifestWork", work.ObjectMeta, r.status)); err == nil {
		h.works.Offer(&written)
	}
	return err
}

// secretData reads a travelling Secret. Such Secrets are immutable, so once is enough.
func (h *hub) secretData(ctx context.Context, name string) (map[string][]byte, error) {
	ctx, cancel := target.Quiet(ctx)
	defer cancel()
	ctx, cancelSooner := context.WithTimeout(ctx, hubPatience)
	defer cancelSooner()
	secret, err := h.secrets.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading its data from the hub: %s", err.Error()) // not the spoke's refusal, so not to be withheld
	}
	if secret.Data == nil {
		return map[string][]byte{}, nil
	}
	return secret.Data, nil
}
