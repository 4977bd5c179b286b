package render

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/kind"
)

// steering lists the fields of a spec that say where and when it goes. Editing them makes no new revision.
var steering = []string{"selector", "cluster", "clusterSelector", "placementRef", "rollout", "suspend", "dependsOn", "deletionPolicy"}

const overridesField = "overrides"

// Payload is the part of a spec that says what is delivered, as canonical JSON.
type Payload []byte

// PayloadOf cuts the steering out of an object's spec.
func PayloadOf(object *unstructured.Unstructured) (Payload, error) {
	spec, _ := object.Object["spec"].(map[string]any)
	payload := map[string]any{}
	for field, value := range spec {
		if !slices.Contains(steering, field) {
			payload[field] = value
		}
	}
	return json.Marshal(payload)
}

// Restore puts the payload in place of an object's own, and leaves its steering alone.
func (p Payload) Restore(object *unstructured.Unstructured) error {
	var restored map[string]any
	if err := utiljson.Unmarshal(p, &restored); err != nil {
		return err
	}
	spec, _ := object.Object["spec"].(map[string]any)
	for _, field := range steering {
		if value, found := spec[field]; found {
			restored[field] = value
		}
	}
	object.Object["spec"] = restored
	return nil
}

// Sources holds the data of hub Secrets by name.
type Sources = map[string]map[string][]byte

// Revision is one version of what an object delivers: its payload and the Secrets that it renders from.
// It is safe for concurrent use.
type Revision struct {
	ID      string
	Payload Payload
	Sources Sources

	kind      *kind.Kind
	name      string
	base      []byte // the payload without its overrides
	overrides []override

	mu       sync.Mutex
	variants map[uint64]*variant // by the set of overrides that apply, of which the schema allows 64
}

type override struct {
	selector labels.Selector
	patch    []byte
}

// variant is the payload under one set of overrides.
type variant struct {
	object hubv1.Object
	render kind.Renderer
	err    error
	// Most kinds give every cluster the same bundle, which is then encoded once.
	bundle   *kind.Bundle
	rendered *Rendered
}

// NewRevision checks a payload and each of its overrides. readSource returns the data of a hub Secret.
func NewRevision(k *kind.Kind, name string, payload Payload, readSource func(name string) (map[string][]byte, error)) (*Revision, error) {
	r := &Revision{Payload: payload, Sources: Sources{}, kind: k, name: name, variants: map[uint64]*variant{}}
	if err := r.splitOverrides(); err != nil {
		return nil, err
	}
	for _, set := range r.simpleSets() {
		object, err := r.patched(set)
		if err != nil {
			return nil, err
		}
		if err := r.readSources(object, readSource); err != nil {
			return nil, err
		}
		if r.variants[set] = r.compile(set, object); r.variants[set].err != nil {
			return nil, r.variants[set].err
		}
	}

	hash := sha256.New()
	hash.Write(payload)
	if len(r.Sources) > 0 {
		if err := json.NewEncoder(hash).Encode(r.Sources); err != nil {
			return nil, err
		}
	}
	r.ID = hex.EncodeToString(hash.Sum(nil)[:5])
	return r, nil
}

// simpleSets are no override and each one alone. A patch replaces a list whole, so these name every source.
func (r *Revision) simpleSets() []uint64 {
	sets := []uint64{0}
	for i := range r.overrides {
		sets = append(sets, 1<<i)
	}
	return sets
}

// SourcesOf names the Secrets that a payload renders from, as far as it is valid.
func SourcesOf(k *kind.Kind, name string, payload Payload) (sources []string) {
	r := &Revision{Payload: payload, kind: k, name: name}
	if k.Sources == nil || r.splitOverrides() != nil {
		return nil
	}
	for _, set := range r.simpleSets() {
		if object, err := r.patched(set); err == nil {
			sources = append(sources, k.Sources(object)...)
		}
	}
	return sources
}

