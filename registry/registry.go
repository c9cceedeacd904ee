// Package registry reads and writes a cluster's keys in etcd: its record, its era, its slots and its list of hosts.
// Every write is guarded by what the caller saw, and by the writes that the host remembers. It decides nothing.
package registry

import (
	"strings"
	"time"

	"snowflaked/registry/etcdconn"
)

// DefaultPrefix is where the keys live unless the operator says otherwise.
const DefaultPrefix = "/snowflaked"

// Registry is one prefix of one etcd, as one process uses it. It is safe for concurrent use.
type Registry struct {
	etcdconn.Etcd
	// Observe, if set before the first use, is told of every call to etcd.
	Observe func(took time.Duration, err error)

	backend etcdconn.Backend
	prefix  string
	session session
}

// New returns a registry. It connects on first use, so that a daemon starts while etcd is down.
func New(backend etcdconn.Backend, prefix string) (r *Registry) {
	r = On(etcdconn.Open(backend, WithSlash(prefix), func(took time.Duration, err error) {
		if r.Observe != nil {
			r.Observe(took, err)
		}
	}), backend, prefix)
	return r
}

// On returns a registry on any Etcd, such as a simulated one. Of backend it uses the name and the kind.
func On(etcd etcdconn.Etcd, backend etcdconn.Backend, prefix string) *Registry {
	r := &Registry{Etcd: etcd, backend: backend, prefix: WithSlash(prefix)}
	r.session.turns = make(chan struct{}, maxLanes)
	r.NewIdentity()
	return r
}

// WithSlash returns a prefix as it stands in keys.
func WithSlash(prefix string) string { return strings.TrimRight(prefix, "/") + "/" }

// Embedded reports whether this process has the etcd to itself.
func (r *Registry) Embedded() bool { return r.backend.Embedded }

// Name identifies the etcd and the prefix.
func (r *Registry) Name() string { return r.backend.Name + " under " + r.prefix }

// Key returns etcd's key for a path.
func (r *Registry) Key(path string) string { return r.prefix + path }
