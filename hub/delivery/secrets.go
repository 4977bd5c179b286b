package delivery

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/hub/fleet"
	"muster.dev/muster/hub/render"
)

// Secret data travels beside a work, and the agent may read just the Secrets that its works name. The hub can
// grant only a right that it has.
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;delete
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=roles;rolebindings,verbs=create;update;delete

var secretKind = corev1.SchemeGroupVersion.WithKind("Secret")

// shareSecrets adds to what a cluster's agent may read for an object, so that the works it has stay valid
// until the new ones are written. first spares the search for what it has, which costs more than the writes.
func (e *Engine) shareSecrets(ctx context.Context, o *object, cluster *fleet.Cluster, secrets render.Sources, first bool) error {
	namespace := cluster.WorkNamespace()
	var names []string
	if !first {
		existing, err := e.listOwned(ctx, secretKind, namespace, ownerLabels(o.key))
		if err != nil {
			return err
		}
		for _, secret := range existing {
			names = append(names, secret.Name)
		}
	}
	for name, data := range secrets {
		if slices.Contains(names, name) {
			continue
		}
		names = append(names, name)
		err := e.client.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: sharedLabels(o.key, cluster)},
			Immutable:  new(true), Data: data,
		})
		if first && apierrors.IsAlreadyExists(err) {
			return e.shareSecrets(ctx, o, cluster, secrets, false)
		} else if err != nil {
			return err // one that exists and was not listed is not this object's, and must not be granted
		}
	}
	if err := e.grant(ctx, o, cluster, names); err != nil {
		return err
	}
	binding := &rbacv1.RoleBinding{ObjectMeta: e.grantMeta(o.key, cluster), Subjects: []rbacv1.Subject{cluster.AgentSubject()}}
	binding.RoleRef = rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: binding.Name}
	return e.client.Update(ctx, binding)
}

// unshareSecrets takes back all but the Secrets of one revision.
func (e *Engine) unshareSecrets(ctx context.Context, o *object, cluster *fleet.Cluster, revision *render.Revision) error {
	rendered, err := revision.Render(cluster)
	if err != nil {
		return err
	}
	keep := rendered.Secrets
	if len(keep) == 0 {
		return e.deleteSecrets(ctx, o.key, cluster.WorkNamespace())
	}
	if err := e.grant(ctx, o, cluster, slices.Collect(maps.Keys(keep))); err != nil {
		return err
	}
	return e.deleteOwned(ctx, secretKind, cluster.WorkNamespace(), ownerLabels(o.key), keep)
}

// grant must be given at least one name: a rule without names covers every Secret.
func (e *Engine) grant(ctx context.Context, o *object, cluster *fleet.Cluster, secrets []string) error {
	slices.Sort(secrets)
	// An update creates a Role or a RoleBinding that is missing, and costs the server less than an apply.
	return e.client.Update(ctx, &rbacv1.Role{
		ObjectMeta: e.grantMeta(o.key, cluster),
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}, ResourceNames: secrets}},
	})
}

func (e *Engine) grantMeta(key Key, cluster *fleet.Cluster) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: cluster.WorkNamespace(), Name: e.grantName(key), Labels: sharedLabels(key, cluster)}
}

// grantName is that of the Role and the RoleBinding.
func (e *Engine) grantName(key Key) string {
	return "muster:" + render.WorkName(e.kinds[key.Kind], key.Name, 0)
}

func sharedLabels(key Key, cluster *fleet.Cluster) map[string]string {
	return merged(ownerLabels(key), map[string]string{wire.ClusterLabel: cluster.Name})
}

// deleteSecrets removes an object's Secrets from a work namespace, and the right to read them.
func (e *Engine) deleteSecrets(ctx context.Context, key Key, namespace string) error {
	grant := metav1.ObjectMeta{Namespace: namespace, Name: e.grantName(key)}
	for _, object := range []client.Object{&rbacv1.RoleBinding{ObjectMeta: grant}, &rbacv1.Role{ObjectMeta: grant}} {
		if err := e.client.Delete(ctx, object); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return e.deleteOwned(ctx, secretKind, namespace, ownerLabels(key), nil)
}

// sweepSecrets removes what was shared for a work that never came to be, or that someone else deleted.
func (e *Engine) sweepSecrets(ctx context.Context, key Key) error {
	// Secrets are made first and deleted last, so no grant is without one.
	secrets, err := e.listOwned(ctx, secretKind, metav1.NamespaceAll, ownerLabels(key))
	if err != nil {
		return err
	}
	namespaces := sets.New[string]()
	for _, secret := range secrets {
		namespaces.Insert(secret.Namespace)
	}
	for namespace := range namespaces {
		if err := e.deleteSecrets(ctx, key, namespace); err != nil {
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