func (r *Revision) splitOverrides() error {
	var fields map[string]json.RawMessage
	var overrides []hubv1.Override
	err := json.Unmarshal(r.Payload, &fields)
	if raw := fields[overridesField]; raw != nil {
		err = json.Unmarshal(raw, &overrides)
	}
	if err != nil {
		return fmt.Errorf("spec: %w", err)
	}
	fixed := slices.Concat(steering, r.kind.Fixed, []string{overridesField})
	for i, entry := range overrides {
		selector, err := metav1.LabelSelectorAsSelector(&entry.ClusterSelector)
		if err != nil {
			return fmt.Errorf("spec.overrides[%d].clusterSelector: %w", i, err)
		}
		var patch map[string]json.RawMessage
		if err := json.Unmarshal(entry.Patch.Raw, &patch); err != nil {
			return fmt.Errorf("spec.overrides[%d].patch: %w", i, err)
		}
		for _, field := range fixed {
			if _, found := patch[field]; found {
				return fmt.Errorf("spec.overrides[%d].patch.%s: cannot be overridden", i, field)
			}
		}
		r.overrides = append(r.overrides, override{selector: selector, patch: entry.Patch.Raw})
	}
	delete(fields, overridesField)
	r.base, err = json.Marshal(fields)
	return err
}

// patched returns the object with a set of overrides applied.
func (r *Revision) patched(set uint64) (hubv1.Object, error) {
	spec := r.base
	for _, i := range members(set) {
		var err error
		if spec, err = jsonpatch.MergePatch(spec, r.overrides[i].patch); err != nil {
			return nil, blame(set, err)
		}
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(r.kind.GVK)
	object.SetName(r.name)
	if err := Payload(spec).Restore(object); err != nil {
		return nil, blame(set, err)
	}
	// The API server has checked the spec itself, but to it a patch is opaque.
	if set != 0 {
		if err := admitPayload(object); err != nil {
			return nil, blame(set, err)
		}
	}
	typed, err := Decode(r.kind, object)
	return typed, blame(set, err)
}

func (r *Revision) readSources(object hubv1.Object, read func(string) (map[string][]byte, error)) error {
	if r.kind.Sources == nil {
		return nil
	}
	for _, name := range r.kind.Sources(object) {
		if _, known := r.Sources[name]; known {
			continue
		}
		data, err := read(name)
		if err != nil {
			return err
		}
		r.Sources[name] = data
	}
	return nil
}

func (r *Revision) compile(set uint64, object hubv1.Object) *variant {
	render, err := r.kind.Compile(kind.Input{Object: object, Sources: maps.Clone(r.Sources)})
	return &variant{object: object, render: render, err: blame(set, err)}
}

// variant needs the lock.
func (r *Revision) variant(cluster *fleet.Cluster) *variant {
	var set uint64
	for i, override := range r.overrides {
		if override.selector.Matches(labels.Set(cluster.Labels)) {
			set |= 1 << i
		}
	}
	if r.variants[set] == nil {
		if object, err := r.patched(set); err != nil {
			r.variants[set] = &variant{err: err}
		} else {
			r.variants[set] = r.compile(set, object)
		}
	}
	return r.variants[set]
}

// For gives the payload with one cluster's overrides applied. Clusters with the same overrides share it.
func (r *Revision) For(cluster *fleet.Cluster) (hubv1.Object, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	v := r.variant(cluster)
	return v.object, v.err
}

// Render gives the works of one cluster.
func (r *Revision) Render(cluster *fleet.Cluster) (*Rendered, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	v := r.variant(cluster)
	if v.err != nil {
		return nil, v.err
	}
	bundle, err := v.render(cluster)
	if err != nil {
		return nil, err
	}
	if bundle.NeedsAgent && !cluster.HasAgent() {
		return nil, kind.Degraded("AgentMissing", "this needs Muster's agent, and the cluster does not run it")
	}
	if bundle != v.bundle {
		rendered, err := encode(bundle)
		if err != nil {
			return nil, err
		}
		v.bundle, v.rendered = bundle, rendered
	}
	return v.rendered, nil
}

func members(set uint64) []int {
	var indexes []int
	for i := 0; set>>i != 0; i++ {
		if set>>i&1 == 1 {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// blame names the overrides under which an error arose.
func blame(set uint64, err error) error {
	if err == nil || set == 0 {
		return err
	}
	return fmt.Errorf("with spec.overrides%v: %w", members(set), err)
}
