package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/work/health"
	"muster.dev/muster/spoke/work/manifest"
	"muster.dev/muster/spoke/work/mirror"
	"muster.dev/muster/spoke/work/target"
)

const (
	// recheck is how often a removal that waits for other works looks at them. That takes no request.
	recheck = 250 * time.Millisecond
	// unwatchedRecheck is how often a terminating object is read if it has lost the label that the watch needs.
	unwatchedRecheck = time.Second
)

// sparing picks the objects that a removal is to release rather than delete.
type sparing func(schema.GroupKind, target.ID) bool

// removal takes objects out of a record, by deleting or releasing each.
type removal struct {
	// record is set if the removal is of all that this record has.
	record     types.UID
	notBefore  time.Time
	spares     sparing
	departures map[target.ID]*departure
	// tenancies is what the other records have in each container, as of this pass.
	tenancies map[target.ID]tenancy
}

// onlyFor returns nil unless the removal is that of the record.
func (r *removal) onlyFor(record *workv1.AppliedManifestWork) *removal {
	if r == nil || record == nil || r.record != record.UID {
		return nil
	}
	return r
}

// departure is how the removal of one object stands.
type departure struct {
	ref target.Ref
	// deleted is the object that was asked to go.
	deleted     types.UID
	gone, stays bool
	// kept is set once the object turns out to stay, and noted once its containers say so.
	kept, noted bool
	// lingers is set if the object's leaving the mirror would not prove that it is gone.
	lingers bool
	// next is when to look again, if no watch will tell.
	next time.Time
	// holdup says what keeps the object at that version from going.
	holdup, version string
	err             error
}

func (d *departure) over() bool { return d.gone || d.stays }

type progress struct {
	done bool
	// holdup is empty while the removal merely takes its time.
	holdup string
}

// remove makes what progress it can with the entries, in reverse order of application. Given a work, it first
// waits for the works that may take objects over from that one.
func (a *Applier) remove(ctx context.Context, s *state, r *removal, work *workv1.ManifestWork, record *workv1.AppliedManifestWork, entries []entry) (progress, error) {
	if len(entries) > 0 && r.departures == nil {
		if time.Now().Before(r.notBefore) {
			s.wakeAt(r.notBefore)
			return progress{}, nil
		}
		if work != nil {
			if waits, holdup := a.awaited(work); waits {
				s.wakeAt(time.Now().Add(recheck))
				return progress{holdup: holdup}, nil
			}
		}
		r.departures = map[target.ID]*departure{}
	}
	var waves [manifest.Waves][]*departure
	for _, e := range entries {
		d := cmp.Or(r.departures[e.ResourceIdentifier], &departure{ref: refOf(e)})
		if r.departures[d.ref.ID] = d; !d.over() {
			wave := manifest.WaveOf(d.ref.ID)
			waves[wave] = append(waves[wave], d)
		}
	}
	defer s.publishSettled(r, record)
	var (
		left    []*departure
		holdups []string
	)
	for wave := manifest.Waves - 1; wave >= 0; wave-- {
		if len(waves[wave]) == 0 {
			continue
		}
		// A custom resource's finalizer needs its controller, which may be among the rest, in any part of a bundle.
		if wave < manifest.CustomResources {
			if slices.ContainsFunc(left, func(d *departure) bool { return manifest.WaveOf(d.ref.ID) == manifest.CustomResources }) {
				break
			}
			if part := a.partRemovingCustomResources(work); part != "" {
				s.wakeAt(time.Now().Add(recheck))
				left, holdups = append(left, waves[wave]...), []string{"the custom resources of work " + part + " have to go first"}
				break
			}
		}
		if wave == manifest.Containers {
			// It is not yet known whether an object that failed is to stay, so its container has to wait.
			if slices.ContainsFunc(left, func(d *departure) bool { return d.err != nil }) {
				break
			}
			r.tenancies = a.tenanciesBesides(record)
		}
		left = append(left, a.departAll(ctx, s, r, record, waves[wave])...)
	}
	for _, d := range left {
		if d.err != nil {
			return progress{}, fmt.Errorf("removing %s: %w", manifest.Describe(d.ref.Resource, d.ref.Namespace, d.ref.Name), d.err)
		}
		if d.holdup != "" {
			holdups = append(holdups, d.holdup)
		}
	}
	return progress{done: len(left) == 0, holdup: strings.Join(holdups, "; ")}, nil
}

