package delivery

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// gatherDelay lets the verdicts of a burst reach the planner and the status together.
	gatherDelay = 10 * time.Millisecond
	// quietRetries, about 1.5 s, pass before a failing write shows: a new cluster's namespace takes a moment.
	quietRetries  = 5
	conflictDelay = time.Second
)

func (e *Engine) syncSlot(_ context.Context, key slotKey) error {
	if o := e.object(key.Key); o != nil && e.settle(o, []string{key.cluster}) {
		e.objectQueue.AddAfter(key.Key, gatherDelay)
	}
	return nil
}

// settle evaluates clusters here and now, so that the next status covers them, and queues their steps.
func (e *Engine) settle(o *object, clusters []string) (changed bool) {
	for _, cluster := range clusters {
		o.mu.Lock()
		next, differs := o.evaluate(cluster)
		changed = changed || differs || len(o.slots) == 0
		o.mu.Unlock()
		if !next.idle() {
			e.stepQueue.Add(slotKey{o.key, cluster})
		}
		e.slotQueue.addAt(slotKey{o.key, cluster}, next.until)
	}
	return changed
}

// takeStep evaluates the slot afresh, since it may have waited long for its turn.
func (e *Engine) takeStep(ctx context.Context, key slotKey) error {
	o := e.object(key.Key)
	if o == nil {
		return nil
	}
	if !e.window.enter(ctx, key) {
		return nil // the slot comes back when it leaves the window
	}
	o.mu.Lock()
	next, changed := o.evaluate(key.cluster)
	var works []*Work
	if !next.idle() {
		works = o.slots[key.cluster].works
		o.writing++
	}
	changed = changed || len(o.slots) == 0
	o.mu.Unlock()
	if changed {
		e.objectQueue.AddAfter(key.Key, gatherDelay)
	}
	e.slotQueue.addAt(key, next.until)
	if next.idle() {
		e.window.leave(key)
		return nil
	}

	err := e.take(ctx, o, key, next, works)
	if err != nil || next.write == nil && len(next.remove) == 0 {
		e.window.leave(key) // no event is sure to come
	}
	if apierrors.IsConflict(err) {
		// Mostly the watch is about to bring a newer version of the work. A busy ResourceQuota conflicts too.
		e.slotQueue.AddAfter(key, conflictDelay)
		err = nil
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	o.writing--
	if s := o.slots[key.cluster]; s != nil && err != nil && e.stepQueue.NumRequeues(key) >= quietRetries {
		s.trouble = err
		_, changed = o.evaluate(key.cluster)
	} else {
		changed = len(o.slots) == 0
	}
	if changed {
		e.objectQueue.Add(key.Key)
	}
	return err
}

func (e *Engine) take(ctx context.Context, o *object, key slotKey, next step, works []*Work) error {
	if next.load != "" {
		if err := e.recall(ctx, o, next.load); err != nil {
			return err
		}
		e.slotQueue.Add(key)
	}
	cluster := e.fleet.Cluster(key.cluster)
	if next.write != nil && cluster != nil {
		if next.confirm != nil {
			if err := e.confirm(ctx, o, next.confirm, cluster); err != nil {
				return err
			}
		}
		return e.write(ctx, o, cluster, next, works)
	}
	if next.unshare != nil && cluster != nil {
		if err := e.unshareSecrets(ctx, o, cluster, next.unshare); err != nil {
			return err
		}
	}
	for work, record := range next.annotate {
		if err := e.annotate(ctx, work, record, next.clearStatus); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	for _, work := range slices.Concat(next.remove, next.release) {
		if err := e.remove(ctx, work, slices.Contains(next.release, work)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
