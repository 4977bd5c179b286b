package acl

import (
	"context"
	"strings"

	"github.com/hashicorp/consul/api"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"muster.dev/muster/api/grant"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/acl/consul"
)

const secretKind = "Secret"

// methods makes an AuthMethod a Consul auth method.
type methods struct {
	*site
	reviewers *reviewers
}

func (m methods) setup(ctx context.Context, mgr manager.Manager) error {
	err := m.cache.IndexField(ctx, &spokev1.AuthMethod{}, referenceIndex, func(o client.Object) (references []string) {
		for _, from := range o.(*spokev1.AuthMethod).Spec.ConfigFrom {
			references = append(references, reference(secretKind, from.SecretKeyRef.Name))
		}
		return references
	})
	if err != nil {
		return err
	}
	list, owner := &spokev1.AuthMethodList{}, ownerOfKind(spokev1.AuthMethodKind)
	return addController(mgr, m.site, m, &spokev1.AuthMethod{}, list,
		m.on(&corev1.Secret{}, m.referrers(list, secretKind)),
		m.on(&corev1.ServiceAccount{}, owner), m.on(&rbacv1.ClusterRole{}, owner), m.on(&rbacv1.ClusterRoleBinding{}, owner),
	)
}

func (m methods) sync(ctx context.Context, method *spokev1.AuthMethod) (string, error) {
	spec, err := grant.Expand(&method.Spec, m.ClusterName)
	if err != nil {
		return "", err
	}
	if err := m.hold(ctx, method, true); err != nil {
		return "", err
	}
	want := api.ACLAuthMethod{
		Type: spec.Type, Description: spec.Description,
		DisplayName: spec.DisplayName, MaxTokenTTL: spec.MaxTokenTTL.Or(0), TokenLocality: spec.TokenLocality,
	}
	return inEffect, m.writeToConsul(ctx, method, spec.Adopt, func(session *consul.Session, owner consul.Owner) (string, error) {
		var secrets []string
		if spec.Type == spokev1.AuthMethodKubernetes {
			want.Config, secrets, err = m.reviewers.methodConfig(ctx, method, session, owner)
		} else {
			want.Config, secrets, err = m.passedConfig(ctx, spec)
		}
		if err != nil {
			return owner.ID, err
		}
		return session.EnsureMethod(ctx, owner, want, secrets)
	})
}

// passedConfig returns the spec's config with the entries from Secrets, and the values of those.
func (m methods) passedConfig(ctx context.Context, spec *spokev1.AuthMethodSpec) (map[string]any, []string, error) {
	config, err := grant.MethodConfig(spec)
	if err != nil {
		return nil, nil, refused(err)
	}
	var secrets []string
	for _, from := range spec.ConfigFrom {
		secret, ref := &corev1.Secret{}, from.SecretKeyRef
		if err := m.cache.Get(ctx, client.ObjectKey{Namespace: wire.SystemNamespace, Name: ref.Name}, secret); client.IgnoreNotFound(err) != nil {
			return nil, nil, err
		}
		value := strings.TrimSpace(string(secret.Data[ref.Key]))
		if value == "" {
			return nil, nil, newProblem(reasonMissingReference, "Secret %s/%s with a key %s does not exist on this cluster", wire.SystemNamespace, ref.Name, ref.Key)
		}
		config[from.Name], secrets = value, append(secrets, value)
	}
	return config, secrets, nil
}

func (m methods) removeRBAC(ctx context.Context, method *spokev1.AuthMethod) error {
	return m.reviewers.remove(ctx, method)
}
