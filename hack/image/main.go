// Command image builds Muster's container image without a daemon, as one OCI archive for each architecture.
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const programFolder = "usr/local/bin"

// options name their files with ARCH in place of the architecture.
type options struct {
	tag                     string
	base, programs, archive string
	push                    bool
}

func main() {
	var o options
	flag.StringVar(&o.tag, "tag", "", "the image's reference")
	flag.StringVar(&o.base, "base", "", "tar of a root file system with kmod and CA certificates")
	flag.StringVar(&o.programs, "programs", "", "folder of Muster's static programs")
	flag.StringVar(&o.archive, "archive", "", "OCI archive to write")
	flag.BoolVar(&o.push, "push", false, "also push all architectures under the tag, with Docker's credentials")
	flag.Parse()
	if err := o.run(flag.Args()); err != nil {
		log.SetFlags(0)
		log.Fatal("image: ", err)
	}
}

func (o options) run(architectures []string) error {
	tag, err := name.NewTag(o.tag)
	if err != nil {
		return fmt.Errorf("-tag: %w", err)
	}
	if len(architectures) == 0 {
		return errors.New("name at least one architecture")
	}
	var all v1.ImageIndex = empty.Index
	for _, architecture := range architectures {
		file := strings.NewReplacer("ARCH", architecture).Replace
		platform := v1.Platform{OS: "linux", Architecture: architecture}
		image, err := build(platform, file(o.base), file(o.programs))
		if err != nil {
			return err
		}
		if err := writeArchive(file(o.archive), tag, platform, image); err != nil {
			return err
		}
		fmt.Println("Wrote", file(o.archive), "with", tag)
		all = mutate.AppendManifests(all, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	if !o.push {
		return nil
	}
	if err := remote.WriteIndex(tag, all, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return err
	}
	fmt.Println("Pushed", tag)
	return nil
}

func build(platform v1.Platform, base, programs string) (v1.Image, error) {
	options := []tarball.LayerOption{tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching}
	root, err := tarball.LayerFromFile(base, options...)
	if err != nil {
		return nil, err
	}
	packed, err := packPrograms(programs)
	if err != nil {
		return nil, err
	}
	top, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed)), nil }, options...)
	if err != nil {
		return nil, err
	}
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err = mutate.ConfigFile(image, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: "65532:65532", Env: []string{"PATH=/" + programFolder + ":/usr/sbin:/usr/bin:/sbin:/bin"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, root, top)
}

// packPrograms records no owner or time, so that the same programs give the same digest.
func packPrograms(folder string) ([]byte, error) {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, program := range []string{"kubectl-muster", "muster-agent", "muster-hub"} {
		data, err := os.ReadFile(filepath.Join(folder, program))
		if err != nil {
			return nil, err
		}
		if err := archive.WriteHeader(&tar.Header{Name: path.Join(programFolder, program), Mode: 0o755, Size: int64(len(data))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(data); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return packed.Bytes(), err
}

func writeArchive(file string, tag name.Tag, platform v1.Platform, image v1.Image) (err error) {
	folder, err := os.MkdirTemp("", "muster-image")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	names := map[string]string{"org.opencontainers.image.ref.name": tag.TagStr(), "io.containerd.image.name": tag.String()}
	entry := mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform, Annotations: names}}
	if _, err := layout.Write(folder, mutate.AppendManifests(empty.Index, entry)); err != nil {
		return err
	}
	out, err := os.Create(file)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(out)
	return errors.Join(archive.AddFS(os.DirFS(folder)), archive.Close(), out.Close())
}
