// Package counters is how a counter or a sequence is stored in etcd, and the transactions that change it exactly once.
package counters

import (
	"context"
	"sync/atomic"
	"time"

	"snowflaked/registry"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// Store is safe for concurrent use.
type Store struct {
	Registry *registry.Registry
	// Cluster returns a view that has been searched for lost history since etcd could last have lost any.
	Cluster func(context.Context) (record.ClusterView, error)
	Rules   Rules
	// PutsBack is set if its updates during a refill hold nothing new.
	PutsBack bool

	guessedRight atomic.Int64
}

// Rules is what the transactions leave to the daemon's rules.
type Rules struct {
	// IsAddition reports whether a change can be made whatever other hosts have added meanwhile.
	IsAddition func(before, after *record.Counter) bool
	// WasApplied reports whether an unanswered write was applied, given its receipt and that of the write which etcd took.
	WasApplied func(doubted, taken string) bool
}

// Of reads a counter from its record and parts, which come in etcd's order.
func Of(key record.CounterKey, found []record.Entry) record.Counter {
	counter := record.Counter{CounterKey: key}
	for _, entry := range found {
		if part := entry.Path[len(registry.RecordPath(entry.Path)):]; part == "" {
			readRecord(&counter, entry)
		} else {
			readPart(&counter, part, entry)
		}
	}
	return counter
}

func readRecord(c *record.Counter, entry record.Entry) {
	c.Exists, c.Stored.Revision, c.Stored.Version = true, entry.Revision, entry.Revision
	stored, readable := record.Decode[record.CounterRecord](entry.Version())
	switch {
	case readable && stored.Value != nil:
		c.Value = *stored.Value
	case readable && stored.Base != nil:
		c.Value, c.Stored.Shared = *stored.Base, true
	default:
		c.Unreadable = true
		return
	}
	if c.Stored.Repair = stored.Repair; !stored.Expires.IsZero() {
		c.ExpiresMs = max(stored.Expires.UnixMilli(), 1)
		c.Stored.ExpiresMs = c.ExpiresMs
	}
}

func encode(c *record.Counter, shared bool) string {
	stored := record.CounterRecord{Value: &c.Value, Repair: c.Repair}
	if shared {
		stored.Value, stored.Base = nil, &c.Value
	}
	if c.ExpiresMs != 0 {
		stored.Expires = time.UnixMilli(c.ExpiresMs).UTC()
	}
	return record.Encode(stored)
}

// List returns a page of the counters whose names begin with an ASCII prefix,
// as they were at a revision, or with 0 as they are.
func List(ctx context.Context, from *registry.Registry, prefix record.CounterKey, at registry.Cursor, revision int64) (page []record.Counter, next registry.Cursor, err error) {
	start := prefix.Path()
	keys, next, err := from.Page(ctx, start, kv.Prefix(start).End, at, revision)
	for len(keys) > 0 {
		path, count := registry.RecordPath(keys[0].Path), 1
		for count < len(keys) && registry.RecordPath(keys[count].Path) == path {
			count++
		}
		if key, valid := record.ParsePath(path); valid && keys[0].Path == path {
			page = append(page, Of(key, keys[:count]))
		}
		keys = keys[count:]
	}
	return page, next, err
}
