package work

import (
	"slices"
	"sync"

	"muster.dev/muster/spoke/work/fields"
	"muster.dev/muster/spoke/work/target"
)

// claims knows which works want each object, and lets one at a time act on it.
type claims struct {
	mu sync.RWMutex
	// The slices are replaced and never changed, so readers need no copy.
	byObject map[target.ID][]*intent
	byWork   map[string][]*intent
	busy     map[target.ID]chan struct{}
}

// set replaces a work's claims, and names the other works that claim any of the old or the new objects.
func (c *claims) set(work string, intents []*intent) (affected []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byObject == nil {
		c.byObject, c.byWork = map[target.ID][]*intent{}, map[string][]*intent{}
	}
	for _, in := range slices.Concat(c.byWork[work], intents) {
		others := slices.DeleteFunc(slices.Clone(c.byObject[in.ref.ID]), func(other *intent) bool { return other.work == work })
		for _, other := range others {
			affected = append(affected, other.work)
		}
		if c.byObject[in.ref.ID] = others; len(others) == 0 {
			delete(c.byObject, in.ref.ID)
		}
	}
	for _, in := range intents {
		c.byObject[in.ref.ID] = append(slices.Clip(c.byObject[in.ref.ID]), in)
	}
	if c.byWork[work] = intents; len(intents) == 0 {
		delete(c.byWork, work)
	}
	return affected
}

func (c *claims) on(id target.ID) []*intent {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.byObject[id]
}

// worksWith names the works that claim some object that matches.
func (c *claims) worksWith(matches func(target.ID) bool) (works []string) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for work, intents := range c.byWork {
		if slices.ContainsFunc(intents, func(in *intent) bool { return matches(in.ref.ID) }) {
			works = append(works, work)
		}
	}
	return works
}

// lock waits until nobody else acts on an object.
func (c *claims) lock(id target.ID) (unlock func()) {
	for {
		c.mu.Lock()
		done, taken := c.busy[id]
		if !taken {
			if done = make(chan struct{}); c.busy == nil {
				c.busy = map[target.ID]chan struct{}{}
			}
			c.busy[id] = done
		}
		c.mu.Unlock()
		if !taken {
			return func() {
				c.mu.Lock()
				defer c.mu.Unlock()
				delete(c.busy, id)
				close(done)
			}
		}
		<-done
	}
}

// rival returns a claim that wants other content for the object, and takes precedence: the content that is in
// place stays, and otherwise the older work wins.
func (c *claims) rival(in *intent, live *object) *intent {
	inPlace := func(claim *intent) bool { return live.appliedBy(claim.manager()).hash == claim.hash }
	var rival *intent
	for _, other := range c.on(in.ref.ID) {
		if other.work == in.work || other.mode != apply || agree(in, other) {
			continue
		}
		wins := inPlace(other)
		if wins == inPlace(in) {
			wins = other.created < in.created || other.created == in.created && other.work < in.work
		}
		if wins && (rival == nil || other.work < rival.work) {
			rival = other
		}
	}
	return rival
}

// agree lets works with different field managers each apply a part of one object.
func agree(a, b *intent) bool {
	if a.hash == b.hash || a.manager() == b.manager() {
		return a.hash == b.hash
	}
	first, _ := a.Object() // both were decoded to be hashed
	second, _ := b.Object()
	return a.DataFrom == b.DataFrom && fields.Agree(first, second)
}
