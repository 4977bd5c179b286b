package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/spoke/nodestate"
)

// UnclaimedGrace is how long a node that registered with the gate taint waits for a gate to select it. That is
// time for a new cluster's policies, or a new node's labels, to arrive; after it the node would only be stranded.
const UnclaimedGrace = 2 * time.Minute

var gateTaint = taint(spokev1.GateTaint, corev1.TaintEffectNoSchedule)

// Arrival is the moment when a gate began to apply. It is told in creation times, so the agent's clock has no say.
type Arrival struct {
	spokev1.GateStatus

	// tied holds the nodes that were created in the second of Since and came before the gate. It is nil after a
	// restart, when all of that second count as running.
	tied map[types.UID]bool
}

// arrive finds when a policy's gate arrived. A new selector arrives anew, since it may pick nodes that are running.
func arrive(policy *Policy, previous *Policies, nodes []corev1.Node) *Arrival {
	selector, known := policy.selector.String(), (*Arrival)(nil)
	if stored := policy.Object.Status.Gate; stored != nil {
		known = &Arrival{GateStatus: *stored}
	}
	if previous != nil {
		if i := slices.IndexFunc(previous.List, func(p *Policy) bool { return p.Object.UID == policy.Object.UID }); i >= 0 {
			known = previous.List[i].Arrival
		}
	}
	if known != nil && known.Selector == selector {
		return known
	}

	arrival := &Arrival{GateStatus: spokev1.GateStatus{Selector: selector, Since: policy.Object.CreationTimestamp}, tied: map[types.UID]bool{}}
	for i := range nodes {
		created := nodes[i].CreationTimestamp
		if created.After(arrival.Since.Time) {
			arrival.Since = created
			clear(arrival.tied)
		}
		if created.Equal(&arrival.Since) {
			arrival.tied[nodes[i].UID] = true
		}
	}
	return arrival
}

func (a *Arrival) precedes(node *corev1.Node) bool {
	if node.CreationTimestamp.Equal(&a.Since) {
		return a.tied != nil && !a.tied[node.UID]
	}
	return node.CreationTimestamp.After(a.Since.Time)
}

// gate sets or lifts the gate taint. It runs after the merge, because a Module may select labels that the same
// write brings.
func (p *planner) gate(selected []*Policy) {
	if p.Frozen[GatePart] {
		maps.Copy(p.after.Gates, p.before.Gates)
		return
	}
	gated := slices.DeleteFunc(slices.Clone(selected), func(policy *Policy) bool { return policy.Arrival == nil })
	if len(gated) == 0 {
		if gateTaint.on(p.Node) && (len(p.before.Gates) > 0 || p.graceOver()) {
			gateTaint.remove(p.next)
		}
		return
	}

	// Once open, the gate stays open until the next boot: nothing that changes later can close a running node.
	starting := gateTaint.on(p.Node) || slices.ContainsFunc(gated, p.starting)
	closed := false
	for _, policy := range gated {
		before := p.before.Gates[policy.Source]
		after := gateRecord{Boot: cmp.Or(p.Node.Status.NodeInfo.BootID, before.Boot)}
		if starting {
			after.ClosedAt = p.hold(policy, before.ClosedAt)
		}
		closed = closed || !after.ClosedAt.IsZero()
		p.after.Gates[policy.Source] = after
	}
	switch {
	case !closed:
		gateTaint.remove(p.next)
	case !gateTaint.on(p.next):
		gateTaint.set(p.next, "", p.Now)
	}
}

func (p *planner) graceOver() bool {
	return p.passed(p.Node.CreationTimestamp.Add(UnclaimedGrace)) && p.passed(p.Started.Add(UnclaimedGrace))
}

// starting reports whether the node has joined or rebooted, and not passed the policy's gate since.
func (p *planner) starting(policy *Policy) bool {
	before, seen := p.before.Gates[policy.Source]
	if !seen {
		return policy.Arrival.precedes(p.Node)
	}
	boot := p.Node.Status.NodeInfo.BootID
	return !before.ClosedAt.IsZero() || boot != "" && boot != before.Boot
}

// hold reports what the node waits for at one gate, and returns since when. That is zero if it may pass.
func (p *planner) hold(policy *Policy, since metav1.Time) metav1.Time {
	gate := policy.Object.Spec.Gate
	awaited := slices.Concat(p.awaitedModules(policy), awaitedConditions(p.Node, gate.Conditions), p.awaitedParts())
	if len(awaited) == 0 {
		return metav1.Time{}
	}
	if since.IsZero() {
		since = metav1.NewTime(p.Now).Rfc3339Copy()
	}
	message := "waits for " + strings.Join(awaited, " and ")
	p.verdicts.find(policy.Source, Gated, message)
	if p.passed(since.Add(gate.Timeout.Or(DefaultTimeout))) {
		p.verdicts.find(policy.Source, Stuck, message)
	}
	return since
}

func (p *planner) awaitedModules(policy *Policy) []string {
	names := policy.Object.Spec.Gate.Modules
	if len(names) == 0 {
		return nil
	}
	state, known := p.Modules(p.next)
	if !known {
		p.verdicts.judge(policy.Source, func(v *Verdict) { v.Provisional = true })
		return []string{"the module loader to start"}
	}
	var awaited []string
	for _, name := range names {
		if !slices.ContainsFunc(state.Modules, func(module nodestate.Module) bool { return module.Name == name }) {
			awaited = append(awaited, fmt.Sprintf("module %s (no Module has this name)", name))
		}
	}
	for _, module := range state.Modules {
		if module.Targeted && !module.Loaded && slices.Contains(names, module.Name) {
			awaited = append(awaited, fmt.Sprintf("module %s/%s (%s)", module.Namespace, module.Name, cmp.Or(module.Waiting, "not loaded")))
		}
	}
	slices.Sort(awaited)
	return awaited
}

func awaitedConditions(node *corev1.Node, conditions []spokev1.GateCondition) []string {
	var awaited []string
	for _, wanted := range conditions {
		if status := conditionOf(node, corev1.NodeConditionType(wanted.Type)); status != wanted.Status {
			awaited = append(awaited, fmt.Sprintf("condition %s=%s (it is %s)", wanted.Type, wanted.Status, cmp.Or(status, "absent")))
		}
	}
	return awaited
}

// awaitedParts keeps pods off a node that lacks labels or taints which it should have.
func (p *planner) awaitedParts() []string {
	if len(p.Frozen) == 0 {
		return nil
	}
	return []string{"a change that the API server refuses"}
}
