package nodes

import (
	"maps"
	"slices"
	"sync"
	"unique"

	"muster.dev/muster/spoke/nodes/plan"
)

// ledger keeps the latest verdicts on every node, summed up by source as they come in. It wakes the reporter of
// a source whose sums change.
type ledger struct {
	policies, registrations *trigger

	mu sync.Mutex
	// unvisited holds the nodes that have no verdicts from the current sweep yet.
	sweep     *sweep
	unvisited map[string]bool
	// complete is set once any sweep has visited every node.
	complete bool
	sources  map[string][]plan.Source
	tallies  map[plan.Source]*tally
}

func newLedger(policies, registrations *trigger) *ledger {
	return &ledger{policies: policies, registrations: registrations, sources: map[string][]plan.Source{}, tallies: map[plan.Source]*tally{}}
}

// begin starts a sweep. Policies are not reported on until it has visited these nodes.
func (l *ledger) begin(s *sweep, nodes map[string]bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sweep, l.unvisited = s, nodes
	l.finishIfVisited()
}

func (l *ledger) finishIfVisited() {
	if len(l.unvisited) > 0 {
		return
	}
	l.complete = true
	for name := range l.sweep.versions {
		l.policies.now(name)
	}
}

// enter replaces the verdicts on a node with those that a sweep's policies gave.
func (l *ledger) enter(s *sweep, node string, verdicts plan.Verdicts) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, source := range l.sources[node] {
		if _, stays := verdicts[source]; !stays {
			if l.tallies[source].remove(node); len(l.tallies[source].verdicts) == 0 {
				delete(l.tallies, source)
			}
			l.wake(source)
		}
	}
	for source, verdict := range verdicts {
		if l.tallies[source] == nil {
			l.tallies[source] = newTally()
		}
		if l.tallies[source].set(node, unique.Make(verdict)) {
			l.wake(source)
		}
	}
	if l.sources[node] = slices.Collect(maps.Keys(verdicts)); len(verdicts) == 0 {
		delete(l.sources, node)
	}
	if s == l.sweep && l.unvisited[node] {
		delete(l.unvisited, node)
		l.finishIfVisited()
	}
}

func (l *ledger) wake(source plan.Source) {
	if name, is := source.Policy(); is && len(l.unvisited) == 0 {
		l.policies.after(name, statusDelay)
	}
	if name, is := source.Registration(); is {
		l.registrations.now(name)
	}
}

// policy sums up a version of a policy, if a sweep with that version has visited every node.
func (l *ledger) policy(name string, v version) (*sweep, summary, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sweep == nil || l.sweep.versions[name] != v || len(l.unvisited) > 0 {
		return nil, summary{}, false
	}
	return l.sweep, l.tallies[plan.PolicySource(name)].summary(), true
}

// registration sums up a registration, and gives its verdicts by node. Until complete, some node that was never
// visited may hold something of it.
func (l *ledger) registration(name string) (s summary, verdicts map[string]plan.Verdict, complete bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.tallies[plan.RegistrationSource(name)]
	verdicts = map[string]plan.Verdict{}
	if t != nil {
		for node, verdict := range t.verdicts {
			verdicts[node] = verdict.Value()
		}
	}
	return t.summary(), verdicts, l.complete
}
