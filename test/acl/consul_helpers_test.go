package acl_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/consul/api"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/test/harness"
)

// passRequests are the requests of one check for drift.
var passRequests = []string{"GET /v1/acl/policies", "GET /v1/acl/roles", "GET /v1/acl/auth-methods", "GET /v1/acl/binding-rules"}

// consulTap passes requests on to the real Consul, and notes them.
type consulTap struct {
	*httptest.Server
	mutex    sync.Mutex
	requests []string
	body     []byte
	// failing is the start of the requests that get a 500 instead.
	failing string
}

func newConsulTap() *consulTap {
	t := &consulTap{}
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(fleet.Sandbox.ConsulAddress)))
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	t.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request := r.Method + " " + r.URL.Path
		body, _ := io.ReadAll(r.Body) // Consul refuses one that is cut short
		r.Body = io.NopCloser(bytes.NewReader(body))
		t.mutex.Lock()
		t.requests = append(t.requests, request)
		if len(body) > 0 {
			t.body = body
		}
		fail := t.failing != "" && strings.HasPrefix(request, t.failing)
		t.mutex.Unlock()
		if fail {
			http.Error(w, "No cluster leader", http.StatusInternalServerError)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	DeferCleanup(t.Close)
	return t
}

func (t *consulTap) fail(prefix string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.failing = prefix
}

func (t *consulTap) lastBody() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return string(t.body)
}

// since returns a function that lists the requests made from now on.
func (t *consulTap) since() func() []string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	start := len(t.requests)
	return func() []string {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		return slices.Clone(t.requests[start:])
	}
}

// awaitPasses returns once the agent has made that many whole checks for drift.
func (t *consulTap) awaitPasses(passes int) {
	GinkgoHelper()
	requests := t.since()
	Eventually(func() int {
		return len(slices.DeleteFunc(requests(), func(r string) bool { return r != passRequests[0] }))
	}).Should(BeNumerically(">", passes))
}

func consulAs(token string) *api.Client {
	GinkgoHelper()
	return must(api.NewClient(&api.Config{Address: fleet.Sandbox.ConsulAddress, Token: token}))
}

// answer is must for Consul's client.
func answer[T, Meta any](value T, _ Meta, err error) T {
	GinkgoHelper()
	return must(value, err)
}

func consulPolicy(name string) func() *api.ACLPolicy {
	return func() *api.ACLPolicy {
		policy, _, _ := consul.ACL().PolicyReadByName(name, nil) // a missing one is an error
		return policy
	}
}

func consulRole(name string) func() *api.ACLRole {
	return func() *api.ACLRole { return answer(consul.ACL().RoleReadByName(name, nil)) }
}

func consulMethod(name string) func() *api.ACLAuthMethod {
	return func() *api.ACLAuthMethod { return answer(consul.ACL().AuthMethodRead(name, nil)) }
}

func consulRules(method string) func() []*api.ACLBindingRule {
	return func() []*api.ACLBindingRule { return answer(consul.ACL().BindingRuleList(method, nil)) }
}

// accountToken returns a token of a service account in the namespace default.
func accountToken(cluster *harness.Cluster, name string) string {
	GinkgoHelper()
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
	Expect(client.IgnoreAlreadyExists(cluster.Create(ctx, account))).To(Succeed())
	request := &authenticationv1.TokenRequest{}
	Expect(cluster.SubResource("token").Create(ctx, account, request)).To(Succeed())
	return request.Status.Token
}

func tryLogin(method, account string) (*api.ACLToken, error) {
	token, _, err := consulAs("").ACL().Login(&api.ACLLoginParams{AuthMethod: "spoke-1_" + method, BearerToken: accountToken(spoke, account)}, nil)
	return token, err
}

// login returns a client with the token that a service account of the spoke gets.
func login(method, account string) *api.Client {
	GinkgoHelper()
	var token *api.ACLToken
	Eventually(func() (err error) {
		token, err = tryLogin(method, account)
		return err
	}).Should(Succeed())
	return consulAs(token.SecretID)
}

func write(as *api.Client, key string) error {
	_, err := as.KV().Put(&api.KVPair{Key: key}, nil)
	return err
}

var (
	beDenied    = MatchError(ContainSubstring("Permission denied"))
	beLoggedOut = MatchError(ContainSubstring("ACL not found"))
)

// chain is one object of each kind, all of the same name, that let the account web write the keys under that name.
type chain struct{ method, policy, role, binding item }

func (c chain) items() []item { return []item{c.method, c.policy, c.role, c.binding} }

func (c chain) ready() chain {
	GinkgoHelper()
	for _, i := range c.items() {
		i.ready()
	}
	return c
}

func keysUnder(prefix string) string {
	return `consul: {rules: 'key_prefix "` + prefix + `/" { policy = "write" }'}`
}

func accounts(names ...string) string {
	var subjects []string
	for _, name := range names {
		subjects = append(subjects, "{kind: ServiceAccount, namespace: default, name: "+name+"}")
	}
	return "subjects: [" + strings.Join(subjects, ", ") + "]"
}

func createChain(name string) chain {
	GinkgoHelper()
	return chain{
		method:  create(method, name, "type: kubernetes"),
		policy:  create(policy, name, keysUnder(name)),
		role:    create(role, name, "policies: ["+name+"]"),
		binding: create(binding, name, "role: "+name+", authMethod: "+name+", "+accounts("web")),
	}.ready()
}
