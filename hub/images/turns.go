package images

import "sync"

// turns bounds how many images are copied at once, and gives each route one turn at most. A registry that stalls
// within a layer then leaves a turn for the others.
type turns struct {
	taken chan struct{}
	// routes holds a *sync.Mutex by source and destination.
	routes sync.Map
}

func newTurns(count int) *turns { return &turns{taken: make(chan struct{}, count)} }

// take waits for a turn to copy from one registry to another, and returns the function that ends it.
func (t *turns) take(from, to string) (end func()) {
	stored, _ := t.routes.LoadOrStore([2]string{from, to}, &sync.Mutex{})
	route := stored.(*sync.Mutex)
	route.Lock()
	t.taken <- struct{}{}
	return func() {
		<-t.taken
		route.Unlock()
	}
}
