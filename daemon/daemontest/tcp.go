package daemontest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"regexp"
	"testing"
	"time"
)

// DialTCP connects to an address until the test ends, with TLS unless config is nil.
func DialTCP(t testing.TB, address string, config *tls.Config) *Conn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	if config != nil {
		return newConn(t, tls.Client(conn, config))
	}
	return newConn(t, conn.(*net.TCPConn))
}

var listeningOnTCP = regexp.MustCompile(`listening on TCP: address=(\S+)`)

// TCPAddress returns where a daemon listens that was given port 0.
func (l *Log) TCPAddress(t testing.TB) (address string) {
	t.Helper()
	Eventually(t, "the TCP address", func() error {
		found := listeningOnTCP.FindStringSubmatch(l.String())
		if found == nil {
			return errors.New("it is not in the log")
		}
		address = found[1]
		return nil
	})
	return address
}

// WriteCertificate writes a new self-signed certificate for loopback, and returns settings that trust it alone.
func WriteCertificate(t testing.TB, certFile, keyFile string) *tls.Config {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	certPEM, keyPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	if err := errors.Join(certErr, keyErr, os.WriteFile(certFile, certPEM, 0o600), os.WriteFile(keyFile, keyPEM, 0o600)); err != nil {
		t.Fatal(err)
	}
	config := &tls.Config{ServerName: "127.0.0.1", RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(certPEM)
	return config
}
