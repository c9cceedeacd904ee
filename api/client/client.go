// Package client draws IDs, counters and sequences from a snowflaked daemon.
//
//	ids := client.New(client.Options{})
//	defer ids.Close()
//	id, err := ids.Next(ctx)
//
// A Client is safe for concurrent use. It connects on first use, and rides out a restart of the
// daemon or a brief refusal until the context's deadline, or else for Options.Patience.
// A refusal is an *api.Refusal, and errors.Is matches it against its code, such as api.ClockBehind.
//
// For an application's tests, package fake gives a Client that needs no daemon.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

const maxBackoff = 100 * time.Millisecond

// Client talks to one daemon.
type Client struct {
	patience time.Duration
	pool     *pool
	shared   sharedDraws
	ahead    *lookahead // nil without MaxAge
	batch    batchSize
}

// New returns a client. It does not connect yet.
func New(options Options) *Client {
	c := &Client{patience: cmp.Or(options.Patience, defaultPatience), pool: newPool(options)}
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
//
// The last attempt gets the whole timeout too. Cutting it short would turn
// a write that was merely refused into an uncertain one.
func retry[Result any](ctx context.Context, c *Client, attempt func() (Result, error)) (Result, error) {
	result, err := attempt()
	if err == nil || c.patience < 0 {
		return result, err
	}
	deadline, timed := ctx.Deadline()
	if !timed {
		deadline = time.Now().Add(c.patience)
	}
	for backoff := time.Millisecond; ; backoff = min(2*backoff, maxBackoff) {
		lasts, passing := mayPass(err)
		left := time.Until(deadline)
		outOfPatience := !timed && (left < 0 || errors.Is(err, os.ErrDeadlineExceeded))
		if !passing || outOfPatience || lasts > max(left, 0) {
			return result, err
		}
		select {
		case <-time.After(max(backoff, min(lasts, maxBackoff))):
		case <-ctx.Done():
			return result, fmt.Errorf("%w, after: %w", ctx.Err(), err)
		case <-c.pool.closed:
			return result, ErrClosed
		}
		previous := err
		if result, err = attempt(); err == nil {
			return result, nil
		}
		if errors.Is(err, ctx.Err()) {
			return result, fmt.Errorf("%w, after: %w", err, previous)
		}
	}
}
