package etcdconn

import (
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"time"
)

// BuiltIn says how to reach an etcd that the daemons run themselves. Its members change, and it compacts itself.
type BuiltIn struct {
	Name       string
	Endpoints  []string
	TLS        *tls.Config
	QuotaBytes int64
	// PagesAt returns where the member with a URL serves HTTP.
	PagesAt func(url string) string
	// Vouch stands in for asking the URLs, since they are learned from the etcd in question.
	Vouch func(ctx context.Context, etcdID uint64) error
	// Trouble says why no member can be used, if that is known.
	Trouble func() error
	// Opened is given the connection, so that it can be told of other members.
	Opened func(*Conn)
}

// Backend sends nothing.
func (b BuiltIn) Backend() Backend {
	return Backend{Name: b.Name, QuotaBytes: b.QuotaBytes, builtIn: &b, remote: &dialer{endpoints: b.Endpoints, secure: b.TLS, pagesAt: b.PagesAt}}
}

// SetEndpoints sends all later calls to other URLs. It is for one goroutine at a time.
func (c *Conn) SetEndpoints(urls []string) {
	old := c.members.Load()
	if slices.Equal(urls, old.dialer.endpoints) {
		return
	}
	dialer := *old.dialer
	dialer.endpoints = urls
	next := newMembers(&dialer, c)
	c.members.Store(next)
	time.AfterFunc(failoverTimeout, old.close) // once the calls under way have ended
	if c.closed.Load() {
		next.close()
	}
}

// explainedError says the cause in place of each member's failure.
type explainedError struct {
	text string
	error
}

func (e explainedError) Error() string { return e.text }

func (e explainedError) Unwrap() error { return e.error }

func (b *BuiltIn) explain(err error) error {
	if trouble := b.Trouble(); trouble != nil {
		return explainedError{fmt.Sprintf("%s is unavailable: %v", b.Name, trouble), err}
	}
	return fmt.Errorf("%s failed (%w); see: snowflaked members", b.Name, err)
}
