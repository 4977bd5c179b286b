package plan

import (
	"testing"

	. "github.com/onsi/gomega"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

func TestPolicies(t *testing.T) {
	const role = "node-role.kubernetes.io/control-plane"
	for name, c := range map[string]struct {
		node      []string
		story     func(*world)
		want      []string
		conflicts map[string]string
	}{
		"a taint is its key and effect": {
			node:  []string{"taint t:NoExecute=theirs"},
			story: func(w *world) { w.policy("p", "", "taint t:NoSchedule=ours") },
			want:  []string{"taint t:NoExecute=theirs", "taint t:NoSchedule=ours"},
		},
		"drift is repaired": {
			story: func(w *world) {
				w.policy("p", "", "label a=1", "annotation a=1")
				w.settle()
				w.put("label a=2")
				w.drop("annotation a")
			},
			want: []string{"annotation a=1", "label a=1"},
		},
		"what was already equal stays": {
			node: []string{"label a=1"},
			story: func(w *world) {
				w.policy("p", "", "label a=1", "label b=1")
				w.settle()
				w.withdraw("p")
			},
			want: []string{"label a=1"},
		},
		"a foreign value is a conflict": {
			node:      []string{"label a=0"},
			story:     func(w *world) { w.policy("p", "", "label a=1", "label b=1") },
			want:      []string{"label a=0", "label b=1"},
			conflicts: map[string]string{"p": `label a is "0", set by something other than Muster`},
		},
		"the holder keeps a key, even against an older policy": {
			story: func(w *world) {
				w.policy("old", "")
				w.policy("new", "", "label a=new")
				w.settle()
				w.policy("old", "", "label a=old")
			},
			want:      []string{"label a=new"},
			conflicts: map[string]string{"old": `label a is "new", set by NodePolicy/new`},
		},
		"a shared key outlasts its first owner": {
			story: func(w *world) {
				w.policy("p", "", "label a=1")
				w.policy("q", "", "label a=1")
				w.settle()
				w.withdraw("p")
			},
			want: []string{"label a=1"},
		},
		"a policy cannot flip its own selector": {
			story: func(w *world) { w.policy("p", "!a", "label a=1"); w.settle() },
			want:  []string{"label a=1"},
		},
		"a policy cannot keep itself selected": {
			story: func(w *world) {
				w.policy("p", "", "label a=1")
				w.settle()
				w.policy("p", "a=1", "label a=1")
			},
			want: []string{},
		},
		"two policies cannot flip each other": {
			story: func(w *world) {
				w.policy("p", "!b", "label a=1")
				w.policy("q", "a=1", "label b=1")
				w.settle()
			},
			want: []string{"label a=1"},
		},
		"one policy selects what another sets, in the same write": {
			story: func(w *world) {
				w.policy("q", "a=1", "label b=1")
				w.policy("p", "", "label a=1")
			},
			want: []string{"label a=1", "label b=1"},
		},
		"allowScheduling lifts the control plane's taint": {
			story: func(w *world) {
				w.policy("p", "").ControlPlane = &spokev1.ControlPlane{}
				w.settle()
				w.policy("p", "").ControlPlane = &spokev1.ControlPlane{AllowScheduling: true}
			},
			want: []string{"label " + role},
		},
		"allowScheduling leaves kubeadm's taint, and says so": {
			node:      []string{"taint " + role + ":NoSchedule"},
			story:     func(w *world) { w.policy("p", "").ControlPlane = &spokev1.ControlPlane{AllowScheduling: true} },
			want:      []string{"label " + role, "taint " + role + ":NoSchedule"},
			conflicts: map[string]string{"p": "allowScheduling cannot lift"},
		},
		"a withheld revision leaves the last one's taints": {
			story: func(w *world) {
				w.policy("p", "", "taint t:NoSchedule", "taint u:NoExecute=1")
				w.settle()
				w.policy("p", "", "taint t:NoExecute", "taint u:NoExecute=2", "label a=1")
				w.withheld = map[Source]bool{PolicySource("p"): true}
			},
			want: []string{"label a=1", "taint t:NoSchedule", "taint u:NoExecute=1"},
		},
		"nothing of the loader's goes before it has read its records": {
			story: func(w *world) {
				w.modules.Labels = map[string]string{"m.ready": ""}
				w.settle()
				w.modules.Labels, w.loading = nil, true
			},
			want: []string{"label m.ready"},
		},
		"an unreadable record stops all changes": {
			node:      []string{"annotation muster.dev/owned={"},
			story:     func(w *world) { w.policy("p", "", "label a=1") },
			want:      []string{},
			conflicts: map[string]string{"p": "annotation muster.dev/owned is unreadable"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, w := NewWithT(t), newWorld(c.node...)
			c.story(w)
			result := w.settle()
			g.Expect(w.entries()).To(Equal(c.want))
			for _, policy := range w.policies {
				found := result.Verdicts[PolicySource(policy.Name)].Findings[Conflict]
				if want, expected := c.conflicts[policy.Name]; expected {
					g.Expect(found).To(ContainSubstring(want))
				} else {
					g.Expect(found).To(BeEmpty())
				}
			}
		})
	}
}

// Later releases must read this, so it may only grow.
func TestRecordFormat(t *testing.T) {
	w := newWorld("taint muster.dev/not-ready:NoSchedule")
	w.policy("p", "", "label a=1", "annotation b=1", "taint t:NoSchedule").Gate = &spokev1.Gate{Modules: []string{"m"}}
	w.register("r", spokev1.NodeRegistrationSpec{NodePool: "gpu"})
	w.settle()
	NewWithT(t).Expect(w.node.Annotations[spokev1.NodeRecordAnnotation]).To(MatchJSON(`{
		"owners": {
			"NodePolicy/p": ["annotation b", "label a", "taint t:NoSchedule"],
			"NodeRegistration/r": ["label karpenter.sh/nodepool", "label karpenter.sh/registered"]
		},
		"gates": {"NodePolicy/p": {"boot": "boot-1", "closedAt": "2030-01-01T00:00:00Z"}},
		"registration": {"name": "r", "copied": "5509de12673613d1", "registered": true}
	}`))
}

func TestAKeyThatAdmissionStripsCausesNoFurtherWrite(t *testing.T) {
	for entry, isTaint := range map[string]bool{"label a": false, "taint t:NoSchedule": true} {
		w := newWorld()
		w.policy("p", "", "label a", "taint t:NoSchedule")
		w.settle()
		w.drop(entry)
		w.frozen = map[Part]bool{{Source: PolicySource("p"), Taints: isTaint}: true}
		NewWithT(t).Expect(w.plan().Node).To(Equal(w.node), entry)
	}
}
