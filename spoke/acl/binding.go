package acl

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"muster.dev/muster/api/grant"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/spoke/acl/consul"
)

const namespaceKind = "Namespace"

// A namespace gets its RoleBinding as soon as it exists.
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=list;watch

// bindings makes an AclBinding RoleBindings or a ClusterRoleBinding, and a Consul binding rule.
//
// Both refer to a role by name, and would grant whatever has that name. So they exist only while the role's own
// counterpart does.
type bindings struct{ *site }

func (b bindings) setup(ctx context.Context, mgr manager.Manager) error {
	err := b.cache.IndexField(ctx, &spokev1.AclBinding{}, referenceIndex, func(o client.Object) []string {
		spec := &o.(*spokev1.AclBinding).Spec
		references := []string{reference(spokev1.AclRoleKind, spec.Role), reference(spokev1.AuthMethodKind, spec.AuthMethod)}
		for _, namespace := range spec.Namespaces {
			references = append(references, reference(namespaceKind, strings.ReplaceAll(string(namespace), grant.ClusterName, b.ClusterName)))
		}
		return references
	})
	if err != nil {
		return err
	}
	list := &spokev1.AclBindingList{}
	return addController(mgr, b.site, b, &spokev1.AclBinding{}, list,
		b.on(&spokev1.AclRole{}, b.referrers(list, spokev1.AclRoleKind)),
		b.on(&spokev1.AuthMethod{}, b.referrers(list, spokev1.AuthMethodKind)),
		b.on(newNamespace(), b.referrers(list, namespaceKind)),
		b.on(&rbacv1.ClusterRole{}, func(ctx context.Context, clusterRole client.Object) []reconcile.Request {
			owner := labelledOwner(clusterRole)
			return b.requests(ctx, list, referringTo(owner.Kind, owner.Name))
		}),
		b.on(&rbacv1.RoleBinding{}, ownerOfKind(spokev1.AclBindingKind)),
		b.on(&rbacv1.ClusterRoleBinding{}, ownerOfKind(spokev1.AclBindingKind)),
	)
}

func newNamespace() *metav1.PartialObjectMetadata {
	namespace := &metav1.PartialObjectMetadata{}
	namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(namespaceKind))
	return namespace
}

func (b bindings) sync(ctx context.Context, binding *spokev1.AclBinding) (string, error) {
	spec, err := grant.Expand(&binding.Spec, b.ClusterName)
	if err != nil {
		return "", err
	}
	// A refused spec leaves the last good one in force, but not past the end of its role.
	role, refusal := &spokev1.AclRole{}, refused(grant.CheckBinding(spec))
	if err := b.resolve(ctx, spec.Role, role); isMissing(err) {
		return "", errors.Join(refusal, err, b.removeRBAC(ctx, binding), b.withdrawFromConsul(ctx, binding))
	} else if err = errors.Join(refusal, err); err != nil {
		return "", err
	}
	// Without its method or its role, the binding would only have to let go of Consul again.
	boundForConsul := spec.AuthMethod != "" && !hasFailed(role) && b.resolve(ctx, spec.AuthMethod, &spokev1.AuthMethod{}) == nil
	if err := b.hold(ctx, binding, boundForConsul); err != nil {
		return "", err
	}
	note, err := b.syncRBAC(ctx, binding, spec, role)
	return note, errors.Join(err, b.syncConsul(ctx, binding, spec, role))
}

func (b bindings) syncRBAC(ctx context.Context, binding *spokev1.AclBinding, spec *spokev1.AclBindingSpec, role *spokev1.AclRole) (string, error) {
	want, absent, err := b.wantedRBAC(ctx, binding.Name, spec)
	if err != nil {
		return "", err
	}
	clusterRole, err := b.clusterRoleOf(ctx, role)
	if err != nil {
		return "", err
	}
	if clusterRole == nil && len(want) > 0 {
		return "", errors.Join(notInEffect(role), b.removeRBAC(ctx, binding))
	}
	// Access is taken away before it is given, and one namespace's failure does not hold up the others.
	errs := []error{b.prune(ctx, binding, want, &rbacv1.ClusterRoleBindingList{}, &rbacv1.RoleBindingList{})}
	for _, o := range want {
		errs = append(errs, b.ensure(ctx, binding, spec.Adopt, o))
	}
	note := inEffect
	switch {
	case len(absent) > 0:
		note += "; these namespaces do not exist yet: " + strings.Join(absent, ", ")
	case len(want) == 0 && spec.AuthMethod == "":
		note = "grants nothing: it has no namespaces, clusterWide or authMethod"
	}
	return note, errors.Join(errs...)
}

