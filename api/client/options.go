package client

import (
	"cmp"
	"crypto/tls"
	"net"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"snowflaked/api"
)

// Options configures a Client. The zero value works.
// Options that cannot work make every call fail at once with api.BadRequest.
type Options struct {
	// Socket is the daemon's Unix socket. If it and Address are empty, it is found as api.FindSocket describes.
	Socket string
	// Address is the host:port of a daemon that was started with --listen. It replaces Socket.
	Address string
	// FallbackAddresses are the host:port of other daemons, which must be of the same cluster.
	// They are tried in order while the first is away or refusing. IDs and sequence numbers
	// from different daemons are unique, but not in order. If this is nil, and Socket and Address
	// are empty, it is read from SNOWFLAKED_FALLBACK_ADDRESSES, with commas between.
	FallbackAddresses []string
	// TLS, if set, encrypts the connections to Address and the fallbacks. An empty ServerName means each one's host.
	TLS *tls.Config
	// User and Password log in on each new connection. An empty User means "default".
	User, Password string

	// MaxAge, if set, lets Next return an ID that was drawn up to this long before the call.
	// Such IDs are unique and increase within this Client, but may be below those that
	// another process on the host got a moment earlier.
	MaxAge time.Duration
	// SequenceMaxAge is MaxAge for NextSeq and NextSeqN. A floor that another client
	// sets binds this one only after that long, and what it does not use in time is a gap.
	SequenceMaxAge time.Duration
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

// fallbacks ignores the variable for a daemon that the program names, which may be of another cluster.
func (o Options) fallbacks() []string {
	given := o.FallbackAddresses
	if given == nil && o.Socket == "" && o.Address == "" {
		given = []string{os.Getenv("SNOWFLAKED_FALLBACK_ADDRESSES")}
	}
	return strings.FieldsFunc(strings.Join(given, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// endpoints returns the client's own daemon, and then the fallbacks.
func (o Options) endpoints() (all []endpoint, err error) {
	addresses := o.fallbacks()
	switch {
	case o.Address != "" && o.Socket != "":
		return nil, api.Refuse(api.BadRequest, "give a Socket or an Address, not both")
	case o.Address != "":
		addresses = append([]string{strings.TrimSpace(o.Address)}, addresses...)
	case o.TLS != nil && len(addresses) == 0:
		return nil, api.Refuse(api.BadRequest, "TLS is for TCP, so it needs an Address or FallbackAddresses")
	default:
		all, err = []endpoint{{network: "unix", address: o.Socket}}, api.CheckSocketPath(o.Socket)
	}
	for _, address := range addresses {
		host, port, _ := net.SplitHostPort(address)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || strings.ContainsAny(host, "/@") {
			// The address is not quoted: written as a URL, it may hold a password.
			which := "the Address"
			if len(all) > 0 {
				which = "fallback address " + strconv.Itoa(len(all))
			}
			return nil, api.Refuse(api.BadRequest, "%s must be a host and a port, such as ids.example.com:7379", which)
		}
		to := endpoint{network: "tcp", address: address, tls: o.TLS.Clone()}
		if to.tls != nil {
			to.tls.ServerName = cmp.Or(to.tls.ServerName, host)
		}
		all = append(all, to)
	}
	return all, err
}
