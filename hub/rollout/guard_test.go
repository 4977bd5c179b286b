package rollout

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
)

func losing(n, selected int) Removals {
	removals := Removals{Selected: selected, Latest: noon.Add(-QuietPeriod)}
	for i := range n {
		removals.Clusters = append(removals.Clusters, fmt.Sprint("c", i))
	}
	return removals
}

func TestGuardThresholds(t *testing.T) {
	for _, tc := range []struct {
		losing, of int
		released   bool
	}{{3, 3, true}, {4, 4, false}, {4, 19, false}, {4, 20, true}, {200, 1000, true}, {201, 1000, false}} {
		ruling := Guard(nil, losing(tc.losing, tc.of-tc.losing), noon)
		NewWithT(t).Expect(ruling.Release).To(Equal(tc.released), "%d of %d", tc.losing, tc.of)
	}
}

func TestGuardWaitsForQuiet(t *testing.T) {
	NewWithT(t).Expect(Guard(nil, losing(1, 9), noon.Add(-time.Millisecond))).To(Equal(Ruling{Until: noon}))
}

func TestGuardRemembersForTenMinutes(t *testing.T) {
	g := NewWithT(t)
	stored := Guard(nil, losing(3, 7), noon).Status
	g.Expect(Guard(stored, losing(1, 6), noon.Add(guardMemory)).Release).To(BeTrue())
	held := Guard(stored, losing(1, 6), noon.Add(guardMemory-time.Second))
	g.Expect(held.Release).To(BeFalse())
	g.Expect(Guard(held.Status, losing(1, 6), noon.Add(time.Hour))).To(Equal(held), "time alone does not open it")
}

func TestGuardMemoryIsBounded(t *testing.T) {
	var stored *hubv1.RemovalStatus
	for second := range 3600 {
		stored = Guard(stored, losing(1, 10_000), noon.Add(time.Duration(second)*time.Second)).Status
	}
	NewWithT(t).Expect(len(stored.Recent)).To(BeNumerically("<=", 11))
}

func TestApprovalCoversOnlyWhatWasHeld(t *testing.T) {
	g := NewWithT(t)
	held := Guard(nil, losing(5, 0), noon).Status
	approved := func(n int) Removals {
		removals := losing(n, 0)
		removals.Approval = held.Token
		return removals
	}
	g.Expect(Guard(held, approved(5), noon)).To(Equal(Ruling{Release: true}))
	g.Expect(Guard(held, approved(6), noon).Release).To(BeFalse(), "one more cluster")
	g.Expect(Guard(nil, approved(5), noon.Add(time.Minute)).Release).To(BeFalse(), "the same clusters another time")
}
