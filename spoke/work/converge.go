package work

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/work/fields"
	"muster.dev/muster/spoke/work/health"
	"muster.dev/muster/spoke/work/manifest"
	"muster.dev/muster/spoke/work/mirror"
	"muster.dev/muster/spoke/work/target"
)

// convergence is one look at one object, and whatever it takes to make it right.
type convergence struct {
	*item
	applier *Applier
	state   *state
	record  *workv1.AppliedManifestWork
	client  target.Client
	watch   *mirror.Mirror[object]

	// live is the object as last heard of, or nil. Its body is only at hand after a request.
	live    *object
	body    map[string]any
	fetched bool
}

// converge makes one object what its manifest says, and observes it. The outcome is left in the item.
func (a *Applier) converge(ctx context.Context, s *state, record *workv1.AppliedManifestWork, it *item) {
	c := &convergence{item: it, applier: a, state: s, record: record, watch: a.watchOf(ctx, it.intent)}
	c.client = a.client.WithUser(s.plan.executor).WithBody(c.needsBody())
	err := filled(ctx, c.watch)
	if err != nil {
		it.seen = observation{failure: wire.Message(err.Error())}
	} else {
		unlock := a.claims.lock(it.ref.ID)
		if c.live = c.watch.Get(it.ref.Namespace, it.ref.Name); it.writes() && !it.frozen {
			err = c.enforce(ctx)
		}
		unlock()
		if observeErr := c.observe(ctx, err == nil); err == nil {
			err = observeErr
		}
	}
	if it.err = err; it.IsSecret() {
		it.err = withoutData(err)
	}
}

func (c *convergence) needsBody() bool {
	return !health.Inert(c.GVK.GroupKind()) || len(c.config.Feedback)+len(c.config.Conditions) > 0
}

func (c *convergence) enforce(ctx context.Context) error {
	var dataErr error
	if c.lacksData() {
		c.data, dataErr = c.applier.hub.secretData(ctx, c.DataFrom)
	}
	stale, err := c.isStale(ctx)
	if err != nil || !stale && c.isMarked() {
		c.converged, c.fight.waiting = c.converged || err == nil, false
		return err
	}
	if c.converged && c.fight.backsOff(time.Now()) {
		return nil
	}
	if err := c.mayDelete(ctx); err != nil {
		return err
	}
	if stale {
		if dataErr != nil {
			return dataErr
		}
		if err := c.write(ctx); err != nil {
			return err
		}
	}
	if !c.isMarked() {
		if err := c.mark(ctx); err != nil {
			return err
		}
	}
	logr.FromContextOrDiscard(ctx).V(1).Info("Applied", "object", c.String(), "repair", c.converged)
	if c.converged && !c.resyncs() {
		c.fight.repaired(time.Now())
		repairs.Inc()
	}
	c.converged, c.epoch = true, c.applier.epoch.Load()
	for _, claim := range c.applier.claims.on(c.ref.ID) {
		if claim.work != c.work {
			c.applier.wake(claim.work) // the mirror has had this version, so its watch will not tell them
		}
	}
	return nil
}

// resyncs says that the object is due to be applied whether or not it has changed.
func (c *convergence) resyncs() bool {
	return c.applier.AlwaysUpdate && c.mode == apply && (!c.converged || c.epoch != c.applier.epoch.Load())
}

// isStale says whether the object's content has to be written.
func (c *convergence) isStale(ctx context.Context) (stale bool, err error) {
	if c.mode == createOnly {
		if c.live == nil {
			err = c.fetch(ctx, c.client)
		}
		return c.live == nil, err
	}
	if rival := c.applier.claims.rival(c.intent, c.live); rival != nil {
		return false, conflict{rival.work}
	}
	applied := c.live.appliedBy(c.manager())
	if applied.hash != c.hash || c.resyncs() {
		return true, nil
	}
	epoch := c.applier.epoch.Load()
	resync := c.converged && c.epoch != epoch
	if applied.fields == c.verified && !resync {
		if !c.autoscaled {
			return false, nil
		}
		if still, err := c.isAutoscaled(ctx); still || err != nil {
			return false, err
		}
	}
	if resync || c.needsBody() {
		if err := c.fetch(ctx, c.client.WithBody(true)); err != nil {
			return false, err
		}
		if applied = c.live.appliedBy(c.manager()); applied.hash != c.hash {
			return true, nil
		}
	}
	content, _, err := c.updateContent(ctx)
	if err != nil {
		return false, err
	}
	c.addData(content)
	// The work may own replicas that an autoscaler, now gone, had chosen.
	replicas, scales := replicasOf(content)
	liveReplicas, _ := replicasOf(c.body)
	var owns bool
	if isPlain(c.ref.ID) {
		owns = fields.OwnsPlain(applied.fields.Value(), content)
	} else {
		owns = fields.Owns(applied.fields.Value(), content, c.body)
	}
	if !owns || scales && replicas != liveReplicas || resync && !fields.Contains(c.body, content) {
		c.verified = noFields
		return true, nil
	}
	// Without a travelling Secret's data, only a part of it has been compared.
	if !c.lacksData() {
		c.verified, c.epoch = applied.fields, epoch
	}
	return false, nil
}

