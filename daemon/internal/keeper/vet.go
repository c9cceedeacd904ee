package keeper

import (
	"context"
	"slices"
	"time"

	"snowflaked/daemon/internal/claim"
	"snowflaked/daemon/internal/health"
	"snowflaked/registry/record"
)

// trustsClock reports whether the latest reading may be used to reserve time.
func (k *Keeper) trustsClock() bool { return k.vetted && k.veto == nil && k.now.Leap == 0 }

// list returns every slot that has a key, and reads the clock after them.
func (k *Keeper) list(ctx context.Context) (record.Snapshot, error) {
	listing, err := k.Detector.Examine(ctx, func() (record.Snapshot, error) { return k.Store.ListSlots(ctx) })
	k.now = k.Watch.Observe()
	if err != nil {
		return listing, err
	}
	k.taken = 0
	for _, view := range k.others(listing) {
		if k.plan.pool.Has(view.Slot) && !view.Free(k.now.WallMs()) {
			k.taken++
		}
	}
	return listing, nil
}

// others returns the slots of a snapshot that are not this host's. Another host may have won one that it has bid for.
func (k *Keeper) others(snapshot record.Snapshot) []record.SlotView {
	return slices.DeleteFunc(slices.Clone(snapshot.Slots), func(view record.SlotView) bool {
		ours := func(held *heldSlot) bool { return held.Slot == view.Slot && held.Token == view.Mark.Token }
		return slices.ContainsFunc(k.held, ours) || view.Holder.Process == k.identity
	})
}

// vetClock compares the clock with the readings that live peers left in their marks.
func (k *Keeper) vetClock(ctx context.Context) error {
	listing, err := k.list(ctx)
	if err != nil {
		return err
	}
	// Right after a loss, the marks that would contradict a doubtful clock are not back yet.
	if cluster := listing.Cluster; (k.veto != nil || k.now.Leap > 0) && cluster.Settling && cluster.FrozenByLoss() && !cluster.Era.Frozen.Refilled {
		k.wakeIn(k.jitter(time.Second))
		return nil
	}
	peers := claim.CompareClocks(k.now.WallMs(), k.others(listing))
	k.veto = nil
	switch {
	case peers.Ahead():
		k.veto = health.AheadOfPeers{By: -k.now.Until(peers.MedianMs), Behind: peers.Behind, Peers: peers.Peers}
	case peers.Lagging():
		k.veto = health.BehindPeers{By: k.now.Until(peers.MedianMs), Later: peers.Later, Peers: peers.Peers}
	}
	k.vetted, k.vettedAt = k.veto == nil, k.now.Mono
	if k.veto != nil {
		k.wakeIn(k.jitter(time.Second))
		return nil
	}
	if k.now.Leap > 0 {
		k.Log.Warn("following the clock after a jump, as the other hosts do not contradict it", "jump", k.now.Leap.Round(time.Second).String(), "other_hosts", peers.Peers)
	}
	k.Watch.Trust(k.now.Reading)
	k.now.Leap = 0
	return nil
}

// vetBySample renews an earlier comparison if several peers among the probed slots all agree.
// That spares the listing just when it is long.
func (k *Keeper) vetBySample(probed record.Snapshot) {
	const enough = 3
	if peers := claim.CompareClocks(k.now.WallMs(), k.others(probed)); k.trustsClock() && peers.Behind+peers.Later == 0 && peers.Peers >= enough {
		k.vettedAt = k.now.Mono
	}
}
