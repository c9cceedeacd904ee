package keeper

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/daemon/internal/claim"
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/record"
)

// maxReadingAge keeps the clock reading in a mark fresh enough for peers to compare with.
const maxReadingAge = clockguard.FarAhead / 2

// heldSlot is one claim, and what the keeper knows of its mark.
type heldSlot struct {
	claim.Claim
	view    record.SlotView // the read that the claim was last reviewed against
	lead    time.Duration
	written clockguard.Observation // the reading in the mark
	// writtenAs is the identity under which this process last had a mark applied.
	writtenAs string
	backup    markBackup
}

// markBackup is how far a backup has a claim's mark.
type markBackup struct {
	untilMs int64
	// The oldest mark that is awaited: a later one may always be a moment too new.
	nextMs, nextRevision int64
	// holdsBack is set while the claim may not use all of its mark.
	holdsBack bool
}

func (k *Keeper) isRegistered(h *heldSlot) bool {
	return k.lease != 0 && h.view.Lease == k.lease && h.view.Mark.Token == h.Token
}

func (k *Keeper) holds(slot api.Slot) bool {
	return slices.ContainsFunc(k.held, func(h *heldSlot) bool { return h.Slot == slot })
}

// read returns some slots, and reads the clock after them.
func (k *Keeper) read(ctx context.Context, slots []api.Slot) (record.Snapshot, error) {
	snapshot, err := k.Detector.Examine(ctx, func() (record.Snapshot, error) { return k.Store.ReadSlots(ctx, k.plan.layout, slots) })
	k.now = k.Watch.Observe()
	return snapshot, err
}

func (k *Keeper) readHeld(ctx context.Context) (record.Snapshot, error) {
	slots := make([]api.Slot, len(k.held))
	for n, held := range k.held {
		slots[n] = held.Slot
	}
	return k.read(ctx, slots)
}

// refresh reads the cluster and this host's slots, and reviews every claim.
func (k *Keeper) refresh(ctx context.Context) (record.ClusterView, error) {
	snapshot, err := k.join(ctx)
	if err != nil {
		return snapshot.Cluster, err
	}
	if k.findTwinByMark(snapshot) {
		return snapshot.Cluster, registry.ErrStale
	}
	k.followIdentity(snapshot.Cluster.Self)
	for n, held := range slices.Clone(k.held) {
		k.review(held, snapshot.Cluster, snapshot.Slots[n])
	}
	return snapshot.Cluster, nil
}

// findTwinByMark takes a read of the held slots.
func (k *Keeper) findTwinByMark(snapshot record.Snapshot) (found bool) {
	for n, held := range k.held {
		view := snapshot.Slots[n]
		if view.Mark.Token == held.Token && view.Mark.Process == snapshot.Cluster.Self.Identity {
			held.writtenAs = view.Mark.Process // the answer to the write may have been lost
		}
		found = found || claim.IsShared(held.Claim, held.writtenAs, snapshot.Cluster, view)
	}
	if found {
		k.Detector.leaveIdentityToTwin()
	}
	return found
}

var whyLost = map[claim.Outcome]string{
	claim.Held:     "an operator holds it",
	claim.Taken:    "another host took it",
	claim.Unused:   "it was taken while the clock was ahead",
	claim.Outlived: "it had run out when etcd lost history",
}

