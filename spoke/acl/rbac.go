package acl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/spoke/acl/consul"
)

// These labels mark an RBAC object with its owner. So does an owner reference, in case they are edited away.
const (
	kindLabel = "acl.muster.dev/kind"
	nameLabel = "acl.muster.dev/name"
)

// The agent grants whatever the hub declares, which takes escalate and bind.
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=clusterroles,verbs=get;list;watch;create;update;delete;escalate;bind
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=clusterrolebindings;rolebindings,verbs=get;list;watch;create;update;delete

// rbacName is the name of the RBAC objects of a role or a binding.
func (s *site) rbacName(name string) string { return s.ClusterName + "_" + name }

func (s *site) indexRBAC(ctx context.Context) error {
	var errs []error
	for _, o := range []client.Object{&rbacv1.ClusterRole{}, &rbacv1.ClusterRoleBinding{}, &rbacv1.RoleBinding{}, &corev1.ServiceAccount{}} {
		errs = append(errs, s.cache.IndexField(ctx, o, referenceIndex, func(o client.Object) []string {
			owner := labelledOwner(o)
			return []string{reference(owner.Kind, owner.Name)}
		}))
	}
	return errors.Join(errs...)
}

func labelledOwner(o client.Object) consul.Key {
	return consul.Key{Kind: o.GetLabels()[kindLabel], Name: o.GetLabels()[nameLabel]}
}

// ownerOfKind maps an RBAC object to its owner, if that is of the kind.
func ownerOfKind(kind string) handler.MapFunc {
	return func(_ context.Context, o client.Object) []reconcile.Request {
		if owner := labelledOwner(o); owner.Kind == kind {
			return named(owner.Name)
		}
		return nil
	}
}

// clusterRoleOf returns the role's own ClusterRole, or nil.
func (s *site) clusterRoleOf(ctx context.Context, role *spokev1.AclRole) (*rbacv1.ClusterRole, error) {
	clusterRole := &rbacv1.ClusterRole{}
	err := s.client.Get(ctx, client.ObjectKey{Name: s.rbacName(role.Name)}, clusterRole)
	if err != nil || labelledOwner(clusterRole) != keyOf(role) {
		return nil, client.IgnoreNotFound(err)
	}
	return clusterRole, nil
}

// ensure makes an RBAC object or a service account exist as wanted for an owner that is held, and gives want its UID.
func (s *site) ensure(ctx context.Context, owner object, adopt bool, want client.Object) error {
	key, existing := client.ObjectKeyFromObject(want), emptyLike(want)
	err := s.client.Get(ctx, key, existing)
	if apierrors.IsNotFound(err) {
		if err = s.create(ctx, owner, want); !apierrors.IsAlreadyExists(err) {
			return err
		}
		err = s.live.Get(ctx, key, existing) // it lacks our labels, so the cache does not have it
	}
	if err != nil {
		return asRace(err)
	}
	if !adopt && labelledOwner(existing) != keyOf(owner) && !refersTo(existing, owner) {
		return &consul.Error{Reason: consul.ReasonConflict, Message: describe(want) + " exists and Muster did not create it; set adopt: true to take it over"}
	}
	if roleRef(existing) != roleRef(want) { // which cannot be changed
		if err := s.delete(ctx, existing); err != nil {
			return err
		}
		return s.create(ctx, owner, want)
	}
	want.SetUID(existing.GetUID())
	updated := conformed(existing, want, owner)
	if equality.Semantic.DeepEqual(updated, existing) {
		return nil
	}
	log.FromContext(ctx).V(1).Info("Updating", "object", describe(want))
	if err := s.client.Update(ctx, updated); err != nil {
		return asRace(err)
	}
	return checkStored(updated, want, owner)
}

func (s *site) create(ctx context.Context, owner object, want client.Object) error {
	created := conformed(want, want, owner)
	log.FromContext(ctx).V(1).Info("Creating", "object", describe(want))
	if err := s.client.Create(ctx, created); err != nil {
		return err
	}
	want.SetUID(created.GetUID())
	return checkStored(created, want, owner)
}

func checkStored(stored, want client.Object, owner object) error {
	if !equality.Semantic.DeepEqual(stored, conformed(stored, want, owner)) {
		return fmt.Errorf("%s was changed on its way in, probably by an admission webhook", describe(want))
	}
	return nil
}

