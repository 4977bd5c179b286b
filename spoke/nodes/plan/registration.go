package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

// Karpenter's names, and those of its IBM provider.
var (
	registeredLabel   = label("karpenter.sh/registered")
	initializedLabel  = label("karpenter.sh/initialized")
	skipTaintsLabel   = label("karpenter.sh/do-not-sync-taints")
	nodePoolLabel     = label("karpenter.sh/nodepool")
	nodeClassLabel    = label("karpenter-ibm.sh/ibmnodeclass")
	provisionerLabel  = label("provisioner")
	unregisteredTaint = taint("karpenter.sh/unregistered", corev1.TaintEffectNoExecute)
)

// The reasons of a Progress.
const (
	ReasonRegistering   = "Registering"
	ReasonNodeNotReady  = "NodeNotReady"
	ReasonStartupTaints = "StartupTaintsExist"
	ReasonInitialized   = "Initialized"

	// These keep a node from registering until someone acts.
	ReasonMultipleNodes      = "MultipleNodesFound"
	ReasonProviderIDMismatch = "ProviderIDMismatch"
	ReasonOwnedByKarpenter   = "OwnedByKarpenter"
	ReasonAlreadyRegistered  = "NodeAlreadyRegistered"
)

// Candidate is a registration, and the names of all the nodes that it matches.
type Candidate struct {
	*spokev1.NodeRegistration

	Matches []string
}

func (c *Candidate) source() Source { return RegistrationSource(c.Name) }

// copies is what the registration copies to a node, apart from startup taints.
func (c *Candidate) copies() values {
	copies := values{}
	copies.addLabels(c.Spec.Labels)
	copies.addTaints(c.Spec.Taints)
	for k, value := range map[key]spokev1.LabelValue{
		nodePoolLabel: c.Spec.NodePool, nodeClassLabel: c.Spec.NodeClass, provisionerLabel: c.Spec.Provisioner,
	} {
		if value != "" {
			copies[k] = string(value)
		}
	}
	return copies
}

func (v values) hash() string {
	text, _ := json.Marshal(v) // cannot fail: only strings
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}

func ownedByKarpenter(node *corev1.Node) bool {
	return slices.Contains(node.Finalizers, "karpenter.sh/termination") ||
		slices.ContainsFunc(node.OwnerReferences, func(owner metav1.OwnerReference) bool {
			return owner.Kind == "NodeClaim" && strings.HasPrefix(owner.APIVersion, "karpenter.sh/")
		})
}

// claimRegistration binds the node to at most one registration, and tells the others why not.
func (p *planner) claimRegistration(initialize bool) []claim {
	bound := p.before.Registration
	if ownedByKarpenter(p.Node) {
		// The labels have Karpenter's names, and it relies on them now.
		delete(p.before.Owners, RegistrationSource(bound.Name))
	}
	var claims []claim
	for _, c := range p.boundFirst() {
		if c.DeletionTimestamp != nil {
			p.progress(c, "", "")
			if c.Name == bound.Name {
				p.wantsOf(c) // lets go of what others have made their own
			}
			continue
		}
		reason, message := p.obstacle(c)
		p.progress(c, reason, message)
		switch {
		case reason == ReasonRegistering:
			p.registering, p.after.Registration.Name = c, c.Name
			claims = append(claims, p.claimFor(c.source(), p.withStage(c, p.wantsOf(c), initialize)))
		case reason == ReasonMultipleNodes && c.Name == bound.Name:
			// A namesake that appears later takes nothing away from the node that registered.
			p.after.Registration = bound
			claims = append(claims, claim{source: c.source(), wants: p.keeping(c.source(), nil, everything)})
		}
	}
	return claims
}

func (p *planner) boundFirst() []*Candidate {
	var ordered []*Candidate
	for i := range p.Registrations {
		c, at := &p.Registrations[i], len(ordered)
		if c.Name == p.before.Registration.Name {
			at = 0
		}
		ordered = slices.Insert(ordered, at, c)
	}
	return ordered
}

