// Package acl holds the hub kinds for access rules. Each ships its spec as it is: references resolve on the spoke.
package acl

import (
	"muster.dev/muster/api/grant"
	hubv1 "muster.dev/muster/api/hub/v1alpha1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/kind"
)

// Policy is the kind AclPolicy.
func Policy() kind.Kind {
	spec := func(p *hubv1.AclPolicy) *spokev1.AclPolicySpec { return &p.Spec.AclPolicySpec }
	return newKind(spokev1.AclPolicyKind, spec, grant.CheckPolicy)
}

// Role is the kind AclRole.
func Role() kind.Kind {
	spec := func(r *hubv1.AclRole) *spokev1.AclRoleSpec { return &r.Spec.AclRoleSpec }
	return newKind(spokev1.AclRoleKind, spec, func(*spokev1.AclRoleSpec) error { return nil })
}

// Binding is the kind AclBinding.
func Binding() kind.Kind {
	spec := func(b *hubv1.AclBinding) *spokev1.AclBindingSpec { return &b.Spec.AclBindingSpec }
	binding := newKind(spokev1.AclBindingKind, spec, grant.CheckBinding)
	binding.Grants = true
	return binding
}

// AuthMethod is the kind AuthMethod.
func AuthMethod() kind.Kind {
	spec := func(m *hubv1.AuthMethod) *spokev1.AuthMethodSpec { return &m.Spec.AuthMethodSpec }
	return newKind(spokev1.AuthMethodKind, spec, grant.CheckAuthMethod)
}

type pointer[T any] interface {
	*T
	hubv1.Object
}

func newKind[T, Spec any, Object pointer[T]](name string, specOf func(Object) *Spec, check func(*Spec) error) kind.Kind {
	return kind.Kind{
		GVK:     hubv1.GroupVersion.WithKind(name),
		New:     func() hubv1.Object { return Object(new(T)) },
		Observe: kind.ObserveReport,
		Fixed:   []string{"privileged"}, // so that a reviewer has one place to look
		Compile: func(input kind.Input) (kind.Renderer, error) {
			spec := specOf(input.Object.(Object))
			return checked(kind.SpokeObject{Kind: name, Name: input.Object.GetName(), Spec: spec}.Bundle(), spec, check)
		},
	}
}

// checked gives the bundle to the clusters on which its spec passes the check.
func checked[Spec any](bundle *kind.Bundle, spec *Spec, check func(*Spec) error) (kind.Renderer, error) {
	sample, err := grant.Expand(spec, "cluster")
	if err == nil {
		err = check(sample)
	}
	if err != nil {
		return nil, err
	}
	if sample == spec {
		return kind.Always(bundle), nil
	}
	// A cluster's name can change what the spec means: the cluster may be called "acl" or "bind".
	return func(cluster *fleet.Cluster) (*kind.Bundle, error) {
		expanded, err := grant.Expand(spec, cluster.Name)
		if err == nil {
			err = check(expanded)
		}
		if err != nil {
			return nil, kind.Degraded(grant.Reason(err), "%v", err)
		}
		return bundle, nil
	}, nil
}
