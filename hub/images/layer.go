package images

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"muster.dev/muster/hub/kind"
)

// maxSignedBytes bounds the modules of one image, which are signed in memory.
const maxSignedBytes = 512 << 20

const reasonSignFailed = "SignFailed"

// signImage returns the image with one more layer, which holds the signed copies of the files that match the
// patterns. An error that is no *kind.Problem came from reading the image.
func (s *signer) signImage(image v1.Image, patterns []string) (v1.Image, error) {
	files := mutate.Extract(image)
	defer files.Close()
	var compressed bytes.Buffer
	zipper := gzip.NewWriter(&compressed)
	signed := &signedLayer{signer: s, patterns: patterns, unmatched: slices.Clone(patterns), archive: tar.NewWriter(zipper)}
	if err := signed.fill(tar.NewReader(files)); err != nil {
		return nil, err
	}
	// The stream ends like a whole archive even when a layer could not be read: the error follows that end.
	if _, err := io.Copy(io.Discard, files); err != nil {
		return nil, err
	}
	if len(signed.unmatched) > 0 {
		return nil, kind.Degraded(reasonSignFailed, "filesToSign: the image has no file %s", signed.unmatched[0])
	}
	if err := errors.Join(signed.archive.Close(), zipper.Close()); err != nil {
		return nil, err
	}
	mediaType := types.DockerLayer
	if manifestType, err := image.MediaType(); err != nil {
		return nil, err
	} else if manifestType == types.OCIManifestSchema1 {
		mediaType = types.OCILayer
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(compressed.Bytes())), nil
	}, tarball.WithMediaType(mediaType))
	if err != nil {
		return nil, err
	}
	return mutate.Append(image, mutate.Addendum{Layer: layer, History: v1.History{CreatedBy: "muster: sign kernel modules"}})
}

// signedLayer is a layer being written.
type signedLayer struct {
	signer              *signer
	patterns, unmatched []string
	archive             *tar.Writer
	bytes               int64
}

func (l *signedLayer) fill(files *tar.Reader) error {
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		file := path.Join("/", header.Name)
		if header.Typeflag == tar.TypeDir || !slices.ContainsFunc(l.patterns, matching(file)) {
			continue
		}
		l.unmatched = slices.DeleteFunc(l.unmatched, matching(file))
		if header.Typeflag == tar.TypeReg {
			err = l.add(file, header, files)
		} else {
			err = l.checkLink(file, header)
		}
		if err != nil {
			return err
		}
	}
}

func (l *signedLayer) add(file string, header *tar.Header, content io.Reader) error {
	if l.bytes += header.Size; l.bytes > maxSignedBytes {
		return kind.Degraded(reasonSignFailed, "filesToSign: more than %d MiB of modules; strip their debug information", maxSignedBytes>>20)
	}
	module := make([]byte, header.Size)
	if _, err := io.ReadFull(content, module); err != nil {
		return err
	}
	if !bytes.HasPrefix(module, []byte(elf.ELFMAG)) {
		return kind.Degraded(reasonSignFailed, "filesToSign: %s is not an uncompressed kernel module", file)
	}
	trailer, err := l.signer.trailer(module)
	if err != nil {
		return kind.Degraded(reasonSignFailed, "signing %s: %v", file, err)
	}
	header.Size += int64(len(trailer))
	if err := l.archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(l.archive, io.MultiReader(bytes.NewReader(module), bytes.NewReader(trailer)))
	return err
}

// checkLink accepts a symbolic link to a file that is signed too. A hard link would keep the unsigned content.
func (l *signedLayer) checkLink(file string, header *tar.Header) error {
	target := path.Clean(header.Linkname)
	if !path.IsAbs(target) {
		target = path.Join(path.Dir(file), target)
	}
	if header.Typeflag == tar.TypeSymlink && slices.ContainsFunc(l.patterns, matching(target)) {
		return nil
	}
	return kind.Degraded(reasonSignFailed, "filesToSign: %s is neither a regular file nor a symbolic link to one that is signed", file)
}

// matching returns the test of whether a shell pattern matches the file. A malformed one matches nothing.
func matching(file string) func(pattern string) bool {
	return func(pattern string) bool {
		matches, _ := path.Match(strings.ReplaceAll(path.Clean(pattern), "[!", "[^"), file)
		return matches
	}
}
