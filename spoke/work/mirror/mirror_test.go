package mirror

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
)

func at(version int) *metav1.ObjectMeta {
	return &metav1.ObjectMeta{Name: "a", ResourceVersion: fmt.Sprint(version)}
}

func versions(changed func(types.NamespacedName, *string)) store[string] {
	return store[string]{New(Source[string]{Reduce: func(o metav1.Object) *string { return new(o.GetResourceVersion()) }, Changed: changed})}
}

func TestRepliesAndEventsInAnyOrderNeverGoBackInTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, m := NewWithT(t), versions(func(types.NamespacedName, *string) {})
		g.Expect(m.Replace(nil, "1")).To(Succeed())
		// Versions count from 2. Each is a write, or a deletion.
		deletions := rapid.SliceOfN(rapid.Bool(), 1, 12).Draw(t, "history")
		for watched, latest := 0, 0; watched < len(deletions); {
			next := rapid.IntRange(0, len(deletions)-1).Draw(t, "reply")
			if !deletions[next] && rapid.Bool().Draw(t, "offer") {
				m.Offer(at(next + 2))
			} else {
				next, watched = watched, watched+1
				g.Expect(m.report(at(next+2), deletions[next])).To(Succeed())
			}
			if latest = max(latest, next); deletions[latest] {
				g.Expect(m.Get("", "a")).To(BeNil())
			} else {
				g.Expect(m.Get("", "a")).To(HaveValue(Equal(fmt.Sprint(latest + 2))))
			}
		}
	})
}

func TestAListIsBelievedEvenIfTheServerWasRestoredToThePast(t *testing.T) {
	var heard []string
	g, m := NewWithT(t), versions(func(_ types.NamespacedName, last *string) { heard = append(heard, *last) })
	for _, list := range [][]any{{at(90)}, {at(90)}, {at(7)}, {}} {
		g.Expect(m.Replace(list, "8")).To(Succeed())
		g.Expect(m.List()).To(HaveLen(len(list)))
	}
	g.Expect(heard).To(Equal([]string{"90", "7", "7"}))
}

func TestAVersionThatIsReadBeforeItIsWatchedIsHeardOfOnce(t *testing.T) {
	var heard []string
	g, m := NewWithT(t), versions(func(_ types.NamespacedName, last *string) { heard = append(heard, *last) })
	g.Expect(m.Replace(nil, "1")).To(Succeed())
	m.Offer(at(2))
	for _, version := range []int{2, 3, 3} {
		m.Report(at(version))
	}
	for _, version := range []int{2, 3} {
		g.Expect(m.Update(at(version))).To(Succeed())
	}
	g.Expect(heard).To(Equal([]string{"3"}))
}
