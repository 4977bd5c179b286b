package plan

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/spoke/nodestate"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// world is one node and what bears on it. Its entries are spelt "label a=1" and "taint t:NoSchedule=1".
type world struct {
	node          *corev1.Node
	policies      []spokev1.NodePolicy
	registrations []Candidate
	modules       nodestate.Node
	loading       bool
	withheld      map[Source]bool
	frozen        map[Part]bool
	now           time.Time
}

// newWorld has a Ready node that is older than every policy.
func newWorld(entries ...string) *world {
	w := &world{now: epoch, node: &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "n", UID: "n", CreationTimestamp: metav1.NewTime(epoch.Add(-time.Hour))},
		Status: corev1.NodeStatus{
			NodeInfo:   corev1.NodeSystemInfo{BootID: "boot-1"},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}}
	w.put(entries...)
	return w
}

func parse(entry string) (k key, value string) {
	name, value, _ := strings.Cut(entry, "=")
	if err := k.UnmarshalText([]byte(name)); err != nil {
		panic(err)
	}
	return k, value
}

// put sets entries as someone other than Muster would.
func (w *world) put(entries ...string) {
	for _, entry := range entries {
		k, value := parse(entry)
		k.set(w.node, value, epoch)
	}
}

func (w *world) drop(entry string) {
	k, _ := parse(entry)
	k.remove(w.node)
}

// policy adds a policy that is newer than those before it, or replaces the spec of the one with its name.
func (w *world) policy(name, selector string, entries ...string) *spokev1.NodePolicySpec {
	at := slices.IndexFunc(w.policies, func(p spokev1.NodePolicy) bool { return p.Name == name })
	if at < 0 {
		at = len(w.policies)
		created := metav1.NewTime(epoch.Add(time.Duration(at) * time.Second))
		w.policies = append(w.policies, spokev1.NodePolicy{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: created}})
	}
	spec := spokev1.NodePolicySpec{NodeSelector: &spokev1.NodeSelector{MatchLabels: spokev1.Labels{}}, Labels: spokev1.Labels{}, Annotations: spokev1.Annotations{}}
	for term := range strings.FieldsSeq(selector) {
		if name, absent := strings.CutPrefix(term, "!"); absent {
			spec.NodeSelector.MatchExpressions = append(spec.NodeSelector.MatchExpressions,
				spokev1.Requirement{Key: spokev1.QualifiedName(name), Operator: metav1.LabelSelectorOpDoesNotExist})
			continue
		}
		name, value, _ := strings.Cut(term, "=")
		spec.NodeSelector.MatchLabels[name] = spokev1.LabelValue(value)
	}
	for _, entry := range entries {
		switch k, value := parse(entry); k.field {
		case fieldLabel:
			spec.Labels[k.name] = spokev1.LabelValue(value)
		case fieldAnnotation:
			spec.Annotations[k.name] = spokev1.AnnotationValue(value)
		case fieldTaint:
			spec.Taints = append(spec.Taints, taints(entry)...)
		}
	}
	w.policies[at].Spec = spec
	return &w.policies[at].Spec
}

func (w *world) withdraw(name string) {
	w.policies = slices.DeleteFunc(w.policies, func(p spokev1.NodePolicy) bool { return p.Name == name })
}

func taints(entries ...string) []spokev1.Taint {
	var list []spokev1.Taint
	for _, entry := range entries {
		k, value := parse(entry)
		list = append(list, spokev1.Taint{Key: spokev1.QualifiedName(k.name), Value: spokev1.LabelValue(value), Effect: k.effect})
	}
	return list
}

func (w *world) register(name string, spec spokev1.NodeRegistrationSpec) *Candidate {
	object := &spokev1.NodeRegistration{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	w.registrations = append(w.registrations, Candidate{NodeRegistration: object, Matches: []string{"n"}})
	return &w.registrations[len(w.registrations)-1]
}

func (w *world) plan() Result {
	policies, err := Compile(w.policies, nil, nil)
	if err != nil {
		panic(err)
	}
	return Plan(Input{
		Node: w.node, Policies: policies, Registrations: w.registrations, Withheld: w.withheld, Frozen: w.frozen, Started: epoch, Now: w.now,
		Modules: func(*corev1.Node) (nodestate.Node, bool) { return w.modules, !w.loading },
	})
}

// settle writes the plan to the node.
func (w *world) settle() Result {
	result := w.plan()
	w.node = result.Node
	return result
}

// contents is all that is on a node, apart from the record.
func contents(node *corev1.Node) values {
	all := values{}
	for name, value := range node.Labels {
		all[label(name)] = value
	}
	for name, value := range node.Annotations {
		all[annotation(name)] = value
	}
	for _, t := range node.Spec.Taints {
		all[taint(t.Key, t.Effect)] = t.Value
	}
	delete(all, recordKey)
	return all
}

func (w *world) entries() []string {
	all := contents(w.node)
	list := []string{}
	for _, k := range slices.SortedFunc(maps.Keys(all), compareKeys) {
		list = append(list, strings.TrimSuffix(k.String()+"="+all[k], "="))
	}
	return list
}
