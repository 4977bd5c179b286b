package images

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

// Renderers say when they need an image, but not when they no longer do. So the module of a want that is in doubt
// is told to ask again, and a want that it does not ask for is dropped. If that was wrong, the want comes back.
const (
	// doubtAfter is how long a want goes unquestioned while its module asks for nothing new.
	doubtAfter = time.Minute
	// askWithin is how long the module then has.
	askWithin = 5 * time.Second
)

// want is a request that has no result on record.
type want struct {
	request *Request
	answer  answer
	// askedAt is when it was last asked for. doubtedAt is zero unless it has been doubted since.
	askedAt, doubtedAt time.Time
}

// wants is the memory that renderers and workers share.
type wants struct {
	clock clock.PassiveClock
	mutex sync.Mutex
	byKey map[string]*want
}

// ask returns the answer so far, which for a new want is the one given.
func (w *wants) ask(r *Request, initial answer) (_ answer, isNew bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	known, found := w.byKey[r.key]
	if !found {
		// A new request often replaces an old one, whose Job may be in its way.
		for _, other := range w.byKey {
			if other.request.module == r.module {
				other.askedAt = time.Time{}
			}
		}
		known = &want{request: r, answer: initial}
		w.byKey[r.key] = known
	}
	known.askedAt, known.doubtedAt = w.clock.Now(), time.Time{}
	return known.answer, !found
}

// settle notes a want's answer, if it is still wanted.
func (w *wants) settle(r *Request, a answer) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if known := w.byKey[r.key]; known != nil {
		known.answer = a
	}
}

// forget drops the wants that match.
func (w *wants) forget(matches func(*want) bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	maps.DeleteFunc(w.byKey, func(_ string, known *want) bool { return matches(known) })
}

// where returns copies of the wants that match, in a fixed order.
func (w *wants) where(matches func(*want) bool) []want {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	var found []want
	for _, known := range w.byKey {
		if matches(known) {
			found = append(found, *known)
		}
	}
	slices.SortFunc(found, func(a, b want) int { return cmp.Compare(a.request.key, b.request.key) })
	return found
}

// callRoll returns the requests that are newly in doubt, and those that it has dropped.
func (w *wants) callRoll() (doubted, dropped []*Request) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	now := w.clock.Now()
	for key, known := range w.byKey {
		switch {
		case known.doubtedAt.IsZero() && now.Sub(known.askedAt) >= doubtAfter:
			known.doubtedAt = now
			doubted = append(doubted, known.request)
		case !known.doubtedAt.IsZero() && now.Sub(known.doubtedAt) >= askWithin:
			delete(w.byKey, key)
			dropped = append(dropped, known.request)
		}
	}
	return doubted, dropped
}