// departAll takes each object of a wave a step further, and returns those that have further to go.
func (a *Applier) departAll(ctx context.Context, s *state, r *removal, record *workv1.AppliedManifestWork, wave []*departure) []*departure {
	step := func(d *departure) { d.next = time.Time{}; d.err = a.depart(ctx, s, r, record, d) }
	inParallel(wave, step)
	if kept := slices.DeleteFunc(slices.Clone(wave), func(d *departure) bool { return !d.kept || d.noted }); len(kept) > 0 {
		err := a.noteKept(ctx, kept)
		inParallel(kept, func(d *departure) {
			if d.err, d.noted = err, err == nil; d.noted {
				step(d)
			}
		})
	}
	pending := slices.DeleteFunc(wave, (*departure).over)
	for _, d := range pending {
		s.wakeAt(d.next)
	}
	return pending
}

// sighting is an object of an inventory as it is now. Its object is nil if there is none.
type sighting struct {
	*object
	ref   target.Ref
	kind  schema.GroupKind
	watch *mirror.Mirror[object]
}

// lookUp finds an object at whatever version is served. One that the mirror lacks may just have lost its label,
// so unless its going was expected the server is asked.
func (a *Applier) lookUp(ctx context.Context, ref target.Ref, expectGone bool) (sighting, error) {
	resource, err := a.catalog.ForResource(ctx, ref.GVR())
	if errors.Is(err, target.ErrNotServed) {
		return sighting{}, nil
	} else if err != nil {
		return sighting{}, err
	}
	ref.Version = resource.Version
	found := sighting{ref: ref, kind: schema.GroupKind{Group: ref.Group, Kind: resource.Kind}, watch: a.watchKind(ctx, ref.GVR())}
	if err := filled(ctx, found.watch); err != nil {
		return sighting{}, err
	}
	if found.object = found.watch.Get(ref.Namespace, ref.Name); found.object != nil || expectGone {
		return found, nil
	}
	reply, err := a.client.Get(ctx, ref)
	if err == nil {
		found.object = reduceObject(reply)
	}
	return found, client.IgnoreNotFound(err)
}

// depart takes one object a step further. It runs beside others, and so only reads the state.
func (a *Applier) depart(ctx context.Context, s *state, r *removal, record *workv1.AppliedManifestWork, d *departure) error {
	defer a.claims.lock(d.ref.ID)()
	live, err := a.lookUp(ctx, d.ref, d.deleted != "" && !d.lingers)
	switch {
	case err != nil:
		return err
	case live.object == nil, d.deleted != "" && d.deleted != live.uid:
		d.gone = true
		return nil
	case s.plan != nil && r.record == "" && slices.ContainsFunc(s.plan.items, func(it *item) bool { return it.seen.uid == live.uid && it.writes() }):
		d.stays = true // the plan has it under another group's name
		return nil
	case !a.mayRemove(r, record, live):
		return a.letStay(ctx, record, d, live)
	case live.deleting || d.deleted != "":
		return a.awaitDeletion(ctx, d, live)
	case manifest.WaveOf(d.ref.ID) == manifest.Containers:
		tenancy, err := a.tenancyOf(ctx, r, live)
		if d.holdup = ""; err != nil {
			return err
		} else if tenancy.stays {
			return a.letStay(ctx, record, d, live)
		} else if tenancy.leaving != "" {
			d.holdup = fmt.Sprintf("%s waits for work %s to remove what it has there", manifest.Describe(live.kind.Kind, "", d.ref.Name), tenancy.leaving)
			d.next = time.Now().Add(recheck)
			return nil
		}
	}
	if err := a.client.Delete(ctx, live.ref, live.uid, live.version); err != nil {
		if d.gone = apierrors.IsNotFound(err); d.gone {
			return nil
		}
		return withoutDataOf(live, err)
	}
	logr.FromContextOrDiscard(ctx).V(1).Info("Deleted", "object", manifest.Describe(live.kind.Kind, d.ref.Namespace, d.ref.Name))
	if d.deleted = live.uid; !live.labelled {
		d.lingers, d.next = true, time.Now() // no watch covers it
	}
	return nil
}

// letStay releases an object. If no work is left to speak for it, that waits until its containers do.
func (a *Applier) letStay(ctx context.Context, record *workv1.AppliedManifestWork, d *departure, live sighting) error {
	if d.kept = len(a.claims.on(d.ref.ID)) == 0; d.kept && !d.noted {
		return nil
	}
	err := client.IgnoreNotFound(a.release(ctx, record, live))
	d.stays = err == nil
	return err
}

