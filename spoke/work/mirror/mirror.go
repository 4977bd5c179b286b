// Package mirror keeps a reduced copy of watched objects. Unlike an informer's cache it also takes the replies
// to its user's own writes, so that a reader never sees a state older than the one it has just written.
package mirror

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// The pause before listing again doubles from the first to the last.
const (
	firstPause = 100 * time.Millisecond
	lastPause  = 5 * time.Second
)

// Source says what to mirror. Values of T are shared between readers, so nobody may change one.
type Source[T any] struct {
	cache.ListerWatcherWithContext
	// Reduce keeps what is needed of an object, which it may change.
	Reduce func(metav1.Object) *T
	// Changed hears of each change that came by the watch or by Report, with the object's last state if it is gone.
	Changed func(key types.NamespacedName, last *T)
	// Deleted, if set, hears first of each deletion that the watch saw happen, unlike one that a list implies.
	Deleted func(last *T)
	// Fatal, if set, picks the errors that end the mirror.
	Fatal func(error) bool
}

type entry[T any] struct {
	version string
	value   *T
}

// Mirror is the copy.
type Mirror[T any] struct {
	source Source[T]
	// tried is closed once the first list has succeeded or failed, and synced once any has succeeded.
	tried, synced       chan struct{}
	setTried, setSynced func()

	mu      sync.RWMutex
	entries map[types.NamespacedName]entry[T]
	// position is the version up to which the watch has reported.
	position string
	err      error
}

// New returns an empty mirror, which Run fills.
func New[T any](source Source[T]) *Mirror[T] {
	m := &Mirror[T]{source: source, tried: make(chan struct{}), synced: make(chan struct{})}
	m.setTried, m.setSynced = sync.OnceFunc(func() { close(m.tried) }), sync.OnceFunc(func() { close(m.synced) })
	return m
}

// Run follows the source until the context ends or an error is fatal. Each interruption starts afresh with a
// consistent list, since the server may come back restored to an earlier version.
func (m *Mirror[T]) Run(ctx context.Context) {
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.ResourceVersion = ""
			return m.source.ListWithContext(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			events, err := m.source.WatchWithContext(ctx, options)
			if err != nil {
				return nil, errors.New(err.Error()) // hides the cause, on which the reflector would resume
			}
			return events, nil
		},
	}
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, lastPause) {
		started := time.Now()
		err := cache.NewReflector(source, nil, store[T]{m}, 0).ListAndWatchWithContext(ctx)
		if err != nil && ctx.Err() == nil {
			if m.fail(err) {
				return
			}
			logr.FromContextOrDiscard(ctx).Info("Watch interrupted", "error", err.Error())
		}
		if time.Since(started) > lastPause {
			pause = firstPause
		}
		select {
		case <-ctx.Done():
		case <-time.After(wait.Jitter(pause, 0.2)):
		}
	}
}

func (m *Mirror[T]) fail(err error) (fatal bool) {
	m.mu.Lock()
	m.err = err
	m.mu.Unlock()
	defer m.setTried()
	return m.source.Fatal != nil && m.source.Fatal(err)
}

// Synced is closed once the mirror has been filled.
func (m *Mirror[T]) Synced() <-chan struct{} { return m.synced }

// Wait waits for the first attempt to fill the mirror, and says why it is still empty if it is.
func (m *Mirror[T]) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-m.tried:
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.entries == nil {
		return m.err
	}
	return nil
}

// Get returns an object, or nil.
func (m *Mirror[T]) Get(namespace, name string) *T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.entries[types.NamespacedName{Namespace: namespace, Name: name}].value
}

// List returns every object, in no order.
func (m *Mirror[T]) List() []*T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	values := make([]*T, 0, len(m.entries))
	for _, held := range m.entries {
		values = append(values, held.value)
	}
	return values
}

// Offer takes the server's reply to a write of an object that the watch covers, unless the watch has got there
// first. Changed will not hear of that version. It returns the reply, reduced.
func (m *Mirror[T]) Offer(object metav1.Object) *T {
	key, offered := m.reduce(object)
	m.put(key, offered)
	return offered.value
}

// Report is Offer for the reply to a read. A newer version is then somebody else's doing, so Changed hears of it.
func (m *Mirror[T]) Report(object metav1.Object) *T {
	key, read := m.reduce(object)
	if m.put(key, read) {
		m.source.Changed(key, read.value)
	}
	return read.value
}

func (m *Mirror[T]) put(key types.NamespacedName, reply entry[T]) (news bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if news = m.entries != nil && newer(reply.version, m.position) && newer(reply.version, m.entries[key].version); news {
		m.entries[key] = reply
	}
	return news
}

func (m *Mirror[T]) reduce(object any) (types.NamespacedName, entry[T]) {
	o := object.(metav1.Object)
	return types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}, entry[T]{o.GetResourceVersion(), m.source.Reduce(o)}
}

// newer counts versions that do not compare, such as an aggregated server's, as newer if they differ.
func newer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return order > 0 || err != nil && version != than
}

// store is the side of a mirror that its reflector writes to.
type store[T any] struct{ *Mirror[T] }

func (s store[T]) Add(object any) error    { return s.report(object, false) }
func (s store[T]) Update(object any) error { return s.report(object, false) }
func (s store[T]) Delete(object any) error { return s.report(object, true) }
func (store[T]) Resync() error             { return nil }

func (s store[T]) report(object any, gone bool) error {
	key, reported := s.reduce(object)
	if gone && s.source.Deleted != nil {
		s.source.Deleted(reported.value)
	}
	s.mu.Lock()
	s.position = reported.version
	held := s.entries[key].version
	news := newer(reported.version, held) || gone && reported.version == held
	if news && gone {
		delete(s.entries, key)
	} else if news {
		s.entries[key] = reported
	}
	s.mu.Unlock()
	if news {
		s.source.Changed(key, reported.value)
	}
	return nil
}

func (s store[T]) Replace(objects []any, version string) error {
	listed := make(map[types.NamespacedName]entry[T], len(objects))
	for _, object := range objects {
		key, reduced := s.reduce(object)
		listed[key] = reduced
	}
	changed := maps.Clone(listed)
	s.mu.Lock()
	for key, held := range s.entries {
		if now, found := listed[key]; !found {
			changed[key] = held
		} else if now.version == held.version {
			delete(changed, key)
		}
	}
	s.entries, s.position = listed, version
	s.mu.Unlock()
	for key, last := range changed {
		s.source.Changed(key, last.value)
	}
	s.setSynced()
	s.setTried()
	return nil
}