func (k *Keeper) review(held *heldSlot, cluster record.ClusterView, view record.SlotView) {
	old := held.Claim
	var outcome claim.Outcome
	held.Claim, outcome = claim.Review(old, cluster, view, k.now.WallMs())
	held.view = view
	held.Claim = claim.WithinReserve(old, held.Claim, k.now.WallMs(), max(k.plan.reserve.Milliseconds(), cluster.Stamp.ReserveMs))
	reviewed := held.Claim
	held.Claim = claim.HoldBack(old, reviewed, k.backedUpMark(held, cluster), tally.MarkMarginMs(k.plan.reserve.Milliseconds()))
	held.backup.holdsBack = held.Claim != reviewed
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

// backedUpMark returns the latest mark of a claim that a backup has under the process's entry on the list, or 0.
func (k *Keeper) backedUpMark(held *heldSlot, cluster record.ClusterView) int64 {
	view, backup := held.view, &held.backup
	if view.Mark.Token != held.Token {
		return backup.untilMs
	}
	if backup.nextRevision != 0 && tally.IsBackedUp(cluster, backup.nextRevision) {
		*backup = markBackup{untilMs: backup.nextMs}
	}
	ours, revision := view.Mark.Process == k.identity && k.listedAt != 0, int64(math.MaxInt64)
	if ours {
		revision = max(view.MarkVersion.Revision, k.listedAt)
	}
	if tally.IsBackedUp(cluster, revision) {
		*backup = markBackup{untilMs: view.UntilMs()}
	} else if ours && backup.nextRevision == 0 {
		backup.nextMs, backup.nextRevision = view.UntilMs(), revision
	}
	return backup.untilMs
}

// forget drops a claim. Its slot key may be under the lease, now or after a late write, so the lease is left to lapse.
func (k *Keeper) forget(gone *heldSlot) {
	if gone.Standing == claim.Bid || gone.view.Lease == k.lease {
		k.lease = 0
		k.wakeIn(k.jitter(minRoundInterval))
	}
	k.drop(gone)
}

func (k *Keeper) drop(gone *heldSlot) {
	k.held = slices.DeleteFunc(k.held, func(h *heldSlot) bool { return h == gone })
}

// writeIfDue makes the one write that a claim needs, if it needs any.
func (k *Keeper) writeIfDue(ctx context.Context, held *heldSlot, cluster record.ClusterView) (applied bool, err error) {
	switch held.Standing {
	case claim.Retired:
		if held.CoveredBy(held.view) {
			return false, nil // the mark may be another host's by now
		}
		return k.writeMark(ctx, held, cluster, 0)
	case claim.Bid:
		if held.backup.holdsBack { // it has won, and only waits for a backup
			return k.extendIfDue(ctx, held, cluster)
		}
		if !k.trustsClock() || !claim.MayAcquire(cluster) {
			k.forget(held)
			return false, nil
		}
		return k.reserve(ctx, held, cluster, held.lead)
	default:
		return k.extendIfDue(ctx, held, cluster)
	}
}

func (k *Keeper) extendIfDue(ctx context.Context, held *heldSlot, cluster record.ClusterView) (applied bool, err error) {
	readingAge := k.now.Mono - held.written.Mono
	if k.trustsClock() {
		markedMs := held.CeilingMs
		if held.backup.holdsBack {
			markedMs = held.view.UntilMs()
		}
		dueIn := min(claim.ExtendIn(k.now.Until(markedMs), held.lead), maxReadingAge-readingAge)
		if dueIn = max(dueIn, claim.DelayAfterLoss(cluster, k.now.Until(held.CeilingMs), held.lead)); dueIn <= 0 {
			return k.reserve(ctx, held, cluster, claim.NextLead(held.lead, k.plan.reserve))
		}
		k.wakeIn(dueIn)
	}
	readingIsCurrent := held.written.Steps == k.now.Steps && readingAge < maxReadingAge
	if k.isRegistered(held) && held.CoveredBy(held.view) && readingIsCurrent {
		return false, nil
	}
	return k.writeMark(ctx, held, cluster, 0)
}

// reserve asks for the time up to lead from now.
func (k *Keeper) reserve(ctx context.Context, held *heldSlot, cluster record.ClusterView, lead time.Duration) (applied bool, err error) {
	applied, err = k.writeMark(ctx, held, cluster, claim.Wanted(k.plan.layout, k.now.WallMs(), lead))
	if applied {
		held.lead = lead
		k.wakeIn(lead / 4)
	}
	return applied, err
}

// writeMark raises the mark to cover the claim and wantedMs, and puts the slot key if it is not ours.
// The claim gains nothing until the next read.
func (k *Keeper) writeMark(ctx context.Context, held *heldSlot, cluster record.ClusterView, wantedMs int64) (applied bool, err error) {
	write := k.signed(claim.Write(cluster, held.view, held.Token, claim.ExtendedMark(held.Claim, held.view, wantedMs), k.now.WallMs()))
	if held.Standing != claim.Retired && !k.isRegistered(held) {
		if err := k.takeLease(ctx); err != nil {
			return false, err
		}
		holder := k.Self
		holder.Since, holder.Process = held.Since, k.identity
		write.Holder, write.Lease = &holder, k.lease
	}
	applied, err = k.Store.WriteSlot(ctx, write)
	if errors.Is(err, etcdconn.ErrLeaseLost) {
		k.lease, err = 0, nil
	}
	if applied {
		held.written, held.writtenAs = k.now, cluster.Self.Identity
	} else if err == nil {
		k.wakeIn(k.jitter(minRoundInterval))
	}
	return applied, err
}

// signed adds to a mark who wrote it.
func (k *Keeper) signed(write record.SlotWrite) record.SlotWrite {
	write.Mark.Host, write.Mark.Process = k.Self.Host, write.Cluster.Self.Identity
	return write
}
