package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

const controlPlaneRole = "node-role.kubernetes.io/control-plane"

var controlPlaneTaint = taint(controlPlaneRole, corev1.TaintEffectNoSchedule)

// Policy is a NodePolicy, prepared for planning.
type Policy struct {
	Object *spokev1.NodePolicy
	Source Source
	// Arrival is set for a policy with a gate.
	Arrival *Arrival

	selector labels.Selector
	wants    values
	// evicting are the NoExecute taints that need leave.
	evicting values
	// reads holds, for each label that the selector reads, the policies whose value of it the selector sees.
	reads map[string][]*Policy
}

// Evicts reports whether the policy has NoExecute taints that may not land on most nodes at once.
func (p *Policy) Evicts() bool { return len(p.evicting) > 0 }

// Policies are all the policies in force.
type Policies struct {
	// List is in order of precedence.
	List []*Policy
}

// Compile prepares the policies that are not being deleted. Their gates continue from previous, which may be
// nil; a new gate takes the nodes as already running.
func Compile(objects []spokev1.NodePolicy, previous *Policies, nodes []corev1.Node) (*Policies, error) {
	policies := &Policies{}
	for i := range objects {
		object := &objects[i]
		if object.DeletionTimestamp != nil {
			continue
		}
		policy, err := compile(object)
		if err != nil {
			return nil, err
		}
		if object.Spec.Gate != nil {
			policy.Arrival = arrive(policy, previous, nodes)
		}
		policies.List = append(policies.List, policy)
	}
	slices.SortFunc(policies.List, func(a, b *Policy) int { return OldestFirst(a.Object, b.Object) })
	policies.link()
	return policies, nil
}

// OldestFirst is the order of precedence among policies, and among registrations.
func OldestFirst(a, b metav1.Object) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
}

func compile(object *spokev1.NodePolicy) (*Policy, error) {
	spec := &object.Spec
	selector, err := spec.NodeSelector.Selector()
	if err != nil {
		// The schema admits only valid selectors, so the CRD is not the one that Muster ships.
		return nil, fmt.Errorf("NodePolicy %s: spec.nodeSelector: %w", object.Name, err)
	}
	policy := &Policy{Object: object, Source: PolicySource(object.Name), selector: selector, wants: values{}, evicting: values{}}
	if spec.ControlPlane != nil {
		policy.wants[label(controlPlaneRole)] = ""
		if !spec.ControlPlane.AllowScheduling {
			policy.wants[controlPlaneTaint] = ""
		}
	}
	policy.wants.addLabels(spec.Labels)
	policy.wants.addTaints(spec.Taints)
	for name, value := range spec.Annotations {
		policy.wants[annotation(name)] = string(value)
	}
	for _, t := range spec.Taints {
		if t.Effect == corev1.TaintEffectNoExecute && !spec.AllowMassEviction {
			policy.evicting[taintOf(t)] = string(t.Value)
		}
	}
	return policy, nil
}

// link lets selectors see the labels that policies set, except those that depend on the selector's own policy.
// What remains has no cycle, so no set of policies can flap.
func (ps *Policies) link() {
	setters := map[key][]*Policy{}
	for _, policy := range ps.List {
		for k := range policy.wants {
			setters[k] = append(setters[k], policy)
		}
	}
	dependents := map[*Policy][]*Policy{}
	for _, policy := range ps.List {
		policy.reads = map[string][]*Policy{}
		requirements, _ := policy.selector.Requirements()
		for _, requirement := range requirements {
			policy.reads[requirement.Key()] = setters[label(requirement.Key())]
			for _, setter := range policy.reads[requirement.Key()] {
				dependents[setter] = append(dependents[setter], policy)
			}
		}
	}
	for _, policy := range ps.List {
		downstream := map[*Policy]bool{}
		reach(policy, dependents, downstream)
		for name, setters := range policy.reads {
			if slices.ContainsFunc(setters, func(setter *Policy) bool { return downstream[setter] }) {
				policy.reads[name] = nil
			}
		}
	}
}

func reach(from *Policy, edges map[*Policy][]*Policy, reached map[*Policy]bool) {
	if reached[from] {
		return
	}
	reached[from] = true
	for _, to := range edges[from] {
		reach(to, edges, reached)
	}
}

// selectPolicies returns the policies that select the node as it will be, given the claims of the other sources.
func (p *planner) selectPolicies(others []claim) []*Policy {
	decided := make(map[*Policy]bool, len(p.Policies.List))
	var selects func(*Policy) bool
	selects = func(policy *Policy) bool {
		if matches, found := decided[policy]; found {
			return matches
		}
		seen := labels.Set{}
		for name, setters := range policy.reads {
			claims := slices.Clip(others)
			for _, setter := range setters {
				if selects(setter) {
					claims = append(claims, p.claimFor(setter.Source, setter.wants))
				}
			}
			if value, _, found := p.resolve(label(name), claims); found {
				seen[name] = value
			}
		}
		decided[policy] = policy.selector.Matches(seen)
		return decided[policy]
	}
	return slices.DeleteFunc(slices.Clone(p.Policies.List), func(policy *Policy) bool { return !selects(policy) })
}

func (p *planner) claimPolicy(policy *Policy) claim {
	p.verdicts.judge(policy.Source, func(v *Verdict) { v.Selected = true })
	var missing []key
	for k, value := range policy.evicting {
		if !k.has(p.Node, value) {
			missing = append(missing, k)
		}
	}
	if policy.Evicts() {
		p.evicts[policy.Source] = len(missing) > 0
	}
	if !p.Withheld[policy.Source] {
		return p.claimFor(policy.Source, policy.wants)
	}
	if len(missing) > 0 {
		p.verdicts.find(policy.Source, Withheld, slices.MinFunc(missing, compareKeys).String()+" is withheld")
	}
	// The taints of the last good revision stay, since the withheld ones may be meant to replace them.
	harmless := maps.Clone(policy.wants)
	for k := range policy.evicting {
		delete(harmless, k)
	}
	return p.claimFor(policy.Source, p.keeping(policy.Source, harmless, func(k key) bool {
		_, wanted := harmless[k]
		return k.field == fieldTaint && !wanted
	}))
}

// checkScheduling reports a control-plane taint that a policy should lift, and that is not its to remove.
func (p *planner) checkScheduling(selected []*Policy) {
	for _, policy := range selected {
		if role := policy.Object.Spec.ControlPlane; role != nil && role.AllowScheduling && controlPlaneTaint.on(p.next) {
			p.verdicts.find(policy.Source, Conflict, fmt.Sprintf("allowScheduling cannot lift %s, which something else set", controlPlaneTaint))
		}
	}
}