// fetch reads the object, once. Whatever the mirror said, it may turn out to be there or to be gone.
func (c *convergence) fetch(ctx context.Context, client target.Client) error {
	if c.fetched && (c.live == nil || c.body != nil) {
		return nil
	}
	reply, err := client.Get(ctx, c.ref)
	if apierrors.IsNotFound(err) {
		c.live, c.body, c.fetched = nil, nil, true
		return nil
	}
	return c.note(reply, err, c.watch.Report)
}

// take notes the server's reply to a write.
func (c *convergence) take(reply *target.Reply, err error) error {
	return c.note(reply, err, c.watch.Offer)
}

func (c *convergence) note(reply *target.Reply, err error, share func(metav1.Object) *object) error {
	if err != nil {
		return err
	}
	if c.body, c.fetched = reply.Body, true; c.mode == read || reply.Labels[wire.AppliedLabel] != "" {
		c.live = share(reply)
	} else {
		c.live = reduceObject(reply)
	}
	return nil
}

// mayDelete checks before an executor's object is owned that the executor could delete it, because in the end
// the agent will, with its own rights.
func (c *convergence) mayDelete(ctx context.Context) error {
	if c.state.plan.executor == "" || !c.owned {
		return nil
	}
	review := authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: "delete", Group: c.ref.Group, Resource: c.ref.Resource, Namespace: c.ref.Namespace, Name: c.ref.Name,
		},
	}}
	reviews := target.Ref{ID: target.ID{Group: authorizationv1.GroupName, Resource: "selfsubjectaccessreviews"}, Version: "v1"}
	reply, err := c.client.WithBody(true).Create(ctx, reviews, review, metav1.CreateOptions{})
	if err == nil && manifest.Child(reply.Body, "status")["allowed"] != true {
		return fmt.Errorf("the executor %s may not delete it", c.state.plan.executor)
	}
	return err
}

// isMarked says whether the object has the label, origin and owner reference that it should.
func (c *convergence) isMarked() bool {
	return c.live.labelled && !c.live.released && c.live.origin == c.origin() && c.live.ownedBy(c.record) == c.owned
}

// origin keeps the name of any work that wants the object, so that works which share it do not take turns.
func (c *convergence) origin() string {
	if c.live != nil && c.live.origin != "" {
		name, ours := strings.CutPrefix(c.live.origin, c.applier.originPrefix)
		if ours && slices.ContainsFunc(c.applier.claims.on(c.ref.ID), func(claim *intent) bool { return claim.work == name }) ||
			slices.ContainsFunc(c.live.owners, func(o metav1.OwnerReference) bool { return isMusters(o) && !c.applier.records.isOurs(o) }) {
			return c.live.origin
		}
	}
	return c.applier.originPrefix + c.work
}

func (c *convergence) mark(ctx context.Context) error {
	owners := c.applier.ownersBesides(c.live, c.record)
	if c.owned {
		owners = append(owners, ownerReference(c.record))
	}
	patch := markPatch(c.live, owners, "true", map[string]any{wire.OriginAnnotation: c.origin(), wire.ReleasedAnnotation: nil})
	err := c.take(c.client.Patch(ctx, c.ref, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: markManager}))
	if err == nil && !c.isMarked() {
		return errors.New("admission control removes the agent's label, annotation or owner reference")
	}
	return err
}
