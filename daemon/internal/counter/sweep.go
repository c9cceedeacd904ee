package counter

import (
	"cmp"
	"context"
	"time"

	"snowflaked/daemon/internal/health"
	"snowflaked/registry"
	"snowflaked/registry/counters"
	"snowflaked/registry/record"
)

// SweepInterval is how often some host removes the counters that expired untouched.
const SweepInterval = 10 * time.Minute

// Sweep removes the counters that expired before this hour, unless another host has just done so.
func (e *Engine) Sweep(ctx context.Context) error {
	store, now := e.store, e.config.Now()
	if now.Refusal != nil {
		return now.Refusal
	}
	if e.config.Views.Latest().Self.Listing.Counting {
		_ = e.config.Admit(ctx) // it may have just started, and Closed says how the wait ended
	}
	// A host that may not count expires nothing, so it must leave the turn to one that may.
	view := e.config.Views.Latest()
	if closed := cmp.Or(health.Refuse(health.CountersClosed(view)), e.config.Closed(view)); closed != nil {
		return closed
	}
	ours, indexed, err := store.ClaimSweep(ctx, time.UnixMilli(now.EarliestMs), SweepInterval)
	if ours && !indexed {
		err = store.IndexExpiries(ctx, time.UnixMilli(now.EarliestMs))
	}
	for at := (registry.Cursor{Done: !ours}); err == nil && !at.Done; {
		var due []counters.Expiry
		if due, at, err = store.DueExpiries(ctx, now.EarliestMs, at); err == nil {
			err = e.sweepPage(ctx, due)
		}
	}
	return err
}

func (e *Engine) sweepPage(ctx context.Context, due []counters.Expiry) error {
	ops := make([]Op, len(due))
	for i, entry := range due {
		ops[i] = Op{Kind: expireIfDue, Key: record.CounterKey{Name: entry.Name}}
	}
	if err := e.DoAll(ctx, ops); err != nil {
		return err
	}
	for i := range due {
		due[i].NextMs = ops[i].Result.Value
	}
	return e.store.Reindex(ctx, due)
}
