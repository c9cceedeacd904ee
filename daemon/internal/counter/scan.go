package counter

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"snowflaked/api"
	"snowflaked/registry"
)

const (
	pageSize   = 1000
	maxCursors = 1024

	// SweepInterval is how often some host looks for counters that expired untouched.
	SweepInterval = 10 * time.Minute
	// sweepGrace keeps a host with a fast clock from removing what others still use.
	sweepGrace = time.Hour
)

// cursors maps SCAN's cursors, which clients take for integers, to etcd keys. The oldest are forgotten.
type cursors struct {
	mu     sync.Mutex
	recent [maxCursors]cursor
	next   int
}

type cursor struct {
	number uint64
	from   string
}

func (c *cursors) open(from string) uint64 {
	if from == "" {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	number := 1 + rand.Uint64N(1<<52) // exact in JavaScript, and not one of an earlier process
	c.recent[c.next], c.next = cursor{number, from}, (c.next+1)%maxCursors
	return number
}

func (c *cursors) find(number uint64) (from string, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.recent[:], func(known cursor) bool { return known.number == number }); i >= 0 {
		return c.recent[i].from, true
	}
	return "", number == 0
}

// Scan returns the matching counters of one page, and the cursor of the next or 0.
func (e *Engine) Scan(ctx context.Context, space registry.Space, cursor uint64, pattern string) (matches []registry.Counter, next uint64, err error) {
	from, found := e.cursors.find(cursor)
	if !found {
		return nil, 0, api.Refuse(api.BadRequest, "invalid cursor: it is from another daemon or too old; start again from 0")
	}
	if err := e.config.Ready(ctx); err != nil {
		return nil, 0, unavailable(err)
	}
	page, from, err := e.config.Registry.ListCounters(ctx, registry.CounterKey{Space: space, Name: literalPrefix(pattern)}, from, pageSize)
	if err != nil {
		return nil, 0, unavailable(err)
	}
	page = slices.DeleteFunc(page, func(c registry.Counter) bool { return !Match(pattern, c.Name) })
	gone, err := e.touchExpired(ctx, page, Get, 0)
	if err != nil {
		return nil, 0, err
	}
	return slices.DeleteFunc(page, func(c registry.Counter) bool { return gone[c.Name] }), e.cursors.open(from), nil
}

// touchExpired runs an Op on each counter that looks expired, which commits the expiry.
func (e *Engine) touchExpired(ctx context.Context, page []registry.Counter, kind Kind, grace time.Duration) (gone map[string]bool, err error) {
	var ops []Op
	cutoffMs := e.config.Clock.Read().WallMs() - grace.Milliseconds()
	for _, counter := range page {
		if counter.ExpiresMs != 0 && counter.ExpiresMs < cutoffMs {
			ops = append(ops, Op{Kind: kind, Key: counter.CounterKey})
		}
	}
	gone = map[string]bool{}
	for chunk := range slices.Chunk(ops, MaxKeys) {
		if chunk, err = e.Do(ctx, chunk...); err != nil {
			return nil, err
		}
		for _, op := range chunk {
			gone[op.Key.Name] = !op.Result.Existed
		}
	}
	return gone, nil
}

// Sweep removes the counters that expired over an hour ago, unless another host has just done so.
func (e *Engine) Sweep(ctx context.Context) error {
	if refusal := e.config.BadClock(); refusal != nil {
		return refusal
	}
	ours, err := e.config.Registry.ClaimSweep(ctx, time.UnixMilli(e.config.Clock.Read().WallMs()), SweepInterval)
	for from := ""; ours && err == nil; ours = from != "" {
		var page []registry.Counter
		if page, from, err = e.config.Registry.ListCounters(ctx, registry.CounterKey{}, from, pageSize); err == nil {
			_, err = e.touchExpired(ctx, page, sweep, sweepGrace)
		}
	}
	return err
}
