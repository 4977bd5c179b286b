package main

import (
	"archive/tar"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	. "github.com/onsi/gomega"
)

func TestEachArchiveHoldsWhatIsPushedForItsArchitecture(t *testing.T) {
	g := NewWithT(t)
	t.Chdir(t.TempDir())
	t.Setenv("DOCKER_CONFIG", ".")
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	run := func(args ...string) { g.Expect(exec.CommandContext(t.Context(), "tar", args...).Run()).To(Succeed()) }

	architectures := []string{"amd64", "arm64"}
	for _, architecture := range architectures {
		g.Expect(os.Mkdir(architecture, 0o700)).To(Succeed())
		for _, file := range []string{"kubectl-muster", "muster-agent", "muster-hub", "modprobe"} {
			g.Expect(os.WriteFile(filepath.Join(architecture, file), []byte(architecture), 0o600)).To(Succeed())
		}
		run("-cf", architecture+"-base.tar", "-C", architecture, "modprobe")
	}
	o := options{tag: strings.TrimPrefix(server.URL, "http://") + "/muster:v1", base: "ARCH-base.tar", programs: "ARCH", archive: "ARCH.tar", push: true}
	g.Expect(o.run(architectures)).To(Succeed())

	tag, err := name.NewTag(o.tag)
	g.Expect(err).NotTo(HaveOccurred())
	for _, architecture := range architectures {
		pushed, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture}))
		g.Expect(err).NotTo(HaveOccurred())
		digest, err := pushed.Digest()
		g.Expect(err).NotTo(HaveOccurred())

		run("-xf", architecture+".tar", "-C", architecture)
		archived, err := layout.Path(architecture).Image(digest)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(validate.Image(archived)).To(Succeed())
		g.Expect(contents(g, archived)).To(And(
			HaveKeyWithValue("modprobe", architecture), HaveKeyWithValue("usr/local/bin/muster-agent", architecture)))
	}
}

func contents(g Gomega, image v1.Image) map[string]string {
	files := map[string]string{}
	root := tar.NewReader(mutate.Extract(image))
	for header, err := root.Next(); err == nil; header, err = root.Next() {
		data, err := io.ReadAll(root)
		g.Expect(err).NotTo(HaveOccurred())
		files[header.Name] = string(data)
	}
	return files
}
