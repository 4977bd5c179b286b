package images

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"encoding/pem"
	"errors"

	"github.com/smallstep/pkcs7"
)

// signatureMagic ends a signed module.
const signatureMagic = "~Module signature appended~\n"

// signer signs kernel modules as the kernel's sign-file does, with SHA-256.
type signer struct{ pair tls.Certificate }

// newSigner takes each of its inputs as PEM or DER. Its errors hold nothing of either.
func newSigner(certificate, key []byte) (*signer, error) {
	pair, err := tls.X509KeyPair(asPEM("CERTIFICATE", certificate), asPEM("PRIVATE KEY", key))
	if err != nil {
		return nil, errors.New("they must hold an X.509 certificate and its own private key, not encrypted, as PEM or DER")
	}
	if algorithm := pair.Leaf.PublicKeyAlgorithm; algorithm != x509.RSA && algorithm != x509.ECDSA {
		return nil, errors.New("the kernel verifies only RSA and ECDSA keys")
	}
	return &signer{pair: pair}, nil
}

func asPEM(blockType string, data []byte) []byte {
	if start := bytes.Index(data, []byte("-----BEGIN ")); start >= 0 {
		return data[start:]
	}
	return pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: data})
}

// trailer returns what to append to a module: a detached PKCS#7 signature, the kernel's struct module_signature,
// and the magic.
func (s *signer) trailer(module []byte) ([]byte, error) {
	message, err := pkcs7.NewSignedData(module)
	if err != nil {
		return nil, err
	}
	message.SetDigestAlgorithm(pkcs7.OIDDigestAlgorithmSHA256)
	// The kernel refuses signed attributes in a module's signature.
	if err := message.SignWithoutAttr(s.pair.Leaf, s.pair.PrivateKey, pkcs7.SignerInfoConfig{}); err != nil {
		return nil, err
	}
	message.Detach()
	content := message.GetSignedData()
	if s.pair.Leaf.PublicKeyAlgorithm == x509.RSA {
		// It knows RSA as rsaEncryption only, and not as the sha256WithRSAEncryption that the library writes.
		content.SignerInfos[0].DigestEncryptionAlgorithm = pkix.AlgorithmIdentifier{Algorithm: pkcs7.OIDEncryptionAlgorithmRSA, Parameters: asn1.NullRawValue}
	}
	// The library's Finish would embed the certificate, which sign-file leaves out.
	inner, err := asn1.Marshal(*content)
	if err != nil {
		return nil, err
	}
	signature, err := asn1.Marshal(struct {
		Type    asn1.ObjectIdentifier
		Content asn1.RawValue
	}{pkcs7.OIDSignedData, asn1.RawValue{Class: asn1.ClassContextSpecific, IsCompound: true, Bytes: inner}})
	if err != nil {
		return nil, err
	}
	const idTypePKCS7 = 2
	length := uint32(len(signature))
	trailer := binary.BigEndian.AppendUint32(append(signature, 0, 0, idTypePKCS7, 0, 0, 0, 0, 0), length)
	return append(trailer, signatureMagic...), nil
}
