package tally

import (
	"cmp"
	"slices"

	"snowflaked/registry/record"
)

// MaxBackups is how many hosts keep one.
const MaxBackups = 3

// IsBackedUp reports whether a process may act on what it wrote at a revision.
//
// Rule 9: a host hands out nothing until another host's backup has its entry on the list, unless no other
// host keeps one. A backup that begins later has the entry anyway. A new backup waits likewise before it
// confirms anything, so every backup either has the entry or lists the host whose backup has it.
// When the last one has ended, the other hosts get a moment to see that (rule 11).
func IsBackedUp(view record.ClusterView, revision int64) bool {
	awaited := view.BackupJustEnded
	for _, backup := range view.Backups {
		if backup.Identity != view.Self.Identity {
			if backup.Confirmed.Revision >= revision {
				return true
			}
			awaited = awaited || backup.Created < revision
		}
	}
	return !awaited
}

// MayCount reports whether a process may hand out counters and sequences (rule 9).
func MayCount(self record.Presence) bool { return self.Listing.Counting && self.BackedUp }

// MayFollow reports whether a backup may take in etcd as a view shows it.
//
// Rule 10: a backup never follows a loss. Its host stores what it has read only after a write of its own has
// passed the test, and not at all until the refill is complete or an operator has thawed.
// A new cluster record may stand where an older one was lost, so it is not followed until it has settled.
func MayFollow(view record.ClusterView) bool {
	return !view.Refilling() && (!view.Settling || view.Era.Frozen != nil)
}

// Confirmed returns the write up to which some backup has everything on its disk, or the zero one.
func Confirmed(view record.ClusterView) (newest record.Write) {
	for _, backup := range view.Backups {
		if backup.Confirmed.Revision > newest.Revision {
			newest = backup.Confirmed
		}
	}
	return newest
}

// Needs returns how far a backup must have got to be of use, once a host has seen a view.
//
// Rule 11: a host drops a write only up to what it will report as needed. It also reports what others may
// have relied on: each confirmation, and each time at which newcomers had no backup to wait for.
// It hands out a write that its disk has not taken only once a backup shows more updates than the disk can.
func Needs(needs record.Write, view record.ClusterView) record.Write {
	if view.Refilling() {
		return needs
	}
	if confirmed := Confirmed(view); confirmed.Revision != 0 || view.Settling {
		return Later(needs, confirmed)
	}
	unbacked := record.Write{Era: view.Era.ID, Revision: view.Revision}
	if len(view.Backups) > 0 { // a host does not wait for its own, so the backup must at least show that it keeps one
		unbacked.Revision = slices.MaxFunc(view.Backups, func(a, b record.Backup) int { return cmp.Compare(a.Created, b.Created) }).Created
	}
	// A revision alone could be met by another history, if this is a restored etcd.
	var last int64
	for lane, receipt := range view.Receipts {
		if own := (record.Write{Lane: lane}); own.Identity() == view.Self.Identity && last < receipt.Revision && receipt.Revision <= unbacked.Revision {
			unbacked.Lane, unbacked.Puts, last = lane, receipt.Puts, receipt.Revision
		}
	}
	return Later(needs, unbacked)
}

// Later returns what is needed once a write of the present era is needed too.
func Later(needs, write record.Write) record.Write {
	switch {
	case write.Revision == 0:
		return needs
	case needs.Era != write.Era:
		return write
	case write.Lane != "" && write.Revision >= needs.Revision:
		return write
	}
	needs.Revision = max(needs.Revision, write.Revision)
	return needs
}

// Gone lists the processes whose lease and marks have passed.
//
// Rule 12: a process leaves the list only by a write that shuts it out until it is listed again.
// Every write of counters and of slots compares the entry. So a backup that lacks the entry has all of those writes.
func Gone(roster record.Roster, slots []record.SlotView, nowMs int64) (identities []string) {
	inUse := map[string]bool{}
	for _, view := range slots {
		inUse[view.Mark.Process] = inUse[view.Mark.Process] || view.InUse(nowMs)
	}
	for _, listing := range roster.Listed {
		if _, alive := roster.Alive[listing.Identity]; !alive && !inUse[listing.Identity] {
			identities = append(identities, listing.Identity)
		}
	}
	return identities
}

// The rest only chooses who keeps a backup. Uniqueness does not depend on it.

func onlyMembersKeep(view record.ClusterView) bool {
	return !slices.ContainsFunc(view.Backups, func(b record.Backup) bool { return !b.Member })
}

// HasPlace reports whether a backup is wanted that the reader could keep. If the members of etcd
// are lost together, a host that is no member has the backup that remains.
func HasPlace(view record.ClusterView) bool {
	return len(view.Backups) < MaxBackups || !view.Self.Alive.Member && onlyMembersKeep(view)
}

// TakesPlace reports whether the reader is next to keep a backup, and whose place it takes, if anybody's.
// The hosts that have run longest come first.
func TakesPlace(view record.ClusterView, roster record.Roster) (displaced string, takes bool) {
	free, self := MaxBackups-len(view.Backups), view.Self.Alive
	if !HasPlace(view) || !self.Willing {
		return "", false
	}
	full := free <= 0
	if full {
		free, displaced = 1, view.Backups[0].Identity
	}
	for _, other := range roster.Alive {
		keeps := slices.ContainsFunc(view.Backups, func(b record.Backup) bool { return b.Identity == other.Identity })
		if other.Willing && !keeps && other.Created < self.Created && (!full || !other.Member) {
			free--
		}
	}
	return displaced, free > 0
}

// IsSpare reports whether a host that has no place may remove its backup, which has got as far as own.
// After a reboot, the last process's key stands for this very file until its lease ends.
func IsSpare(own record.Write, view record.ClusterView) bool {
	inDoubt := slices.ContainsFunc(view.Backups, func(b record.Backup) bool { return b.Confirmed.Revision == 0 || b.Identity == own.Identity() })
	overtaken := own.Era != view.Era.ID || own.Revision <= Confirmed(view).Revision // the host may need as much as its own has
	return own.Revision != 0 && len(view.Backups) >= MaxBackups && !inDoubt && overtaken
}
