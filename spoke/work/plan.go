package work

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/work/manifest"
	"muster.dev/muster/spoke/work/target"
)

// mode is how far the agent goes with an object.
type mode uint8

const (
	apply mode = iota
	createOnly
	read
	unmanaged
)

// intent is what a work wants of one object. It never changes, so other works may look at it.
type intent struct {
	*manifest.Manifest
	work    string
	created int64
	ref     target.Ref
	config  manifest.Config
	hash    string
	mode    mode
	// owned is unset for an object that is to outlive the work. It gets no owner reference.
	owned bool
}

func (in *intent) manager() string { return in.config.Apply.FieldManager }
func (in *intent) writes() bool    { return in.mode == apply || in.mode == createOnly }

// item is one manifest of a plan, and how it is faring.
type item struct {
	manifest *manifest.Manifest
	// intent is nil while the manifest is unusable or its kind is not served.
	*intent
	err error
	// data is a travelling Secret's, kept so that it can be repaired with the hub down.
	data map[string][]byte

	// converged is set once the object has been right, so that any further write is a repair.
	converged bool
	// verified is the field set with which the object was last found right, in that epoch.
	verified   unique.Handle[string]
	epoch      int64
	autoscaled bool
	fight      fight
	// frozen stops all writes, once the manifest or the whole work is Complete.
	frozen bool
	// complete is the Complete condition once it is true. It outlasts the object.
	complete *metav1.Condition
	seen     observation
}

func (it *item) lacksData() bool { return it.DataFrom != "" && it.data == nil }

func (it *item) String() string {
	if it.intent == nil {
		return manifest.Describe(it.manifest.GVK.Kind, it.manifest.Namespace, it.manifest.Name)
	}
	return manifest.Describe(it.GVK.Kind, it.ref.Namespace, it.ref.Name)
}

// plan is one generation of a work, ready to act on.
type plan struct {
	generation int64
	spec       workv1.ManifestWorkSpec
	// edition tells this generation's backup from any other.
	edition func() string
	items   []*item
	// executor is the user to act as, or empty for the agent itself.
	executor string
	// tooLarge is set once the work has turned out not to fit in a backup.
	tooLarge bool
}

func newPlan(work *workv1.ManifestWork) *plan {
	p := &plan{generation: work.Generation, spec: work.Spec}
	uid := work.UID
	p.edition = sync.OnceValue(func() string {
		spec, _ := json.Marshal(&p.spec) // it came from JSON
		return fmt.Sprintf("%s/%d/%s", uid, p.generation, shortHash(string(spec)))
	})
	var executorErr error
	if executor := work.Spec.Executor; executor != nil {
		if account := executor.Subject.ServiceAccount; account != nil && executor.Subject.Type == workv1.ExecutorSubjectTypeServiceAccount {
			p.executor = fmt.Sprintf("system:serviceaccount:%s:%s", account.Namespace, account.Name)
		} else {
			executorErr = errors.New("spec.executor.subject names no ServiceAccount")
		}
	}
	for _, raw := range work.Spec.Workload.Manifests {
		it := &item{}
		if it.manifest, it.err = manifest.Parse(raw.Raw); cmp.Or(it.err, executorErr) != nil {
			it.err = invalid{cmp.Or(it.err, executorErr)}
		}
		p.items = append(p.items, it)
	}
	return p
}

// isOf does not go by the generation alone, which a hub that was restored counts up to a second time.
func (p *plan) isOf(work *workv1.ManifestWork) bool {
	return p != nil && p.generation == work.Generation && reflect.DeepEqual(&p.spec, &work.Spec)
}

// takeUp makes the work's generation the plan, unless the site holds the cluster. It says whether it is.
func (a *Applier) takeUp(ctx context.Context, s *state, work *workv1.ManifestWork) bool {
	s.equivalences = work.Annotations[wire.EquivalencesAnnotation]
	defer s.seen.Store(work.Generation)
	if s.plan.isOf(work) {
		a.resolve(ctx, s, work, nil)
		return true
	}
	// After a restart, only the status tells that a generation was taken up before the hold.
	if applied := meta.FindStatusCondition(work.Status.Conditions, workv1.WorkApplied); a.hold.Get(wire.SystemNamespace, wire.HoldName) != nil &&
		(s.plan != nil || applied == nil || applied.ObservedGeneration != work.Generation) {
		if s.plan != nil {
			a.resolve(ctx, s, work, nil)
		} else if earlier := a.recall(ctx, s.name); earlier != nil && earlier.UID == work.UID {
			a.replan(ctx, s, earlier)
		}
		return s.plan.isOf(work)
	}
	a.replan(ctx, s, work)
	return true
}

func (a *Applier) replan(ctx context.Context, s *state, work *workv1.ManifestWork) {
	previous := s.plan
	s.plan = newPlan(work)
	s.failingSince, s.dropped = time.Time{}, nil
	s.settled.Store(nil)
	a.lastBusy.Store(new(time.Now()))
	a.resolve(ctx, s, work, cmp.Or(previous, &plan{}))
}

