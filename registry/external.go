package registry

import (
	"context"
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
	"time"

	"github.com/hashicorp/go-hclog"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"snowflaked/registry/internal/zaplog"
)

// DefaultQuotaBytes is etcd's own default.
const DefaultQuotaBytes = 2 << 30

// External says how to reach an etcd that somebody else runs.
type External struct {
	Endpoints                 []string
	CAFile, CertFile, KeyFile string
	User, PasswordFile        string
	QuotaBytes                int64
}

// Backend checks the settings and reads the files that they name. It sends nothing.
func (e External) Backend(log hclog.Logger) (Backend, error) {
	endpoints, err := e.endpoints()
	if err != nil {
		return Backend{}, err
	}
	secure, err := e.tlsConfig(strings.HasPrefix(endpoints[0], "https:"))
	if err != nil {
		return Backend{}, err
	}
	if _, err := e.password(); err != nil {
		return Backend{}, err
	}
	reconnects := new(atomic.Uint64)
	connect := func(context.Context) (*Conn, error) {
		password, err := e.password()
		if err != nil {
			return nil, err
		}
		config := clientv3.Config{
			Endpoints: endpoints, TLS: secure, Username: e.User, Password: password, Logger: zaplog.NewForClient(log),
			// Keepalive is what takes a silent member out of rotation; 10 s is gRPC's minimum.
			DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: CallTimeout,
			DialOptions: []grpc.DialOption{grpc.WithConnectParams(reconnect), grpc.WithStatsHandler(reconnectCounter{reconnects}), grpc.WithChainUnaryInterceptor(stopStaleLogin, noteConnection)},
		}
		if password != "" {
			config.DialTimeout = CallTimeout // bounds the login
		}
		client, err := clientv3.New(config)
		if err != nil {
			return nil, err
		}
		return &Conn{Client: client, Keys: clientv3.RetryKVClient(client), Leases: clientv3.RetryLeaseClient(client), Members: pb.NewMaintenanceClient(client.ActiveConnection())}, nil
	}
	return Backend{Name: "etcd at " + strings.Join(endpoints, ","), QuotaBytes: e.QuotaBytes, Connect: connect, Reconnects: reconnects}, nil
}

// gRPC's own backoff grows to two minutes, which would prolong every outage by that much.
var reconnect = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second},
	MinConnectTimeout: 5 * time.Second,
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
func (e External) tlsConfig(https bool) (*tls.Config, error) {
	switch {
	case (e.CertFile == "") != (e.KeyFile == ""):
		return nil, errors.New("--etcd-cert and --etcd-key go together")
	case !https && (e.CAFile != "" || e.CertFile != ""):
		return nil, errors.New("--etcd-ca and --etcd-cert need https:// URLs; with http:// the traffic would go unencrypted")
	case !https:
		return nil, nil
	}
	config, err := transport.TLSInfo{TrustedCAFile: e.CAFile, CertFile: e.CertFile, KeyFile: e.KeyFile}.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("cannot load the TLS files for etcd: %w", err)
	}
	return config, nil
}

func (e External) password() (string, error) {
	if (e.User == "") != (e.PasswordFile == "") {
		return "", errors.New("--etcd-user and --etcd-password-file go together")
	}
	if e.User == "" {
		return "", nil
	}
	text, err := os.ReadFile(e.PasswordFile)
	if err != nil {
		return "", fmt.Errorf("--etcd-password-file: %w", err)
	}
	password := strings.Trim(strings.TrimPrefix(string(text), "\ufeff"), "\r\n")
	if password == "" {
		return "", fmt.Errorf("--etcd-password-file: %s is empty", e.PasswordFile)
	}
	return password, nil
}
