package counters

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"snowflaked/registry"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// The keys under expiries/ list the counters by the hour in which they expire, so that a sweep reads
// only what is due. An entry is a hint: it may be early, or outlive its counter.

const expiriesFolder = "expiries/"

func hourFolder(unixMs int64) string {
	return expiriesFolder + time.UnixMilli(unixMs).UTC().Format("2006-01-02T15") + "/"
}

func (s *Store) entryKey(name string, expiresMs int64) string {
	return s.Registry.Key(hourFolder(expiresMs) + record.Escape(name))
}

// appendReindexing appends the writes that move a counter's entry. An expiry of 0 has none.
func (s *Store) appendReindexing(ops []kv.Op, name string, oldMs, newMs int64) []kv.Op {
	const hourMs = 3_600_000
	if oldMs/hourMs == newMs/hourMs && (oldMs == 0) == (newMs == 0) {
		return ops
	}
	if oldMs != 0 {
		ops = append(ops, kv.One(s.entryKey(name, oldMs)).Delete())
	}
	if newMs != 0 {
		ops = append(ops, kv.Put(s.entryKey(name, newMs), "", 0))
	}
	return ops
}

// Expiry is an entry of the index.
type Expiry struct {
	Name string
	// NextMs is set by the sweep to the expiry of a counter that is still there, or else left 0.
	NextMs int64
	key    string
}

// DueExpiries returns a page of the entries from before the hour of nowMs.
func (s *Store) DueExpiries(ctx context.Context, nowMs int64, at registry.Cursor) (due []Expiry, next registry.Cursor, err error) {
	keys, next, err := s.Registry.Page(ctx, expiriesFolder, hourFolder(nowMs), at, 0)
	for _, kv := range keys {
		_, escaped, _ := strings.Cut(kv.Path[len(expiriesFolder):], "/")
		name, _ := url.PathUnescape(escaped) // a key put by hand names no counter, and is removed
		due = append(due, Expiry{Name: name, key: s.Registry.Key(kv.Path)})
	}
	return due, next, err
}

// Reindex removes the entries, and lists the counters that are still there under their NextMs.
func (s *Store) Reindex(ctx context.Context, entries []Expiry) error {
	var ops []kv.Op
	listed := map[string]bool{} // etcd refuses to write a key twice in a transaction
	for _, entry := range entries {
		if key := s.entryKey(entry.Name, entry.NextMs); entry.NextMs != 0 && !listed[key] {
			listed[key], ops = true, append(ops, kv.Put(key, "", 0))
		}
	}
	for _, entry := range entries {
		if entry.key != "" && !listed[entry.key] {
			ops = append(ops, kv.One(entry.key).Delete())
		}
	}
	for chunk := range slices.Chunk(ops, registry.MaxCompares) {
		if _, err := s.Registry.Write(ctx, registry.Txn{Then: chunk}); err != nil {
			return err
		}
	}
	return nil
}
