package delivery

import (
	"encoding/json"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/kind"
)

var reporting = &kind.Kind{Observe: kind.ObserveReport, NodeTotals: []string{"loaded"}}

// reported is a work at generation 2 whose status is about some generation, with feedback as pairs of name and value.
func reported(generation int64, feedback ...string) *workStatus {
	work := &workStatus{ObjectMeta: metav1.ObjectMeta{Generation: 2}}
	for _, condition := range []string{workv1.WorkApplied, workv1.WorkAvailable} {
		work.Status.Conditions = append(work.Status.Conditions, metav1.Condition{Type: condition, Status: metav1.ConditionTrue, ObservedGeneration: generation})
	}
	var manifest workv1.ManifestCondition
	feedback = append([]string{kind.FeedbackGeneration, "7", kind.FeedbackObservedGeneration, "7"}, feedback...)
	for i := 0; i < len(feedback); i += 2 {
		manifest.StatusFeedbacks.Values = append(manifest.StatusFeedbacks.Values,
			workv1.FeedbackValue{Name: feedback[i], Value: workv1.FieldValue{String: &feedback[i+1]}})
	}
	work.Status.ResourceStatus.Manifests = []workv1.ManifestCondition{manifest}
	return work
}

func TestWhatAWorkSays(t *testing.T) {
	ready := kind.Observation{State: hubv1.StateReady, Reason: "Reported"}
	counting := func(nodes map[string]int32) kind.Observation {
		return kind.Observation{State: hubv1.StateReady, Reason: "Reported", Nodes: nodes}
	}
	for name, c := range map[string]struct {
		work *workStatus
		want kind.Observation
	}{
		"ready":                   {reported(2, "ready", "True", "nodes.loaded", "3"), counting(map[string]int32{"loaded": 3})},
		"of an older work":        {reported(1, "ready", "True"), applying},
		"failed":                  {reported(2, "ready", "False", "reason", "NodeFailed", "message", "no"), kind.Observation{State: hubv1.StateDegraded, Reason: "NodeFailed", Message: "no"}},
		"a count nobody asked":    {reported(2, "ready", "True", "nodes.other", "3"), counting(map[string]int32{})},
		"a negative count":        {reported(2, "ready", "True", "nodes.loaded", "-3"), counting(map[string]int32{})},
		"a count that overflows":  {reported(2, "ready", "True", "nodes.loaded", "2147483647"), counting(map[string]int32{})},
		"a detail nobody reads":   {reported(2, "ready", "True", "detail.x", "y"), ready},
		"an endless reason":       {reported(2, "ready", "True", "reason", strings.Repeat("A", 1000)), ready},
		"a reason with an escape": {reported(2, "ready", "True", "reason", "\x1b[2J"), ready},
	} {
		NewWithT(t).Expect(digest(c.work, reporting).Observation).To(Equal(c.want), name)
	}
}

func FuzzDigest(f *testing.F) {
	status, _ := json.Marshal(reported(2, "ready", "False", "reason", "Why", "message", "because", "nodes.loaded", "3").Status)
	f.Add(Record{Revision: "abc", Generation: 2}.String(), "2", status)
	f.Add(`{"generation": "x"}`, "-1", []byte(`{}`))
	f.Fuzz(func(t *testing.T, record, parts string, status []byte) {
		work := &workStatus{ObjectMeta: metav1.ObjectMeta{Generation: 2, Annotations: map[string]string{wire.RecordAnnotation: record, wire.PartsAnnotation: parts}}}
		if json.Unmarshal(status, &work.Status) != nil {
			t.Skip()
		}
		g, got := NewWithT(t), digest(work, reporting)
		g.Expect(got.Parts).To(BeNumerically(">=", 1))
		g.Expect(Urgency(got.Observation.State)).To(BeNumerically(">=", 0))
		g.Expect(got.Observation.Message).To(Equal(wire.Message(got.Observation.Message)))
		g.Expect(got.Observation.Reason).To(Equal(wire.Message(got.Observation.Reason)))
		if got.Observation.State == hubv1.StateReady {
			g.Expect(work.Status.Conditions).To(ContainElement(And(HaveField("Type", workv1.WorkApplied), HaveField("ObservedGeneration", work.Generation))))
		}
		work.Annotations[wire.RecordAnnotation] = got.Record.String()
		g.Expect(digest(work, reporting).Record).To(Equal(got.Record))
	})
}
