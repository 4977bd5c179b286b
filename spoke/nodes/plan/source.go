package plan

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// Source is something that wants keys on nodes. Records store it.
type Source string

const (
	// ModuleLoader is the source of the labels and taints that kernel modules need.
	ModuleLoader Source = "modules"

	policyPrefix       = "NodePolicy/"
	registrationPrefix = "NodeRegistration/"
)

// PolicySource is the source that is the named NodePolicy.
func PolicySource(name string) Source { return Source(policyPrefix + name) }

// RegistrationSource is the source that is the named NodeRegistration.
func RegistrationSource(name string) Source { return Source(registrationPrefix + name) }

// Policy returns the name of the NodePolicy that the source is.
func (s Source) Policy() (string, bool) { return strings.CutPrefix(string(s), policyPrefix) }

// Registration returns the name of the NodeRegistration that the source is.
func (s Source) Registration() (string, bool) {
	return strings.CutPrefix(string(s), registrationPrefix)
}

// Part is the smallest piece of a plan that can be written without the rest: one source's taints, or its labels
// and annotations.
type Part struct {
	Source Source
	Taints bool
}

// GatePart is the gate's taint, which all gates share.
var GatePart = Part{Source: "gate", Taints: true}

func (p Part) covers(k key) bool { return p.Taints == (k.field == fieldTaint) }

// Finding is a way in which a source is not in effect on a node.
type Finding int

// The findings, worst first. Plan makes all but Refused and Retrying, which are about writing its result.
const (
	// Withheld means that the policy's taints would evict too much.
	Withheld Finding = iota
	// Refused means that the API server will not take the change.
	Refused
	// Conflict means that someone else has the say over a key.
	Conflict
	// Stuck means that the node has been Gated for longer than the timeout.
	Stuck
	// Retrying means that the write failed for a reason that should pass.
	Retrying
	// Gated means that the node waits at the policy's gate.
	Gated
	// NumFindings is the number of findings.
	NumFindings
)

// Verdict is how one source stands on one node, once the plan is written.
type Verdict struct {
	// Selected is false for a source that has only left something behind.
	Selected bool
	// Findings holds a message for each finding that applies.
	Findings [NumFindings]string
	// Provisional is set while a gate waits for the module loader to read its records.
	Provisional bool
	// Registration is set for a NodeRegistration that matches the node.
	Registration Progress
}

// Verdicts are the verdicts on one node.
type Verdicts map[Source]Verdict

func (vs Verdicts) judge(source Source, change func(*Verdict)) {
	if source == ModuleLoader {
		return // it reads the node, and reports for itself
	}
	verdict := vs[source]
	change(&verdict)
	vs[source] = verdict
}

// find keeps the first message of each finding.
func (vs Verdicts) find(source Source, finding Finding, message string) {
	vs.judge(source, func(v *Verdict) { v.Findings[finding] = cmp.Or(v.Findings[finding], message) })
}

// Progress is how far a node has got with one version of a registration.
type Progress struct {
	UID        types.UID
	Generation int64
	Registered bool
	// Reason is Initialized, or names what comes next. It is empty for a registration that is being deleted.
	Reason, Message string
}
