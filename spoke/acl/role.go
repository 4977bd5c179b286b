package acl

import (
	"context"
	"errors"

	"github.com/hashicorp/consul/api"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"muster.dev/muster/api/grant"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/spoke/acl/consul"
)

// roles makes an AclRole a ClusterRole, and a Consul role if it grants anything there.
type roles struct{ *site }

func (r roles) setup(ctx context.Context, mgr manager.Manager) error {
	err := r.cache.IndexField(ctx, &spokev1.AclRole{}, referenceIndex, func(o client.Object) (references []string) {
		for _, policy := range o.(*spokev1.AclRole).Spec.Policies {
			references = append(references, reference(spokev1.AclPolicyKind, policy))
		}
		return references
	})
	if err != nil {
		return err
	}
	list := &spokev1.AclRoleList{}
	return addController(mgr, r.site, r, &spokev1.AclRole{}, list,
		r.on(&spokev1.AclPolicy{}, r.referrers(list, spokev1.AclPolicyKind)),
		r.on(&rbacv1.ClusterRole{}, ownerOfKind(spokev1.AclRoleKind)),
	)
}

// listedPolicies is what a role's policies add up to. One that is missing or refused adds nothing.
type listedPolicies struct {
	rules []rbacv1.PolicyRule
	// inConsul are the policies that have a Consul half.
	inConsul []*spokev1.AclPolicy
	// lacking says which policies are missing or refused.
	lacking error
}

func (s *site) policiesOf(ctx context.Context, role *spokev1.AclRole) (listedPolicies, error) {
	var listed listedPolicies
	for _, name := range role.Spec.Policies {
		policy := &spokev1.AclPolicy{}
		err := s.resolve(ctx, name, policy)
		if isMissing(err) {
			listed.lacking = errors.Join(listed.lacking, err)
			continue
		}
		if err != nil {
			return listed, err
		}
		spec, err := grant.Expand(&policy.Spec, s.ClusterName)
		if err != nil {
			return listed, err
		}
		if spec.Consul != nil {
			listed.inConsul = append(listed.inConsul, policy)
		}
		if grant.CheckKubernetesRules(spec) != nil {
			listed.lacking = errors.Join(listed.lacking, notInEffect(policy))
		} else if spec.Kubernetes != nil {
			for _, rule := range spec.Kubernetes.Rules {
				listed.rules = append(listed.rules, rbacv1.PolicyRule(rule))
			}
		}
	}
	return listed, nil
}

func (r roles) sync(ctx context.Context, role *spokev1.AclRole) (string, error) {
	spec, err := grant.Expand(&role.Spec, r.ClusterName)
	if err != nil {
		return "", err
	}
	listed, err := r.policiesOf(ctx, role)
	if err != nil {
		return "", err
	}
	if err := r.hold(ctx, role, spec.Consul != nil || len(listed.inConsul) > 0); err != nil {
		return "", err
	}
	clusterRole := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: r.rbacName(role.Name)}, Rules: listed.rules}
	return inEffect, errors.Join(
		listed.lacking,
		r.prune(ctx, role, []client.Object{clusterRole}, &rbacv1.ClusterRoleList{}),
		r.ensure(ctx, role, spec.Adopt, clusterRole),
		r.syncConsul(ctx, role, spec, listed),
	)
}

func (r roles) removeRBAC(ctx context.Context, role *spokev1.AclRole) error {
	return r.prune(ctx, role, nil, &rbacv1.ClusterRoleList{})
}

func (r roles) syncConsul(ctx context.Context, role *spokev1.AclRole, spec *spokev1.AclRoleSpec, listed listedPolicies) error {
	want := api.ACLRole{Description: spec.Description}
	if spec.Consul != nil {
		for _, identity := range spec.Consul.ServiceIdentities {
			want.ServiceIdentities = append(want.ServiceIdentities, &api.ACLServiceIdentity{ServiceName: identity.ServiceName, Datacenters: identity.Datacenters})
		}
		for _, identity := range spec.Consul.NodeIdentities {
			want.NodeIdentities = append(want.NodeIdentities, &api.ACLNodeIdentity{NodeName: identity.NodeName, Datacenter: identity.Datacenter})
		}
	}
	// Tokens link to the role by ID, so it stays, empty, for a missing policy to come back to.
	awaitsPolicy := listed.lacking != nil && role.Status.ConsulID != ""
	if len(want.ServiceIdentities)+len(want.NodeIdentities)+len(listed.inConsul) == 0 && !awaitsPolicy {
		return r.withdrawFromConsul(ctx, role)
	}

	var unlinked error
	for _, policy := range listed.inConsul {
		switch {
		case policy.Status.ConsulID != "":
			want.Policies = append(want.Policies, &api.ACLRolePolicyLink{ID: policy.Status.ConsulID})
		case isReported(policy):
			unlinked = errors.Join(unlinked, notInEffect(policy))
		default:
			return notInEffect(policy) // its first report is moments away, and says whether to link it
		}
	}
	err := r.writeToConsul(ctx, role, spec.Adopt, func(session *consul.Session, owner consul.Owner) (string, error) {
		return session.EnsureRole(ctx, owner, want)
	})
	if err != nil {
		return err
	}
	return unlinked
}
