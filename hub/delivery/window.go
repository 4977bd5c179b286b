package delivery

import (
	"context"
	"sync"
	"time"
)

const (
	// windowSize is how many slots may have a write that the watch has yet to show.
	windowSize = 256
	// windowPatience ends the wait for a write that changed nothing, or whose event a relist skipped.
	windowPatience = 30 * time.Second
)

// window keeps the hub from outrunning its own watch. A busy API server takes writes faster than it reports them,
// and a watch that falls far enough behind has to read every work again.
type window struct {
	places chan struct{}

	mu     sync.Mutex
	unseen map[slotKey]*time.Timer
}

func newWindow() *window {
	return &window{places: make(chan struct{}, windowSize), unseen: map[slotKey]*time.Timer{}}
}

// enter waits for a place, which the slot keeps until it leaves.
func (w *window) enter(ctx context.Context, key slotKey) error {
	w.leave(key)
	select {
	case w.places <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unseen[key] = time.AfterFunc(windowPatience, func() { w.leave(key) })
	return nil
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
