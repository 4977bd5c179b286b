package delivery

import (
	"context"
	"sync"
	"time"
)

const (
	// windowSize is how many slots may have a write that the watch has yet to show.
	windowSize = 256
	// windowPatience ends the wait for a write that changed nothing, or that a restore undid.
	windowPatience = 30 * time.Second
)

// window keeps the hub from outrunning its own watch. A busy API server takes writes faster than it reports them,
// and a watch that falls far enough behind has to read every work again.
type window struct {
	places chan struct{}
	// expired is told of a slot whose write never showed.
	expired func(slotKey)

	mu     sync.Mutex
	unseen map[slotKey]*time.Timer
}

func newWindow(expired func(slotKey)) *window {
	return &window{places: make(chan struct{}, windowSize), expired: expired, unseen: map[slotKey]*time.Timer{}}
}

// enter waits for a place, which the slot keeps until it leaves. It refuses a slot that has one: what the hub
// knows of its works is out of date.
func (w *window) enter(ctx context.Context, key slotKey) (entered bool) {
	w.mu.Lock()
	waiting := w.unseen[key] != nil
	w.mu.Unlock()
	if waiting {
		return false
	}
	select {
	case w.places <- struct{}{}:
	case <-ctx.Done():
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unseen[key] = time.AfterFunc(windowPatience, func() {
		w.leave(key)
		w.expired(key)
	})
	return true
}

func (w *window) leave(key slotKey) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if timer := w.unseen[key]; timer != nil {
		timer.Stop()
		delete(w.unseen, key)
		<-w.places
	}
}
