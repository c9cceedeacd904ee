package registry

import (
	"context"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

type sweepRecord struct {
	At time.Time `json:"at"`
	// Indexed is set once every expiry of format 1 has its entry.
	Indexed bool `json:"indexed,omitempty"`
}

func (r *Registry) sweepKey() string { return r.prefix + "sweep" }

// ClaimSweep picks one host in each interval to remove expired counters, and says whether the index is whole.
func (r *Registry) ClaimSweep(ctx context.Context, now time.Time, interval time.Duration) (ours, indexed bool, err error) {
	found, err := r.read(ctx, clientv3.OpGet(r.sweepKey()))
	if err != nil {
		return false, false, err
	}
	seen := versionOf(found[0])
	last, _ := decode[sweepRecord]("", seen) // an unreadable one is replaced
	if now.Sub(last.At).Abs() < interval {
		return false, false, nil
	}
	claim := clientv3.OpPut(r.sweepKey(), encode(sweepRecord{At: now.UTC().Truncate(time.Second), Indexed: last.Indexed}))
	response, err := r.txn(ctx, unchanged(r.sweepKey(), seen), []clientv3.Op{claim}, nil)
	return err == nil && response.Succeeded, last.Indexed, err
}

// IndexExpiries lists the counters that were given their expiry in format 1, which had no index.
func (r *Registry) IndexExpiries(ctx context.Context, now time.Time) error {
	fleet, err := r.ListSlots(ctx)
	for at := (Cursor{}); err == nil && !at.Done; {
		var page []Counter
		var entries []Expiry
		page, at, err = r.ListCounters(ctx, CounterKey{}, at, 0)
		for _, counter := range page {
			entries = append(entries, Expiry{Name: counter.Name, NextMs: counter.SureUntilMs()})
		}
		if err == nil {
			err = r.Reindex(ctx, entries)
		}
	}
	if err != nil || slices.ContainsFunc(fleet.Slots, func(view SlotView) bool { return view.OnFirstFormat(now.UnixMilli()) }) {
		return err
	}
	_, err = r.txn(ctx, nil, []clientv3.Op{clientv3.OpPut(r.sweepKey(), encode(sweepRecord{At: now.UTC().Truncate(time.Second), Indexed: true}))}, nil)
	return err
}
