package work_test

import (
	"encoding/json"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// history returns a function that gives the versions of the work that the hub has stored since it was last called.
func (w work) history() func() []*workv1.ManifestWork {
	GinkgoHelper()
	events, err := hub.Watch(ctx, &workv1.ManifestWorkList{}, client.InNamespace(w.Namespace), client.MatchingFields{"metadata.name": w.Name})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(events.Stop)
	return func() (seen []*workv1.ManifestWork) {
		last := w.fetch().ResourceVersion
		for event := range events.ResultChan() {
			if seen = append(seen, event.Object.(*workv1.ManifestWork)); seen[len(seen)-1].ResourceVersion == last {
				break
			}
		}
		return seen
	}
}

var _ = Describe("reporting", func() {
	It("pushes feedback, and never pairs a generation with feedback from an older object", func() {
		o := widget("w", "round: 1")
		w := newWork("w", o, widgets()).configured(ns+".example.com/widgets", `feedbackRules: [{type: JSONPaths, jsonPaths: [
			{name: round, path: .spec.round}, {name: up, path: .status.up}, {name: list, path: .status.list}, {name: absent, path: .status.absent}]}]`).create().applied()
		tamper(o, "status: {up: true, list: [1, 2]}")
		Eventually(w.feedback).Should(Equal(map[string]any{"round": 1, "up": true, "list": json.RawMessage("[1,2]")}))

		history := w.history()
		for round := 2; round <= 8; round++ {
			w.ship(widget("w", fmt.Sprint("round: ", round)), widgets())
		}
		w.applied()
		Expect(history()).To(HaveEach(Satisfy(func(version *workv1.ManifestWork) bool {
			round := version.Status.ResourceStatus.Manifests[0].StatusFeedbacks.Values[0].Value.Integer
			return *round == meta.FindStatusCondition(version.Status.Conditions, workv1.WorkApplied).ObservedGeneration
		})))
	})

	It("is Degraded by a crash-looping Deployment at once, and Progressing through the rolling update that fixes it", func() {
		w := newWork("w", deployment("d", "broken:1", 1)).configured("apps/deployments", "feedbackRules: [{type: WellKnownStatus}]").create()
		w.shows("Applied=True", "Available=True", "Degraded=True CrashLoopBackOff: Deployment "+ns+"/d: pod d-.*: container main is in CrashLoopBackOff")

		fleet.Stop("spoke-1-nodes") // the old pod goes on crashing, and the new one does not start
		DeferCleanup(fleet.Start, "spoke-1-nodes")
		history := w.history()
		w.ship(deployment("d", "app:2", 1)).shows("Degraded=False", "Progressing=True .*Deployment "+ns+"/d")
		Eventually(w.feedback).Should(HaveKeyWithValue("Replicas", 2))
		fleet.Start("spoke-1-nodes")
		w.shows("Degraded=False", "Progressing=False")
		Expect(w.feedback()).To(Equal(map[string]any{"Replicas": 1, "ReadyReplicas": 1, "AvailableReplicas": 1}))
		for _, version := range history() {
			Expect(version.Status.Conditions).NotTo(ContainElement(And(HaveField("Reason", "CrashLoopBackOff"), HaveField("ObservedGeneration", int64(2)))))
		}
	})

	DescribeTable("names the failing pod", func(kind string) {
		o := deployment("d", "broken-pull:1", 1)
		o.SetKind(kind)
		delete(o.Object["spec"].(map[string]any), "replicas")
		newWork("w", o).create().shows("Degraded=True ImagePullBackOff: " + kind + ".*cannot pull broken-pull:1")
	}, Entry("of a DaemonSet", "DaemonSet"), Entry("of a StatefulSet", "StatefulSet"))

	It("follows a custom resource's kstatus conditions", func() {
		o := widget("w", "")
		w := newWork("w", o, widgets()).create().settled()
		tamper(o, `status: {conditions: [{type: Stalled, status: "True", reason: "no fuel", message: "tank\nempty"}]}`)
		w.shows("Degraded=True NotHealthy: Widget " + ns + "/w: tank empty")
	})

	It("evaluates CEL rules within a cost limit, in place of its own Degraded", func() {
		w := newWork("w", configMap("a", "state: bad"), configMap("b", "state: good")).configured("/configmaps", `conditionRules: [
			{condition: Degraded, type: CEL, celExpressions: ['object.data.state == "bad"'], messageExpression: 'object.metadata.name + " is " + object.data.state'},
			{condition: Good, type: CEL, celExpressions: ['object.data.state == "good"']},
			{condition: Costly, type: CEL, celExpressions: ['[object.metadata.uid.split("")].all(l, l.all(a, l.all(b, l.all(c, l.all(d, l.all(e, true))))))']}]`).create()
		w.shows("Applied=True", "Degraded=True ConditionRulesAggregated: a is bad", "Good=False", "Costly=False .*cost limit")
		w.edit(func() { w.Spec.ManifestConfigs = nil }).shows("Degraded=False Healthy")
		Expect(w.fetch().Status.Conditions).To(HaveLen(4))
	})

	It("does not run a Complete Job again, even after a restart", func() {
		job := object(`{apiVersion: batch/v1, kind: Job, metadata: {name: j, namespace: $NS},
			spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "task:1"}]}}}}`)
		w := newWork("w", job).configured("batch/jobs", "conditionRules: [{condition: Complete, type: WellKnownConditions}]").create()
		w.shows("Complete=True .*Job is finished")
		Expect(cluster.Delete(ctx, job, client.PropagationPolicy("Background"))).To(Succeed())
		w.shows("Available=False", "Complete=True", "Progressing=False")
		fleet.Kill(agent)
		fleet.Start(agent)
		awaitPass()
		Expect(uid(job)()).To(BeEmpty())
		w.shows("Complete=True")
	})
})
