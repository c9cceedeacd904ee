package keeper

import (
	"context"
	"errors"
	"slices"
	"time"

	"snowflaked/clockguard"
	"snowflaked/daemon/internal/issuer"
	"snowflaked/registry"
)

// maxReadingAge keeps the clock reading in a mark fresh enough for peers to compare with.
const maxReadingAge = clockguard.FarAhead / 2

// claim is what is stored for the next process.
type claim struct {
	issuer.Span
	Since time.Time `json:"since"`
}

// seat is one claim and its lease. Each has its own, so losing one leaves the others alone.
type seat struct {
	claim
	// confirmed is false while the write that makes the claim may or may not have landed.
	confirmed bool
	// foreign marks a claim that was stored under other etcd flags, and may be of another cluster.
	foreign    bool
	registered bool
	lease      registry.Lease
	renewedAt  time.Duration
	lead       time.Duration
	written    clockguard.Observation // the reading in the mark
}

func (k *Keeper) renewLeases(ctx context.Context) error {
	for _, seat := range k.seats {
		now := k.Watch.Observe().Mono
		if seat.lease == 0 || now-seat.renewedAt < k.LeaseTTL/6 {
			continue
		}
		switch err := k.Store.Renew(ctx, seat.lease); {
		case errors.Is(err, registry.ErrLeaseLost):
			seat.lease = 0
		case err != nil:
			return err
		}
		seat.renewedAt = now
	}
	return nil
}

// review decides from a fresh read whether a claim still stands. It sends nothing.
func (k *Keeper) review(seat *seat, view registry.SlotView) {
	seat.registered = seat.lease != 0 && view.Lease == seat.lease
	nowMs := k.Watch.Observe().WallMs()
	switch {
	case view.Held() || view.Unreadable:
		k.drop(seat, "an operator holds it")
	case view.Mark.Token == seat.Token:
		// A write that timed out may have landed, and reading it back is its acknowledgement (rule 3).
		k.confirm(seat, view.UntilMs())
	case !seat.confirmed:
		// Bidding with a foreign token would let the cluster that it came from vouch for this span.
		if seat.foreign || !view.Free(nowMs) {
			k.drop(seat, "another host has it")
		}
	case view.UntilMs() >= min(seat.CeilingMs, nowMs):
		k.drop(seat, "another host took it")
	default:
		// No holder leaves a mark below our ceiling, so etcd lost data. tend puts the claim back.
		k.Log.Error("etcd has lost this slot's mark; putting it back", "slot", seat.String())
		seat.FloorMs, seat.registered = max(seat.FloorMs, view.UntilMs()), false
		k.supply()
	}
}

func (k *Keeper) confirm(seat *seat, ceilingMs int64) {
	if !seat.confirmed {
		k.Log.Info("acquired a slot", "slot", seat.String())
	}
	seat.confirmed, seat.CeilingMs = true, max(seat.CeilingMs, ceilingMs)
}

// drop forgets a claim. Its lease, no longer renewed, takes any slot key with it.
func (k *Keeper) drop(gone *seat, why string) {
	k.seats = slices.DeleteFunc(k.seats, func(s *seat) bool { return s == gone })
	if gone.confirmed {
		k.Log.Warn("lost a slot", "slot", gone.String(), "cause", why)
		k.supply()
		k.store()
	}
}

// tend makes the one write that a claim needs, if it needs any.
func (k *Keeper) tend(ctx context.Context, seat *seat, cluster registry.ClusterView, view registry.SlotView) error {
	now := k.Watch.Observe()
	if !seat.confirmed {
		if k.veto != nil || cluster.Settling {
			k.drop(seat, "it cannot be acquired now")
			return nil //nolint:nilerr // a veto is a state, not a failure of this call
		}
		_, err := k.bid(ctx, seat, cluster, view)
		return err
	}
	untilMs, lead := max(seat.CeilingMs, view.UntilMs()), seat.lead // rule 4
	extendIn := min(now.Until(seat.CeilingMs)-lead*3/4, maxReadingAge-(now.Mono-seat.written.Mono))
	if k.trusts(now) && extendIn <= 0 {
		lead = min(2*lead, k.plan.reserve)
		untilMs = max(untilMs, k.ceiling(now, lead))
	} else if k.trusts(now) {
		k.wakeIn(extendIn)
	}
	readingIsCurrent := seat.written.Steps == now.Steps && now.Mono-seat.written.Mono < maxReadingAge
	if seat.registered && untilMs == view.UntilMs() && readingIsCurrent {
		return nil
	}
	applied, err := k.write(ctx, seat, cluster, view, now, untilMs)
	if applied {
		seat.lead = lead
		k.wakeIn(lead / 4)
	}
	return err
}

func (k *Keeper) ceiling(now clockguard.Observation, lead time.Duration) int64 {
	return min(now.WallMs()+lead.Milliseconds(), k.plan.layout.End().UnixMilli())
}

// write sets the mark to untilMs, and puts the slot key if it is not ours.
func (k *Keeper) write(ctx context.Context, seat *seat, cluster registry.ClusterView, view registry.SlotView,
	now clockguard.Observation, untilMs int64,
) (applied bool, err error) {
	write := registry.SlotWrite{
		Cluster: cluster, Seen: view,
		Mark: registry.Mark{Until: utc(untilMs), Token: seat.Token, Host: k.Self.Host, Clock: utc(now.WallMs())},
	}
	if !seat.registered {
		if seat.lease == 0 {
			if seat.lease, err = k.Store.Grant(ctx, k.LeaseTTL); err != nil {
				return false, err
			}
			seat.renewedAt = now.Mono
		}
		holder := k.Self
		holder.Since = seat.Since
		write.Holder, write.Lease = &holder, seat.lease
	}
	applied, err = k.Store.WriteSlot(ctx, write)
	if errors.Is(err, registry.ErrLeaseLost) {
		seat.lease, err = 0, nil
	}
	if applied {
		seat.registered, seat.written = true, now
		k.confirm(seat, untilMs) // rule 1: only now
	} else if err == nil {
		k.wakeIn(k.jitter(10 * time.Millisecond))
	}
	return applied, err
}
