package plan

import (
	"flag"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

// So few keys and values make sources collide with each other, and with strangers, all the time.
var (
	anyLabel = rapid.SampledFrom([]string{"label a=1", "label a=2", "label b=1", "label b=2", "label c=1"})
	anyTaint = rapid.SampledFrom([]string{"taint t:NoSchedule=1", "taint t:NoSchedule=2", "taint t:NoExecute=1", "taint t:NoExecute", "taint u:NoSchedule"})
	anyEntry = rapid.OneOf(anyLabel, anyTaint, rapid.SampledFrom([]string{"annotation a=1", "annotation a=2"}))
	anyTerm  = rapid.SampledFrom([]string{"", "a=1", "!a", "b=1", "!b", "c=1", "!c", "karpenter.sh/initialized=true"})
	anyName  = rapid.SampledFrom([]string{"p", "q", "r", "s"})
)

func some(t *rapid.T, entry *rapid.Generator[string]) []string {
	return rapid.SliceOfNDistinct(entry, 0, 3, func(entry string) key { k, _ := parse(entry); return k }).Draw(t, "entries")
}

func labelsOf(entries []string) spokev1.Labels {
	set := spokev1.Labels{}
	for _, entry := range entries {
		k, value := parse(entry)
		set[k.name] = spokev1.LabelValue(value)
	}
	return set
}

// history is a world that changes at random. It knows what is a stranger's without asking the record.
type history struct {
	*world

	foreign values
	// taken holds the keys that a stranger took from Muster since it last looked. It cannot tell one that is put
	// back meanwhile from its own.
	taken map[key]bool
}

func (h *history) actions() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"apply a policy": func(t *rapid.T) {
			spec := h.policy(anyName.Draw(t, "name"), anyTerm.Draw(t, "term")+" "+anyTerm.Draw(t, "term"), some(t, anyEntry)...)
			if rapid.Bool().Draw(t, "gated") {
				spec.Gate = &spokev1.Gate{Conditions: []spokev1.GateCondition{{Type: "Ready", Status: corev1.ConditionTrue}}}
			}
		},
		"withdraw a policy": func(t *rapid.T) { h.withdraw(anyName.Draw(t, "name")) },
		"withhold": func(t *rapid.T) {
			h.withheld = map[Source]bool{PolicySource(anyName.Draw(t, "name")): true}
		},
		"register": func(t *rapid.T) {
			h.registrations = nil
			h.register(anyName.Draw(t, "name"), spokev1.NodeRegistrationSpec{
				Labels: labelsOf(some(t, anyLabel)), Taints: taints(some(t, anyTaint)...),
				StartupTaints: taints("taint start:NoSchedule")[:rapid.IntRange(0, 1).Draw(t, "startup")],
			})
		},
		"unregister": func(*rapid.T) { h.registrations = nil },
		"load": func(t *rapid.T) {
			h.loading, h.modules.Labels = rapid.Bool().Draw(t, "loading"), nil
			if rapid.Bool().Draw(t, "loaded") {
				h.modules.Labels = map[string]string{"c": "1"}
			}
		},
		"a stranger adds": func(t *rapid.T) {
			entry := anyEntry.Draw(t, "entry")
			k, value := parse(entry)
			if _, theirs := h.foreign[k]; theirs || !k.on(h.node) && !h.taken[k] {
				h.foreign[k] = value
				h.put(entry)
			}
		},
		"a stranger removes": func(t *rapid.T) {
			k, _ := parse(rapid.OneOf(anyEntry, rapid.Just("taint start:NoSchedule")).Draw(t, "entry"))
			if _, theirs := h.foreign[k]; !theirs && k.on(h.node) {
				h.taken[k] = true
			}
			k.remove(h.node)
			delete(h.foreign, k)
		},
		"reboot": func(t *rapid.T) {
			h.node.Status.NodeInfo.BootID += "+"
			h.node.Status.Conditions[0].Status = rapid.SampledFrom([]corev1.ConditionStatus{"True", "False"}).Draw(t, "ready")
			h.now = h.now.Add(time.Minute)
		},
		"settle": h.check,
	}
}

func (h *history) check(t *rapid.T) {
	input := h.node
	untouched := input.DeepCopy()
	h.settle()
	clear(h.taken)
	if !reflect.DeepEqual(input, untouched) {
		t.Fatalf("planning changed its input")
	}
	for k, value := range h.foreign {
		if !k.has(h.node, value) {
			t.Fatalf("%s=%s was a stranger's, and the node has %v", k, value, h.entries())
		}
	}
	if again := h.plan().Node; !equality.Semantic.DeepEqual(again, h.node) {
		t.Fatalf("a second plan changes\n%v %v\ninto\n%v %v", contents(h.node), h.node.Annotations, contents(again), again.Annotations)
	}
	slices.Reverse(h.policies)
	if reversed := h.plan().Node; !equality.Semantic.DeepEqual(reversed, h.node) {
		t.Fatalf("the plan depends on the order in which policies are listed")
	}
}

func TestPlanIsIdempotentAndLeavesStrangersAlone(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "4", "rapid.checks": "500", "rapid.steps": "60"} {
		if given := flag.Lookup(name); given.Value.String() == given.DefValue {
			if err := given.Value.Set(value); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		h := &history{world: newWorld(), foreign: values{}, taken: map[key]bool{}}
		if rapid.Bool().Draw(t, "joins") {
			h.node.CreationTimestamp = metav1.NewTime(epoch.Add(time.Hour))
		}
		t.Repeat(h.actions())
		h.check(t)

		h.policies, h.registrations, h.modules.Labels, h.loading = nil, nil, nil, false
		h.settle()
		if !maps.Equal(contents(h.node), h.foreign) || recordKey.on(h.node) {
			t.Fatalf("withdrawing everything leaves %v %v, not %v", h.entries(), h.node.Annotations, h.foreign)
		}
	})
}

func FuzzRecord(f *testing.F) {
	f.Add(`{"owners":{"NodePolicy/p":["label a","taint t:NoSchedule"]},"gates":{"NodePolicy/p":{"boot":"b","closedAt":"2030-01-01T00:00:00Z"}}}`)
	f.Add(`{"registration":{"name":"r","registered":true},"owners":{"NodeRegistration/r":["annotation muster.dev/owned"]}}`)
	f.Add(`{"owners":{"modules":[null]}}`)
	f.Add(`null`)
	f.Fuzz(func(t *testing.T, text string) {
		w := newWorld("label a=1", "taint t:NoSchedule")
		recordKey.set(w.node, text, epoch)
		w.policy("p", "", "label b=1").Gate = &spokev1.Gate{Modules: []string{"m"}}
		w.register("r", spokev1.NodeRegistrationSpec{NodePool: "pool"})
		before := w.node.DeepCopy()
		_, unreadable := readRecord(w.node)
		w.settle()
		if unreadable != nil && !equality.Semantic.DeepEqual(before, w.node) {
			t.Fatalf("a node with an unreadable record became %v", w.entries())
		}
		if _, err := readRecord(w.node); err != nil && unreadable == nil {
			t.Fatalf("wrote a record that cannot be read: %v", err)
		}
	})
}