// awaitDeletion follows an object that has been asked to go.
func (a *Applier) awaitDeletion(ctx context.Context, d *departure, live sighting) (err error) {
	if d.deleted = live.uid; !live.labelled {
		d.next = time.Now().Add(unwatchedRecheck)
	}
	if d.lingers = d.lingers || live.deleting; live.deleting && d.version != live.version {
		if d.holdup, err = a.explain(ctx, live); err == nil {
			d.version = live.version
		}
	}
	return err
}

func withoutDataOf(live sighting, err error) error {
	if live.kind == (schema.GroupKind{Kind: "Secret"}) {
		return withoutData(err)
	}
	return err
}

// mayRemove says whether an object is this record's alone, and nothing asks for it to stay.
func (a *Applier) mayRemove(r *removal, record *workv1.AppliedManifestWork, live sighting) bool {
	id := live.ref.ID
	return live.ownedBy(record) && !live.keep && (!live.collectable || a.CollectPeriod == 0) && !r.spares(live.kind, id) &&
		len(a.claims.on(id)) == 0 && !slices.ContainsFunc(a.ownersBesides(live.object, record), isRecord)
}

// release takes the record's reference off an object, and the marks too if it was the last to want it.
func (a *Applier) release(ctx context.Context, record *workv1.AppliedManifestWork, live sighting) error {
	owners, claims := a.ownersBesides(live.object, record), a.claims.on(live.ref.ID)
	wanted := len(claims) > 0 || slices.ContainsFunc(owners, isMusters)
	if !live.ownedBy(record) && (wanted || !live.labelled) {
		return nil
	}
	if live.created != noFields && !wanted {
		// Whoever applies it next, a klusterlet perhaps, must be able to drop its fields.
		reply, err := asApplied(ctx, a.client, live.ref)
		if err != nil || reply.UID != live.uid {
			return withoutDataOf(live, err)
		}
		live.object = reduceObject(reply)
		owners = a.ownersBesides(live.object, record)
	}
	patch := map[string]any{"metadata": map[string]any{"uid": live.uid, "resourceVersion": live.version, "ownerReferences": owners}}
	if !wanted {
		annotations := map[string]any{wire.OriginAnnotation: nil, wire.HashAnnotation: nil}
		for _, applied := range live.applied {
			annotations[hashAnnotation(applied.manager)] = nil
		}
		patch = markPatch(live.object, owners, nil, annotations)
		if live.kind == kmmv1.GroupVersion.WithKind("Module").GroupKind() && !live.deleting {
			// The agent may be removed next, and its finalizer would then hold the Module for ever.
			annotations[wire.ReleasedAnnotation] = "true"
			manifest.Child(patch, "metadata")["finalizers"] = slices.DeleteFunc(slices.Clone(live.finalizers), func(f string) bool { return strings.HasPrefix(f, "muster.dev/") })
		}
	}
	reply, err := a.client.Patch(ctx, live.ref, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: markManager})
	if err != nil {
		return withoutDataOf(live, err)
	}
	if reply.Labels[wire.AppliedLabel] != "" {
		live.watch.Offer(reply)
	}
	for _, claim := range claims {
		a.wake(claim.work)
	}
	return nil
}

// explain says what holds an object that is being deleted.
func (a *Applier) explain(ctx context.Context, live sighting) (string, error) {
	holdup := manifest.Describe(live.kind.Kind, live.ref.Namespace, live.ref.Name) + " is terminating"
	if len(live.finalizers) > 0 {
		holdup += ", held by " + strings.Join(live.finalizers, ", ")
	}
	if health.Inert(live.kind) && live.kind.Kind != "Namespace" {
		return holdup, nil
	}
	reply, err := a.client.WithBody(true).Get(ctx, live.ref)
	if err != nil {
		return "", client.IgnoreNotFound(err)
	}
	return strings.TrimSuffix(holdup+": "+health.Excuse(&unstructured.Unstructured{Object: reply.Body}), ": "), nil
}

// sparedByPlan spares a dropped object that the plan orphans, only reads, ignores, or has as an equivalent kind.
func (s *state) sparedByPlan() (sparing, error) {
	canonical, err := canonicalKinds(s.equivalences)
	if err != nil {
		return nil, err
	}
	type name struct {
		kind            metav1.GroupKind
		namespace, name string
	}
	named, option := map[name]bool{}, s.plan.spec.DeleteOption
	for _, it := range s.plan.items {
		named[name{canonical(metav1.GroupKind(it.GVK.GroupKind())), it.ref.Namespace, it.ref.Name}] = true
	}
	return func(kind schema.GroupKind, id target.ID) bool {
		return named[name{canonical(metav1.GroupKind(kind)), id.Namespace, id.Name}] || manifest.Orphans(option, id)
	}, nil
}
