package images

import (
	"archive/tar"
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"io"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	. "github.com/onsi/gomega"
	"github.com/smallstep/pkcs7"
)

const module = "\x7fELF and the rest"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func selfSigned(key crypto.Signer) (certificateDER, keyDER []byte) {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "Site key"}}
	return must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)), must(x509.MarshalPKCS8PrivateKey(key))
}

func ecdsaPair() (certificateDER, keyDER []byte) {
	return selfSigned(must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)))
}

func TestSignaturesVerify(t *testing.T) {
	rsaKey := must(rsa.GenerateKey(rand.Reader, 2048))
	rsaCertificate, rsaPKCS8 := selfSigned(rsaKey)
	windows := func(blockType string, der []byte) []byte {
		return append([]byte("\ufeff"), bytes.ReplaceAll(pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der}), []byte("\n"), []byte("\r\n"))...)
	}
	both := append(asPEM("PRIVATE KEY", rsaPKCS8), asPEM("CERTIFICATE", rsaCertificate)...)
	ecdsaCertificate, ecdsaKey := ecdsaPair()
	for name, pair := range map[string][2][]byte{
		"RSA as DER":                   {rsaCertificate, rsaPKCS8},
		"PKCS#1 with a BOM and CRLF":   {windows("CERTIFICATE", rsaCertificate), windows("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey))},
		"the kernel's signing_key.pem": {both, both},
		"ECDSA":                        {ecdsaCertificate, ecdsaKey},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			signer := must(newSigner(pair[0], pair[1]))
			rest, found := bytes.CutSuffix(must(signer.trailer([]byte(module))), []byte(signatureMagic))
			g.Expect(found).To(BeTrue())
			signature, header := rest[:len(rest)-12], rest[len(rest)-12:]
			g.Expect(header[:8]).To(Equal([]byte{0, 0, 2, 0, 0, 0, 0, 0}))
			g.Expect(signature).To(HaveLen(int(binary.BigEndian.Uint32(header[8:]))))

			message := must(pkcs7.Parse(signature))
			g.Expect(message.Certificates).To(BeEmpty())
			g.Expect(message.Signers[0].AuthenticatedAttributes).To(BeEmpty())
			message.Certificates, message.Content = []*x509.Certificate{signer.pair.Leaf}, []byte(module)
			g.Expect(message.Verify()).To(Succeed())
		})
	}
}

func TestUnusableKeysAreRefused(t *testing.T) {
	g := NewWithT(t)
	certificate, _ := ecdsaPair()
	_, otherKey := ecdsaPair()
	g.Expect(newSigner(certificate, otherKey)).Error().To(MatchError(ContainSubstring("its own private key")))
	g.Expect(newSigner(certificate, []byte("hunter2"))).Error().To(MatchError(Not(ContainSubstring("hunter2"))))
	g.Expect(newSigner(selfSigned(ed25519.NewKeyFromSeed(make([]byte, 32))))).Error().To(MatchError(ContainSubstring("only RSA and ECDSA")))
}

func FuzzNewSigner(f *testing.F) {
	certificate, key := ecdsaPair()
	f.Add(certificate, key)
	f.Add(asPEM("CERTIFICATE", certificate), []byte("-----BEGIN hunter2-----\n-----END hunter2-----\n"))
	f.Fuzz(func(t *testing.T, certificate, key []byte) {
		signer, err := newSigner(certificate, key)
		if err != nil {
			NewWithT(t).Expect(err.Error()).NotTo(ContainSubstring("hunter"))
		} else if trailer, err := signer.trailer([]byte(module)); err == nil {
			NewWithT(t).Expect(trailer).To(HaveSuffix(signatureMagic))
		}
	})
}

type file struct {
	name, content string
	linkType      byte
}

func layerOf(files ...file) v1.Layer {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, f := range files {
		if f.linkType != 0 {
			_ = archive.WriteHeader(&tar.Header{Name: f.name, Typeflag: f.linkType, Linkname: f.content})
			continue
		}
		_ = archive.WriteHeader(&tar.Header{Name: f.name, Size: int64(len(f.content)), Mode: 0o640})
		_, _ = archive.Write([]byte(f.content))
	}
	_ = archive.Close()
	return static.NewLayer(buffer.Bytes(), types.DockerUncompressedLayer)
}

func TestWhichFilesAreSigned(t *testing.T) {
	signer := must(newSigner(ecdsaPair()))
	image := must(mutate.AppendLayers(empty.Image,
		layerOf(file{name: "opt/a.ko", content: "replaced"}, file{name: "opt/gone.ko", content: module}),
		layerOf(file{name: "./opt/a.ko", content: module}, file{name: "opt/.wh.gone.ko"}, file{name: "opt/b.ko", content: module},
			file{"opt/link.ko", "a.ko", tar.TypeSymlink}, file{"opt/hard", "opt/b.ko", tar.TypeLink}, file{name: "opt/c.ko.xz", content: "\xfd7zXZ"})))
	for _, test := range []struct {
		patterns, want []string
		refusal        string
	}{
		{patterns: []string{"/opt//a.ko"}, want: []string{"opt/a.ko"}},
		{patterns: []string{"/opt/*.ko", "/opt/a.ko"}, want: []string{"opt/a.ko", "opt/b.ko"}},
		{patterns: []string{"/opt/[!a].ko"}, want: []string{"opt/b.ko"}},
		{patterns: []string{"/opt/a.ko", "/opt/gone.ko"}, refusal: "has no file /opt/gone.ko"},
		{patterns: []string{"/opt/link.ko"}, refusal: "/opt/link.ko is neither"},
		{patterns: []string{"/opt/b.ko", "/opt/hard"}, refusal: "/opt/hard is neither"},
		{patterns: []string{"/opt/c.*"}, refusal: "/opt/c.ko.xz is not an uncompressed kernel module"},
	} {
		t.Run(test.patterns[len(test.patterns)-1], func(t *testing.T) {
			g := NewWithT(t)
			signed, err := signer.signImage(image, test.patterns)
			if test.refusal != "" {
				g.Expect(err).To(MatchError(ContainSubstring(test.refusal)))
				return
			}
			layers := must(signed.Layers())
			g.Expect(layers).To(HaveLen(3))
			var names []string
			archive := tar.NewReader(must(layers[2].Uncompressed()))
			for header, err := archive.Next(); err == nil; header, err = archive.Next() {
				names = append(names, header.Name)
				g.Expect(header.Mode).To(BeEquivalentTo(0o640))
				g.Expect(io.ReadAll(archive)).To(And(HavePrefix(module), HaveSuffix(signatureMagic)))
			}
			g.Expect(names).To(Equal(test.want))
		})
	}
}

type unreadable struct{ v1.Layer }

var errUnreadable = errors.New("connection reset")

func (unreadable) Uncompressed() (io.ReadCloser, error) { return nil, errUnreadable }

func TestAnImageThatIsReadInPartIsNotSigned(t *testing.T) {
	image := must(mutate.AppendLayers(empty.Image,
		unreadable{layerOf(file{name: "opt/a.ko", content: module})}, layerOf(file{name: "opt/b.ko", content: module})))
	NewWithT(t).Expect(must(newSigner(ecdsaPair())).signImage(image, []string{"/opt/*.ko"})).Error().To(MatchError(errUnreadable))
}
