package counter

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"

	"snowflaked/api"
	"snowflaked/registry"
	"snowflaked/registry/counters"
	"snowflaked/registry/record"
)

const maxCursors = 1024

// cursors maps SCAN's cursors, which clients take for integers, to places in etcd. The oldest are forgotten.
type cursors struct {
	mu     sync.Mutex
	recent [maxCursors]cursor
	next   int
}

type cursor struct {
	number uint64
	at     registry.Cursor
}

func (c *cursors) open(at registry.Cursor) uint64 {
	if at.Done {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	number := 1 + rand.Uint64N(1<<52) // exact in JavaScript, and not one of an earlier process
	c.recent[c.next], c.next = cursor{number, at}, (c.next+1)%maxCursors
	return number
}

func (c *cursors) find(number uint64) (at registry.Cursor, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.recent[:], func(known cursor) bool { return known.number == number }); i >= 0 {
		return c.recent[i].at, true
	}
	return at, number == 0
}

// List returns the matching counters of one page as they are stored, expired or not.
func (e *Engine) List(ctx context.Context, space record.Space, pattern string, at registry.Cursor) ([]record.Counter, registry.Cursor, error) {
	if err := e.config.Ready(ctx); err != nil {
		return nil, at, unavailable(err)
	}
	page, next, err := counters.List(ctx, e.config.Registry, record.CounterKey{Space: space, Name: literalPrefix(pattern)}, at, 0)
	if err != nil {
		return nil, at, unavailable(err)
	}
	return slices.DeleteFunc(page, func(c record.Counter) bool { return !Match(pattern, c.Name) }), next, nil
}

// Scan returns the matching counters of one page, and the cursor of the next or 0.
func (e *Engine) Scan(ctx context.Context, space record.Space, cursor uint64, pattern string) (matches []record.Counter, next uint64, err error) {
	at, found := e.cursors.find(cursor)
	if !found {
		return nil, 0, api.Refuse(api.BadRequest, "invalid cursor: it is from another daemon or too old; start again from 0")
	}
	page, at, err := e.List(ctx, space, pattern, at)
	if err != nil {
		return nil, 0, err
	}
	// A counter is left out only once its expiry has been committed.
	var looks []Op
	now := sync.OnceValue(e.config.Now)
	for _, counter := range page {
		if counter.ExpiresMs != 0 && counter.ExpiresMs < now().EarliestMs {
			looks = append(looks, Op{Kind: expireIfDue, Key: counter.CounterKey})
		}
	}
	if err := e.DoAll(ctx, looks); err != nil {
		return nil, 0, err
	}
	gone := map[string]bool{}
	for _, op := range looks {
		gone[op.Key.Name] = !op.Result.Existed
	}
	return slices.DeleteFunc(page, func(c record.Counter) bool { return gone[c.Name] }), e.cursors.open(at), nil
}
