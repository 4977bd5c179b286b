package consul

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"
	utilcache "k8s.io/apimachinery/pkg/util/cache"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
)

const (
	requestTimeout = 15 * time.Second
	// idleConnections lets every worker keep its connection.
	idleConnections = 32
	// removalMemory outlasts the passes that a deletion makes before its status forgets the ID.
	removalMemory = time.Minute
)

// Session is a connection to Consul, and what was read back over it. It lasts until the Secret changes.
// Calls for different owners may be concurrent.
type Session struct {
	// KubernetesHost and KubernetesCA are how Consul reaches this cluster, if the Secret says.
	KubernetesHost, KubernetesCA string

	cluster string
	acl     *api.ACL
	// private is what no message may show.
	private []string
	// lost is told when a request finds Consul unreachable.
	lost func(error)
	// removed holds the owners whose object has just been removed. To prove that again would take a list of all.
	removed *utilcache.Expiring

	mutex sync.Mutex
	// records has an entry for each owner that was tried. It is nil unless the last try succeeded and no drift
	// was seen since.
	records map[Key]*record
	// listedRules holds each binding's rules as of the last pass.
	listedRules map[Key][]*api.ACLBindingRule
}

// record says that a wish was read back from the object with this ID, at this version.
type record struct {
	wish        digest
	id, version string
}

type digest [sha256.Size]byte

func digestOf(content ...any) digest {
	text, _ := json.Marshal(content) // strings, and what was decoded from JSON
	return sha256.Sum256(text)
}

// header is what Consul's four kinds of object have in common.
type header struct {
	id, name, description string
	// version differs after every change.
	version string
}

// spelling returns the object's own name if that is the wanted one to Consul, which ignores case and so refuses a
// change of case as a duplicate.
func (h header) spelling(wanted string) string {
	if strings.EqualFold(h.name, wanted) {
		return h.name
	}
	return wanted
}

func newSession(cluster string, secret map[string][]byte, lost func(error)) (*Session, error) {
	// A value that came from a file has a line end, and perhaps a byte order mark.
	value := func(key string) string { return strings.TrimSpace(strings.TrimPrefix(string(secret[key]), "\ufeff")) }
	invalid := func(fault string) error {
		return failure(ReasonNotConfigured, "Secret %s/%s: %s", wire.SystemNamespace, wire.ConsulSecret, fault)
	}
	address, token := value(wire.ConsulAddressKey), value(wire.ConsulTokenKey)
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	server, err := url.Parse(address)
	if err != nil || server.Hostname() == "" || server.User != nil || (server.Scheme != "http" && server.Scheme != "https") {
		return nil, invalid("address must be a URL such as https://consul.example:8501")
	}
	if token == "" || strings.ContainsAny(token, "\r\n") {
		return nil, invalid("token must be set, on one line")
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: 90 * time.Second}
	httpClient, err := api.NewHttpClient(transport, api.TLSConfig{
		Address: value(wire.ConsulServerNameKey), CAPem: []byte(value(wire.ConsulCAKey)),
		CertPEM: []byte(value(wire.ConsulCertKey)), KeyPEM: []byte(value(wire.ConsulKeyKey)),
	})
	if err != nil {
		return nil, invalid("ca.crt must be PEM certificates, tls.crt and tls.key a PEM pair, and tls-server-name a host name")
	}
	httpClient.Timeout = requestTimeout
	// A redirect would carry the token to another host.
	httpClient.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client, err := api.NewClient(&api.Config{
		Scheme: server.Scheme, Address: server.Host, PathPrefix: strings.TrimSuffix(server.Path, "/"),
		Token: token, Datacenter: value(wire.ConsulDatacenterKey), HttpClient: httpClient,
	})
	if err != nil {
		return nil, invalid("the agent's CONSUL_* environment is in the way")
	}
	return &Session{
		KubernetesHost: value(wire.ConsulKubernetesHostKey), KubernetesCA: value(wire.ConsulKubernetesCAKey),
		cluster: cluster, acl: client.ACL(), private: []string{token, server.Hostname()}, lost: lost,
		removed: utilcache.NewExpiring(), records: map[Key]*record{},
	}, nil
}

