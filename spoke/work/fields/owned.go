// Package fields reasons about the fields of an object: who owns them, and which a work leaves to others.
package fields

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Owns says whether a manager's field set still has every field of the content it applied. Whoever changes or
// removes a field takes it out of that set, so this finds drift from metadata alone, and is not misled by
// defaults, normalised values or mutating webhooks.
//
// The set cannot tell an atomic map from one that has lost all its keys, nor does it hold an empty keyed
// list. The live object settles both; it may be nil for a kind that has no schemaless maps.
func Owns(set string, content, live map[string]any) bool {
	return ownership{hasLive: live != nil}.ofObject(set, content, live)
}

// OwnsPlain is Owns for a kind that has no atomic maps. It also reads the set that a create leaves.
func OwnsPlain(set string, content map[string]any) bool {
	return ownership{plain: true}.ofObject(set, content, nil)
}

// Drops says whether a field set has a key that the content lacks. It does not look into lists.
func Drops(set string, content map[string]any) bool {
	var node map[string]any
	return json.Unmarshal([]byte(set), &node) != nil || drops(node, content)
}

func drops(node, content map[string]any) bool {
	for name, member := range node {
		if key, isField := strings.CutPrefix(name, "f:"); isField {
			children, _ := member.(map[string]any)
			if entries, _ := content[key].(map[string]any); content[key] == nil || drops(children, entries) {
				return true
			}
		}
	}
	return false
}

type ownership struct{ hasLive, plain bool }

func (o ownership) ofObject(set string, content, live map[string]any) bool {
	var node map[string]any
	if json.Unmarshal([]byte(set), &node) != nil {
		return false
	}
	content = maps.Clone(content)
	delete(content, "apiVersion")
	delete(content, "kind")
	if node["f:status"] == nil {
		delete(content, "status") // the server keeps it for the subresource
	}
	if metadata, isMap := content["metadata"].(map[string]any); isMap {
		metadata = maps.Clone(metadata)
		metadata["name"] = nil
		content["metadata"] = metadata
	}
	return o.ofEntries(node, content, live)
}

func (o ownership) of(member, content, live any) bool {
	node, owned := member.(map[string]any)
	switch content := content.(type) {
	case nil, Ignored:
		return true
	case map[string]any:
		if o.plain || len(node) > 0 || !owned && len(content) > 0 {
			liveEntries, _ := live.(map[string]any)
			return o.ofEntries(node, content, liveEntries)
		}
		return owned && (!o.hasLive || Contains(live, content))
	case []any:
		if len(node) > 0 {
			return o.ofItems(node, content, live)
		}
		return owned || o.hasLive && Contains(live, content) || len(content) > 0 && !slices.ContainsFunc(content, isWanted)
	}
	return owned
}

func isWanted(content any) bool {
	_, ignored := content.(Ignored)
	return !ignored
}

func (o ownership) ofEntries(node, content, live map[string]any) bool {
	for key, value := range content {
		if !o.of(node["f:"+key], value, live[key]) {
			return false
		}
	}
	return true
}

func (o ownership) ofItems(node map[string]any, content []any, live any) bool {
	type keyed struct{ key, node map[string]any }
	var members []keyed
	for name, member := range node {
		var key map[string]any
		if text, isKey := strings.CutPrefix(name, "k:"); isKey && utiljson.Unmarshal([]byte(text), &key) == nil {
			children, _ := member.(map[string]any)
			members = append(members, keyed{key, children})
		}
	}
	for index, item := range content {
		entries, isMap := item.(map[string]any)
		if !isMap {
			value, _ := json.Marshal(item)
			if isWanted(item) && node["v:"+string(value)] == nil {
				return false
			}
			continue
		}
		liveEntries, _ := counterpart(live, index, item).(map[string]any)
		if !slices.ContainsFunc(members, func(m keyed) bool { return hasKey(entries, m.key) && o.ofEntries(m.node, entries, liveEntries) }) {
			return false
		}
	}
	return true
}

// hasKey allows for key fields that the item leaves to their default, such as a port's protocol.
func hasKey(item, key map[string]any) bool {
	for field, value := range key {
		if given := item[field]; given != nil && isWanted(given) && !reflect.DeepEqual(given, value) {
			return false
		}
	}
	return true
}

// Contains says whether a live value has all that the content names, allowing for how servers store values.
func Contains(live, content any) bool {
	switch content := content.(type) {
	case nil, Ignored:
		return true
	case map[string]any:
		entries, _ := live.(map[string]any)
		for key, value := range content {
			if !Contains(entries[key], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := live.([]any)
		for index, item := range content {
			if !Contains(counterpart(items, index, item), item) {
				return false
			}
		}
		return len(content) > 0 || len(items) == 0
	}
	if live == nil {
		return reflect.ValueOf(content).IsZero()
	}
	return live == content || sameQuantity(live, content)
}

func sameQuantity(live, content any) bool {
	var quantities [2]resource.Quantity
	for i, value := range []any{live, content} {
		text, _ := json.Marshal(value)
		// A huge exponent takes minutes to expand.
		if len(text) > 32 || bytes.ContainsAny(text, "eE") || quantities[i].UnmarshalJSON(text) != nil {
			return false
		}
	}
	return quantities[0].Equal(quantities[1])
}

// Agree says whether two contents give the same value to every field that both name.
func Agree(a, b any) bool {
	entries, isMap := a.(map[string]any)
	others, isMapToo := b.(map[string]any)
	if isMap && isMapToo {
		for key, value := range entries {
			if !Agree(value, others[key]) {
				return false
			}
		}
		return true
	}
	items, _ := a.([]any)
	if len(items) > 0 && nameOf(items[0]) != "" {
		return !slices.ContainsFunc(items, func(item any) bool { return !Agree(item, counterpart(b, 0, item)) })
	}
	return a == nil || b == nil || reflect.DeepEqual(a, b)
}

// Migrate takes the fields that a manager has applied away from those who wrote them before it. While they
// shared a field, dropping it from the manifest would not remove it. Their other fields stay theirs, and so do
// those of controllers that share on purpose, by applying. It returns nil if there is nothing to take.
func Migrate(entries []metav1.ManagedFieldsEntry, manager string) []metav1.ManagedFieldsEntry {
	applies := func(e metav1.ManagedFieldsEntry) bool { return e.Operation == metav1.ManagedFieldsOperationApply }
	own := slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == manager && applies(e) })
	if own < 0 || len(entries) == 1 {
		return nil
	}
	var migrated []metav1.ManagedFieldsEntry
	taken, changed := setOf(entries[own]), false
	for _, entry := range entries {
		if entry.Subresource == "" && (!applies(entry) || entry.Manager == "kubectl" || entry.Manager == "helm") {
			before := setOf(entry)
			if after := before.Difference(taken); !after.Equals(before) {
				if changed = true; after.Empty() {
					continue
				}
				raw, _ := after.ToJSON() // it was read from JSON
				entry.FieldsV1 = metav1.NewFieldsV1(string(raw))
			}
		}
		migrated = append(migrated, entry)
	}
	if !changed {
		return nil
	}
	return migrated
}

func setOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	set := &fieldpath.Set{}
	if entry.FieldsV1 == nil || set.FromJSON(entry.FieldsV1.GetRawReader()) != nil {
		return &fieldpath.Set{}
	}
	return set
}
