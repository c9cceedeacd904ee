package tally

import (
	"slices"

	"snowflaked/registry/record"
)

// Settling is a host that has come into an era, and has yet to count in it.
//
// Rule 15, for that host: it first puts back whatever a refill went without. That only raises.
// A backup of a later era stands for the earlier ones, but not for what an operator has skipped:
// a skip covers no hold, and no name that etcd lacked.
type Settling struct {
	record.Refills
	// Era is the present one.
	Era string
	// Settled and Answers are as in Facts.
	Settled record.Write
	Answers []string
}

func (s Settling) isHeardBy(refill record.Refill) bool {
	return slices.ContainsFunc(s.Answers, func(identity string) bool {
		_, found := refill.Heard[identity]
		return found
	})
}

// last returns the refill of the present era, or the zero one. A snapshot can bring back an earlier one's record.
func (s Settling) last() record.Refill {
	if s.Last.Era != s.Era {
		return record.Refill{}
	}
	return s.Last
}

// reaches reports whether the backup of a refill had got as far as a write. That does not show that they are of one history.
func reaches(refill record.Refill, write record.Write) bool {
	backup := record.History{Era: record.Era{ID: refill.Backup.Era, Earlier: refill.Earlier}, Revision: refill.Backup.Revision}
	return Has(backup, record.Write{Era: write.Era, Revision: write.Revision})
}

// isCoveredBy reports whether a refill went by a backup that had a write.
// A restore forks an era, so revisions alone vouch only for a refill that heard the host, or qualified and knew the process.
// What is from before the host settled is in each backup that has the write by which it did.
func (s Settling) isCoveredBy(refill record.Refill, write record.Write) bool {
	has := func(write record.Write) bool {
		_, known := s.Past.Of(write.Identity())
		vouches := s.isHeardBy(refill) || refill.Qualifies && (known || s.Past.Updated == nil)
		return reaches(refill, write) && (vouches || write == AnyOf(write.Era))
	}
	return write.Era == "" || has(write) || reaches(refill, write) && write.Era != s.Settled.Era && s.Settled.Era != "" && has(s.Settled)
}

func (s Settling) anyRefill(lacked func(record.Refill) bool) bool {
	return lacked(s.last()) || slices.ContainsFunc(s.Skipped, lacked)
}

// OwesWrite reports whether the host must put back one of its unconfirmed writes.
// It may have forgotten that a complete refill has heard it. The write would then undo what has been taken back since.
func (s Settling) OwesWrite(write record.Write) bool {
	forgot := !slices.Contains(s.Answers, write.Identity())
	if forgot && write.Era == s.Settled.Era && s.Past.Updated[write.Identity()] == allUpdates {
		return false
	}
	return s.anyRefill(func(refill record.Refill) bool { return !s.isHeardBy(refill) && !s.isCoveredBy(refill, write) })
}

// OwesBackup reports whether the host must put back its backup, which has got as far as own.
func (s Settling) OwesBackup(own record.Write) bool {
	return own.Era != s.Era && s.anyRefill(func(refill record.Refill) bool { return !s.isCoveredBy(refill, own) })
}

// KeepsBlocks reports whether no other host can have been given the host's blocks.
// That takes a refill that heard it, and a qualifying backup of the era that it was settled in.
func (s Settling) KeepsBlocks() bool {
	last := s.last()
	return s.isHeardBy(last) && last.Qualifies && last.Backup.Era == s.Settled.Era
}

// WasOverlooked reports whether a process has counted that the refill did not know to count, though it took its backup for good.
// counted is one of its updates.
func (s Settling) WasOverlooked(counted record.Write) bool {
	last := s.last()
	if counted.Era == "" || counted.Era != s.Settled.Era || !last.Qualifies || s.isHeardBy(last) {
		return false
	}
	putBack, _ := s.Past.Of(counted.Identity())
	return !reaches(last, AnyOf(counted.Era)) || last.Backup.Era == counted.Era && s.Past.Updated != nil && putBack == 0
}
