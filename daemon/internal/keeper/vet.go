package keeper

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/registry"
)

// trusts reports whether a reading may be used to reserve time. A mark that is far ahead
// takes its slot out of use until then.
func (k *Keeper) trusts(now clockguard.Observation) bool {
	return k.vetted && k.veto == nil && now.Leap == 0
}

// vetClock compares the clock with the readings that live peers left in their marks.
func (k *Keeper) vetClock(ctx context.Context) error {
	now := k.Watch.Observe()
	snapshot, err := k.Store.ListSlots(ctx)
	if err != nil {
		return err
	}
	latest := map[string]int64{} // by process, so that a host with many slots counts once
	for _, view := range snapshot.Slots {
		if view.Live() && view.MarkVersion.Exists() && !view.Unreadable && !k.seated(view.Slot) && view.Holder.Process != k.Self.Process {
			peer := cmp.Or(view.Holder.Process, view.Slot.String())
			latest[peer] = max(latest[peer], view.Mark.Clock.UnixMilli())
		}
	}
	readings := slices.Sorted(maps.Values(latest))
	ahead, behind := clockguard.AheadOfPeers(now.WallMs(), readings)
	k.vetted, k.vettedAt, k.veto = !ahead, now.Mono, nil
	if ahead {
		lead := -now.Until(readings[len(readings)/2]).Round(time.Second)
		k.veto = api.Refuse(api.ClockAhead, "the clock is about %s ahead of %d of the %d other hosts; correct it, and issuing resumes", lead, behind, len(readings))
		k.wakeIn(k.jitter(time.Second))
		k.supply()
		return nil
	}
	if now.Leap > 0 {
		k.Log.Warn("following the clock after a jump, as the other hosts do not contradict it", "jump", now.Leap.Round(time.Second).String(), "other_hosts", len(readings))
	}
	k.Watch.Trust(now.Reading)
	return nil
}

// vetBySample renews an earlier comparison if several peers among the probed slots all agree.
// That spares the listing just when it is long.
func (k *Keeper) vetBySample(probed registry.Snapshot) {
	const enough = 3
	now, agreeing := k.Watch.Observe(), map[string]bool{}
	for _, view := range probed.Slots {
		if view.Live() && view.Holder.Process != k.Self.Process {
			if -now.Until(view.Mark.Clock.UnixMilli()) > clockguard.FarAhead {
				return
			}
			agreeing[view.Holder.Process] = true
		}
	}
	if k.trusts(now) && len(agreeing) >= enough {
		k.vettedAt = now.Mono
	}
}
