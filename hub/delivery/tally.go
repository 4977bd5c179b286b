package delivery

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
)

// tally is the running sum of an object's verdicts. The zero tally is ready to use.
type tally struct {
	hubv1.Counts
	nodes map[string]int32
	// groups holds the clusters that there is something to say about.
	groups map[cause]sets.Set[string]
}

type cause struct {
	state  hubv1.State
	reason string
}

func (t *tally) replace(cluster string, before, after Verdict) {
	if before.equal(after) {
		return
	}
	if t.groups == nil {
		t.nodes, t.groups = map[string]int32{}, map[cause]sets.Set[string]{}
	}
	t.add(cluster, before, -1)
	t.add(cluster, after, +1)
}

func (t *tally) add(cluster string, v Verdict, sign int32) {
	counter := byState(&t.Counts)[v.State]
	if counter == nil {
		return
	}
	*counter += sign
	if v.State != hubv1.StateRemoving {
		t.NumberDesired += sign
	}
	if v.Applied {
		t.NumberApplied += sign
	}
	if v.Reason == ReasonUnverified {
		t.NumberUnverified += sign
	}
	for key, count := range v.Nodes {
		t.nodes[key] += sign * count
	}
	if v.Noteworthy() {
		setMember(t.groups, cause{v.State, v.Reason}, cluster, sign > 0)
	}
}

func (t *tally) awaitingGuard() int {
	return t.groups[cause{hubv1.StateRemoving, reasonDeselected}].Len() + t.groups[cause{hubv1.StateRemoving, ReasonRemovalHeld}].Len()
}

func byState(c *hubv1.Counts) map[hubv1.State]*int32 {
	return map[hubv1.State]*int32{
		hubv1.StateReady: &c.NumberReady, hubv1.StateProgressing: &c.NumberProgressing, hubv1.StateWaiting: &c.NumberWaiting,
		hubv1.StateDegraded: &c.NumberDegraded, hubv1.StateOffline: &c.NumberOffline, hubv1.StateRemoving: &c.NumberRemoving,
	}
}

// Noteworthy is false for a cluster that is Ready with no reservation.
func (v Verdict) Noteworthy() bool {
	return v.State != hubv1.StateReady || v.Reason == ReasonUnverified || v.Reason == reasonFieldsIgnored
}

// reasonFieldsIgnored is how a spoke says that it accepted fields which it does not act on.
const reasonFieldsIgnored = "FieldsIgnored"

// firstFew returns the first names in order without sorting them all.
func firstFew(names sets.Set[string], few int) []string {
	first := make([]string, 0, few+1)
	for name := range names {
		if at, _ := slices.BinarySearch(first, name); at < few {
			first = slices.Insert(first, at, name)
			first = first[:min(len(first), few)]
		}
	}
	return first
}
