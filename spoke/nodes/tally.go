package nodes

import (
	"fmt"
	"slices"
	"strings"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/spoke/nodes/plan"
)

// namedNodes is how many nodes a message names for one finding.
const namedNodes = 5

var findingReasons = [plan.NumFindings]string{
	plan.Refused: "WriteRefused", plan.Withheld: "MassEvictionRefused", plan.Conflict: "Conflict",
	plan.Stuck: "GateTimeout", plan.Retrying: "WriteFailed", plan.Gated: "GateClosed",
}

// tally is the verdicts on one source, and their sums.
type tally struct {
	// verdicts are interned: nearly every node has the same one.
	verdicts map[string]unique.Handle[plan.Verdict]
	found    [plan.NumFindings]map[string]bool
	counts   counts
}

type counts struct {
	targeted, ready, failed, provisional int32
}

func newTally() *tally {
	t := &tally{verdicts: map[string]unique.Handle[plan.Verdict]{}}
	for finding := range t.found {
		t.found[finding] = map[string]bool{}
	}
	return t
}

// set reports whether the verdict is news.
func (t *tally) set(node string, verdict unique.Handle[plan.Verdict]) bool {
	if t.verdicts[node] == verdict {
		return false
	}
	t.remove(node)
	t.verdicts[node] = verdict
	t.add(node, verdict.Value(), 1)
	return true
}

func (t *tally) remove(node string) {
	if verdict, found := t.verdicts[node]; found {
		t.add(node, verdict.Value(), -1)
		delete(t.verdicts, node)
	}
}

func (t *tally) add(node string, verdict plan.Verdict, sign int32) {
	count := func(sum *int32, applies bool) {
		if applies {
			*sum += sign
		}
	}
	findings := verdict.Findings
	count(&t.counts.targeted, verdict.Selected)
	count(&t.counts.ready, verdict.Selected && findings == [plan.NumFindings]string{})
	count(&t.counts.failed, findings[plan.Refused] != "" || findings[plan.Withheld] != "" || findings[plan.Retrying] != "")
	count(&t.counts.provisional, verdict.Provisional)
	for finding, message := range findings {
		mark(t.found[finding], node, message != "" && sign > 0)
	}
}

// summary is a tally at one moment. Its size does not depend on the cluster's.
type summary struct {
	counts

	// nodes counts the nodes that have a verdict.
	nodes    int
	findings [plan.NumFindings]sample
}

// sample is the first few of the nodes that have one finding.
type sample struct {
	count           int
	nodes, messages []string
}

func (t *tally) summary() summary {
	if t == nil {
		return summary{}
	}
	s := summary{counts: t.counts, nodes: len(t.verdicts)}
	for finding, nodes := range t.found {
		first := sample{count: len(nodes)}
		for node := range nodes {
			if at, _ := slices.BinarySearch(first.nodes, node); at < namedNodes {
				first.nodes = slices.Insert(first.nodes, at, node)[:min(len(first.nodes)+1, namedNodes)]
			}
		}
		for _, node := range first.nodes {
			first.messages = append(first.messages, t.verdicts[node].Value().Findings[finding])
		}
		s.findings[finding] = first
	}
	return s
}

func (s *summary) totals() map[string]int32 {
	count := func(finding plan.Finding) int32 { return int32(s.findings[finding].count) }
	return map[string]int32{
		spokev1.NodesTargeted: s.targeted, spokev1.NodesReady: s.ready, spokev1.NodesFailed: s.failed,
		spokev1.NodesGated: count(plan.Gated), spokev1.NodesStuck: count(plan.Stuck), spokev1.NodesConflicted: count(plan.Conflict),
	}
}

// trouble is the Ready condition that the findings call for, if there are any. The worst gives the reason, and the
// message tells of every failure.
func (s *summary) trouble() (ready metav1.Condition, found bool) {
	var messages []string
	for finding := range plan.NumFindings {
		failure := finding <= plan.Stuck
		if s.findings[finding].count == 0 || found && !failure {
			continue
		}
		if !found {
			ready, found = metav1.Condition{Status: metav1.ConditionUnknown, Reason: findingReasons[finding]}, true
		}
		if failure {
			ready.Status = metav1.ConditionFalse
		}
		messages = append(messages, s.findings[finding].String())
	}
	ready.Message = strings.Join(messages, "; ")
	return ready, found
}

// String names the nodes, with neighbours that share a message in front of it.
func (s sample) String() string {
	var text strings.Builder
	for i, node := range s.nodes {
		text.WriteString(node)
		switch last := i == len(s.nodes)-1; {
		case last:
			text.WriteString(": " + s.messages[i])
		case s.messages[i] == s.messages[i+1]:
			text.WriteString(", ")
		default:
			text.WriteString(": " + s.messages[i] + "; ")
		}
	}
	if more := s.count - len(s.nodes); more > 0 {
		fmt.Fprintf(&text, " (and %d more)", more)
	}
	return text.String()
}
