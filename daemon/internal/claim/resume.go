package claim

import (
	"snowflaked/api"
	"snowflaked/clockguard/statedir"
	"snowflaked/registry/record"
)

// Resume returns what a stored claim is worth to a new process, if anything.
func Resume(c Claim, from statedir.Origin, standalone bool) (resumed Claim, kept bool) {
	switch {
	case !isLatest(from, standalone) || !knowsLastIssued(from, standalone):
		return Abandon(c, standalone)
	case c.Standing == Confirmed && !from.Witnessed && !standalone:
		// Only the live record shows a snapshot that was rolled back past a release. etcd can show it too.
		c.Standing = Doubted
	}
	return c, true
}

// Rule 7: resume only from the very state that the last process left.
// A copy's claim may be in use by the original, and a backup's may have been released since.
func isLatest(from statedir.Origin, standalone bool) bool {
	// A clone of the whole volume has the same inodes, and differs only in its device.
	// A standalone host's clone is a cluster of its own, and a reboot can renumber its device.
	sameVolume := from.Witnessed || from.SameDevice || standalone && from.Stopped
	return sameVolume && !IsCopy(from, standalone)
}

// IsCopy reports whether the state directory, or a standalone host's etcd in it, is not the one that was last in use.
func IsCopy(from statedir.Origin, standalone bool) bool {
	return from.Copied || from.RolledBack || standalone && !from.HasEtcd
}

// IsShared reports whether another process has resumed a claim that this one is using (rule 7): a forked machine
// has restarted its daemon. writtenAs is the identity under which this one last wrote the mark.
// By rule 3, no write of an earlier process can land after that.
func IsShared(c Claim, writtenAs string, cluster record.ClusterView, view record.SlotView) bool {
	byAnother := view.Mark.Token == c.Token && view.Mark.Process != writtenAs && view.Mark.Era == cluster.Era.ID
	return byAnother && writtenAs == cluster.Self.Identity
}

// IsStrayEtcd reports whether a standalone host's etcd came without a readable state file (rule 7), in any mode.
// That file is written first, so the etcd may be a backup, and nothing is left to show how old.
func IsStrayEtcd(from statedir.Origin) bool {
	return from.HasEtcd && from.Missing
}

// Rule 8: resume only if the last issued time is known, and so only within one boot.
// A power cut loses the latest ticks, and a machine image can be started many times over.
// Neither harms a standalone host that stopped cleanly.
func knowsLastIssued(from statedir.Origin, standalone bool) bool {
	return !from.Recovered && (from.SameBoot || standalone && from.Stopped)
}

// FirstNewTick returns the first tick that a process may open in a claim that is new to it.
//
// Rule 9: start above the last issued tick. Nobody knows how much of that one was used.
func FirstNewTick(layout api.Layout, lastIssuedMs int64) int64 {
	return max(layout.TickAt(lastIssuedMs), 0) + 1
}

// Abandon gives up a claim that cannot be resumed. A member's mark covers its claim already,
// and a standalone host's may not: see ExtendAlone.
func Abandon(c Claim, standalone bool) (retired Claim, kept bool) {
	c.Standing = Retired
	return c, standalone
}

// ExtendAlone extends a standalone host's claim while its etcd is still loading.
//
// This is the one exception to rule 1. No other host can reach that etcd, so the state file stands in
// for it: the result must be on the disk before it is used, and stays there until the mark covers it.
func ExtendAlone(c Claim, wantedMs int64) Claim {
	if c.Usable() {
		c.CeilingMs = max(c.CeilingMs, wantedMs)
	}
	return c
}

// Unanswered returns a claim's worth when etcd cannot be asked. A crash is far likelier than a rollback,
// and a restarted container, which has no live record, must outlive etcd too.
func Unanswered(c Claim) Claim {
	if c.Standing == Doubted {
		c.Standing = Confirmed
	}
	return c
}