// conformed returns a copy of an object that grants just what want does, and bears its owner's marks.
func conformed(o, want client.Object, owner object) client.Object {
	o = o.DeepCopyObject().(client.Object)
	key := keyOf(owner)
	marks := labels.Merge(o.GetLabels(), labels.Set{kindLabel: key.Kind, nameLabel: key.Name})
	switch o := o.(type) {
	case *rbacv1.ClusterRole:
		o.Rules, o.AggregationRule = want.(*rbacv1.ClusterRole).Rules, nil
		// Such a label would pass the rules on to everyone who has view, edit or admin.
		maps.DeleteFunc(marks, func(label, _ string) bool { return strings.HasPrefix(label, "rbac.authorization.k8s.io/aggregate-to-") })
	case *rbacv1.ClusterRoleBinding:
		o.Subjects = want.(*rbacv1.ClusterRoleBinding).Subjects
	case *rbacv1.RoleBinding:
		o.Subjects = want.(*rbacv1.RoleBinding).Subjects
	}
	o.SetLabels(marks)
	if !refersTo(o, owner) {
		o.SetOwnerReferences(append(o.GetOwnerReferences(), metav1.OwnerReference{
			APIVersion: spokev1.GroupVersion.String(), Kind: key.Kind, Name: key.Name, UID: owner.GetUID(),
		}))
	}
	// The copy must not share what a write decodes its answer into.
	return o.DeepCopyObject().(client.Object)
}

// prune deletes the owner's objects of the listed types, except those to keep.
func (s *site) prune(ctx context.Context, owner object, keep []client.Object, lists ...client.ObjectList) error {
	kept := make(map[string]bool, len(keep))
	for _, o := range keep {
		kept[describe(o)] = true
	}
	var errs []error
	key := keyOf(owner)
	for _, list := range lists {
		if err := s.client.List(ctx, list, referringTo(key.Kind, key.Name)); err != nil {
			return err
		}
		_ = meta.EachListItem(list, func(item runtime.Object) error { // fails only if this function does
			if o := item.(client.Object); !kept[describe(o)] {
				errs = append(errs, s.delete(ctx, o))
			}
			return nil
		})
	}
	return errors.Join(errs...)
}

// delete removes the very object whose ownership was checked. One with a finalizer would go on granting, so it is
// emptied first.
func (s *site) delete(ctx context.Context, o client.Object) error {
	log.FromContext(ctx).V(1).Info("Deleting", "object", describe(o))
	if len(o.GetFinalizers()) > 0 && revoke(o) {
		if err := s.client.Update(ctx, o); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	if o.GetDeletionTimestamp() != nil {
		return nil
	}
	// Reads do not wait for this: the cache hears nothing of an object that lacks our labels.
	return client.IgnoreNotFound(s.client.Delete(ctx, o, client.Preconditions{UID: new(o.GetUID())}, client.DisableReadYourWritesConsistency))
}

// revoke empties an object of what it grants, and reports whether there was any.
func revoke(o client.Object) (granted bool) {
	switch o := o.(type) {
	case *rbacv1.ClusterRole:
		granted, o.Rules = len(o.Rules) > 0, nil
	case *rbacv1.ClusterRoleBinding:
		granted, o.Subjects = len(o.Subjects) > 0, nil
	case *rbacv1.RoleBinding:
		granted, o.Subjects = len(o.Subjects) > 0, nil
	}
	return granted
}

func roleRef(o client.Object) rbacv1.RoleRef {
	switch o := o.(type) {
	case *rbacv1.ClusterRoleBinding:
		return o.RoleRef
	case *rbacv1.RoleBinding:
		return o.RoleRef
	}
	return rbacv1.RoleRef{}
}

func clusterRoleRef(name string) rbacv1.RoleRef {
	return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name}
}

func refersTo(o client.Object, owner object) bool {
	return slices.ContainsFunc(o.GetOwnerReferences(), func(r metav1.OwnerReference) bool { return r.UID == owner.GetUID() })
}

// asRace turns the disappearance of what was just seen into a conflict, which is retried without a report.
func asRace(err error) error {
	if apierrors.IsNotFound(err) {
		return apierrors.NewConflict(schema.GroupResource{}, "", err)
	}
	return err
}

func emptyLike(o client.Object) client.Object {
	return reflect.New(reflect.TypeOf(o).Elem()).Interface().(client.Object)
}

func describe(o client.Object) string {
	return keyOf(o).Kind + " " + strings.TrimPrefix(client.ObjectKeyFromObject(o).String(), "/")
}
