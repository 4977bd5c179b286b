package credential

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"muster.dev/muster/api/wire"
)

// rereadAfter bounds how often requests make the keeper read the kubeconfig. The heartbeat makes sure that some do.
const rereadAfter = time.Second

// Options are a Keeper's settings.
type Options struct {
	// Hub is the hub's kubeconfig at start. Reload, if set, reads it again.
	Hub    *rest.Config
	Reload func() (*rest.Config, error)
	// ProxyCA, in PEM, is trusted besides the authority in the kubeconfig.
	ProxyCA []byte
	// Spoke reaches the cluster that stores the traded credential.
	Spoke *rest.Config
	Clock clock.Clock
}

// Keeper sends each request to the hub with the best credential there is. Running it renews that credential.
type Keeper struct {
	options Options
	// base is the server that clients were told of, which a later kubeconfig may replace.
	base    *url.URL
	hub     corev1client.CoreV1Interface
	secrets corev1client.SecretInterface
	changed chan struct{}

	mu         sync.Mutex
	connection *connection
	read       time.Time
	traded     *traded
	// recalled is set once the stored credential was read, or found missing.
	recalled bool
}

// Add makes the manager keep the credential, and returns the configuration for every client of the hub.
func Add(mgr manager.Manager, options Options) (*rest.Config, error) {
	keeper, err := New(options)
	if err != nil {
		return nil, err
	}
	return keeper.Config(), mgr.Add(keeper)
}

// New needs neither cluster to be up.
func New(options Options) (*Keeper, error) {
	connection, err := connect(options.Hub, options.ProxyCA, nil)
	if err != nil {
		return nil, err
	}
	k := &Keeper{options: options, base: connection.server, connection: connection, changed: make(chan struct{}, 1)}
	spoke, err := corev1client.NewForConfig(options.Spoke)
	if err != nil {
		return nil, err
	}
	k.secrets = spoke.Secrets(wire.SystemNamespace)
	k.hub, err = corev1client.NewForConfig(k.Config())
	return k, err
}

// Config is for clients of the hub, which then outlive any one credential.
func (k *Keeper) Config() *rest.Config {
	hub := k.options.Hub
	return &rest.Config{Host: k.base.String(), Transport: k, QPS: hub.QPS, Burst: hub.Burst, UserAgent: hub.UserAgent}
}

// RoundTrip implements http.RoundTripper.
func (k *Keeper) RoundTrip(request *http.Request) (*http.Response, error) {
	connection, token, err := k.current(request.Context())
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // the contract of RoundTrip; the first error is the one to report
		}
		return nil, err
	}
	request = request.Clone(request.Context())
	if server := connection.server; *server != *k.base {
		path := strings.TrimPrefix(request.URL.Path, strings.TrimSuffix(k.base.Path, "/"))
		request.URL.Scheme, request.URL.Host, request.Host = server.Scheme, server.Host, ""
		request.URL.Path, request.URL.RawPath = strings.TrimSuffix(server.Path, "/")+path, ""
	}
	if token != nil {
		request.Header.Set("Authorization", "Bearer "+token.raw)
	}
	return connection.transport.RoundTrip(request)
}

// current returns no token if the connection authenticates by itself.
func (k *Keeper) current(ctx context.Context) (*connection, *token, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := k.options.Clock.Now()
	if k.options.Reload != nil && now.Sub(k.read) >= rereadAfter {
		k.read = now
		if err := k.reload(ctx); err != nil {
			log.FromContext(ctx).Error(err, "Keeping the hub's previous kubeconfig")
		}
	}
	handOver := k.connection.handOver
	if handOver != nil && !k.recalled {
		if err := k.recall(ctx); err != nil {
			return nil, nil, fmt.Errorf("reading the stored hub credential: %w", err)
		}
	}
	if handOver != nil && k.traded.supersedes(handOver, now) {
		return k.connection, k.traded.token, nil
	}
	return k.connection, handOver, nil
}

func (k *Keeper) reload(ctx context.Context) error {
	config, err := k.options.Reload()
	if err != nil {
		return err
	}
	next, err := connect(config, k.options.ProxyCA, k.connection)
	if err != nil || next == k.connection {
		return err
	}
	log.FromContext(ctx).Info("The hub's kubeconfig changed", "server", next.server.Redacted())
	// Watches would otherwise stay with the old server and the old identity.
	k.connection.dialer.CloseAll()
	k.connection = next
	select {
	case k.changed <- struct{}{}:
	default:
	}
	return nil
}
