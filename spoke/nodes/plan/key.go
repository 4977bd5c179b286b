package plan

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

// The fields of a node that hold keys.
const (
	fieldLabel      = "label"
	fieldAnnotation = "annotation"
	fieldTaint      = "taint"
)

// key identifies one label, annotation or taint.
type key struct {
	field, name string
	effect      corev1.TaintEffect
}

// values are keys, each with the value that it should have.
type values map[key]string

func label(name string) key      { return key{field: fieldLabel, name: name} }
func annotation(name string) key { return key{field: fieldAnnotation, name: name} }

func taint(name string, effect corev1.TaintEffect) key {
	return key{field: fieldTaint, name: name, effect: effect}
}

func taintOf(t spokev1.Taint) key { return taint(string(t.Key), t.Effect) }

func (v values) addLabels(labels spokev1.Labels) {
	for name, value := range labels {
		v[label(name)] = string(value)
	}
}

func (v values) addTaints(taints []spokev1.Taint) {
	for _, t := range taints {
		v[taintOf(t)] = string(t.Value)
	}
}

// String is how messages and the record spell the key.
func (k key) String() string {
	if k.field == fieldTaint {
		return k.field + " " + k.name + ":" + string(k.effect)
	}
	return k.field + " " + k.name
}

func compareKeys(a, b key) int { return strings.Compare(a.String(), b.String()) }

func (k key) is(t corev1.Taint) bool { return t.Key == k.name && t.Effect == k.effect }

func (k key) get(node *corev1.Node) (value string, found bool) {
	switch k.field {
	case fieldLabel:
		value, found = node.Labels[k.name]
	case fieldAnnotation:
		value, found = node.Annotations[k.name]
	case fieldTaint:
		if i := slices.IndexFunc(node.Spec.Taints, k.is); i >= 0 {
			return node.Spec.Taints[i].Value, true
		}
	}
	return value, found
}

func (k key) on(node *corev1.Node) bool {
	_, found := k.get(node)
	return found
}

func (k key) has(node *corev1.Node, value string) bool {
	live, found := k.get(node)
	return found && live == value
}

func (k key) set(node *corev1.Node, value string, now time.Time) {
	switch k.field {
	case fieldLabel:
		metav1.SetMetaDataLabel(&node.ObjectMeta, k.name, value)
	case fieldAnnotation:
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, k.name, value)
	case fieldTaint:
		if i := slices.IndexFunc(node.Spec.Taints, k.is); i >= 0 {
			node.Spec.Taints[i].Value = value
			return
		}
		added := corev1.Taint{Key: k.name, Value: value, Effect: k.effect}
		if k.effect == corev1.TaintEffectNoExecute {
			added.TimeAdded = &metav1.Time{Time: now}
		}
		node.Spec.Taints = append(node.Spec.Taints, added)
	}
}

func (k key) remove(node *corev1.Node) {
	switch k.field {
	case fieldLabel:
		delete(node.Labels, k.name)
	case fieldAnnotation:
		delete(node.Annotations, k.name)
	case fieldTaint:
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, k.is)
	}
}
