// Package credential keeps the agent able to reach the hub: it follows a kubeconfig that is rewritten, and trades
// a short-lived hand-over token for one that it then renews for ever.
package credential

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
)

// connection is one version of the hub's kubeconfig, ready for use.
type connection struct {
	identity identity
	server   *url.URL
	// transport authenticates every request, unless handOver is set.
	transport http.RoundTripper
	dialer    *connrotation.Dialer
	// handOver is set if the kubeconfig holds a joined cluster's token, which is then added to each request.
	handOver *token
}

// identity is the part of a kubeconfig, and of the files it names, that rotation changes.
type identity struct {
	host, token, tokenFile string
	tls                    rest.TLSClientConfig
}

// connect returns current if the configuration has not changed since it was made.
func connect(loaded *rest.Config, proxyCA []byte, current *connection) (*connection, error) {
	config := rest.CopyConfig(loaded)
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, err
	}
	config.CAFile, config.CertFile, config.KeyFile = "", "", ""
	if len(proxyCA) > 0 {
		config.CAData = slices.Concat(config.CAData, []byte("\n"), proxyCA)
	}
	next := &connection{identity: identity{config.Host, config.BearerToken, config.BearerTokenFile, config.TLSClientConfig}}
	if current != nil && reflect.DeepEqual(current.identity, next.identity) {
		return current, nil
	}

	// A token in a file of its own is somebody else's to renew.
	if token, err := parseToken(config.BearerToken); err == nil && config.BearerTokenFile == "" {
		next.handOver, config.BearerToken = token, ""
	}
	const patience = 30 * time.Second // client-go's own
	next.dialer = connrotation.NewDialer((&net.Dialer{Timeout: patience, KeepAlive: patience}).DialContext)
	config.Dial = next.dialer.DialContext
	var err error
	if next.server, _, err = rest.DefaultServerUrlFor(config); err != nil {
		return nil, err
	}
	if next.transport, err = rest.TransportFor(config); err != nil {
		return nil, fmt.Errorf("using the hub's kubeconfig: %w", err)
	}
	return next, nil
}
