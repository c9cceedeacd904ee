package keeper

import (
	"context"
	"errors"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/daemon/internal/claim"
	"snowflaked/daemon/internal/health"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/record"
)

// maxReadingAge keeps the clock reading in a mark fresh enough for peers to compare with.
const maxReadingAge = clockguard.FarAhead / 2

// heldSlot is one claim and its lease. Each has its own, so losing one leaves the others alone.
type heldSlot struct {
	claim.Claim
	view      registry.SlotView // the read that the claim was last reviewed against
	lease     record.Lease
	renewedAt time.Duration
	lead      time.Duration
	written   clockguard.Observation // the reading in the mark
}

func (h *heldSlot) registered() bool {
	return h.lease != 0 && h.view.Lease == h.lease && h.view.Mark.Token == h.Token
}

func (k *Keeper) holds(slot api.Slot) bool {
	return slices.ContainsFunc(k.held, func(h *heldSlot) bool { return h.Slot == slot })
}

func (k *Keeper) renewLeases(ctx context.Context) error {
	for _, held := range k.held {
		if held.lease == 0 || k.now.Mono-held.renewedAt < k.LeaseTTL/6 {
			continue
		}
		switch err := k.Store.Renew(ctx, held.lease); {
		case errors.Is(err, etcdconn.ErrLeaseLost):
			held.lease = 0
		case err != nil:
			return err
		}
		held.renewedAt = k.now.Mono
	}
	return nil
}

// read returns some slots, and reads the clock after them.
func (k *Keeper) read(ctx context.Context, slots []api.Slot) (registry.Snapshot, error) {
	snapshot, err := k.Store.ReadSlots(ctx, k.plan.layout, slots)
	k.now = k.Watch.Observe()
	return snapshot, err
}

func (k *Keeper) readHeld(ctx context.Context) (registry.Snapshot, error) {
	slots := make([]api.Slot, len(k.held))
	for n, held := range k.held {
		slots[n] = held.Slot
	}
	return k.read(ctx, slots)
}

// refresh reads the cluster and this host's slots, and reviews every claim.
func (k *Keeper) refresh(ctx context.Context) (registry.ClusterView, error) {
	snapshot, err := k.join(ctx)
	if err == nil && k.reportLostMark(snapshot) {
		snapshot, err = k.join(ctx) // records the freeze, before the mark is put back and the evidence gone
	}
	if err != nil {
		return snapshot.Cluster, err
	}
	for n, held := range slices.Clone(k.held) {
		k.review(held, snapshot.Cluster, snapshot.Slots[n])
	}
	return snapshot.Cluster, nil
}

func (k *Keeper) reportLostMark(snapshot registry.Snapshot) bool {
	for n, held := range k.held {
		if claim.MarkLost(held.Claim, snapshot.Cluster, snapshot.Slots[n]) {
			k.Store.ReportLoss(held.Era, health.MarkLost{Slot: held.Slot}.String())
			return true
		}
	}
	return false
}

var whyLost = map[claim.Outcome]string{
	claim.Held:     "an operator holds it",
	claim.Taken:    "another host took it",
	claim.Unused:   "it was taken while the clock was ahead",
	claim.Outlived: "it had run out when etcd lost history",
}

func (k *Keeper) review(held *heldSlot, cluster registry.ClusterView, view registry.SlotView) {
	old := held.Claim
	var outcome claim.Outcome
	held.Claim, outcome = claim.Review(old, cluster, view, k.now.WallMs())
	held.view = view
	if outcome.Gone() {
		k.forget(held)
	}
	switch why, lost := whyLost[outcome]; {
	case lost && old.Usable():
		k.Log.Warn("lost a slot", "slot", held.String(), "cause", why)
	case outcome == claim.PutBack:
		k.Log.Error("etcd has lost this slot's mark; putting it back", "slot", held.String())
	case old.Standing == claim.Bid && held.Usable():
		k.Log.Info("acquired a slot", "slot", held.String())
	}
	if old.Usable() && outcome != claim.Stands {
		// The disk and the rest of the round can take seconds, in which another host may be using the slot.
		k.publish()
		k.store()
	}
}

// forget drops a claim. Its lease, no longer renewed, takes any slot key with it.
func (k *Keeper) forget(gone *heldSlot) {
	k.held = slices.DeleteFunc(k.held, func(h *heldSlot) bool { return h == gone })
}

// writeIfDue makes the one write that a claim needs, if it needs any.
func (k *Keeper) writeIfDue(ctx context.Context, held *heldSlot, cluster registry.ClusterView) (applied bool, err error) {
	switch held.Standing {
	case claim.Retired:
		if held.CoveredBy(held.view) {
			return false, nil // the mark may be another host's by now
		}
		return k.writeMark(ctx, held, cluster, 0)
	case claim.Bid:
		if !k.trustsClock() || !claim.MayAcquire(cluster) {
			k.forget(held)
			return false, nil
		}
		return k.reserve(ctx, held, cluster, held.lead)
	default:
		return k.extendIfDue(ctx, held, cluster)
	}
}

func (k *Keeper) extendIfDue(ctx context.Context, held *heldSlot, cluster registry.ClusterView) (applied bool, err error) {
	readingAge := k.now.Mono - held.written.Mono
	if k.trustsClock() {
		dueIn := min(claim.ExtendIn(k.now.Until(held.CeilingMs), held.lead), maxReadingAge-readingAge)
		if dueIn <= 0 {
			return k.reserve(ctx, held, cluster, claim.NextLead(held.lead, k.plan.reserve))
		}
		k.wakeIn(dueIn)
	}
	readingIsCurrent := held.written.Steps == k.now.Steps && readingAge < maxReadingAge
	if held.registered() && held.CoveredBy(held.view) && readingIsCurrent {
		return false, nil
	}
	return k.writeMark(ctx, held, cluster, 0)
}

// reserve asks for the time up to lead from now.
func (k *Keeper) reserve(ctx context.Context, held *heldSlot, cluster registry.ClusterView, lead time.Duration) (applied bool, err error) {
	applied, err = k.writeMark(ctx, held, cluster, claim.Wanted(k.plan.layout, k.now.WallMs(), lead))
	if applied {
		held.lead = lead
		k.wakeIn(lead / 4)
	}
	return applied, err
}

// writeMark raises the mark to cover the claim and wantedMs, and puts the slot key if it is not ours.
// The claim gains nothing until the next read.
func (k *Keeper) writeMark(ctx context.Context, held *heldSlot, cluster registry.ClusterView, wantedMs int64) (applied bool, err error) {
	write := claim.Write(cluster, held.view, held.Token, claim.ExtendedMark(held.Claim, held.view, wantedMs), k.now.WallMs())
	write.Mark.Host = k.Self.Host
	if held.Standing != claim.Retired && !held.registered() {
		if held.lease == 0 {
			if held.lease, err = k.Store.Grant(ctx, k.LeaseTTL); err != nil {
				return false, err
			}
			held.renewedAt = k.now.Mono
		}
		holder := k.Self
		holder.Since = held.Since
		write.Holder, write.Lease = &holder, held.lease
	}
	applied, err = k.Store.WriteSlot(ctx, write)
	if errors.Is(err, etcdconn.ErrLeaseLost) {
		held.lease, err = 0, nil
	}
	if applied {
		held.written = k.now
	} else if err == nil {
		k.wakeIn(k.jitter(10 * time.Millisecond))
	}
	return applied, err
}
