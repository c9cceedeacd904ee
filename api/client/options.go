package client

import (
	"cmp"
	"crypto/tls"
	"net"
	"strconv"
	"strings"
	"time"

	"snowflaked/api"
)

// Options configures a Client. The zero value works.
// Options that cannot work make every call fail at once with api.BadRequest.
type Options struct {
	// Socket is the daemon's Unix socket. If it and Address are empty, it is found as api.FindSocket describes.
	Socket string
	// Address is the host:port of a daemon that was started with --listen. It replaces Socket.
	Address string
	// TLS, if set, encrypts the connection to Address. An empty ServerName means Address's host.
	TLS *tls.Config
	// User and Password log in on each new connection. An empty User means "default".
	User, Password string

	// MaxAge, if set, lets Next return an ID that was drawn up to this long before the call.
	// Such IDs are unique and increase within this Client, but may be below those that
	// another process on the host got a moment earlier.
	MaxAge time.Duration
	// Patience is how long to keep retrying, and to wait for a daemon that does not answer,
	// when the context has no deadline. Zero means five seconds, and a negative value
	// turns retrying off altogether.
	Patience time.Duration
	// Timeout, if set, replaces Patience as the longest wait for one answer. Without a positive
	// Patience it is five seconds. A counter may take up to four while etcd elects a leader.
	Timeout time.Duration
}

const defaultPatience = 5 * time.Second

func (o Options) timeout() time.Duration {
	return cmp.Or(max(o.Timeout, 0), max(o.Patience, 0), defaultPatience)
}

// auth returns the request that logs in, or nil.
func (o Options) auth() []string {
	if o.User == "" && o.Password == "" {
		return nil
	}
	return []string{"AUTH", cmp.Or(o.User, "default"), o.Password}
}

// endpoint is where a daemon listens.
type endpoint struct {
	network, address string // the address is empty until the socket has been found
	tls              *tls.Config
}

func (o Options) endpoint() (endpoint, error) {
	switch {
	case o.Address == "" && o.TLS != nil:
		return endpoint{}, api.Refuse(api.BadRequest, "TLS is for TCP, so it needs an Address")
	case o.Address == "":
		return endpoint{network: "unix", address: o.Socket}, api.CheckSocketPath(o.Socket)
	case o.Socket != "":
		return endpoint{}, api.Refuse(api.BadRequest, "give a Socket or an Address, not both")
	}
	to := endpoint{network: "tcp", address: strings.TrimSpace(o.Address), tls: o.TLS.Clone()}
	host, port, _ := net.SplitHostPort(to.address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || strings.ContainsAny(host, "/@") {
		// The address is not quoted: written as a URL, it may hold a password.
		return endpoint{}, api.Refuse(api.BadRequest, "the Address must be a host and a port, such as ids.example.com:6380")
	}
	if to.tls != nil {
		to.tls.ServerName = cmp.Or(to.tls.ServerName, host)
	}
	return to, nil
}
