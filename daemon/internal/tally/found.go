package tally

import (
	"cmp"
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

// Rule 17, for etcd's own data: it may be newer than a backup whose host was away, or a host may have counted on it before
// the loss was found. So each update in it must be in the backup or its past, or follow the backup in a listed host's journal.
// And each process that the backup lacks must be spoken for. One that is not is a stranger, and may have gone on after the snapshot.
func (f Found) accountBy(backup record.Contents, inBackup shown, reports []record.Report) (strangers []string, unaccounted bool) {
	listed, spoken := map[string]record.Listing{}, spokenFor(reports)
	for _, host := range backup.Listed {
		listed[host.Identity] = host
	}
	followsUpTo, isEarlier := f.followsUpTo(backup.History, reports), slices.Contains(backup.Era.Earlier, f.FoundIn)
	past := backup.Past
	if !isEarlier { // the order of identities rests on clocks, so it must vouch for no more than it has to
		past.Pruned = ""
	}
	for lane, there := range f.Receipts {
		identity, receipt := record.Write{Lane: lane}.Identity(), record.ParseReceipt(there.Value)
		host, isListed := listed[identity]
		kept, hasWritten := inBackup[identity]
		putBack, isOfThePast := past.Of(identity)
		inRefill := f.RefillAfter != 0 && there.Created > f.RefillAfter
		switch {
		case inRefill && spoken[identity], !inRefill && f.isIn(backup.History, lane):
		case receipt.Updated > max(kept.Updated, putBack) && (cmp.Or(receipt.UpdatedAt, there.Revision) > followsUpTo || !host.Counting):
			unaccounted = true
		case isEarlier && !inRefill, isListed, spoken[identity], isOfThePast:
		case hasWritten && (f.Copied || inRefill): // a copy has lost its counts of puts, and the backup may be of that refill's era
		default:
			strangers = append(strangers, identity)
		}
	}
	for _, report := range reports {
		unaccounted = unaccounted || isOfAFork(report, backup, inBackup)
		for _, identity := range report.Strangers {
			if !spoken[identity] && report.Needs.Era == backup.Era.ID {
				strangers = append(strangers, identity)
			}
		}
	}
	slices.Sort(strangers)
	strangers = slices.Compact(strangers)
	return strangers[:min(len(strangers), maxAnswers)], unaccounted || f.Unaccounted
}

// isOfAFork reports whether a host has gone on in a history that parted from the backup's, though etcd may no longer show it (rule 17).
func isOfAFork(report record.Report, backup record.Contents, inBackup shown) bool {
	for _, write := range []record.Write{report.Needs, report.Backup} {
		_, known := backup.Past.Of(write.Identity())
		if write.Lane != "" && slices.Contains(backup.Era.Earlier, write.Era) && !known {
			return true
		}
	}
	for identity, updates := range report.Updates {
		putBack, _ := backup.Past.Of(identity) // if only in part, an operator has skipped the rest
		if slices.Contains(backup.Era.Earlier, report.Needs.Era) && updates > 0 && max(inBackup[identity].Updated, putBack) == 0 {
			return true
		}
	}
	return HasForked(backup.History, report.Needs) || HasForked(backup.History, report.FirstLost)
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

// followsUpTo returns the revision up to which what was found goes on from a backup in the same history, or 0.
// From the first write that etcd lacks, it is another. No host counts on a copy, so that is no fork.
func (f Found) followsUpTo(backup record.History, reports []record.Report) int64 {
	revision := int64(math.MaxInt64)
	if f.FoundIn != backup.Era.ID {
		return 0
	} else if f.Copied {
		return revision
	}
	for lane, kept := range backup.Receipts {
		if kept.Revision == backup.Revision && f.Receipts[lane].Puts < kept.Puts {
			return 0
		}
	}
	for _, report := range reports {
		if report.FirstLost.Era == backup.Era.ID {
			revision = min(revision, report.FirstLost.Revision-1)
		}
	}
	return revision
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

// allUpdates stands in a record of the past for a process of which nothing is missing.
const allUpdates = math.MaxInt64

// PastOf returns what a refill has put back, so that a later one can account for a snapshot of that era.
func PastOf(backup record.Contents, complete bool) record.Past {
	past := record.Past{Updated: map[string]int64{}, Pruned: backup.Pruned.Identity}
	for identity, receipt := range shownBy(backup.Receipts) {
		past.Updated[identity] = receipt.Updated
	}
	for _, host := range backup.Listed {
		if host.Counting && complete { // it has reported the rest
			past.Updated[host.Identity] = allUpdates
		} else if host.Counting {
			past.Updated[host.Identity] = max(past.Updated[host.Identity], 1)
		}
	}
	return past
}
