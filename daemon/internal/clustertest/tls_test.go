package clustertest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdtest"
)

// identity is a certificate and its key, in memory and in files.
type identity struct {
	certificate       *x509.Certificate
	key               *ecdsa.PrivateKey
	certFile, keyFile string
}

// issue writes a certificate for loopback into dir. With no issuer, it is an authority.
func issue(t *testing.T, dir string, issuer *identity) *identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	made := &identity{key: key, certFile: filepath.Join(dir, "cert.pem"), keyFile: filepath.Join(dir, "key.pem")}
	made.certificate = &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: issuer == nil, BasicConstraintsValid: true,
	}
	if issuer == nil {
		issuer = made
	}
	certDER, err := x509.CreateCertificate(rand.Reader, made.certificate, issuer.certificate, key.Public(), issuer.key)
	check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	check(t, os.WriteFile(made.certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600))
	check(t, os.WriteFile(made.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	return made
}

// startTLS runs an etcd that wants client certificates from the authority.
func startTLS(t *testing.T, authority *identity) *etcdtest.Cluster {
	server := issue(t, t.TempDir(), authority)
	return etcdtest.Start(t, 1, forBusyMachines(1), func(config *embed.Config) {
		config.ListenClientUrls[0].Scheme, config.BcryptCost = "https", 4
		config.ClientTLSInfo = transport.TLSInfo{CertFile: server.certFile, KeyFile: server.keyFile, TrustedCAFile: authority.certFile, ClientCertAuth: true}
	})
}

// hostWith prepares a host that logs everything, etcd's client included.
func hostWith(t testing.TB, settings etcdconn.External) *daemontest.Host {
	t.Helper()
	host := daemontest.New(t)
	host.Config.Reserve = time.Minute
	host.Config.Log.SetLevel(hclog.Trace)
	backend, err := settings.Backend(host.Config.Log)
	check(t, err)
	host.Config.Etcd = &backend
	return host
}

func TestClientCertificateIsReloadedOnRotation(t *testing.T) {
	t.Parallel()
	authority, clientDir := issue(t, t.TempDir(), nil), t.TempDir()
	etcd := startTLS(t, authority)
	client := issue(t, clientDir, authority)
	host := hostWith(t, etcdconn.External{Endpoints: etcd.URLs(), CAFile: authority.certFile, CertFile: client.certFile, KeyFile: client.keyFile})
	awaitExtension(t, host.Start())
	finish := demandIDs(t, host)

	successor := issue(t, t.TempDir(), nil)
	etcd.Stop()
	etcd.Members[0].Config.ClientTLSInfo.TrustedCAFile = successor.certFile
	etcd.Start()
	awaitDegraded(t, host, "tls: ", "TLS settings")
	issue(t, clientDir, successor)
	awaitExtension(t, host)
	finish()
}

func TestEtcdWithAnUntrustedCertificateIsRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	authority := issue(t, t.TempDir(), nil)
	client, stranger := issue(t, t.TempDir(), authority), issue(t, t.TempDir(), nil)
	host := hostWith(t, etcdconn.External{Endpoints: startTLS(t, authority).URLs(), CAFile: stranger.certFile, CertFile: client.certFile, KeyFile: client.keyFile})
	awaitRefusal(t, launch(t, host), api.NoSlot, "certificate signed by unknown authority", "TLS settings")
}

func TestHalfRotatedCertificateDoesNotBreakAReconnection(t *testing.T) {
	t.Parallel()
	authority := issue(t, t.TempDir(), nil)
	etcd, client := startTLS(t, authority), issue(t, t.TempDir(), authority)
	host := hostWith(t, etcdconn.External{Endpoints: etcd.URLs(), CAFile: authority.certFile, CertFile: client.certFile, KeyFile: client.keyFile})
	host.Start()
	check(t, os.Rename(issue(t, t.TempDir(), authority).certFile, client.certFile))
	etcd.Stop()
	etcd.Start()
	awaitExtension(t, host)
	check(t, mentions(host.Log.String(), "using the pair that was loaded before"))
}

func TestLoginMayBeTurnedOnUnderADaemonWithACertificate(t *testing.T) {
	t.Parallel()
	authority := issue(t, t.TempDir(), nil)
	etcd, client, password := startTLS(t, authority), issue(t, t.TempDir(), authority), filepath.Join(t.TempDir(), "password")
	check(t, os.WriteFile(password, []byte(secret), 0o600))
	conn := hostWith(t, etcdconn.External{
		Endpoints: etcd.URLs(), CAFile: authority.certFile, CertFile: client.certFile, KeyFile: client.keyFile, User: "ids", PasswordFile: password,
	}).Start().Dial()
	expect(t, conn, ":1", "INCR", "orders")

	secure, err := transport.TLSInfo{CertFile: client.certFile, KeyFile: client.keyFile, TrustedCAFile: authority.certFile}.ClientConfig()
	check(t, err)
	operator, err := clientv3.New(clientv3.Config{Endpoints: etcd.URLs(), TLS: secure})
	check(t, err)
	defer operator.Close()
	turnLoginOn(t, operator)
	expect(t, conn, ":2", "INCR", "orders")
}