func (b bindings) wantedRBAC(ctx context.Context, name string, spec *spokev1.AclBindingSpec) (want []client.Object, absent []string, _ error) {
	name, ref := b.rbacName(name), clusterRoleRef(b.rbacName(string(spec.Role)))
	subjects := make([]rbacv1.Subject, len(spec.Subjects))
	for i, subject := range spec.Subjects {
		subjects[i] = rbacv1.Subject{Kind: subject.Kind, Name: subject.Name, Namespace: string(subject.Namespace)}
		if subject.Kind != rbacv1.ServiceAccountKind {
			subjects[i].APIGroup = rbacv1.GroupName
		}
	}
	if spec.ClusterWide {
		want = append(want, &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: name}, RoleRef: ref, Subjects: subjects})
	}
	for _, listed := range spec.Namespaces {
		namespace := newNamespace()
		switch err := b.cache.Get(ctx, client.ObjectKey{Name: string(listed)}, namespace); {
		case client.IgnoreNotFound(err) != nil:
			return nil, nil, err
		case err != nil || namespace.DeletionTimestamp != nil:
			absent = append(absent, string(listed))
		default:
			want = append(want, &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: name}, RoleRef: ref, Subjects: subjects})
		}
	}
	return want, absent, nil
}

func (b bindings) removeRBAC(ctx context.Context, binding *spokev1.AclBinding) error {
	return b.prune(ctx, binding, nil, &rbacv1.ClusterRoleBindingList{}, &rbacv1.RoleBindingList{})
}

func (b bindings) syncConsul(ctx context.Context, binding *spokev1.AclBinding, spec *spokev1.AclBindingSpec, role *spokev1.AclRole) error {
	failClosed := func(cause error) error { return errors.Join(cause, b.withdrawFromConsul(ctx, binding)) }
	if spec.AuthMethod == "" {
		return b.withdrawFromConsul(ctx, binding)
	}
	if _, err := b.session(); err != nil {
		return err
	}
	method := &spokev1.AuthMethod{}
	if err := b.resolve(ctx, spec.AuthMethod, method); isMissing(err) {
		return failClosed(err)
	} else if err != nil {
		return err
	}
	selector, err := selectorFor(spec, method)
	if err != nil {
		return failClosed(err)
	}
	for _, needed := range []object{role, method} {
		switch {
		case needed.AclStatus().ConsulID != "":
		case isReady(needed):
			return failClosed(newProblem(reasonFailedReference, "AclRole %s grants nothing in Consul", role.Name))
		case hasFailed(needed):
			return failClosed(notInEffect(needed))
		default:
			return notInEffect(needed) // its verdict is moments away
		}
	}
	return b.writeToConsul(ctx, binding, false, func(session *consul.Session, owner consul.Owner) (string, error) {
		return session.EnsureRule(ctx, owner, consul.Rule{
			Description: spec.Description, Selector: selector, Role: role.Name, Method: method.Name, MethodID: method.Status.ConsulID,
		})
	})
}

func selectorFor(spec *spokev1.AclBindingSpec, method *spokev1.AuthMethod) (string, error) {
	if spec.Selector != "" {
		return spec.Selector, nil
	}
	if method.Spec.Type != spokev1.AuthMethodKubernetes {
		return "", newProblem(reasonInvalid, "spec.selector is required, because AuthMethod %s is of type %s", method.Name, method.Spec.Type)
	}
	selector, found := grant.Selector(spec.Subjects)
	if !found {
		return "", newProblem(reasonInvalid, "spec.subjects has no service account, and nobody else can log in through AuthMethod %s", method.Name)
	}
	return selector, nil
}
