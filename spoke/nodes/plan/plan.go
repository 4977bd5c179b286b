// Package plan decides, without any I/O, all that Muster wants on one node.
package plan

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"muster.dev/muster/spoke/nodestate"
)

// DefaultTimeout is the timeout of a gate or a registration that sets none.
const DefaultTimeout = 15 * time.Minute

// Input is all that bears on one node. Plan changes none of it.
type Input struct {
	Node     *corev1.Node
	Policies *Policies
	// Registrations are those whose provider ID or node name the node has, oldest first.
	Registrations []Candidate
	// Modules is the module loader's OnNode.
	Modules func(*corev1.Node) (nodestate.Node, bool)
	// Withheld policies may not add their NoExecute taints.
	Withheld map[Source]bool
	// Frozen parts stay as they are.
	Frozen map[Part]bool
	// Started is when the agent began to act.
	Started, Now time.Time
}

// Result is the plan for one node.
type Result struct {
	// Node is the node as it should be. Only its labels, annotations and taints differ from the input's.
	Node *corev1.Node
	// Verdicts has an entry for each policy and registration that selects the node or has something on it.
	Verdicts Verdicts
	// Evicts has an entry for each selecting policy whose NoExecute taints need leave. It is true if the node
	// does not have them yet.
	Evicts map[Source]bool
	// Recheck is when the passing of time alone changes the result. It is zero if it never does.
	Recheck time.Time

	before, after record
}

// Plan merges all sources into the node. Planning its result again changes nothing.
func Plan(in Input) Result {
	p := run(in, false)
	if p.mayInitialize() {
		// The initialized label depends on the gate, and selectors may depend on the label.
		in.Node = p.next
		first := p
		p = run(in, true)
		p.before, p.evicts = first.before, first.evicts
	}
	return Result{Node: p.next, Verdicts: p.verdicts, Evicts: p.evicts, Recheck: p.recheck, before: p.before, after: p.after}
}

// Sources lists all that want something of the node, or have left something on it.
func (r *Result) Sources() []Source {
	sources := slices.AppendSeq(r.Behind(GatePart), maps.Keys(r.Verdicts))
	sources = slices.AppendSeq(sources, maps.Keys(r.before.Owners))
	sources = slices.AppendSeq(sources, maps.Keys(r.after.Owners))
	slices.Sort(sources)
	return slices.Compact(sources)
}

// Blame adds a finding to the verdicts on some sources.
func (r *Result) Blame(sources []Source, finding Finding, message string) {
	for _, source := range sources {
		r.Verdicts.find(source, finding, message)
	}
}

// Parts lists the parts of the plan in the order in which to try them: labels, then taints, then the gate.
func (r *Result) Parts() []Part {
	var parts []Part
	for _, taints := range []bool{false, true} {
		for _, source := range r.Sources() {
			parts = append(parts, Part{Source: source, Taints: taints})
		}
	}
	return append(parts, GatePart)
}

// Behind lists the sources that want a part changed.
func (r *Result) Behind(part Part) []Source {
	if part != GatePart {
		return []Source{part.Source}
	}
	return slices.AppendSeq(slices.Collect(maps.Keys(r.before.Gates)), maps.Keys(r.after.Gates))
}

// planner is one pass over one node.
type planner struct {
	Input

	next          *corev1.Node
	before, after record
	verdicts      Verdicts
	evicts        map[Source]bool
	recheck       time.Time
	// registering is the registration that the node is bound to.
	registering *Candidate
}

func run(in Input, initialize bool) *planner {
	next := *in.Node
	next.Labels, next.Annotations, next.Spec.Taints = maps.Clone(next.Labels), maps.Clone(next.Annotations), slices.Clone(next.Spec.Taints)
	p := &planner{Input: in, next: &next, verdicts: Verdicts{}, evicts: map[Source]bool{}}
	p.after = record{Owners: map[Source][]key{}, Gates: map[Source]gateRecord{}}

	var unreadable error
	p.before, unreadable = readRecord(in.Node)
	claims := append(p.claimRegistration(initialize), p.claimModules())
	selected := p.selectPolicies(claims)
	for _, policy := range selected {
		claims = append(claims, p.claimPolicy(policy))
	}
	if unreadable != nil {
		// Without the record there is no telling what is Muster's.
		for source := range p.verdicts {
			p.verdicts.find(source, Conflict, unreadable.Error())
		}
		p.registering = nil
		return p
	}

	p.merge(append(claims, p.claimLeftovers(claims)...))
	p.checkScheduling(selected)
	p.gate(selected)
	p.register()
	p.after.writeTo(p.next)
	return p
}

func (p *planner) claimModules() claim {
	state, known := p.Modules(p.Node)
	if !known {
		return claim{source: ModuleLoader, wants: p.keeping(ModuleLoader, nil, everything)}
	}
	wants := values{}
	for name, value := range state.Labels {
		wants[label(name)] = value
	}
	for _, t := range state.Taints {
		wants[taint(t.Key, t.Effect)] = t.Value
	}
	return p.claimFor(ModuleLoader, wants)
}

// claimLeftovers claims what sources that are gone still hold, as far as it is frozen.
func (p *planner) claimLeftovers(claims []claim) []claim {
	var leftovers []claim
	for source := range p.before.Owners {
		if !slices.ContainsFunc(claims, func(c claim) bool { return c.source == source }) {
			leftovers = append(leftovers, p.claimFor(source, nil))
		}
	}
	return leftovers
}

// passed reports whether a deadline has come, and otherwise asks for another look when it does.
func (p *planner) passed(deadline time.Time) bool {
	if !p.Now.Before(deadline) {
		return true
	}
	if p.recheck.IsZero() || deadline.Before(p.recheck) {
		p.recheck = deadline
	}
	return false
}

// Ready reports whether the node's Ready condition is True.
func Ready(node *corev1.Node) bool {
	return conditionOf(node, corev1.NodeReady) == corev1.ConditionTrue
}

func conditionOf(node *corev1.Node, name corev1.NodeConditionType) corev1.ConditionStatus {
	for _, condition := range node.Status.Conditions {
		if condition.Type == name {
			return condition.Status
		}
	}
	return ""
}