func reading(ctx context.Context) *api.QueryOptions { return new(api.QueryOptions).WithContext(ctx) }
func writing(ctx context.Context) *api.WriteOptions { return new(api.WriteOptions).WithContext(ctx) }

// attempt is how an owner's last try in this session stands.
type attempt int

const (
	untried attempt = iota
	settled
	// unsettled means that it failed, perhaps after a write that took effect, or that drift was seen since.
	unsettled
)

// begin counts an owner as unsettled until its try succeeds, and returns how the one before stands.
func (s *Session) begin(key Key) attempt {
	s.removed.Delete(key)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	known, tried := s.records[key]
	s.records[key] = nil
	switch {
	case !tried:
		return untried
	case known == nil:
		return unsettled
	}
	return settled
}

// settle runs converge unless the wish is known to hold, and returns the owner's ID as it now stands.
func (s *Session) settle(owner Owner, wish digest, converge func(last attempt) (header, error), secrets ...string) (string, error) {
	s.mutex.Lock()
	known := s.records[owner.Key]
	s.mutex.Unlock()
	if known != nil && known.wish == wish {
		return known.id, nil
	}

	object, err := converge(s.begin(owner.Key))
	if err != nil {
		err = s.report(err, secrets...)
		if hasReason(err, ReasonConflict) {
			return "", err
		}
		return owner.ID, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.records[owner.Key] = &record{wish: wish, id: object.id, version: object.version}
	return object.id, nil
}

// Remove deletes what the owner has in Consul, and nothing that is foreign.
func (s *Session) Remove(ctx context.Context, owner Owner) error {
	if id, known := s.removed.Get(owner.Key); known && id == owner.ID {
		return nil
	}
	last := s.begin(owner.Key)
	var err error
	switch owner.Kind {
	case spokev1.AclPolicyKind:
		_, err = policies.remove(ctx, s, owner)
	case spokev1.AclRoleKind:
		_, err = roles.remove(ctx, s, owner)
	case spokev1.AuthMethodKind:
		err = s.removeMethod(ctx, owner)
	case spokev1.AclBindingKind:
		err = s.removeRules(ctx, owner, last)
	}
	if err != nil {
		return s.report(err)
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.records, owner.Key)
	s.removed.Set(owner.Key, owner.ID, removalMemory)
	return nil
}

// report explains an error, and spares other owners the wait for a Consul that does not answer.
func (s *Session) report(err error, secrets ...string) error {
	err = s.explain(err, secrets...)
	if hasReason(err, ReasonUnreachable) {
		s.lost(err)
	}
	return err
}

func hasReason(err error, reason string) bool {
	var explained *Error
	return errors.As(err, &explained) && explained.Reason == reason
}

// drifted lists what Consul has, and returns the owners whose object is no longer as it was read back.
func (s *Session) drifted(ctx context.Context) ([]Key, error) {
	// Only what was recorded before the lists were made can be judged by them.
	s.mutex.Lock()
	before := maps.Clone(s.records)
	s.mutex.Unlock()

	versions := map[Key]string{}
	for _, list := range []func(context.Context, *api.ACL) ([]header, error){policies.list, roles.list, methods.list} {
		objects, err := list(ctx, s.acl)
		if err != nil {
			return nil, s.explain(err)
		}
		for _, object := range objects {
			if key := s.markedBy(object.description); key != (Key{}) && strings.EqualFold(object.name, Name(s.cluster, key.Name)) {
				versions[key] += object.version
			}
		}
	}
	rules, _, err := s.acl.BindingRuleList("", reading(ctx))
	if err != nil {
		return nil, s.explain(err)
	}
	listedRules := map[Key][]*api.ACLBindingRule{}
	for _, rule := range rules {
		if key := s.markedBy(rule.Description); key != (Key{}) {
			listedRules[key] = append(listedRules[key], rule)
			versions[key] += ruleHeader(rule).version // so a duplicate is drift
		}
	}

	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.listedRules = listedRules
	var drifted []Key
	for key, known := range before {
		if known != nil && known == s.records[key] && known.version != versions[key] {
			s.records[key] = nil
			drifted = append(drifted, key)
		}
	}
	return drifted, nil
}
