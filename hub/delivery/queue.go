package delivery

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
)

// Failed writes are retried after 50 ms, then ever more slowly, down to once a minute.
const firstRetry, slowestRetry = 50 * time.Millisecond, time.Minute

// queue is a work queue with alarms on the injected clock.
type queue[T comparable] struct {
	workqueue.TypedRateLimitingInterface[T]
	clock clock.WithDelayedExecution

	mu     sync.Mutex
	alarms map[T]time.Time
}

func newQueue[T comparable](name string, order workqueue.Queue[T], clock clock.WithDelayedExecution) *queue[T] {
	ready := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[T]{Name: name, Queue: order})
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[T]{Name: name, Queue: ready})
	return &queue[T]{
		TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.NewTypedItemExponentialFailureRateLimiter[T](firstRetry, slowestRetry),
			workqueue.TypedRateLimitingQueueConfig[T]{DelayingQueue: delaying}),
		clock:  clock,
		alarms: map[T]time.Time{},
	}
}

// addAt adds an item at a time, unless that is zero or an earlier alarm is set.
func (q *queue[T]) addAt(item T, at time.Time) {
	if at.IsZero() {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if set, found := q.alarms[item]; found && !set.After(at) {
		return
	}
	q.alarms[item] = at
	ring := func() {
		q.mu.Lock()
		if q.alarms[item].Equal(at) {
			delete(q.alarms, item)
		}
		q.mu.Unlock()
		q.Add(item)
	}
	if wait := at.Sub(q.clock.Now()); wait > 0 {
		q.clock.AfterFunc(wait, func() { go ring() })
	} else {
		go ring()
	}
}

func (q *queue[T]) work(ctx context.Context, log logr.Logger, sync func(context.Context, T) error) {
	for {
		item, shutDown := q.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		if err := ignoreIfDone(ctx, sync(ctx, item)); err != nil {
			log.Info("Will retry", "item", fmt.Sprint(item), "error", err.Error())
			q.AddRateLimited(item)
		} else {
			q.Forget(item)
		}
		q.Done(item)
	}
}

// turns is the order in which objects take turns, so that one on its way to the whole fleet holds up no other.
type turns struct {
	objects  []Key
	clusters map[Key][]string
	size     int
}

func newTurns() *turns { return &turns{clusters: map[Key][]string{}} }

func (t *turns) Touch(slotKey) {}

func (t *turns) Len() int { return t.size }

func (t *turns) Push(key slotKey) {
	if len(t.clusters[key.Key]) == 0 {
		t.objects = append(t.objects, key.Key)
	}
	t.clusters[key.Key] = append(t.clusters[key.Key], key.cluster)
	t.size++
}

func (t *turns) Pop() slotKey {
	object := t.objects[0]
	clusters := t.clusters[object]
	if t.objects = t.objects[1:]; len(clusters) > 1 {
		t.objects, t.clusters[object] = append(t.objects, object), clusters[1:]
	} else {
		delete(t.clusters, object)
	}
	t.size--
	return slotKey{object, clusters[0]}
}
