package etcdconn

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"go.etcd.io/etcd/client/pkg/v3/transport"
)

// DefaultQuotaBytes is etcd's own default.
const DefaultQuotaBytes = 2 << 30

// External says how to reach an etcd that somebody else runs.
type External struct {
	Endpoints                 []string
	CAFile, CertFile, KeyFile string
	User, PasswordFile        string
	QuotaBytes                int64
	Compact                   bool
}

// Backend checks the settings and reads the files that they name. It sends nothing.
func (e External) Backend(log hclog.Logger) (Backend, error) {
	endpoints, err := e.endpoints()
	if err != nil {
		return Backend{}, err
	}
	secure, err := e.tlsConfig(strings.HasPrefix(endpoints[0], "https:"), log)
	if err != nil {
		return Backend{}, err
	}
	if _, err := e.password(); err != nil {
		return Backend{}, err
	}
	remote := &dialer{settings: e, endpoints: endpoints, secure: secure}
	return Backend{Name: "etcd at " + strings.Join(endpoints, ","), QuotaBytes: e.QuotaBytes, Compact: e.Compact, remote: remote}, nil
}

// endpoints returns the URLs in a canonical form and order.
func (e External) endpoints() ([]string, error) {
	scheme := "http://"
	if e.CAFile != "" || e.CertFile != "" {
		scheme = "https://"
	}
	var urls []string
	for _, given := range e.Endpoints {
		if !strings.Contains(given, "://") {
			given = scheme + given
		}
		parsed, err := url.Parse(given)
		switch {
		case strings.Contains(given, "@"):
			return nil, errors.New("--etcd must not contain a user or password; use --etcd-user and --etcd-password-file")
		case err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || !hasAddress(parsed) || strings.Trim(parsed.Path, "/") != "":
			return nil, fmt.Errorf("--etcd: %.80q is not a URL such as http://etcd1:2379", given)
		case len(urls) > 0 && !strings.HasPrefix(urls[0], parsed.Scheme+":"):
			return nil, errors.New("--etcd mixes http:// and https://; use one of them for all members")
		case parsed.Port() == "":
			parsed.Host = net.JoinHostPort(parsed.Hostname(), "2379")
		}
		urls = append(urls, parsed.Scheme+"://"+strings.ToLower(parsed.Host))
	}
	if len(urls) == 0 {
		return nil, errors.New("--etcd needs at least one URL")
	}
	slices.Sort(urls)
	return slices.Compact(urls), nil
}

func hasAddress(endpoint *url.URL) bool {
	port, err := strconv.ParseUint(endpoint.Port(), 10, 16)
	return endpoint.Hostname() != "" && (endpoint.Port() == "" || err == nil && port != 0)
}

// tlsConfig reads the client certificate anew for each handshake, so it can be rotated in place.
func (e External) tlsConfig(https bool, log hclog.Logger) (*tls.Config, error) {
	switch {
	case (e.CertFile == "") != (e.KeyFile == ""):
		return nil, errors.New("--etcd-cert and --etcd-key go together")
	case !https && (e.CAFile != "" || e.CertFile != ""):
		return nil, errors.New("--etcd-ca and --etcd-cert need https:// URLs; with http:// the traffic would go unencrypted")
	case !https:
		return nil, nil
	}
	config, err := transport.TLSInfo{TrustedCAFile: e.CAFile}.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("cannot load the TLS files for etcd: %w", err)
	}
	if e.CertFile != "" {
		pair := &keyPair{certFile: e.CertFile, keyFile: e.KeyFile, log: log}
		if _, err := pair.load(nil); err != nil {
			return nil, fmt.Errorf("cannot load the TLS files for etcd: %w", err)
		}
		config.GetClientCertificate = pair.load
	}
	return config, nil
}

// keyPair is a client certificate and its key, which a rotation replaces one after the other.
type keyPair struct {
	certFile, keyFile string
	log               hclog.Logger
	lastGood          atomic.Pointer[tls.Certificate]
	warned            atomic.Bool
}

// load falls back on the last pair that matched.
func (p *keyPair) load(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(p.certFile, p.keyFile)
	if err == nil {
		p.lastGood.Store(&pair)
		p.warned.Store(false)
		return &pair, nil
	}
	lastGood := p.lastGood.Load()
	if lastGood == nil {
		return nil, err
	}
	if !p.warned.Swap(true) {
		p.log.Warn("cannot load --etcd-cert and --etcd-key; using the pair that was loaded before", "cause", err.Error())
	}
	return lastGood, nil
}

var errPasswordFile = errors.New("--etcd-password-file")

func (e External) password() (string, error) {
	if (e.User == "") != (e.PasswordFile == "") {
		return "", errors.New("--etcd-user and --etcd-password-file go together")
	}
	if e.User == "" {
		return "", nil
	}
	text, err := os.ReadFile(e.PasswordFile)
	if err != nil {
		return "", fmt.Errorf("%w: %w", errPasswordFile, err)
	}
	password := strings.Trim(strings.TrimPrefix(string(text), "\ufeff"), "\r\n")
	if password == "" {
		return "", fmt.Errorf("%w: %s is empty", errPasswordFile, e.PasswordFile)
	}
	return password, nil
}
