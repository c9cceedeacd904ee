package counters

import (
	"context"
	"time"

	"snowflaked/registry"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

func (s *Store) putSweep(now time.Time, indexed bool) []kv.Op {
	return []kv.Op{kv.Put(s.Registry.Key(record.SweepKey), record.Encode(record.Sweep{At: now.UTC().Truncate(time.Second), Indexed: indexed}), 0)}
}

// ClaimSweep picks one host in each interval to remove expired counters, and says whether the index is whole.
func (s *Store) ClaimSweep(ctx context.Context, now time.Time, interval time.Duration) (ours, indexed bool, err error) {
	found, err := s.Registry.Read(ctx, kv.One(s.Registry.Key(record.SweepKey)).Get())
	if err != nil {
		return false, false, err
	}
	seen := found.One(0).Version()
	last, _ := record.Decode[record.Sweep](seen) // an unreadable one is replaced
	if now.Sub(last.At).Abs() < interval {
		return false, false, nil
	}
	result, err := s.Registry.Write(ctx, registry.Txn{When: s.Registry.Unchanged(record.SweepKey, seen), Then: s.putSweep(now, last.Indexed)})
	return err == nil && result.Applied, last.Indexed, err
}

// IndexExpiries lists the counters that were given their expiry in format 1, which had no index.
func (s *Store) IndexExpiries(ctx context.Context, now time.Time) (err error) {
	for at := (registry.Cursor{}); !at.Done; {
		var page []record.Counter
		if page, at, err = List(ctx, s.Registry, record.CounterKey{}, at, 0); err != nil {
			return err
		}
		entries := make([]Expiry, len(page))
		for n, counter := range page {
			entries[n] = Expiry{Name: counter.Name, NextMs: counter.SureUntilMs()}
		}
		if err := s.Reindex(ctx, entries); err != nil {
			return err
		}
	}
	_, err = s.Registry.Write(ctx, registry.Txn{Then: s.putSweep(now, true)})
	return err
}
