package acl

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/acl/consul"
)

// referenceIndex finds an object by what it refers to, and an RBAC object by its owner.
const referenceIndex = "reference"

func reference[Name ~string](kind string, name Name) string { return kind + "/" + string(name) }

func referringTo(kind, name string) client.ListOption {
	return client.MatchingFields{referenceIndex: reference(kind, name)}
}

func keyOf(o client.Object) consul.Key {
	return consul.Key{Kind: reflect.TypeOf(o).Elem().Name(), Name: o.GetName()}
}

// resolve reads the object that a reference names. One that is being deleted is missing already.
func (s *site) resolve(ctx context.Context, name spokev1.AclReference, into object) error {
	err := s.client.Get(ctx, client.ObjectKey{Name: string(name)}, into)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if err != nil || into.GetDeletionTimestamp() != nil {
		return newProblem(reasonMissingReference, "%s %s does not exist on this cluster", keyOf(into).Kind, name)
	}
	return nil
}

// isMissing reports whether an error of resolve proves absence.
func isMissing(err error) bool {
	reason, _ := reasonOf(err)
	return reason == reasonMissingReference
}

// isReported reports whether an object's status is about its spec.
func isReported(o object) bool { return o.AclStatus().ObservedGeneration == o.GetGeneration() }

func isReady(o object) bool {
	return isReported(o) && meta.IsStatusConditionTrue(o.AclStatus().Conditions, wire.ConditionReady)
}

func hasFailed(o object) bool {
	return isReported(o) && meta.IsStatusConditionFalse(o.AclStatus().Conditions, wire.ConditionReady)
}

// notInEffect says why an object that exists lacks the counterpart that another needs.
func notInEffect(o object) error {
	key := keyOf(o)
	if hasFailed(o) {
		cause := meta.FindStatusCondition(o.AclStatus().Conditions, wire.ConditionReady).Message
		return newProblem(reasonFailedReference, "%s %s is not in effect: %s", key.Kind, key.Name, cause)
	}
	return newProblem(reasonAwaiting, "waiting for %s %s", key.Kind, key.Name)
}

// on is a source of the requests that a change to a cached object calls for.
func (s *site) on(watched client.Object, requests handler.MapFunc) source.Source {
	return source.Kind(s.cache, watched, handler.EnqueueRequestsFromMapFunc(requests))
}

// referrers maps an object of a kind to the objects in a list that refer to it.
func (s *site) referrers(list client.ObjectList, kind string) handler.MapFunc {
	return func(ctx context.Context, o client.Object) []reconcile.Request {
		return s.requests(ctx, list, referringTo(kind, o.GetName()))
	}
}

func (s *site) requests(ctx context.Context, empty client.ObjectList, options ...client.ListOption) []reconcile.Request {
	var requests []reconcile.Request
	list := empty.DeepCopyObject().(client.ObjectList)
	err := s.cache.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...)
	if err == nil {
		err = meta.EachListItem(list, func(item runtime.Object) error {
			requests = append(requests, named(item.(client.Object).GetName())...)
			return nil
		})
	}
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot list from the cache")
	}
	return requests
}

func named[Name ~string](names ...Name) []reconcile.Request {
	requests := make([]reconcile.Request, len(names))
	for i, name := range names {
		requests[i].Name = string(name)
	}
	return requests
}
