package keeper

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/claim"
	"snowflaked/daemon/internal/health"
	"snowflaked/registry"
	"snowflaked/registry/record"
)

const (
	// probeSize is how many slots are tried at random before the whole fleet is listed.
	probeSize = 16
	// spareBids bounds the races that one round may lose.
	spareBids = 8
	// A comparison of clocks is good for the next few bids.
	vetLasts = 5 * time.Second
)

// acquireMissing acquires slots until the host has as many as it wants.
// A retired claim holds a place until its mark is written, which the next round does.
func (k *Keeper) acquireMissing(ctx context.Context, cluster record.ClusterView) error {
	for bids := k.Slots + spareBids; len(k.held) < k.Slots; bids-- {
		if k.shortage = k.obstacle(cluster); k.shortage != nil {
			return nil
		}
		if bids == 0 {
			k.shortage = health.RacesLost{}
			k.wakeIn(k.jitter(retryInterval))
			return nil
		}
		free, err := k.findFree(ctx)
		if err != nil || free == nil {
			return err
		}
		if !k.trustsClock() || k.now.Mono-k.vettedAt > vetLasts {
			if err := k.vetClock(ctx); err != nil {
				return err
			}
		}
		if now := free.cluster.Self; now.Identity != k.identity || now.Listing.Created != k.listedAt {
			return registry.ErrStale
		}
		if k.shortage = k.obstacle(free.cluster); k.shortage != nil {
			return nil
		}
		won, err := k.tryAcquire(ctx, *free)
		if err == nil && won {
			cluster, err = k.refresh(ctx)
		}
		if err != nil {
			return err // the bid stays, for the next round to find out
		}
	}
	if slices.ContainsFunc(k.held, func(h *heldSlot) bool { return h.Standing == claim.Retired }) {
		k.wakeIn(k.jitter(minRoundInterval))
	}
	return nil
}

// obstacle says why no slot can be acquired now, if none can.
func (k *Keeper) obstacle(cluster record.ClusterView) health.Condition {
	// Acquiring while behind would pass over this host's own slot, and yield no ID.
	if behind := k.now.Until(k.State.LastIssuedMs()); behind > 0 {
		k.wakeIn(behind)
		return health.CatchingUp{}
	}
	if err := k.plan.layout.UsableAt(time.UnixMilli(k.now.WallMs()).UTC()); err != nil {
		return health.LayoutUnusable{Err: err}
	}
	if !claim.MayAcquire(cluster) {
		k.wakeIn(k.jitter(retryInterval / 2))
		if cluster.Settling {
			return health.Settling{Freeze: cluster.Era.Frozen.Public()}
		}
		return health.Unexamined{}
	}
	return k.veto
}

// freeSlot is a slot that was seen free, and the cluster in the same read.
type freeSlot struct {
	cluster record.ClusterView
	view    record.SlotView
}

// tryAcquire bids for a slot.
func (k *Keeper) tryAcquire(ctx context.Context, free freeSlot) (won bool, err error) {
	token := rand.Text() // not from k.Rand, which every fork of this process has too
	held := &heldSlot{
		Claim: claim.NewBid(free.cluster, free.view, token, k.now.WallMs()), view: free.view,
		lead: claim.FirstLead(k.plan.reserve, k.taken, k.plan.pool.Size()),
	}
	k.held = append(k.held, held)
	k.store() // so that the next process knows the token, should this one die before the answer
	won, err = k.reserve(ctx, held, free.cluster, held.lead)
	if !won && err == nil {
		k.drop(held)
	}
	return won, err
}

// findFree returns nil if no slot is free, and sets k.shortage.
func (k *Keeper) findFree(ctx context.Context) (*freeSlot, error) {
	snapshot, err := k.read(ctx, k.candidates())
	if err != nil {
		return nil, err
	}
	k.vetBySample(snapshot)
	if n := slices.IndexFunc(snapshot.Slots, func(v record.SlotView) bool { return v.Free(k.now.WallMs()) }); n >= 0 {
		return &freeSlot{snapshot.Cluster, snapshot.Slots[n]}, nil
	}
	if k.plan.pool.Size() > probeSize {
		if snapshot, err = k.list(ctx); err != nil {
			return nil, err
		}
		if free := k.pickFree(snapshot); free != nil {
			return free, nil
		}
	}
	k.taken = k.plan.pool.Size() - k.Slots // as it will be when this host's turn comes
	k.shortage = k.explainFull(snapshot.Slots)
	// A long listing is dear, and after a site's power cut a whole fleet may be waiting.
	k.wakeIn(k.jitter(retryInterval/2 + time.Duration(len(snapshot.Slots))*time.Millisecond))
	return nil, nil //nolint:nilnil // no slot is free, which is no failure
}

// candidates starts with the slots held last, and ends with those to avoid. Between them
// it picks at random, so that hosts which start together seldom race.
func (k *Keeper) candidates() (slots []api.Slot) {
	pool, memo := k.plan.pool, k.State.Memo()
	consider := func(slot api.Slot) {
		if pool.Has(slot) && !k.holds(slot) && !slices.Contains(slots, slot) && len(slots) < registry.MaxSlotsRead {
			slots = append(slots, slot)
		}
	}
	for _, slot := range memo.Slots {
		consider(slot)
	}
	start := k.Rand.IntN(pool.Size())
	for n := range probeSize {
		if pool.Size() > probeSize {
			start = k.Rand.IntN(pool.Size())
		}
		if slot := pool.At((start + n) % pool.Size()); !slices.Contains(memo.Avoid, slot) {
			consider(slot)
		}
	}
	for _, slot := range memo.Avoid {
		consider(slot)
	}
	return slots
}

// pickFree chooses evenly among the free slots. The pool may be vast, but it is nearly full here,
// so it looks at no more of it than a few times the number of slots that have keys.
func (k *Keeper) pickFree(listing record.Snapshot) *freeSlot {
	var free []record.SlotView
	pool := k.plan.pool
	for n := range min(pool.Size(), 2*len(listing.Slots)+probeSize+MaxSlots) {
		if view := listing.View(pool.At(n)); view.Free(k.now.WallMs()) && !k.holds(view.Slot) {
			free = append(free, view)
		}
	}
	if len(free) == 0 {
		return nil
	}
	return &freeSlot{listing.Cluster, free[k.Rand.IntN(len(free))]}
}

func (k *Keeper) explainFull(views []record.SlotView) health.Condition {
	pool := k.plan.pool
	full := health.PoolFull{Pool: pool.String(), Size: pool.Size(), Live: len(k.held), Have: len(k.held), Want: k.Slots}
	var last record.SlotView
	for _, view := range views {
		switch {
		case !pool.Has(view.Slot) || k.holds(view.Slot):
			continue
		case view.Live():
			full.Live++
		case view.Holder.Unheard:
			full.Reserved++
		case view.Held() || view.Unreadable:
			full.Held++
		default:
			full.Reserved++
			if full.FreeAt.IsZero() || view.Mark.Until.Before(full.FreeAt) {
				full.FreeAt = view.Mark.Until
			}
		}
		last = view
	}
	if !full.FreeAt.IsZero() {
		k.wakeIn(max(k.now.Until(full.FreeAt.UnixMilli()), time.Millisecond))
	}
	if pool.Size() == 1 {
		return health.SlotTaken{Slot: last.Slot, Host: cmp.Or(last.Holder.Host, last.Mark.Host), Reserved: full.Reserved > 0, FreeAt: full.FreeAt}
	}
	return full
}