// obstacle says what keeps a candidate from the node, and ReasonRegistering if nothing does.
func (p *planner) obstacle(c *Candidate) (reason, message string) {
	switch id := p.Node.Spec.ProviderID; {
	case ownedByKarpenter(p.Node):
		return ReasonOwnedByKarpenter, fmt.Sprintf("node %s belongs to Karpenter, and is left to it", p.Node.Name)
	case len(c.Matches) > 1:
		return ReasonMultipleNodes, fmt.Sprintf("%d nodes have provider ID %s: %s", len(c.Matches), id, strings.Join(c.Matches, ", "))
	case id != "" && c.Spec.ProviderID != "" && id != c.Spec.ProviderID:
		return ReasonProviderIDMismatch, fmt.Sprintf("node %s has provider ID %s, not %s", p.Node.Name, id, c.Spec.ProviderID)
	case p.after.Registration.Name != "":
		return ReasonAlreadyRegistered, fmt.Sprintf("node %s is registered by %s", p.Node.Name, RegistrationSource(p.after.Registration.Name))
	}
	return ReasonRegistering, "registering node " + p.Node.Name
}

// recordOf is what the node's record says of a candidate.
func (p *planner) recordOf(c *Candidate) registrationRecord {
	if p.before.Registration.Name == c.Name {
		return p.before.Registration
	}
	return registrationRecord{Name: c.Name}
}

// wantsOf is what is still to be copied, and what was copied and is still as it was. Whatever someone has changed
// or removed since is theirs.
func (p *planner) wantsOf(c *Candidate) values {
	source, before, wants := c.source(), p.recordOf(c), c.copies()
	copied := before.Copied == wants.hash()
	done := func(k key) {
		if !p.before.holds(source, k) || !k.has(p.Node, wants[k]) {
			delete(wants, k)
			p.before.release(source, k)
		}
	}
	if copied {
		for k := range wants {
			done(k)
		}
	}
	wants.addTaints(c.Spec.StartupTaints)
	for _, t := range c.Spec.StartupTaints {
		// Nobody would remove a startup taint that came back. One that the kubelet brought will do as it is.
		if k := taintOf(t); before.Registered || k.on(p.Node) {
			done(k)
		}
	}
	if skipTaintsLabel.has(p.Node, "true") {
		maps.DeleteFunc(wants, func(k key, _ string) bool { return k.field == fieldTaint && !p.before.holds(source, k) })
	}
	return wants
}

func (p *planner) whole(c *Candidate) bool {
	return !p.Frozen[Part{Source: c.source()}] && !p.Frozen[Part{Source: c.source(), Taints: true}]
}

// withStage advances the registration's record, and adds the labels that announce it.
func (p *planner) withStage(c *Candidate, wants values, initialize bool) values {
	after := p.recordOf(c)
	after.Registered = after.Registered || p.whole(c)
	after.Initialized = after.Initialized || initialize
	if after.Registered {
		wants[registeredLabel] = "true"
	}
	if after.Initialized {
		wants[initializedLabel] = "true"
	}
	p.after.Registration = after
	return wants
}

// register finishes the registration's step, now that the merge and the gate have had their say.
func (p *planner) register() {
	c, after := p.registering, &p.after.Registration
	if c == nil || !after.Registered {
		return
	}
	if p.whole(c) {
		unregisteredTaint.remove(p.next)
		if p.verdicts[c.source()].Findings[Conflict] == "" {
			after.Copied = c.copies().hash()
		}
	}
	switch taints := p.startupTaints(c); {
	case after.Initialized:
		p.progress(c, ReasonInitialized, fmt.Sprintf("node %s is initialized", p.Node.Name))
	case !Ready(p.Node):
		p.progress(c, ReasonNodeNotReady, fmt.Sprintf("node %s is not Ready", p.Node.Name))
	case len(taints) > 0:
		p.progress(c, ReasonStartupTaints, fmt.Sprintf("node %s still has %s", p.Node.Name, strings.Join(taints, ", ")))
	}
	p.verdicts.judge(c.source(), func(v *Verdict) { v.Registration.Registered = true })
}

// startupTaints names the startup taints that the node will have. The gate's is one.
func (p *planner) startupTaints(c *Candidate) []string {
	var present []string
	for _, t := range c.Spec.StartupTaints {
		if k := taintOf(t); k.on(p.next) {
			present = append(present, k.String())
		}
	}
	if gateTaint.on(p.next) {
		present = append(present, gateTaint.String())
	}
	return present
}

func (p *planner) mayInitialize() bool {
	c := p.registering
	return c != nil && p.whole(c) && !p.Frozen[GatePart] && !p.after.Registration.Initialized && Ready(p.Node) && len(p.startupTaints(c)) == 0
}

func (p *planner) progress(c *Candidate, reason, message string) {
	p.verdicts.judge(c.source(), func(v *Verdict) {
		v.Selected = c.DeletionTimestamp == nil
		v.Registration = Progress{UID: c.UID, Generation: c.Generation, Reason: reason, Message: message}
	})
}
