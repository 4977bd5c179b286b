package acl

import (
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"muster.dev/muster/spoke/acl/consul"
)

// Each finalizer is set before the first write to its side, and so records that there may be something to remove.
// An object that never reached Consul can be deleted without it.
const (
	rbacFinalizer   = "acl.muster.dev/rbac"
	consulFinalizer = "acl.muster.dev/consul"
)

// hold sets the finalizer for RBAC. If the object is about to reach Consul too, the same write sets that one.
func (s *site) hold(ctx context.Context, o object, boundForConsul bool) error {
	if controllerutil.ContainsFinalizer(o, rbacFinalizer) {
		return nil
	}
	finalizers := []string{rbacFinalizer}
	if _, err := s.session(); err == nil && boundForConsul || mayBeInConsul(o) {
		finalizers = append(finalizers, consulFinalizer)
	}
	return s.setFinalizers(ctx, o, controllerutil.AddFinalizer, finalizers...)
}

// writeToConsul runs ensure once the object is held for it, and records the ID that it returns.
func (s *site) writeToConsul(ctx context.Context, o object, adopt bool, ensure func(*consul.Session, consul.Owner) (string, error)) error {
	session, err := s.session()
	if err != nil {
		return err
	}
	if err := s.setFinalizers(ctx, o, controllerutil.AddFinalizer, consulFinalizer); err != nil {
		return err
	}
	status := o.AclStatus()
	status.ConsulID, err = ensure(session, consul.Owner{Key: keyOf(o), ID: status.ConsulID, Adopt: adopt})
	return err
}

// withdrawFromConsul ends the Consul side of an object that stays.
func (s *site) withdrawFromConsul(ctx context.Context, o object) error {
	if err := s.removeFromConsul(ctx, o); err != nil {
		return err
	}
	return s.setFinalizers(ctx, o, controllerutil.RemoveFinalizer, consulFinalizer)
}

func (s *site) removeFromConsul(ctx context.Context, o object) error {
	if !mayBeInConsul(o) {
		return nil
	}
	session, err := s.session()
	if err != nil {
		return err
	}
	if err := session.Remove(ctx, consul.Owner{Key: keyOf(o), ID: o.AclStatus().ConsulID}); err != nil {
		return err
	}
	o.AclStatus().ConsulID = ""
	return nil
}

// mayBeInConsul heeds the ID too, which outlasts the finalizer after an uninstall or a lost status write.
func mayBeInConsul(o object) bool {
	return controllerutil.ContainsFinalizer(o, consulFinalizer) || o.AclStatus().ConsulID != ""
}

// session returns the Consul session, or a problem whose end the watcher will tell of.
func (s *site) session() (*consul.Session, error) {
	session, err := s.watcher.Session()
	if failure, ok := errors.AsType[*consul.Error](err); ok {
		return nil, &problem{reason: failure.Reason, message: failure.Message}
	}
	return session, err
}

func (s *site) setFinalizers(ctx context.Context, o object, change func(client.Object, string) bool, finalizers ...string) error {
	// The answer goes into a copy, so that it does not undo what this pass has put in the status.
	changed := o.DeepCopyObject().(client.Object)
	for _, finalizer := range finalizers {
		change(changed, finalizer)
	}
	if slices.Equal(changed.GetFinalizers(), o.GetFinalizers()) {
		return nil
	}
	if err := s.client.Patch(ctx, changed, client.MergeFromWithOptions(o, client.MergeFromWithOptimisticLock{})); err != nil {
		return asRace(err)
	}
	o.SetFinalizers(changed.GetFinalizers())
	o.SetResourceVersion(changed.GetResourceVersion())
	return nil
}
