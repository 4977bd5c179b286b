package nodes

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/nodes/plan"
)

// evictionWindow is how close together taints must land to count as landing at once. Labelling every node with
// one command reaches the agent as one event after another.
const evictionWindow = 10 * time.Minute

// evictionGuard keeps a policy's NoExecute taints from landing on more than half of the running nodes at once.
type evictionGuard struct {
	// policies is fixed, and the lock covers what its entries hold.
	policies map[plan.Source]*exposure

	mu      sync.Mutex
	running map[string]bool
}

// exposure is how far one policy's NoExecute taints reach.
type exposure struct {
	uid types.UID
	// selected holds the running nodes that the policy selects, and pending those among them that lack its taints.
	selected, pending map[string]bool
	// landed is when running nodes got the taints, oldest first.
	landed []time.Time
	// withheld lasts until the policy selects fewer nodes, so that waiting out the window evicts nothing.
	withheld bool
}

// next returns an empty guard for new policies, which remembers what this one has withheld and seen land.
func (g *evictionGuard) next(policies *plan.Policies) *evictionGuard {
	g.mu.Lock()
	defer g.mu.Unlock()
	next := &evictionGuard{policies: map[plan.Source]*exposure{}, running: map[string]bool{}}
	for _, policy := range policies.List {
		if !policy.Evicts() {
			continue
		}
		e := &exposure{uid: policy.Object.UID, selected: map[string]bool{}, pending: map[string]bool{}}
		if before := g.policies[policy.Source]; before != nil && before.uid == e.uid {
			e.landed, e.withheld = slices.Clone(before.landed), before.withheld
		} else if ready := meta.FindStatusCondition(policy.Object.Status.Conditions, wire.ConditionReady); ready != nil {
			e.withheld = ready.Reason == findingReasons[plan.Withheld] // the status outlasts a restart
		}
		next.policies[policy.Source] = e
	}
	return next
}

func (g *evictionGuard) idle() bool { return len(g.policies) == 0 }

// observe takes in one node. It returns the policies whose taints are withheld, and whether that has changed.
func (g *evictionGuard) observe(node string, running bool, evicts map[plan.Source]bool, now time.Time) (withheld map[plan.Source]bool, changed bool) {
	if g.idle() {
		return nil, false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	before := g.withheld()
	g.count(node, running, evicts, now)
	g.decide(now)
	withheld = g.withheld()
	return withheld, !maps.Equal(before, withheld)
}

func (g *evictionGuard) count(node string, running bool, evicts map[plan.Source]bool, now time.Time) {
	mark(g.running, node, running)
	for source, e := range g.policies {
		lacks, selected := evicts[source]
		if e.pending[node] && selected && !lacks {
			e.landed = append(e.landed, now)
		}
		mark(e.selected, node, running && selected)
		mark(e.pending, node, running && lacks)
	}
}

func (g *evictionGuard) decide(now time.Time) {
	most := func(nodes int) bool { return 2*nodes > len(g.running) }
	for _, e := range g.policies {
		for len(e.landed) > 0 && now.Sub(e.landed[0]) > evictionWindow {
			e.landed = e.landed[1:]
		}
		e.withheld = len(e.pending) > 0 && most(len(e.selected)) && (e.withheld || most(len(e.pending)+len(e.landed)))
	}
}

func (g *evictionGuard) withheld() map[plan.Source]bool {
	withheld := map[plan.Source]bool{}
	for source, e := range g.policies {
		mark(withheld, source, e.withheld)
	}
	return withheld
}

// explain says why a policy's taints are withheld.
func (g *evictionGuard) explain(source plan.Source) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	e := g.policies[source]
	if e == nil {
		return ""
	}
	return fmt.Sprintf("a NoExecute taint would evict the pods of %d of %d running nodes; set spec.allowMassEviction if that is meant",
		len(e.selected), len(g.running))
}

func mark[K comparable](set map[K]bool, member K, in bool) {
	if in {
		set[member] = true
	} else {
		delete(set, member)
	}
}
