package consul

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	. "github.com/onsi/gomega"

	"muster.dev/muster/api/wire"
)

func TestNamesAreValidAndNeverMeet(t *testing.T) {
	g, random := NewWithT(t), rand.New(rand.NewPCG(1, 2)) //nolint:gosec // seeded on purpose
	name := func(labels int) string {
		text := "a"
		for range random.IntN(labels) {
			text += []string{".a", "-a", "a", ".b"}[random.IntN(4)]
		}
		return text
	}
	seen := map[string][2]string{}
	for i := range 5000 {
		pair := [2]string{name(4 + i%2*28), name(4 + i%2*28)}
		encoded := Name(pair[0], pair[1])
		g.Expect(encoded).To(MatchRegexp(`^[-_a-z0-9]{1,128}$`))
		if earlier, found := seen[encoded]; found {
			g.Expect(pair).To(Equal(earlier))
		}
		seen[encoded] = pair
	}
	g.Expect(Name("spoke-1", "web.v2")).To(Equal("spoke-1_web__v2"))
}

// FuzzMarker checks that no description can pass an object off as another's.
func FuzzMarker(f *testing.F) {
	for _, description := range []string{"", "[muster.dev AclRole west/admin]", "[muster.dev AclRole west/", "a\nb "} {
		f.Add(description)
	}
	f.Fuzz(func(t *testing.T, description string) {
		east, west, key := &Session{cluster: "east"}, &Session{cluster: "west"}, Key{Kind: "AclPolicy", Name: "a.b"}
		marked := east.mark(key, description)
		NewWithT(t).Expect([]Key{east.markedBy(marked), west.markedBy(marked)}).To(Equal([]Key{key, {}}))
	})
}

func connect(secret map[string]string) (*Session, error) {
	data := map[string][]byte{wire.ConsulTokenKey: []byte("the-token")}
	for key, value := range secret {
		data[key] = []byte(value)
	}
	return newSession("east", data, func(error) {})
}

func TestABadSecretIsExplained(t *testing.T) {
	for key, value := range map[string]string{
		wire.ConsulAddressKey: "unix:///run/consul", wire.ConsulTokenKey: " ", wire.ConsulCAKey: "text", wire.ConsulCertKey: "text",
	} {
		secret := map[string]string{wire.ConsulAddressKey: "consul.example:8501"}
		secret[key] = value
		_, err := connect(secret)
		NewWithT(t).Expect(err).To(And(HaveField("Reason", ReasonNotConfigured), MatchError(ContainSubstring(key))))
	}
}

func TestTLS(t *testing.T) {
	g := NewWithT(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Consul-Token") != "the-token" || !strings.HasPrefix(r.URL.Path, "/consul/v1/") {
			http.Redirect(w, r, "/consul/v1/acl/policies", http.StatusTemporaryRedirect)
		}
		_, _ = io.WriteString(w, "[]")
	}))
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	g.Expect(err).NotTo(HaveOccurred())
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	good := map[string]string{
		wire.ConsulAddressKey: "\ufeff" + strings.TrimPrefix(server.URL, "https://") + "/consul/\r\n", wire.ConsulServerNameKey: "example.com",
		wire.ConsulCAKey: strings.ReplaceAll(certificate, "\n", "\r\n"), wire.ConsulCertKey: certificate,
		wire.ConsulKeyKey: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
	pass := func(changes map[string]string) error {
		secret := maps.Clone(good)
		maps.Copy(secret, changes)
		session, err := connect(secret)
		g.Expect(err).NotTo(HaveOccurred())
		_, err = session.drifted(t.Context())
		return err
	}
	g.Expect(pass(nil)).To(Succeed())
	g.Expect(pass(map[string]string{wire.ConsulCAKey: ""})).To(MatchError(ContainSubstring("not trusted")))
	g.Expect(pass(map[string]string{wire.ConsulServerNameKey: "other.test"})).To(MatchError(ContainSubstring("not trusted")))
	g.Expect(pass(map[string]string{wire.ConsulCertKey: "", wire.ConsulKeyKey: ""})).To(HaveField("Reason", ReasonUnreachable))
	g.Expect(pass(map[string]string{wire.ConsulAddressKey: server.URL})).To(MatchError(ContainSubstring("answered 307")), "redirects are not followed")
}

func TestErrorsTellNoSecret(t *testing.T) {
	g := NewWithT(t)
	session, err := connect(map[string]string{wire.ConsulAddressKey: "consul.example:8501"})
	g.Expect(err).NotTo(HaveOccurred())
	for status, message := range map[api.StatusError]string{
		{Code: 500, Body: "dial tcp 10.0.0.7:8300 via consul.example"}:            "Consul answered 500: dial tcp [redacted] via [redacted]",
		{Code: 500, Body: `bad value "hunter2" from the-token`}:                   `Consul answered 500: bad value "[redacted]" from [redacted]`,
		{Code: 403, Body: "Permission denied: token with AccessorID 'abc' lacks"}: `Consul refuses the agent's token, which needs acl = "write": 403 Permission denied`,
	} {
		g.Expect(session.explain(status, "hunter2")).To(MatchError(message))
	}
}
