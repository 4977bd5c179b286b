//go:build realnode

package realnode_test

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	inmemory "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

const registryUser, registryPassword = "puller", "let-me-in"

// registry serves module images on loopback, to those who have its password.
type registry struct{ host string }

func startRegistry() *registry {
	images := inmemory.New(inmemory.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		if user, password, _ := request.BasicAuth(); user != registryUser || password != registryPassword {
			response.Header().Set("WWW-Authenticate", `Basic realm="drivers"`)
			response.WriteHeader(http.StatusUnauthorized)
			return
		}
		images.ServeHTTP(response, request)
	}))
	DeferCleanup(server.Close)
	return &registry{host: server.Listener.Addr().String()}
}

// push publishes an image that holds these files and nothing else: no shell, and no C library.
func (r *registry) push(repositoryAndTag string, files fs.FS) {
	GinkgoHelper()
	tag, err := name.NewTag(r.host + "/" + repositoryAndTag)
	Expect(err).NotTo(HaveOccurred())
	Expect(remote.Write(tag, newImage(files), remote.WithAuth(&authn.Basic{Username: registryUser, Password: registryPassword}))).To(Succeed())
}

func writePauseImage(path, busybox string) {
	program, err := os.ReadFile(busybox)
	Expect(err).NotTo(HaveOccurred())
	image := newImage(fstest.MapFS{"busybox": {Data: program, Mode: 0o755}}, "/busybox", "sleep", "inf")
	Expect(tarball.WriteToFile(path, name.MustParseReference("localhost/pause:1", name.WithDefaultRegistry("")), image)).To(Succeed())
}

func newImage(files fs.FS, entrypoint ...string) v1.Image {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	Expect(writer.AddFS(files)).To(Succeed())
	Expect(writer.Close()).To(Succeed())
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil })
	Expect(err).NotTo(HaveOccurred())
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: "amd64", RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{Entrypoint: entrypoint},
	})
	Expect(err).NotTo(HaveOccurred())
	image, err := mutate.AppendLayers(base, layer)
	Expect(err).NotTo(HaveOccurred())
	return image
}