// resolve finds the resources of manifests that have none yet or may have lost theirs, and stakes their claims.
// The previous plan is given only when the present one is new.
func (a *Applier) resolve(ctx context.Context, s *state, work *workv1.ManifestWork, previous *plan) {
	changed := previous != nil
	for _, it := range s.plan.items {
		if errors.As(it.err, &invalid{}) || it.intent != nil && it.err == nil {
			continue
		}
		resource, err := a.catalog.ForKind(ctx, it.manifest.GVK)
		if err != nil {
			it.err = fmt.Errorf("%s: %w", it.manifest.GVK.GroupVersion(), err)
			changed, it.intent = changed || it.intent != nil, nil
			continue
		}
		ref := target.Ref{ID: target.ID{Group: resource.Group, Resource: resource.Resource, Name: it.manifest.Name}, Version: resource.Version}
		if resource.Namespaced {
			ref.Namespace = cmp.Or(it.manifest.Namespace, metav1.NamespaceDefault)
		}
		if it.intent == nil || it.ref != ref {
			it.intent, it.err = s.plan.intend(ctx, work, it.manifest, ref)
			changed = true
		}
	}
	if !changed {
		return
	}
	var claimed []*intent
	ordinals := map[target.ID]int{}
	for ordinal, it := range s.plan.items {
		if it.intent == nil {
			continue
		}
		if first, twice := ordinals[it.ref.ID]; twice {
			it.intent, it.err = nil, invalid{fmt.Errorf("it is the same object as manifest %d", first)}
			continue
		}
		if ordinals[it.ref.ID] = ordinal; it.writes() {
			claimed = append(claimed, it.intent)
		}
		if it.mode != unmanaged {
			a.watchOf(ctx, it.intent) // all fill at once
		}
	}
	s.plan.inherit(work, previous, ordinals)
	a.objects.Release(s.name, func(selection target.Selection) bool {
		return slices.ContainsFunc(s.plan.items, func(it *item) bool {
			return it.intent != nil && it.mode == read && selection == byName(it.ref.GVR(), it.ref.Namespace, it.ref.Name)
		})
	})
	a.autoscalers.Release(s.name, func(target.Selection) bool { return previous == nil })
	a.wake(a.claims.set(s.name, claimed)...)
}

func (p *plan) intend(ctx context.Context, work *workv1.ManifestWork, m *manifest.Manifest, ref target.Ref) (*intent, error) {
	in := &intent{Manifest: m, work: work.Name, created: work.CreationTimestamp.Unix(), ref: ref, config: manifest.ConfigFor(p.spec.ManifestConfigs, ref.ID)}
	switch {
	case m.Unmanaged:
		in.mode = unmanaged
	case in.config.Strategy == workv1.UpdateStrategyTypeReadOnly:
		in.mode = read
	case in.config.Strategy == workv1.UpdateStrategyTypeCreateOnly, m.CreateOnly:
		in.mode = createOnly
	}
	in.owned = in.writes() && !m.Keep && !manifest.Orphans(p.spec.DeleteOption, ref.ID)
	content, _, err := in.content(ctx, workv1.IgnoreFieldsConditionOnSpokePresent)
	if err != nil {
		return nil, invalid{err}
	}
	in.hash = manifest.Hash(content, m.DataFrom, in.config.Apply.IgnoreFields)
	return in, nil
}

// inherit carries over what is not to be found out again: from the plan before, or after a restart from the
// work's status.
func (p *plan) inherit(work *workv1.ManifestWork, previous *plan, ordinals map[target.ID]int) {
	complete := func(id target.ID, condition *metav1.Condition) {
		if ordinal, found := ordinals[id]; found && condition != nil && condition.Status == metav1.ConditionTrue {
			if it := p.items[ordinal]; it.hasRuleFor(workv1.ManifestComplete) {
				it.complete, it.frozen = condition, true
			}
		}
	}
	for _, status := range work.Status.ResourceStatus.Manifests {
		complete(idOf(status.ResourceMeta), meta.FindStatusCondition(status.Conditions, workv1.ManifestComplete))
	}
	if c := meta.FindStatusCondition(work.Status.Conditions, workv1.WorkComplete); c != nil && c.Status == metav1.ConditionTrue &&
		c.ObservedGeneration == p.generation && meta.IsStatusConditionTrue(work.Status.Conditions, workv1.WorkApplied) {
		p.freeze()
	}
	if previous == nil {
		return
	}
	for _, old := range previous.items {
		if old.intent == nil {
			continue
		}
		complete(old.ref.ID, old.complete)
		if ordinal, found := ordinals[old.ref.ID]; found && p.items[ordinal].DataFrom == old.DataFrom {
			p.items[ordinal].data = old.data
		}
	}
}

func (p *plan) freeze() {
	for _, it := range p.items {
		it.frozen = true
	}
}

func (in *intent) hasRuleFor(condition string) bool {
	return slices.ContainsFunc(in.config.Conditions, func(rule workv1.ConditionRule) bool { return rule.Condition == condition })
}

func idOf(resource workv1.ManifestResourceMeta) target.ID {
	return target.ID{Group: resource.Group, Resource: resource.Resource, Namespace: resource.Namespace, Name: resource.Name}
}

// canonicalKinds reads a work's equivalences.
func canonicalKinds(annotation string) (func(metav1.GroupKind) metav1.GroupKind, error) {
	var equivalences wire.Equivalences
	if err := json.Unmarshal([]byte(cmp.Or(annotation, "[]")), &equivalences); err != nil {
		return nil, fmt.Errorf("the work's annotation %s: %w", wire.EquivalencesAnnotation, err)
	}
	return equivalences.Canonical(), nil
}
