package sandbox

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"os"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// credentialLifetime outlasts any sandbox.
const credentialLifetime = 365 * 24 * time.Hour

// KeyPair is a certificate and its private key, in PEM.
type KeyPair struct {
	Cert, Key []byte
}

// Issue returns a certificate from the cluster's CA, good for a client and for a server on localhost or the given IPs.
func (c Cluster) Issue(user string, groups []string, ips ...net.IP) (KeyPair, error) {
	ca, err := tls.LoadX509KeyPair(c.Path("ca.crt"), c.Path("ca.key"))
	if err != nil {
		return KeyPair{}, err
	}
	return newKeyPair(&x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		DNSNames:    []string{"localhost"},
		IPAddresses: ips,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}, &ca)
}

// newKeyPair signs the template with ca, or with its own key if ca is nil.
func newKeyPair(template *x509.Certificate, ca *tls.Certificate) (KeyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return KeyPair{}, err
	}
	if ca == nil {
		ca = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(credentialLifetime)
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey)
	if err != nil {
		return KeyPair{}, err
	}
	certPEM, certErr := certutil.EncodeCertificates(&x509.Certificate{Raw: der})
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return KeyPair{Cert: certPEM, Key: keyPEM}, errors.Join(certErr, keyErr)
}

func (p KeyPair) write(stem string) error {
	return errors.Join(os.WriteFile(stem+".crt", p.Cert, 0o600), os.WriteFile(stem+".key", p.Key, 0o600))
}
