// Package client draws IDs, counters and sequences from the snowflaked daemon on this host.
//
//	ids := client.New(client.Options{})
//	defer ids.Close()
//	id, err := ids.Next(ctx)
//
// A Client is safe for concurrent use. It connects on first use, and rides out a restart of the
// daemon or a brief refusal until the context's deadline. A refusal is an *api.Refusal, and
// errors.Is matches it against its code, such as api.ClockBehind.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"snowflaked/api"
)

// Options configures a Client. The zero value works.
type Options struct {
	// Socket is the daemon's socket. If empty, it is found as api.FindSocket describes.
	Socket string
	// MaxAge, if set, lets Next return an ID that was drawn up to this long before the call.
	// Such IDs are unique and increase within this Client, but may be below those that
	// another process on the host got a moment earlier.
	MaxAge time.Duration
	// Patience is how long to keep retrying when the context has no deadline.
	// Zero means five seconds, and a negative value turns retrying off altogether.
	Patience time.Duration
}

var (
	// ErrClosed is returned by calls made during or after Close.
	ErrClosed = errors.New("the snowflaked client is closed")
	// ErrUnreachable wraps a failure to connect to the daemon or to hear back from it.
	ErrUnreachable = errors.New("cannot reach snowflaked")
)

const (
	defaultPatience = 5 * time.Second
	maxBackoff      = 100 * time.Millisecond
)

// Client talks to one daemon.
type Client struct {
	patience time.Duration
	pool     *pool
	shared   sharedDraws
	ahead    *lookahead // nil without MaxAge
}

// New returns a client. It does not connect yet.
func New(options Options) *Client {
	c := &Client{patience: cmp.Or(options.Patience, defaultPatience), pool: newPool(options.Socket)}
	c.shared.pool = c.pool
	if options.MaxAge > 0 {
		c.ahead = newLookahead(c.pool, options.MaxAge)
	}
	return c
}

// Close closes the connections, and ends calls in progress with ErrClosed.
func (c *Client) Close() error {
	c.pool.close()
	return nil
}

// retry repeats attempt while its failure may pass and there is time left.
func retry[Result any](ctx context.Context, c *Client, attempt func() (Result, error)) (Result, error) {
	var deadline time.Time
	var last error
	for backoff := time.Millisecond; ; backoff = min(2*backoff, maxBackoff) {
		result, err := attempt()
		lasts, passing := mayPass(err)
		if err != nil && last != nil && errors.Is(err, ctx.Err()) {
			return result, fmt.Errorf("%w, after: %w", err, last)
		} else if !passing || c.patience < 0 {
			return result, err
		}
		if last = err; deadline.IsZero() {
			deadline, _ = ctx.Deadline()
			deadline = cmp.Or(deadline, time.Now().Add(c.patience))
		}
		if _, timed := ctx.Deadline(); lasts > max(time.Until(deadline), 0) || !timed && time.Now().After(deadline) {
			return result, err
		}
		select {
		case <-time.After(max(backoff, min(lasts, maxBackoff))):
		case <-ctx.Done():
			return result, fmt.Errorf("%w, after: %w", ctx.Err(), err)
		case <-c.pool.closed:
			return result, ErrClosed
		}
	}
}

// mayPass reports whether the same request may succeed later without harm, and how soon if that is known.
func mayPass(err error) (lasts time.Duration, passing bool) {
	if err == nil {
		return 0, false
	}
	var refusal *api.Refusal
	if errors.As(err, &refusal) {
		switch refusal.Code {
		case api.ClockBehind, api.ClockAhead, api.NoSlot, api.Storage, api.Unavailable:
			return refusal.RetryAfter(), true
		default:
			return 0, false
		}
	}
	return 0, errors.Is(err, ErrUnreachable) && !errors.Is(err, fs.ErrPermission)
}
