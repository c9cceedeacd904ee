package tally

import (
	"maps"
	"slices"

	"snowflaked/registry/record"
)

// Found is what etcd held when a loss was found: nothing, a snapshot or a copy of the keys.
type Found struct {
	record.Frozen
	// Receipts is by lane.
	Receipts map[string]record.Entry
}

// Common returns a revision up to which etcd's history is known to be the backup's, or 0.
// A host that remembered nothing may have written to a restored etcd before the loss was found.
func Common(backup record.History, found Found) (revision int64) {
	if found.Copied { // its create revisions match the backup's only by chance
		return 0
	}
	for lane, there := range found.Receipts {
		kept := backup.Receipts[lane]
		if kept == there || kept.Created == there.Created && kept.Puts > there.Puts {
			revision = max(revision, there.Revision)
		}
	}
	return revision
}

// PastOf returns what lets a later refill know a snapshot of a backup's era.
func PastOf(backup record.History) record.Past {
	return record.Past{Identities: slices.Sorted(maps.Keys(updatesShown(backup.Receipts)))}
}

// isOwnPast reports whether only the fleet's own processes have written what was found, in an era of which the backup has all (rule 15).
func (f Found) isOwnPast(backup record.Contents, spokenFor map[string]bool) bool {
	if f.FoundIn == backup.Era.ID {
		return !f.showsStrangers(backup, spokenFor)
	}
	past, whole := backup.Past[f.FoundIn]
	whole = whole || f.FoundIn == "" && len(f.Receipts) > 0 // an unfinished refill of an empty etcd
	for lane, there := range f.Receipts {
		identity := record.Write{Lane: lane}.Identity()
		_, wrote := slices.BinarySearch(past.Identities, identity)
		whole = whole && (wrote || spokenFor[identity] || there.Lease != 0)
	}
	return whole
}

// showsStrangers reports whether etcd held a write that the backup lacks, of a process that nobody speaks or waits for (rule 17).
// A snapshot or a copy may be newer than a backup whose host was away, and that process may have gone on after it.
func (f Found) showsStrangers(backup record.Contents, spokenFor map[string]bool) bool {
	if f.FoundIn != backup.Era.ID {
		return false
	}
	listed := map[string]record.Listing{}
	for _, host := range backup.Listed {
		listed[host.Identity] = host
	}
	for lane, there := range f.Receipts {
		write := record.Write{Era: backup.Era.ID, Lane: lane, Puts: there.Puts, Revision: there.Revision}
		// A copy has lost its counts of puts. The receipts of a daemon that keeps no record end with their leases.
		inBackup := there.Value == backup.Receipts[lane].Value || !f.Copied && Has(backup.History, write) || there.Lease != 0 && there.Revision <= backup.Revision
		host, isListed := listed[write.Identity()]
		_, updates := record.ParseReceipt(there.Value)
		if known := spokenFor[write.Identity()] || isListed && (host.Counting || updates == 0); !inBackup && !known {
			return true
		}
	}
	return false
}

// updatesShown returns how many updates each identity is known to have handed out (rule 18).
// A host that knows of fewer was reverted, or its disk had stopped taking writes.
func updatesShown(receipts ...map[string]record.Entry) map[string]int64 {
	shown := map[string]int64{}
	for _, some := range receipts {
		for lane, receipt := range some {
			identity := record.Write{Lane: lane}.Identity()
			_, updates := record.ParseReceipt(receipt.Value)
			shown[identity] = max(shown[identity], updates)
		}
	}
	return shown
}
