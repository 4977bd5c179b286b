package acl

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
	"muster.dev/muster/spoke/acl/consul"
)

// reviewerTokenLifetime is what the agent asks for. It renews after a third, so logins outlast four days without it.
const reviewerTokenLifetime = 6 * 24 * time.Hour

// reviewerTokenEntry is the token's name in an auth method's config.
const reviewerTokenEntry = "ServiceAccountJWT"

// Each kubernetes auth method has a service account with which Consul checks logins.
// +kubebuilder:rbac:groups="",namespace=muster-system,resources=serviceaccounts,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups="",namespace=muster-system,resources=serviceaccounts/token,verbs=create

// reviewers gives each auth method of type kubernetes its own service account and a fresh token for it.
// Deleting the method thereby ends every token that Consul was ever given.
type reviewers struct {
	*site
	config *rest.Config
	// tokens holds a reviewerToken by the method's name.
	tokens sync.Map
}

type reviewerToken struct {
	jwt     string
	account types.UID
	renewAt time.Time
}

// methodConfig returns the config with which Consul checks this cluster's service accounts, and what in it is secret.
func (r *reviewers) methodConfig(ctx context.Context, method *spokev1.AuthMethod, session *consul.Session, owner consul.Owner) (map[string]any, []string, error) {
	own := rest.CopyConfig(r.config)
	if err := rest.LoadTLSFiles(own); err != nil {
		return nil, nil, err
	}
	host, ca := cmp.Or(session.KubernetesHost, own.Host), cmp.Or(session.KubernetesCA, string(own.CAData))
	if !strings.HasPrefix(host, "https://") || ca == "" {
		return nil, nil, newProblem(consul.ReasonNotConfigured, "Consul needs this API server's https:// URL and CA: set %s and %s in Secret %s/%s",
			wire.ConsulKubernetesHostKey, wire.ConsulKubernetesCAKey, wire.SystemNamespace, wire.ConsulSecret)
	}
	account, err := r.ensureAccount(ctx, method)
	if err != nil {
		return nil, nil, err
	}
	token, err := r.token(ctx, account, session, owner)
	return map[string]any{"Host": host, "CACert": ca, reviewerTokenEntry: token}, []string{token}, err
}

func (r *reviewers) ensureAccount(ctx context.Context, method *spokev1.AuthMethod) (*corev1.ServiceAccount, error) {
	name := "muster-reviewer-" + method.Name
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: wire.SystemNamespace, Name: name}}
	for _, o := range []client.Object{
		account,
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{authenticationv1.GroupName}, Resources: []string{"tokenreviews"}, Verbs: []string{"create"}},
			// Consul reads the annotations of the account that logs in.
			{APIGroups: []string{corev1.GroupName}, Resources: []string{"serviceaccounts"}, Verbs: []string{"get"}},
		}},
		&rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: name}, RoleRef: clusterRoleRef(name), Subjects: []rbacv1.Subject{
			{Kind: rbacv1.ServiceAccountKind, Namespace: wire.SystemNamespace, Name: name},
		}},
	} {
		if err := r.ensure(ctx, method, method.Spec.Adopt, o); err != nil {
			return nil, err
		}
	}
	return account, nil
}

// token returns a token of the account that is not yet due. After a restart that is the one that Consul holds.
func (r *reviewers) token(ctx context.Context, account *corev1.ServiceAccount, session *consul.Session, owner consul.Owner) (string, error) {
	remembered, found := r.tokens.Load(owner.Name)
	token, _ := remembered.(reviewerToken)
	if !found {
		config, err := session.MethodConfig(ctx, owner)
		if err != nil {
			return "", err
		}
		held, _ := config[reviewerTokenEntry].(string)
		token, _ = parseReviewerToken(held) // one that cannot be read is replaced
	}
	if now := r.Clock.Now(); token.account != account.UID || !now.Before(token.renewAt) {
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(reviewerTokenLifetime.Seconds()))}}
		if err := r.client.SubResource("token").Create(ctx, account, request); err != nil {
			return "", asRace(err)
		}
		var lifetime time.Duration
		token, lifetime = parseReviewerToken(request.Status.Token)
		// The server may shorten the lifetime, and its clock may differ from ours.
		token.renewAt = now.Add(lifetime / 3)
	}
	r.tokens.Store(owner.Name, token)
	return token.jwt, nil
}

// parseReviewerToken reads a service account token's claims, without checking its signature. One that has none
// belongs to no account.
func parseReviewerToken(jwt string) (_ reviewerToken, lifetime time.Duration) {
	var claims struct {
		IssuedAt   int64 `json:"iat"`
		ExpiresAt  int64 `json:"exp"`
		Kubernetes struct {
			ServiceAccount struct {
				UID types.UID `json:"uid"`
			} `json:"serviceaccount"`
		} `json:"kubernetes.io"`
	}
	parts := strings.Split(jwt, ".")
	if len(parts) != 3 {
		return reviewerToken{}, 0
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return reviewerToken{}, 0
	}
	issued := time.Unix(claims.IssuedAt, 0)
	lifetime = min(time.Unix(claims.ExpiresAt, 0).Sub(issued), reviewerTokenLifetime)
	return reviewerToken{jwt: jwt, account: claims.Kubernetes.ServiceAccount.UID, renewAt: issued.Add(lifetime / 3)}, lifetime
}

func (r *reviewers) remove(ctx context.Context, method *spokev1.AuthMethod) error {
	r.tokens.Delete(method.Name)
	return r.prune(ctx, method, nil, &rbacv1.ClusterRoleBindingList{}, &rbacv1.ClusterRoleList{}, &corev1.ServiceAccountList{})
}
