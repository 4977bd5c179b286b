package acl

import (
	"context"
	"errors"

	"github.com/hashicorp/consul/api"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"muster.dev/muster/api/grant"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/spoke/acl/consul"
)

// policies makes an AclPolicy a Consul policy. Its Kubernetes rules are written by the roles that list it.
type policies struct{ *site }

func (p policies) setup(mgr manager.Manager) error {
	return addController(mgr, p.site, p, &spokev1.AclPolicy{}, &spokev1.AclPolicyList{},
		p.on(&spokev1.AclRole{}, func(ctx context.Context, role client.Object) []reconcile.Request {
			return p.unfinished(ctx, role.(*spokev1.AclRole))
		}),
		p.on(&rbacv1.ClusterRole{}, func(ctx context.Context, clusterRole client.Object) []reconcile.Request {
			role := &spokev1.AclRole{}
			if err := p.cache.Get(ctx, client.ObjectKey{Name: labelledOwner(clusterRole).Name}, role); err != nil {
				return nil
			}
			return p.unfinished(ctx, role)
		}),
	)
}

// unfinished returns those of a role's policies that may be waiting for it.
func (p policies) unfinished(ctx context.Context, role *spokev1.AclRole) []reconcile.Request {
	var requests []reconcile.Request
	for _, request := range named(role.Spec.Policies...) {
		policy := &spokev1.AclPolicy{}
		if p.cache.Get(ctx, request.NamespacedName, policy, client.UnsafeDisableDeepCopy) == nil && !isReady(policy) {
			requests = append(requests, request)
		}
	}
	return requests
}

func (p policies) sync(ctx context.Context, policy *spokev1.AclPolicy) (string, error) {
	spec, err := grant.Expand(&policy.Spec, p.ClusterName)
	if err != nil {
		return "", err
	}
	if err := p.hold(ctx, policy, spec.Consul != nil); err != nil {
		return "", err
	}
	// Consul goes first, which gives the roles time to catch up.
	return inEffect, errors.Join(p.syncConsul(ctx, policy, spec), p.syncRBAC(ctx, policy, spec))
}

func (p policies) syncRBAC(ctx context.Context, policy *spokev1.AclPolicy, spec *spokev1.AclPolicySpec) error {
	if err := grant.CheckKubernetesRules(spec); err != nil {
		return refused(err)
	}
	if isReady(policy) {
		return nil // later drift is for the roles to repair and report
	}
	return p.awaitRoles(ctx, policy)
}

func (p policies) removeRBAC(ctx context.Context, policy *spokev1.AclPolicy) error {
	return p.awaitRoles(ctx, policy)
}

// awaitRoles keeps a policy from being Ready, or gone, while a ClusterRole still has its earlier rules.
func (p policies) awaitRoles(ctx context.Context, policy *spokev1.AclPolicy) error {
	listing := &spokev1.AclRoleList{}
	if err := p.cache.List(ctx, listing, referringTo(spokev1.AclPolicyKind, policy.Name)); err != nil {
		return err
	}
	for i := range listing.Items {
		role := &listing.Items[i]
		clusterRole, err := p.clusterRoleOf(ctx, role)
		if err != nil {
			return err
		}
		if clusterRole == nil {
			continue
		}
		listed, err := p.policiesOf(ctx, role)
		if err != nil {
			return err
		}
		if !equality.Semantic.DeepEqual(clusterRole.Rules, listed.rules) {
			return newProblem(reasonAwaiting, "waiting for AclRole %s to update its ClusterRole", role.Name)
		}
	}
	return nil
}

func (p policies) syncConsul(ctx context.Context, policy *spokev1.AclPolicy, spec *spokev1.AclPolicySpec) error {
	if spec.Consul == nil {
		return p.withdrawFromConsul(ctx, policy)
	}
	if err := grant.CheckConsulRules(spec); err != nil {
		return refused(err)
	}
	return p.writeToConsul(ctx, policy, spec.Adopt, func(session *consul.Session, owner consul.Owner) (string, error) {
		return session.EnsurePolicy(ctx, owner, api.ACLPolicy{
			Description: spec.Description, Rules: spec.Consul.Rules, Datacenters: spec.Consul.Datacenters,
		})
	})
}
