package clusterkey

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// ServerName is in every certificate. The key is what makes a host one of the cluster, not its address.
const ServerName = "snowflaked"

// The files that Write makes.
const (
	AuthorityFile   = "ca.pem"
	CertificateFile = "cert.pem"
	KeyFile         = "key.pem"
)

// ErrMismatch means that the other end shares no key with this one.
var ErrMismatch = errors.New("the key does not match")

// Credentials is a host's certificate with its chain, its private key, and the authorities that it trusts, in PEM.
type Credentials struct{ Authorities, Certificate, Key []byte }

// template is valid whatever a clock reads.
func template(name string, isAuthority bool) *x509.Certificate {
	certificate := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IsCA: isAuthority, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature,
		NotBefore: time.Date(1950, 1, 1, 0, 0, 0, 0, time.UTC), NotAfter: time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
	}
	if isAuthority {
		certificate.KeyUsage |= x509.KeyUsageCertSign
	}
	return certificate
}

// Issue makes new credentials. host, if not empty, is named in them for tools that check the address.
func (k Keys) Issue(host string) (c Credentials, err error) {
	sign := func(into *[]byte, subject, issuer *x509.Certificate, subjectKey, issuerKey ed25519.PrivateKey) {
		der, failure := x509.CreateCertificate(rand.Reader, subject, issuer, subjectKey.Public(), issuerKey)
		*into, err = append(*into, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...), errors.Join(err, failure)
	}
	_, ownKey, _ := ed25519.GenerateKey(nil) // never fails
	_, linkKey, _ := ed25519.GenerateKey(nil)
	own, link := template(ServerName, false), template("snowflaked host", true)
	own.DNSNames, own.ExtKeyUsage = []string{ServerName}, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	if ip := net.ParseIP(host); ip != nil {
		own.IPAddresses = []net.IP{ip}
	} else if host != "" {
		own.DNSNames = append(own.DNSNames, host)
	}
	sign(&c.Certificate, own, link, ownKey, linkKey)
	for _, key := range k {
		seed, _ := hkdf.Key(sha256.New, key, nil, "snowflaked authority 1", ed25519.SeedSize) // fails only for a vast length
		authority, authorityKey := template("snowflaked cluster", true), ed25519.NewKeyFromSeed(seed)
		sign(&c.Authorities, authority, authority, authorityKey, authorityKey)
		sign(&c.Certificate, link, authority, linkKey, authorityKey)
	}
	der, failure := x509.MarshalPKCS8PrivateKey(ownKey)
	c.Key = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
	return c, errors.Join(err, failure)
}

// TLS returns settings for either end of a connection.
func (c Credentials) TLS() (*tls.Config, error) {
	pair, err := tls.X509KeyPair(c.Certificate, c.Key)
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM(c.Authorities)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{pair}, ServerName: ServerName,
		RootCAs: authorities, ClientCAs: authorities, ClientAuth: tls.RequireAndVerifyClientCert,
	}, err
}

// Explain returns ErrMismatch for a handshake that failed over the other end's certificate, and else err.
func Explain(err error) error {
	if _, mismatch := errors.AsType[*tls.CertificateVerificationError](err); mismatch {
		return ErrMismatch
	}
	return err
}

func (c *Credentials) files() map[string]*[]byte {
	return map[string]*[]byte{AuthorityFile: &c.Authorities, CertificateFile: &c.Certificate, KeyFile: &c.Key}
}

// Write stores the credentials in a directory, for this user alone.
func (c Credentials) Write(dir string) error {
	err := os.MkdirAll(dir, 0o700)
	for name, text := range c.files() {
		path := filepath.Join(dir, name)
		_ = os.Remove(path) // an earlier file may be open to others
		err = errors.Join(err, os.WriteFile(path, *text, 0o600))
	}
	return err
}

// Load undoes Write.
func Load(dir string) (c Credentials, err error) {
	for name, text := range c.files() {
		if *text, err = os.ReadFile(filepath.Join(dir, name)); err != nil {
			return c, err
		}
	}
	return c, nil
}
