package images

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	. "github.com/onsi/gomega"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
)

func TestOnlyTheRegistrysWordIsAbsence(t *testing.T) {
	quiet := log.New(io.Discard, "", 0)
	handler := registry.New(registry.Logger(quiet))
	serve := func(handler http.Handler, start func(*httptest.Server)) string {
		server := httptest.NewUnstartedServer(handler)
		server.Config.ErrorLog = quiet
		start(server)
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	answering := func(status int) string {
		return serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }), (*httptest.Server).Start)
	}
	plain, selfSigned := serve(handler, (*httptest.Server).Start), serve(handler, (*httptest.Server).StartTLS)
	arm := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: "arm64"}))
	index := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: arm, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "arm64"}}})
	NewWithT(t).Expect(remote.Write(must(name.NewTag(plain+"/nic:arm")), arm)).To(Succeed())
	NewWithT(t).Expect(remote.WriteIndex(must(name.NewTag(plain+"/nic:index")), index)).To(Succeed())

	insecure := kmmv1.TLS{Insecure: true}
	for name, test := range map[string]struct {
		image, architecture string
		tls                 kmmv1.TLS
		found               bool
		failure             string
	}{
		"any architecture":             {image: plain + "/nic:arm", tls: insecure, found: true},
		"its architecture":             {image: plain + "/nic:arm", architecture: "arm64", tls: insecure, found: true},
		"another architecture":         {image: plain + "/nic:arm", architecture: "amd64", tls: insecure},
		"in an index":                  {image: plain + "/nic:index", architecture: "arm64", tls: insecure, found: true},
		"not in an index":              {image: plain + "/nic:index", architecture: "amd64", tls: insecure},
		"no such tag":                  {image: plain + "/nic:other", tls: insecure},
		"no such repository":           {image: plain + "/other:arm", tls: insecure},
		"TLS that is not verified":     {image: selfSigned + "/nic:arm", tls: kmmv1.TLS{InsecureSkipTLSVerify: true}, found: true},
		"an unknown authority":         {image: selfSigned + "/nic:arm", failure: "certificate"},
		"plain HTTP without insecure":  {image: plain + "/nic:arm", failure: "plain HTTP needs insecure: true"},
		"a server that is no registry": {image: answering(http.StatusNotFound) + "/nic:arm", tls: insecure, failure: "404"},
		"a refusal":                    {image: answering(http.StatusForbidden) + "/nic:arm", tls: insecure, failure: "wants credentials"},
		"no reference":                 {image: plain + "/NIC:a b", failure: "not an image reference"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			found, err := LookUp(t.Context(), test.image, test.architecture, test.tls, nil)
			g.Expect(found).To(Equal(test.found))
			if test.failure == "" {
				g.Expect(err).NotTo(HaveOccurred())
			} else {
				g.Expect(err).To(MatchError(ContainSubstring(test.failure)))
			}
		})
	}
}

const dockerConfig = `{"auths": {
	"https://index.docker.io/v1/": {"auth": "aHViOmh1bnRlcjI="},
	"registry.example": {"username": "host", "password": "hunter2"},
	"registry.example/team": {"username": "team", "password": "hunter2"},
	"http://registry.example:5000/": {"username": "port", "password": "hunter2"}}}`

func TestCredentialsGoOnlyToTheirRegistry(t *testing.T) {
	g := NewWithT(t)
	for repository, user := range map[string]string{
		"library/nic": "hub", "docker.io/nic": "hub", "registry.example/nic": "host", "registry.example/team/nic": "team",
		"registry.example/teamster": "host", "registry.example:5000/nic": "port", "registry.example.org/nic": "",
	} {
		auth := must(credentialsFor(must(name.NewRepository(repository)), []byte(dockerConfig)))
		g.Expect(auth.Authorization()).To(HaveField("Username", user), repository)
	}
}

func FuzzCredentials(f *testing.F) {
	f.Add(dockerConfig)
	f.Add(`{"auths": {"": {"auth": "hunter2"}}}`)
	repository := must(name.NewRepository("registry.example/nic"))
	f.Fuzz(func(t *testing.T, config string) {
		auth, err := credentialsFor(repository, []byte(config))
		if err != nil {
			NewWithT(t).Expect(err.Error()).NotTo(ContainSubstring("hunter"))
		} else if !strings.Contains(config, "registry.example") && !strings.Contains(config, `\u`) {
			NewWithT(t).Expect(auth).To(Equal(authn.Anonymous))
		}
	})
}
