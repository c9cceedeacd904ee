package tally

import (
	"math"
	"slices"

	"snowflaked/registry/record"
)

// Found is what etcd held when a loss was found: nothing, a snapshot or a copy of the keys.
type Found struct {
	record.Frozen
	// Receipts is by lane.
	Receipts map[string]record.Entry
	// Unaccounted is set once the refill has met a fork among the reported writes, or a value that it cannot explain.
	Unaccounted bool
}

// Common returns a revision up to which etcd's history is known to be the backup's, or 0.
// A host that remembered nothing may have written to a restored etcd before the loss was found.
func Common(backup record.History, found Found) (revision int64) {
	if found.Copied { // its create revisions match the backup's only by chance
		return 0
	}
	for lane, there := range found.Receipts {
		kept := backup.Receipts[lane]
		if there.Revision <= found.FoundAt && (kept == there || kept.Created == there.Created && kept.Puts > there.Puts) {
			revision = max(revision, there.Revision)
		}
	}
	return revision
}

// shown is the highest numbers in each process's receipts, by identity.
type shown map[string]record.Receipt

func shownBy(receipts map[string]record.Entry) shown {
	all := shown{}
	for lane, entry := range receipts {
		identity, receipt := record.Write{Lane: lane}.Identity(), record.ParseReceipt(entry.Value)
		all[identity] = record.Receipt{Updated: max(all[identity].Updated, receipt.Updated), HandedOut: max(all[identity].HandedOut, receipt.HandedOut)}
	}
	return all
}

// account is how far what was found belongs to the history that the fleet knows.
type account int

const (
	accounted account = iota
	// A stranger is a process that nobody speaks for yet. It may have gone on after the snapshot.
	stranger
	// An unknownUpdate is of another history, or of a time that the backup has missed. No report can make up for it.
	unknownUpdate
)

// Rule 17, for etcd's own data: it may be newer than a backup whose host was away, or a host may have counted on it before
// the loss was found. So each update in it must be in the backup or its past, or follow the backup in a listed host's journal.
// And each process that the backup lacks must be spoken for.
func (f Found) accountBy(backup record.Contents, spokenFor map[string]bool) (worst account) {
	listed, inBackup := map[string]record.Listing{}, shownBy(backup.Receipts)
	for _, host := range backup.Listed {
		listed[host.Identity] = host
	}
	follows, isEarlier := f.follows(backup.History), slices.Contains(backup.Era.Earlier, f.FoundIn)
	for lane, there := range f.Receipts {
		identity := record.Write{Lane: lane}.Identity()
		host, isListed := listed[identity]
		kept, hasWritten := inBackup[identity]
		inRefill := f.RefillAfter != 0 && there.Created > f.RefillAfter
		switch {
		case inRefill && spokenFor[identity], !inRefill && f.isIn(backup.History, lane):
		case record.ParseReceipt(there.Value).Updated > max(kept.Updated, backup.Past[identity]) && (!follows || !host.Counting):
			return unknownUpdate
		case isEarlier && !inRefill, isListed, spokenFor[identity], f.Copied && hasWritten: // a copy has lost its counts of puts
		default:
			worst = stranger
		}
	}
	return worst
}

// isOfAFork reports whether a host has gone on in a history that parted from the backup's, though etcd may no longer show it (rule 17).
func isOfAFork(report record.Report, backup record.Contents, inBackup shown) bool {
	for identity, updates := range report.Updates {
		_, wasPutBack := backup.Past[identity] // if only in part, an operator has skipped the rest
		if slices.Contains(backup.Era.Earlier, report.Needs.Era) && updates > 0 && inBackup[identity].Updated == 0 && !wasPutBack {
			return true
		}
	}
	return HasForked(backup.History, report.Needs)
}

// HasForked reports whether a backup has got past a write that it lacks. One of the two came after a loss that had not been found,
// so their order is unknown.
func HasForked(backup record.History, write record.Write) bool {
	return write.Era == backup.Era.ID && write.Revision <= backup.Revision && !Has(backup, write)
}

// isIn reports whether a backup has a lane's last write. The receipt of a daemon that keeps no record ends with its lease.
func (f Found) isIn(backup record.History, lane string) bool {
	there := f.Receipts[lane]
	if there.Value == backup.Receipts[lane].Value {
		return true
	}
	write := record.Write{Era: f.FoundIn, Lane: lane, Puts: there.Puts, Revision: there.Revision}
	return f.FoundIn == backup.Era.ID && !f.Copied && (Has(backup, write) || there.Lease != 0 && there.Revision <= backup.Revision)
}

// follows reports whether what was found has all that a backup has. No host counts on a copy, so that is no fork of it either.
func (f Found) follows(backup record.History) bool {
	for lane, kept := range backup.Receipts {
		if kept.Revision == backup.Revision && !f.Copied && f.Receipts[lane].Puts < kept.Puts {
			return false
		}
	}
	return f.FoundIn == backup.Era.ID
}

// olderUpTo returns the revision up to which data that is accounted for is older than what the fleet knows (rule 15).
// Whatever has come later has left no receipt, like a daemon that keeps no record.
func (f Found) olderUpTo(backup record.History) (revision int64) {
	switch {
	case !Has(backup, record.Write{Era: f.FoundIn}):
		return 0
	case f.Copied: // its revisions show no order
		return f.FoundAt
	case f.FoundIn == backup.Era.ID:
		revision = backup.Revision
	}
	for _, there := range f.Receipts {
		revision = max(revision, there.Revision)
	}
	return min(revision, f.FoundAt)
}

// PastOf returns what a refill has put back, so that a later one can account for a snapshot of that era.
func PastOf(backup record.Contents, complete bool) record.Past {
	past, kept := record.Past{}, shownBy(backup.Receipts)
	for identity, receipt := range kept {
		if receipt.Updated > 0 {
			past[identity] = receipt.Updated
		}
	}
	for _, host := range backup.Listed {
		if host.Counting && complete { // it has reported the rest
			past[host.Identity] = math.MaxInt64
		} else if host.Counting {
			past[host.Identity] = kept[host.Identity].Updated
		}
	}
	return past
}
