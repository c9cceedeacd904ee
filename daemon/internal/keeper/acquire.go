package keeper

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/registry"
)

const (
	// probeSize is how many slots are tried at random before the whole fleet is listed.
	probeSize = 16
	// spareBids bounds the races that one round may lose.
	spareBids = 8
	// A comparison of clocks is good for the next few bids.
	vetLasts = 5 * time.Second
)

// fill acquires slots until the host has as many as it wants.
func (k *Keeper) fill(ctx context.Context, cluster registry.ClusterView) error {
	var lease registry.Lease // left over from a lost race
	for bids := k.Slots + spareBids; len(k.seats) < k.Slots; bids-- {
		if k.shortage = k.obstacle(cluster); k.shortage != "" {
			return nil
		}
		if bids == 0 {
			k.shortage = "other hosts won the races for free slots; trying again"
			return nil
		}
		view, found, err := k.findFree(ctx)
		if err != nil || !found {
			return err
		}
		if now := k.Watch.Observe(); !k.trusts(now) || now.Mono-k.vettedAt > vetLasts {
			if err := k.vetClock(ctx); err != nil {
				return err
			}
		}
		seat := &seat{lease: lease}
		seat.Slot, seat.Token = view.Slot, k.newToken()
		k.seats = append(k.seats, seat)
		won, err := k.bid(ctx, seat, cluster, view)
		if err != nil {
			return err // the seat stays, for the next round to find out
		}
		if lease = 0; !won {
			lease = seat.lease
			k.drop(seat, "another host won it")
		}
	}
	return nil
}

// obstacle says why no slot can be acquired now, if none can.
func (k *Keeper) obstacle(cluster registry.ClusterView) string {
	lastMs := k.Issuer.Report().LastIssuedMs
	now := k.Watch.Observe()
	// Acquiring while behind would pass over this host's own slot, and yield no ID.
	if behind := now.Until(lastMs); behind > 0 {
		k.wakeIn(behind)
		return "the clock is behind the last issued ID"
	}
	if err := k.plan.layout.UsableAt(utc(now.WallMs())); err != nil {
		return err.Error()
	}
	if cluster.Settling {
		k.wakeIn(k.jitter(retryInterval / 2))
		return "the cluster record is new, so for one lease period only returning daemons are admitted; wait a few seconds"
	}
	if k.veto != nil {
		return k.veto.Message
	}
	return ""
}

// bid tries to claim a slot that was seen free.
func (k *Keeper) bid(ctx context.Context, seat *seat, cluster registry.ClusterView, view registry.SlotView) (won bool, err error) {
	now := k.Watch.Observe()
	if !k.trusts(now) || !view.Free(now.WallMs()) {
		k.wakeIn(k.jitter(retryInterval))
		return false, nil
	}
	seat.FloorMs, seat.CeilingMs = max(view.UntilMs(), k.plan.layout.StartOf(0)), 0 // rule 2
	seat.Since, seat.lead, seat.registered = utc(now.WallMs()), min(firstLead, k.plan.reserve), false
	k.wakeIn(seat.lead / 4)
	return k.write(ctx, seat, cluster, view, now, k.ceiling(now, seat.lead))
}

// findFree prefers the slots held last. After them it picks at random, so that hosts
// which start together seldom race. If no slot is free it sets k.shortage.
func (k *Keeper) findFree(ctx context.Context) (free registry.SlotView, found bool, err error) {
	pool := k.plan.pool
	var candidates []api.Slot
	consider := func(slot api.Slot) {
		if pool.Has(slot) && !k.seated(slot) && !slices.Contains(candidates, slot) {
			candidates = append(candidates, slot)
		}
	}
	for _, slot := range k.State.Memo().Slots {
		consider(slot)
	}
	probesAll, start := pool.Size() <= probeSize, k.Rand.IntN(pool.Size())
	for n := range probeSize {
		if !probesAll {
			start = k.Rand.IntN(pool.Size())
		}
		consider(pool.At((start + n) % pool.Size()))
	}
	snapshot, err := k.Store.ReadSlots(ctx, k.plan.layout, candidates)
	if err != nil {
		return free, false, err
	}
	k.vetBySample(snapshot)
	nowMs := k.Watch.Observe().WallMs()
	if n := slices.IndexFunc(snapshot.Slots, func(v registry.SlotView) bool { return v.Free(nowMs) }); n >= 0 {
		return snapshot.Slots[n], true, nil
	}
	if !probesAll {
		if snapshot, err = k.Store.ListSlots(ctx); err != nil {
			return free, false, err
		}
		if free, found = k.pickFree(snapshot, nowMs); found {
			return free, true, nil
		}
	}
	k.shortage = k.explainFull(snapshot.Slots)
	// A long listing is dear, and after a site's power cut a whole fleet may be waiting.
	k.wakeIn(k.jitter(retryInterval/2 + time.Duration(len(snapshot.Slots))*time.Millisecond))
	return free, false, nil
}

func (k *Keeper) seated(slot api.Slot) bool {
	return slices.ContainsFunc(k.seats, func(s *seat) bool { return s.Slot == slot })
}

// pickFree chooses evenly among the free slots. The pool may be vast, but it is nearly full here,
// so it looks at no more of it than a few times the number of slots that have keys.
func (k *Keeper) pickFree(listing registry.Snapshot, nowMs int64) (registry.SlotView, bool) {
	var free []registry.SlotView
	pool := k.plan.pool
	for n := range min(pool.Size(), 2*len(listing.Slots)+probeSize+MaxSlots) {
		if view := listing.View(pool.At(n)); view.Free(nowMs) && !k.seated(view.Slot) {
			free = append(free, view)
		}
	}
	if len(free) == 0 {
		return registry.SlotView{}, false
	}
	return free[k.Rand.IntN(len(free))], true
}

func (k *Keeper) explainFull(views []registry.SlotView) string {
	var live, held, reserved int
	var soonest, last registry.SlotView
	for _, view := range views {
		switch {
		case !k.plan.pool.Has(view.Slot) || k.seated(view.Slot):
			continue
		case view.Live():
			live++
		case view.Held() || view.Unreadable:
			held++
		default:
			if reserved++; reserved == 1 || view.UntilMs() < soonest.UntilMs() {
				soonest = view
			}
		}
		last = view
	}
	remedy := "stop a daemon, or change --worker or --datacenter (see: snowflaked slots)"
	if reserved > 0 {
		k.wakeIn(max(k.Watch.Observe().Until(soonest.UntilMs()), time.Millisecond))
		remedy = fmt.Sprintf("wait until %s, or change --worker or --datacenter", api.FormatTime(soonest.Mark.Until))
	}
	var progress string
	if len(k.seats) > 0 {
		progress = fmt.Sprintf("only %d of %d slots are held: ", len(k.seats), k.Slots)
	}
	if k.plan.pool.Size() == 1 {
		return fmt.Sprintf("slot %s is taken by %q; %s", last.Slot, cmp.Or(last.Holder.Host, last.Mark.Host), remedy)
	}
	return fmt.Sprintf("%sall %d slots of %s are taken (%d live, %d reserved, %d held); %s",
		progress, k.plan.pool.Size(), k.plan.pool, live+len(k.seats), reserved, held, remedy)
}
