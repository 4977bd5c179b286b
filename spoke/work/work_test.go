package work

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/validation"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/spoke/work/target"
)

func TestAFightBacksOffToAMinuteAndEndsWhenARepairStands(t *testing.T) {
	g, now := NewWithT(t), time.Now()
	var (
		f      fight
		pauses []time.Duration
	)
	for range freeRepairs + 8 {
		if f.backsOff(now) {
			pauses, now = append(pauses, f.next(now).Sub(now)/time.Second), f.next(now)
			g.Expect(f.backsOff(now)).To(BeFalse())
		}
		f.repaired(now)
	}
	g.Expect(pauses).To(Equal([]time.Duration{1, 2, 4, 8, 16, 32, 64, 64}))
	g.Expect(f.next(now)).To(Equal(now.Add(truce)))
	g.Expect(f.next(now.Add(truce))).To(BeZero())
	g.Expect(f.backsOff(now.Add(truce))).To(BeFalse())
}

func TestRecordNamesAreValidAndDistinct(t *testing.T) {
	g, names := NewWithT(t), map[string]bool{}
	long := strings.Repeat("a.", 126)
	for _, c := range [][2]string{{"muster", "a.b"}, {"muster-a", "b"}, {"muster-a", "b-c"}, {"muster-a-b", "c"}, {"muster", long + "x"}, {"muster", long + "y"}} {
		name := (&records{agentID: c[0]}).nameFor(c[1])
		g.Expect(validation.IsDNS1123Subdomain(name)).To(BeEmpty())
		g.Expect(names).NotTo(HaveKey(name))
		names[name] = true
	}
}

const storedInventory = `{"/v1/configmaps":["ns/a"],"rbac.authorization.k8s.io/v1/clusterroles":["/system:b"]}`

func TestTheStoredInventoryFormat(t *testing.T) {
	g, entries := NewWithT(t), []entry{
		{ResourceIdentifier: target.ID{Resource: "configmaps", Namespace: "ns", Name: "a"}, Version: "v1"},
		{ResourceIdentifier: target.ID{Group: "rbac.authorization.k8s.io", Resource: "clusterroles", Name: "system:b"}, Version: "v1"},
	}
	g.Expect(encodeInventory(entries)).To(Equal(storedInventory))
	g.Expect(decodeInventory(storedInventory)).To(Equal(entries))
}

func FuzzDecodeInventory(f *testing.F) {
	f.Add(storedInventory)
	f.Fuzz(func(t *testing.T, annotation string) {
		entries := decodeInventory(annotation)
		NewWithT(t).Expect(decodeInventory(encodeInventory(entries))).To(ConsistOf(entries))
	})
}

func TestAGenerationThatARestoredHubReachesAgainIsAnotherPlan(t *testing.T) {
	g, work := NewWithT(t), &workv1.ManifestWork{}
	work.Generation, work.Spec.Workload.Manifests = 2, make([]workv1.Manifest, 1)
	work.Spec.Workload.Manifests[0].Raw = []byte(`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"a"}}`)
	p, again := newPlan(work), work.DeepCopy()
	g.Expect(p.isOf(again)).To(BeTrue())
	g.Expect(newPlan(again).edition()).To(Equal(p.edition()))

	again.Spec.Workload.Manifests[0].Raw = []byte(`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"b"}}`)
	g.Expect(p.isOf(again)).To(BeFalse())
	g.Expect(newPlan(again).edition()).NotTo(Equal(p.edition()))
}
