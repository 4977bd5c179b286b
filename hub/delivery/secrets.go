package delivery

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	rbacv1apply "k8s.io/client-go/applyconfigurations/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/render"
)

// Secret data travels beside a work, and the agent may read just the Secrets that its works name. The hub can
// grant only a right that it has.
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;delete
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=roles;rolebindings,verbs=get;list;create;patch;delete

var secretKind = corev1.SchemeGroupVersion.WithKind("Secret")

// shareSecrets adds to what a cluster's agent may read for an object, so that the works it has stay valid
// until the new ones are written.
func (e *Engine) shareSecrets(ctx context.Context, o *object, cluster *fleet.Cluster, secrets render.Sources) error {
	namespace := cluster.WorkNamespace()
	existing, err := e.listOwned(ctx, secretKind, namespace, ownerLabels(o.key))
	if err != nil {
		return err
	}
	var names []string
	for _, secret := range existing {
		names = append(names, secret.Name)
	}
	for name, data := range secrets {
		if slices.Contains(names, name) {
			continue
		}
		names = append(names, name)
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: sharedLabels(o.key, cluster)},
			Immutable:  new(true), Data: data,
		}
		// AlreadyExists is an error: that Secret is not this object's, and must not be granted.
		if err := e.client.Create(ctx, secret); err != nil {
			return err
		}
	}
	return e.grant(ctx, o, cluster, names)
}

// unshareSecrets takes back all but the Secrets of one revision.
func (e *Engine) unshareSecrets(ctx context.Context, o *object, cluster *fleet.Cluster, revision *render.Revision) error {
	rendered, err := revision.Render(cluster)
	if err != nil {
		return err
	}
	keep := rendered.Secrets
	if len(keep) == 0 {
		return e.deleteSecrets(ctx, cluster.WorkNamespace(), ownerLabels(o.key))
	}
	if err := e.grant(ctx, o, cluster, slices.Collect(maps.Keys(keep))); err != nil {
		return err
	}
	return e.deleteOwned(ctx, secretKind, cluster.WorkNamespace(), ownerLabels(o.key), keep)
}

// grant must be given at least one name: a rule without names covers every Secret.
func (e *Engine) grant(ctx context.Context, o *object, cluster *fleet.Cluster, secrets []string) error {
	name, namespace, subject := "muster:"+render.WorkName(o.kind, o.key.Name, 0), cluster.WorkNamespace(), cluster.AgentSubject()
	slices.Sort(secrets)
	role := rbacv1apply.Role(name, namespace).WithLabels(sharedLabels(o.key, cluster)).WithRules(
		rbacv1apply.PolicyRule().WithAPIGroups("").WithResources("secrets").WithVerbs("get").WithResourceNames(secrets...))
	binding := rbacv1apply.RoleBinding(name, namespace).WithLabels(sharedLabels(o.key, cluster)).
		WithRoleRef(rbacv1apply.RoleRef().WithAPIGroup(rbacv1.GroupName).WithKind("Role").WithName(name)).
		WithSubjects(rbacv1apply.Subject().WithAPIGroup(subject.APIGroup).WithKind(subject.Kind).WithNamespace(subject.Namespace).WithName(subject.Name))
	owner := client.FieldOwner("muster-hub")
	if err := e.client.Apply(ctx, role, owner, client.ForceOwnership); err != nil {
		return err
	}
	return e.client.Apply(ctx, binding, owner, client.ForceOwnership)
}

func sharedLabels(key Key, cluster *fleet.Cluster) map[string]string {
	return merged(ownerLabels(key), map[string]string{wire.ClusterLabel: cluster.Name})
}

// deleteSecrets removes an object's Secrets and the right to read them.
func (e *Engine) deleteSecrets(ctx context.Context, namespace string, owned labels.Set) error {
	for _, gvk := range []schema.GroupVersionKind{
		rbacv1.SchemeGroupVersion.WithKind("RoleBinding"), rbacv1.SchemeGroupVersion.WithKind("Role"), secretKind,
	} {
		if err := e.deleteOwned(ctx, gvk, namespace, owned, nil); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) listOwned(ctx context.Context, gvk schema.GroupVersionKind, namespace string, owned labels.Set) ([]metav1.PartialObjectMetadata, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(gvk)
	err := e.client.List(ctx, list, client.InNamespace(namespace), client.MatchingLabels(owned))
	return list.Items, err
}

func (e *Engine) deleteOwned(ctx context.Context, gvk schema.GroupVersionKind, namespace string, owned labels.Set, keep render.Sources) error {
	objects, err := e.listOwned(ctx, gvk, namespace, owned)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if _, kept := keep[object.Name]; kept {
			continue
		}
		object.SetGroupVersionKind(gvk)
		if err := e.client.Delete(ctx, &object, client.Preconditions{UID: &object.UID}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
