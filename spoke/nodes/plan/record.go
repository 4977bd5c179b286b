package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

// record is Muster's memory of one node. It changes in the same write as what it describes, so the two never
// disagree, and a restarted agent needs nothing else.
type record struct {
	// Owners lists, sorted, the keys that each source holds. Sources that agree on a value share its key.
	Owners map[Source][]key `json:"owners,omitempty"`
	// Gates has an entry for each policy whose gate selects the node.
	Gates        map[Source]gateRecord `json:"gates,omitempty"`
	Registration registrationRecord    `json:"registration,omitzero"`
}

type gateRecord struct {
	// Boot is the last bootID that the gate saw.
	Boot string `json:"boot,omitempty"`
	// ClosedAt is when the node began to wait. It is zero while the gate is open.
	ClosedAt metav1.Time `json:"closedAt,omitzero"`
}

type registrationRecord struct {
	Name string `json:"name"`
	// Copied is a hash of the labels and taints that were copied.
	Copied      string `json:"copied,omitempty"`
	Registered  bool   `json:"registered,omitempty"`
	Initialized bool   `json:"initialized,omitempty"`
}

var recordKey = annotation(spokev1.NodeRecordAnnotation)

func readRecord(node *corev1.Node) (record, error) {
	var r record
	if text, found := recordKey.get(node); found {
		if err := json.Unmarshal([]byte(text), &r); err != nil {
			return record{}, fmt.Errorf("%s is unreadable: %w", recordKey, err)
		}
	}
	for source, keys := range r.Owners {
		// JSON's null is the one spelling of a key that bypasses UnmarshalText.
		if slices.Contains(keys, key{}) {
			return record{}, fmt.Errorf("%s is unreadable: %s owns null", recordKey, source)
		}
	}
	return r, nil
}

func (r *record) writeTo(node *corev1.Node) {
	if len(r.Owners) == 0 && len(r.Gates) == 0 && r.Registration.Name == "" {
		recordKey.remove(node)
		return
	}
	for _, keys := range r.Owners {
		slices.SortFunc(keys, compareKeys)
	}
	text, _ := json.Marshal(r) // cannot fail: only strings, booleans and times
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, recordKey.name, string(text))
}

func (r *record) holds(source Source, k key) bool { return slices.Contains(r.Owners[source], k) }

func (r *record) owns(k key) bool {
	for source := range r.Owners {
		if r.holds(source, k) {
			return true
		}
	}
	return false
}

// release forgets that a source holds a key, which leaves the key on the node as someone else's.
func (r *record) release(source Source, k key) {
	if r.holds(source, k) {
		r.Owners[source] = slices.DeleteFunc(r.Owners[source], func(held key) bool { return held == k })
	}
}

// MarshalText implements encoding.TextMarshaler.
func (k key) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *key) UnmarshalText(text []byte) error {
	field, name, _ := strings.Cut(string(text), " ")
	switch field {
	case fieldLabel, fieldAnnotation:
		*k = key{field: field, name: name}
	case fieldTaint:
		name, effect, _ := strings.Cut(name, ":")
		*k = taint(name, corev1.TaintEffect(effect))
	default:
		return errors.New("a key must be a label, an annotation or a taint")
	}
	return nil
}
