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

	"snowflaked/api/resp"
)

const maxBackoff = 100 * time.Millisecond

// Client talks to one daemon, and to its fallbacks while that one is away.
type Client struct {
	patience  time.Duration
	daemons   daemons
	shared    sharedDraws
	ahead     *lookahead // nil without MaxAge
	batch     batchSize
	sequences sequences
}

// New returns a client. It does not connect yet.
func New(options Options) *Client {
	c := &Client{patience: cmp.Or(options.Patience, defaultPatience), daemons: newDaemons(options)}
	c.shared.source = idSource(c.daemons)
	if options.MaxAge > 0 {
		c.ahead = newLookahead(c.shared.source, options.MaxAge)
	}
	c.sequences.daemons, c.sequences.maxAge = c.daemons, options.SequenceMaxAge
	return c
}

// Close closes the connections, and ends calls in progress with ErrClosed.
func (c *Client) Close() error {
	for _, daemon := range c.daemons {
		daemon.close()
	}
	c.sequences.discard()
	return nil
}

// request leaves the wait to the context's deadline if there is one.
func (c *Client) request(ctx context.Context, words ...string) request {
	if hasDeadline(ctx) {
		return request{words: words, lane: otherLane}
	}
	return request{words: words, lane: otherLane, limit: c.daemons.own().timeout}
}

// ask sends the client's own daemon a request that is harmless to repeat.
func (c *Client) ask(ctx context.Context, words ...string) (resp.Reply, error) {
	return c.call(ctx, c.daemons[:1], c.request(ctx, words...))
}

// askAny is ask for a request that a fallback can answer as well.
func (c *Client) askAny(ctx context.Context, words ...string) (resp.Reply, error) {
	return c.call(ctx, c.daemons, c.request(ctx, words...))
}

// change sends a write. It is repeated, here or on a fallback, only when it is certain not to have been applied.
func (c *Client) change(ctx context.Context, words ...string) (resp.Reply, error) {
	write := c.request(ctx, words...)
	write.exact = true
	return c.call(ctx, c.daemons, write)
}

func (c *Client) call(ctx context.Context, to daemons, r request) (resp.Reply, error) {
	return retry(ctx, c, func() (resp.Reply, error) { return to.send(ctx, r) })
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
		case <-c.daemons.own().closed:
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
