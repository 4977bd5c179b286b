package mirror

import (
	"context"
	"sync"
)

// Set runs mirrors on demand, each for as long as somebody holds it.
type Set[K comparable, T any] struct {
	source func(K) Source[T]

	mu      sync.Mutex
	running map[K]*member[T]
	held    map[string]map[K]struct{}
}

type member[T any] struct {
	*Mirror[T]
	stop    context.CancelFunc
	holders map[string]struct{}
}

// NewSet returns a set whose mirrors follow what source gives for their keys.
func NewSet[K comparable, T any](source func(K) Source[T]) *Set[K, T] {
	return &Set[K, T]{source: source, running: map[K]*member[T]{}, held: map[string]map[K]struct{}{}}
}

// Hold returns the mirror for a key. If there is none it starts one, which ends with the context at the latest.
func (s *Set[K, T]) Hold(ctx context.Context, holder string, key K) *Mirror[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.running[key]
	if m == nil {
		m = s.start(ctx, key)
	}
	if s.held[holder] == nil {
		s.held[holder] = map[K]struct{}{}
	}
	m.holders[holder], s.held[holder][key] = struct{}{}, struct{}{}
	return m.Mirror
}

func (s *Set[K, T]) start(ctx context.Context, key K) *member[T] {
	ctx, stop := context.WithCancel(ctx)
	m := &member[T]{Mirror: New(s.source(key)), stop: stop, holders: map[string]struct{}{}}
	s.running[key] = m
	go func() {
		defer stop()
		m.Run(ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.running[key] == m {
			delete(s.running, key)
		}
	}()
	return m
}

// Release lets go of the holder's mirrors, except those that keep picks. A nil keep picks none.
func (s *Set[K, T]) Release(holder string, keep func(K) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.held[holder] {
		if keep != nil && keep(key) {
			continue
		}
		delete(s.held[holder], key)
		if m := s.running[key]; m != nil {
			if delete(m.holders, holder); len(m.holders) == 0 {
				m.stop()
				delete(s.running, key)
			}
		}
	}
	if len(s.held[holder]) == 0 {
		delete(s.held, holder)
	}
}

// Holders names those who hold a key.
func (s *Set[K, T]) Holders(key K) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var holders []string
	if m := s.running[key]; m != nil {
		for holder := range m.holders {
			holders = append(holders, holder)
		}
	}
	return holders
}
