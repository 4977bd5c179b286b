package nodes

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

func request(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Name: name}}
}

// trigger is a source through which any goroutine can queue a name, without blocking. It drops what comes
// before its controller starts, since that begins by listing everything.
type trigger struct {
	clock clock.WithDelayedExecution
	queue atomic.Pointer[priorityqueue.PriorityQueue[reconcile.Request]]

	mu     sync.Mutex
	alarms map[string]clock.Timer
}

func newTrigger(c clock.WithDelayedExecution) *trigger {
	return &trigger{clock: c, alarms: map[string]clock.Timer{}}
}

// Start implements source.Source.
func (t *trigger) Start(_ context.Context, q queue) error {
	prioritized := q.(priorityqueue.PriorityQueue[reconcile.Request]) // every controller's queue is one
	t.queue.Store(&prioritized)
	return nil
}

func (t *trigger) String() string { return "the agent's memory" }

func (t *trigger) add(name string, options priorityqueue.AddOpts) {
	if q := t.queue.Load(); q != nil {
		(*q).AddWithOpts(options, request(name))
	}
}

func (t *trigger) now(name string) { t.add(name, priorityqueue.AddOpts{}) }

// after waits in real time: it paces work, and has no bearing on the outcome.
func (t *trigger) after(name string, delay time.Duration) {
	t.add(name, priorityqueue.AddOpts{After: delay})
}

// last queues behind events, so that a node which joins or reboots does not wait for thousands of others.
func (t *trigger) last(name string) {
	t.add(name, priorityqueue.AddOpts{Priority: new(handler.LowPriority)})
}

// at replaces the alarm for a name. The zero time sets none.
func (t *trigger) at(name string, when time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if alarm, found := t.alarms[name]; found {
		alarm.Stop()
		delete(t.alarms, name)
	}
	if when.IsZero() {
		return
	}
	if wait := when.Sub(t.clock.Now()); wait > 0 {
		t.alarms[name] = t.clock.AfterFunc(wait, func() { t.now(name) })
	} else {
		t.now(name)
	}
}
