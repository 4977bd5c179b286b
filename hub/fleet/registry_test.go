package fleet

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	testingclock "k8s.io/utils/clock/testing"
	addonv1beta1 "open-cluster-management.io/api/addon/v1beta1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"muster.dev/muster/api/wire"
)

var noon = time.Date(2027, time.January, 4, 12, 0, 0, 0, time.UTC)

func managed(name string) *clusterv1.ManagedCluster {
	return &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(noon.Add(-time.Hour))}}
}

func addOn(cluster string) *addonv1beta1.ManagedClusterAddOn {
	return &addonv1beta1.ManagedClusterAddOn{ObjectMeta: metav1.ObjectMeta{Namespace: cluster, Name: wire.AddOnName}}
}

// beat is a Lease of a minute that the server stored at one time, from a spoke whose clock is a day slow.
func beat(namespace string, stored time.Time, report string) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Annotations: map[string]string{wire.ReportAnnotation: report},
			ManagedFields: []metav1.ManagedFieldsEntry{{Time: new(metav1.NewTime(stored))}},
		},
		Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NewMicroTime(stored.Add(-24 * time.Hour))), LeaseDurationSeconds: new(int32(60))},
	}
}

func TestOneApplierPerCluster(t *testing.T) {
	joined, removed := managed("a"), addOn("a")
	joined.Annotations, removed.DeletionTimestamp = map[string]string{wire.JoinedAnnotation: "true"}, new(metav1.NewTime(noon))
	for name, tc := range map[string]struct {
		facts     func(*Registry)
		applier   Applier
		namespace string
		online    bool
	}{
		"nothing of Muster's":      {func(*Registry) {}, Klusterlet, "^a$", false},
		"an agent's heartbeat":     {func(r *Registry) { r.onLease(beat("a", noon, "{"), listed) }, Agent, "^a$", true},
		"an old heartbeat":         {func(r *Registry) { r.onLease(beat("a", noon.Add(-time.Minute), ""), listed) }, Agent, "^a$", false},
		"an earlier cluster's":     {func(r *Registry) { r.onLease(beat("a", noon.Add(-2*time.Hour), ""), listed) }, Klusterlet, "^a$", false},
		"the add-on":               {func(r *Registry) { r.onAddOn(addOn("a"), listed); r.onLease(beat("muster-a", noon, ""), listed) }, AddOn, "^muster-a$", true},
		"the add-on being removed": {func(r *Registry) { r.onAddOn(removed, listed) }, Klusterlet, "^a$", false},
		"joined, with an add-on":   {func(r *Registry) { r.onCluster(joined, listed); r.onAddOn(addOn("a"), listed) }, Agent, "^a$", false},
		"beside cluster muster-a":  {func(r *Registry) { r.onAddOn(addOn("a"), listed); r.onCluster(managed("muster-a"), listed) }, AddOn, "^muster-a-[0-9a-f]{16}$", false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRegistry(testingclock.NewFakeClock(noon))
			r.onCluster(managed("a"), listed)
			r.markSynced()
			tc.facts(r)
			g, cluster := NewWithT(t), r.Cluster("a")
			g.Expect(cluster).To(And(HaveField("Applier", tc.applier), HaveField("Online", tc.online)))
			g.Expect(cluster.WorkNamespace()).To(MatchRegexp(tc.namespace))
		})
	}
}

func TestAddOnNamespacesAreValidAndDistinct(t *testing.T) {
	g, seen := NewWithT(t), []string{wire.SystemNamespace}
	for _, name := range []string{"system", strings.Repeat("x", 56), strings.Repeat("x", 57), strings.Repeat("x", 63)} {
		namespace := (&Cluster{Name: name}).AddOnNamespace()
		g.Expect(validation.IsDNS1123Label(namespace)).To(BeEmpty())
		g.Expect(seen).NotTo(ContainElement(namespace))
		seen = append(seen, namespace)
	}
}

func TestOnlyChangesAreAnnounced(t *testing.T) {
	g, clock, changes := NewWithT(t), testingclock.NewFakeClock(noon), make(chan string, 10)
	r := newRegistry(clock)
	r.Subscribe(func(name string) { changes <- name })
	r.onCluster(managed("a"), listed)
	r.onLease(beat("a", noon, ""), listed)
	g.Expect(r.Cluster("a")).To(BeNil(), "before everything is read")
	r.markSynced()
	g.Expect(changes).To(Receive())

	clock.Step(50 * time.Second)
	last := clock.Now()
	r.onLease(beat("a", last, ""), watched)
	clock.Step(59 * time.Second)
	g.Expect(changes).NotTo(Receive(), "a routine heartbeat")

	clock.Step(time.Second)
	g.Eventually(changes, time.Minute).Should(Receive())
	g.Expect(r.Cluster("a")).To(And(HaveField("Online", false), HaveField("LastSeen", last)))
}

func TestAReportIsBounded(t *testing.T) {
	kernels := `{"release": "` + strings.Repeat("6", 1000) + `"}` + strings.Repeat(`, {"release": "6.1"}`, 1000)
	report := readLease(beat("a", noon, `{"kernels": [`+kernels+`]}`)).report
	NewWithT(t).Expect(report.Kernels).To(And(HaveLen(maxKernels), HaveEach(wire.Kernel{Release: "6.1"})))
}
