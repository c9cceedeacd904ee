package claim

import (
	"time"

	"snowflaked/registry/record"
)

// Outcome is what a read of its slot means for a claim.
type Outcome int

// The outcomes of a review. From Held on, the claim is gone.
const (
	Stands   Outcome = iota
	PutBack          // etcd has lost the mark, and nobody has taken the slot
	Outlived         // etcd has lost history, and the claim had run out
	Held             // an operator has fenced the slot off
	Taken            // the slot has gone to another claim
	Covered          // the mark covers a retired claim
	Unused           // a clock that was ahead took it, and it has no time in it
)

// Gone reports whether the claim must be forgotten.
func (o Outcome) Gone() bool { return o >= Held }

// Review brings a claim up to date with a read of its slot.
func Review(c Claim, cluster record.ClusterView, view record.SlotView, nowMs int64) (Claim, Outcome) {
	switch {
	case !outlivedHistory(c, cluster, nowMs) && isSuperseded(c, cluster, view):
		c.Standing = Confirmed
		return c, PutBack
	case view.Held() || view.Unreadable:
		return c, Held
	case c.Standing == Retired && c.CoveredBy(view):
		return c, Covered
	case c.Standing == Retired:
		return c, Stands
	case c.Usable() && max(c.CeilingMs, view.UntilMs()) <= c.FloorMs && nowMs < c.FloorMs:
		return c, Unused
	case outlivedHistory(c, cluster, nowMs):
		c.Standing = Retired
		return c, Outlived
	case cluster.Moving() && c.CeilingMs < nowMs:
		return c, Held // an export has shown the slot as unused, so the new cluster may have given it away
	case view.Mark.Token == c.Token:
		return confirm(c, cluster, view), Stands
	case c.Standing == Bid && view.Free(nowMs) && floorAbove(cluster, view) == c.FloorMs:
		return c, Stands // it can be sent again, as its floor is still right
	case c.Standing == Bid, mayHaveBeenReleased(c, cluster, view), view.UntilMs() >= min(c.CeilingMs, nowMs):
		return c, Taken
	}
	c.Standing, c.FloorMs = Confirmed, max(c.FloorMs, view.UntilMs()) // rule 2
	return c, PutBack
}

// CoveredBy reports whether a slot's mark keeps others out of all of a claim's time.
func (c Claim) CoveredBy(view record.SlotView) bool { return view.UntilMs() >= c.CeilingMs }

// isSuperseded reports whether a loss has brought back a mark or a hold that had ended before the claim began.
func isSuperseded(c Claim, cluster record.ClusterView, view record.SlotView) bool {
	if c.Standing == Bid || c.Standing == Retired || view.Unreadable || !historyLostSince(c, cluster) || view.Mark.Era == cluster.Era.ID {
		return false
	}
	began := func(since time.Time) bool { return !since.IsZero() && !since.After(c.Since) }
	oldMark := view.Mark.Token != "" && view.Mark.Token != c.Token && began(view.Mark.From)
	if view.Held() {
		return !isNewHold(cluster, view) && began(view.Holder.Since) && (oldMark || view.UntilMs() <= c.FloorMs)
	}
	return oldMark
}

// isNewHold reports whether a hold was made or put back after the loss. It has not ended, whatever the clocks say.
func isNewHold(cluster record.ClusterView, view record.SlotView) bool {
	if cluster.FrozenByLoss() {
		return view.HolderVersion.Revision > cluster.Era.Frozen.FoundAt
	}
	return view.Hold().Backup.Era != ""
}

func mayHaveBeenReleased(c Claim, cluster record.ClusterView, view record.SlotView) bool {
	return c.Standing == Doubted && view.MarkVersion.Exists() && view.Mark.Token != c.Token && !historyLostSince(c, cluster)
}

// HoldBack limits what a claim gains by a review. backedUpMs is its latest mark that a backup has, or 0.
//
// Rule 10: use no time that a refill could miss. A refill keeps a listed host's slot taken for marginMs past
// that mark. It would know nothing of a claim that no backup has.
func HoldBack(before, after Claim, backedUpMs, marginMs int64) Claim {
	if backedUpMs == 0 {
		marginMs = 0
		if before.Standing == Bid && after.Usable() {
			after.Standing = Bid
		}
	}
	after.CeilingMs = min(after.CeilingMs, max(before.CeilingMs, backedUpMs+marginMs))
	return after
}

// Rule 11: after a loss, take no time that a forgotten holder may have. A claim that has not run out
// kept others away, and goes on. A bid, or a claim that has, must not trust the mark that it finds.
func outlivedHistory(c Claim, cluster record.ClusterView, nowMs int64) bool {
	return historyLostSince(c, cluster) && c.CeilingMs < nowMs
}

// MayAcquire reports whether a slot that this read shows free is free indeed (rule 11).
// After a loss, the cluster is settling until every forgotten claim has run out.
func MayAcquire(cluster record.ClusterView) bool {
	return cluster.Examined && !cluster.Settling
}

// MayRelease reports whether a slot that still shows a claim has had no later holder (rule 11).
// A refill would take the release for the last word on the slot.
func MayRelease(cluster record.ClusterView) bool { return !cluster.Refilling() || !cluster.Settling }

// DelayAfterLoss returns how long an extension must wait, given the time that is left of a claim (rule 11).
// One that is near its end may have run out by another host's clock, and only the refill can show who took the slot.
func DelayAfterLoss(cluster record.ClusterView, left, lead time.Duration) time.Duration {
	const lastMoment = 5 * time.Second
	if MayRelease(cluster) || left >= lead/2 {
		return 0
	}
	return left - lastMoment
}

// WithinReserve limits what a claim gains by a review to the longest reserve, which is how long that wait lasts (rule 11).
// A refill may have put its mark further ahead.
func WithinReserve(before, after Claim, nowMs, reserveMs int64) Claim {
	after.CeilingMs = min(after.CeilingMs, max(before.CeilingMs, max(nowMs, after.FloorMs)+reserveMs))
	return after
}

func historyLostSince(c Claim, cluster record.ClusterView) bool {
	if c.Era == "" { // the claim is older than the cluster's first era
		return cluster.FrozenByLoss()
	}
	return c.Era != cluster.Era.ID
}
