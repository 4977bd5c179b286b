package credential

import (
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"muster.dev/muster/api/wire"
)

// The traded credential outlives the agent's pod in a Secret. Applying one that is missing takes both verbs.
// +kubebuilder:rbac:groups="",namespace=muster-system,resources=secrets,resourceNames=muster-hub-credential,verbs=get;create;patch

const (
	// A cluster can be offline for lifetime less renewAfter, 89 days, and still come back by itself.
	lifetime   = 90 * 24 * time.Hour
	renewAfter = 24 * time.Hour
	// firstRetry doubles up to lastRetry, which fits several times into the shortest hand-over.
	firstRetry = time.Second
	lastRetry  = time.Minute
	// requestTimeout keeps a silent server from using up the hand-over.
	requestTimeout = 30 * time.Second
)

// The keys of wire.HubCredentialSecret.
const (
	tokenKey  = "token"
	originKey = "hand-over-sha256"
)

// NeedLeaderElection is false: a standby's hand-over would expire while it waited.
func (k *Keeper) NeedLeaderElection() bool { return false }

// Start renews the credential until the context ends.
func (k *Keeper) Start(ctx context.Context) error {
	retry, failed := firstRetry, false
	for {
		// After a failure the new token may be in memory only, and so looks fresher than what a restart would find.
		pause, err := k.renewIfDue(ctx, failed)
		if failed = err != nil; !failed {
			retry = firstRetry
		} else if ctx.Err() == nil {
			if apierrors.IsUnauthorized(err) {
				err = fmt.Errorf("it has expired or was revoked, so run `kubectl muster join` again: %w", err)
			}
			log.FromContext(ctx).Error(err, "Cannot renew the hub credential")
			pause, retry = wait.Jitter(retry, 0.5), min(2*retry, lastRetry)
		}
		timer := k.options.Clock.NewTimer(pause)
		select {
		case <-timer.C():
		case <-k.changed:
		case <-ctx.Done():
		}
		if timer.Stop(); ctx.Err() != nil {
			return nil
		}
	}
}

// renewIfDue returns how long to wait before the next call.
func (k *Keeper) renewIfDue(ctx context.Context, force bool) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	connection, current, err := k.current(ctx)
	if err != nil || current == nil {
		return renewAfter, err
	}
	// A clock that is far behind the hub's must not put renewal off.
	due := current.renewal().Sub(k.options.Clock.Now())
	if !force && current != connection.handOver && due > 0 && due <= 2*renewAfter {
		return due, nil
	}

	request := &authenticationv1.TokenRequest{}
	request.Spec.ExpirationSeconds = new(int64(lifetime.Seconds()))
	if request, err = k.hub.ServiceAccounts(current.namespace).CreateToken(ctx, wire.AgentName, request, metav1.CreateOptions{}); err != nil {
		return 0, err
	}
	token, err := parseToken(request.Status.Token)
	if err != nil {
		return 0, fmt.Errorf("the hub's answer: %w", err)
	}
	next := &traded{token: token, origin: connection.handOver.fingerprint()}
	k.mu.Lock()
	k.traded = next
	k.mu.Unlock()
	if err := k.store(ctx, next); err != nil {
		return 0, fmt.Errorf("storing it: %w", err)
	}
	log.FromContext(ctx).Info("Renewed the hub credential", "expires", token.expires.UTC())
	return token.renewal().Sub(token.issued), nil
}

func (k *Keeper) store(ctx context.Context, credential *traded) error {
	secret := corev1apply.Secret(wire.HubCredentialSecret, wire.SystemNamespace).
		WithData(map[string][]byte{tokenKey: []byte(credential.raw), originKey: []byte(credential.origin)})
	_, err := k.secrets.Apply(ctx, secret, metav1.ApplyOptions{FieldManager: wire.AgentName, Force: true})
	return err
}

// recall is called with the lock held. A stored credential that does not parse counts as none.
func (k *Keeper) recall(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	secret, err := k.secrets.Get(ctx, wire.HubCredentialSecret, metav1.GetOptions{})
	if err == nil {
		if token, err := parseToken(string(secret.Data[tokenKey])); err == nil {
			k.traded = &traded{token: token, origin: string(secret.Data[originKey])}
		}
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	k.recalled = true
	return nil
}
