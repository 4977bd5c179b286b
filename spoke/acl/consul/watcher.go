package consul

import (
	"bytes"
	"context"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
)

// firstRetry is the wait after a failure. It doubles until it reaches the period.
const firstRetry = 250 * time.Millisecond

// Watcher keeps a Session for the Consul that the Secret names, and looks for drift once a period. It polls
// because a blocking query would wake every cluster that shares a Consul for each write of any other.
type Watcher struct {
	cluster string
	secrets client.Reader
	clock   clock.Clock
	period  time.Duration

	secretChanged, sessionLost chan struct{}

	mutex       sync.Mutex
	session     *Session
	err         error
	subscribers map[string]func(name string)
}

// NewWatcher returns a Watcher that reads wire.ConsulSecret from a cache.
func NewWatcher(cluster string, secrets client.Reader, clock clock.Clock, period time.Duration) *Watcher {
	return &Watcher{
		cluster: cluster, secrets: secrets, clock: clock, period: period,
		secretChanged: make(chan struct{}, 1), sessionLost: make(chan struct{}, 1),
		err: ErrPending, subscribers: map[string]func(string){},
	}
}

// Session returns the session, or at once why Consul cannot be used now. Subscribers hear when that changes.
func (w *Watcher) Session() (*Session, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.session, w.err
}

// Subscribe registers the function that is told which object of a kind needs another look. An empty name stands
// for all of them.
func (w *Watcher) Subscribe(kind string, look func(name string)) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.subscribers[kind] = look
}

// Reload says that the Secret may have changed.
func (w *Watcher) Reload() { signal(w.secretChanged) }

// Start implements manager.Runnable.
func (w *Watcher) Start(ctx context.Context) error {
	var current connection
	for retry := firstRetry; ; {
		wait, lost := w.period, w.sessionLost
		if err := w.pass(ctx, &current); err == nil {
			retry = firstRetry
		} else if current.session != nil {
			wait, retry, lost = retry, min(2*retry, w.period), nil
		}
		timer := w.clock.NewTimer(wait)
		select {
		case <-ctx.Done():
			return nil
		case <-lost:
			timer.Reset(firstRetry)
			select {
			case <-ctx.Done():
			case <-timer.C():
			}
		case <-w.secretChanged:
		case <-timer.C():
		}
		timer.Stop()
	}
}

// connection is a session, and the Secret's data that it was made from.
type connection struct {
	data    map[string][]byte
	session *Session
}

func (w *Watcher) pass(ctx context.Context, current *connection) error {
	var drifted []Key
	err := w.connect(ctx, current)
	if err == nil {
		drifted, err = current.session.drifted(ctx)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if w.publish(current.session, err) && err != nil && current.session != nil {
		log.FromContext(ctx).Error(err, "Consul cannot be used")
	}
	for _, key := range drifted {
		w.tell(key)
	}
	// Reviewer tokens fall due with time alone.
	w.tell(Key{Kind: spokev1.AuthMethodKind})
	return err
}

func (w *Watcher) connect(ctx context.Context, current *connection) error {
	secret := &corev1.Secret{}
	err := w.secrets.Get(ctx, client.ObjectKey{Namespace: wire.SystemNamespace, Name: wire.ConsulSecret}, secret)
	switch {
	case apierrors.IsNotFound(err):
		*current = connection{}
		return failure(ReasonNotConfigured, "this cluster has no Secret %s/%s that says how to reach Consul", wire.SystemNamespace, wire.ConsulSecret)
	case err != nil:
		return err
	case current.session != nil && maps.EqualFunc(current.data, secret.Data, bytes.Equal):
		return nil
	}
	current.data = secret.Data
	current.session, err = newSession(w.cluster, secret.Data, func(err error) {
		w.publish(nil, err)
		signal(w.sessionLost)
	})
	return err
}

// publish sets what Session returns. If that is news it tells everyone, and reports true.
func (w *Watcher) publish(session *Session, err error) bool {
	if err != nil {
		session = nil
	}
	w.mutex.Lock()
	isNews := session != w.session || (err != nil && err.Error() != w.err.Error())
	w.session, w.err = session, err
	subscribers := maps.Clone(w.subscribers)
	w.mutex.Unlock()
	if isNews {
		for _, look := range subscribers {
			look("")
		}
	}
	return isNews
}

func (w *Watcher) tell(key Key) {
	w.mutex.Lock()
	look := w.subscribers[key.Kind]
	w.mutex.Unlock()
	if look != nil {
		look(key.Name)
	}
}

func signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
