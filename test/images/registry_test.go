package images_test

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/bcrypt"
)

const user, password = "builder", "correct-horse"

var (
	// registry is the address of a proxy in front of a real one, Distribution.
	registry string
	// faults holds, by repository, handlers that answer in the registry's place.
	faults           sync.Map
	registryRequests atomic.Int64
	asUser           = remote.WithAuth(&authn.Basic{Username: user, Password: password})
)

func startRegistry() {
	dir := GinkgoT().TempDir()
	socket, passwords, config := filepath.Join(dir, "socket"), filepath.Join(dir, "htpasswd"), filepath.Join(dir, "config.yml")
	Expect(os.WriteFile(passwords, fmt.Appendf(nil, "%s:%s\n", user, must(bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost))), 0o600)).To(Succeed())
	Expect(os.WriteFile(config, fmt.Appendf(nil, `
version: 0.1
storage: {filesystem: {rootdirectory: %q}}
http: {net: unix, addr: %q, relativeurls: true}
auth: {htpasswd: {realm: test, path: %q}}
`, filepath.Join(dir, "data"), socket, passwords), 0o600)).To(Succeed())
	server := exec.CommandContext(ctx, "docker-registry", "serve", config)
	Expect(server.Start()).To(Succeed())
	DeferCleanup(func() {
		Expect(server.Process.Kill()).To(Succeed())
		_ = server.Wait()
	})
	Eventually(socket).Should(BeAnExistingFile())

	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", r.In.Host },
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, "unix", socket)
		}},
	}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		registryRequests.Add(1)
		repository, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v2/"), "/")
		if fault, found := faults.Load(repository); found {
			fault.(http.HandlerFunc)(w, r)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	DeferCleanup(front.Close)
	registry = front.Listener.Addr().String()
}

func dockerConfig(password string) []byte {
	return fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, registry, base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
}

// push puts an image with one file in the registry, and returns its digest.
func push(reference, architecture, file string, content []byte) string {
	GinkgoHelper()
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	Expect(archive.WriteHeader(&tar.Header{Name: file, Size: int64(len(content)), Mode: 0o755})).To(Succeed())
	must(archive.Write(content))
	Expect(archive.Close()).To(Succeed())
	layer := must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(buffer.Bytes())), nil }))
	base := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"}}))
	image := must(mutate.AppendLayers(base, layer))
	Expect(remote.Write(must(name.ParseReference(reference)), image, asUser)).To(Succeed())
	return must(image.Digest()).String()
}

// digestOf returns "" for what the registry lacks.
func digestOf(reference string) string {
	found, err := remote.Head(must(name.ParseReference(reference)), asUser)
	if err != nil {
		return ""
	}
	return found.Digest.String()
}

func pull(reference string) v1.Image {
	GinkgoHelper()
	return must(remote.Image(must(name.ParseReference(reference)), asUser))
}

func fileIn(reference, file string) []byte {
	GinkgoHelper()
	files := mutate.Extract(pull(reference))
	defer files.Close()
	for archive := tar.NewReader(files); ; {
		if path.Join("/", must(archive.Next()).Name) == file {
			return must(io.ReadAll(archive))
		}
	}
}
