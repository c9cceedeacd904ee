package tally

import (
	"cmp"
	"slices"
	"strconv"

	"snowflaked/registry/record"
)

// Has reports whether a history has a write. It is the one test, for etcd and for a backup alike.
//
// A lane's receipt is put only by its own process, and each put depends on the one before. So nothing
// that others write, and no bump of the revision, can make up for a put that was lost.
// An era has all that its earlier ones had, or else an operator has skipped past it.
func Has(history record.History, write record.Write) bool {
	receipt := history.Receipts[write.Lane]
	switch {
	case write.Era != history.Era.ID:
		return write.Era == "" || slices.Contains(history.Era.Earlier, write.Era)
	case write.Revision > history.Revision:
		return false
	case write.Lane != "" && receipt.Puts == 0:
		return history.Pruned.Era == write.Era && history.Pruned.Revision >= write.Revision && history.Pruned.Identity >= write.Identity()
	}
	return receipt.Puts >= write.Puts
}

// Evidence is what shows that etcd has lost history. It is stored in this form.
type Evidence string

// The kinds of evidence.
const (
	NoEvidence Evidence = ""
	// From the host's memory.
	WriteLost   Evidence = "write lost"
	EraReplaced Evidence = "era replaced"
	// From etcd alone.
	LogRestarted Evidence = "log restarted"
	KeysCopied   Evidence = "keys copied"
	// KeysOverwritten ends no freeze by itself, as the backups may have followed the old values.
	KeysOverwritten Evidence = "keys overwritten"
	// From a standalone host's state directory.
	DirectoryCopied     Evidence = "directory copied"
	DirectoryRolledBack Evidence = "directory rolled back"
	EtcdFolderLost      Evidence = "etcd folder lost"
	StateFileLost       Evidence = "state file lost"
)

// ReasonFor returns why a cluster is frozen on some evidence. No backup has a standalone host's numbers.
func ReasonFor(evidence Evidence, standalone bool) record.Reason {
	if standalone || !slices.Contains([]Evidence{WriteLost, EraReplaced, LogRestarted, KeysCopied}, evidence) {
		return record.OldData
	}
	return record.Loss
}

// FindLoss returns the evidence in a read of the cluster. logIndex is etcd's, or 0 if it is not known.
func FindLoss(view record.ClusterView, logIndex uint64) Evidence {
	if view.Stamp.Puts != 0 && view.Puts > view.Stamp.Puts { // no daemon puts a cluster record of this format again
		return KeysOverwritten
	}
	if evidence := findLostWrite(view); evidence != NoEvidence {
		return evidence
	}
	return findOtherSign(view, logIndex)
}

// Rule 4: etcd has lost history if it lacks a write that the host remembers. Registry.Write makes the same test.
func findLostWrite(view record.ClusterView) Evidence {
	remembered := view.Remembered
	lost := func(write record.Write) bool { return !Has(view.History, write) }
	switch {
	case remembered.Era != "" && remembered.Era != view.Era.ID:
		return EraReplaced
	case slices.ContainsFunc(remembered.Writes, lost):
		return WriteLost
	case remembered.WentBack || view.Revision < remembered.Revision: // a write of another's, or one that left no receipt
		return WriteLost
	}
	return NoEvidence
}

// Rule 5: a host that remembers none of what was lost goes by the stamp. A restore starts the log again,
// and copied keys are in another etcd or have other create revisions.
func findOtherSign(view record.ClusterView, logIndex uint64) Evidence {
	stamp, now := view.Stamp, StampFor(view, logIndex, 0)
	switch {
	case stamp.Etcd != "" && stamp.Etcd != now.Etcd, stamp.Created != 0 && stamp.Created != now.Created:
		return KeysCopied
	case logIndex != 0 && logIndex < max(stamp.Index, view.Remembered.LogIndex):
		return LogRestarted
	}
	return NoEvidence
}

// StampFor returns the stamp of the etcd that gave a view, as a host with that reserve would write it.
func StampFor(view record.ClusterView, logIndex uint64, reserveMs int64) record.LogStamp {
	return record.LogStamp{
		Index: logIndex, Etcd: stampedAs(view.EtcdID), Created: view.Created, Puts: view.Puts,
		ReserveMs: max(view.Stamp.ReserveMs, view.Remembered.ReserveMs, reserveMs),
	}
}

func stampedAs(etcdID uint64) string { return strconv.FormatUint(etcdID, 16) }

// IsRecorded reports whether another host has already recorded the end of the era that this one remembers.
//
// Rule 6: one loss makes one freeze, however long a host was away. So an era lists all that came before it.
func IsRecorded(view record.ClusterView) bool {
	return view.Remembered.Era != "" && slices.Contains(view.Era.Earlier, view.Remembered.Era)
}

// maxEarlierEras bounds the record. A host that has slept through more losses freezes the cluster again.
const maxEarlierEras = 32

// NextEra returns the era that follows a loss (rules 6 and 7). known is the record that the host last saw.
func NextEra(id string, view record.ClusterView, known record.Era, frozen record.Frozen) record.Era {
	frozen.LostHistory, frozen.FoundAt, frozen.FoundIn = true, view.Revision, view.Era.ID
	frozen.Copied = view.Stamp.Created != 0 && view.Stamp.Created != view.Created
	if view.Refilling() { // it holds what was found then, and what has been put back
		earlier := view.Era.Frozen
		if frozen.FoundIn, frozen.Copied = earlier.FoundIn, frozen.Copied || earlier.Copied; view.Stamp.Created == view.Created {
			frozen.RefillAfter = cmp.Or(earlier.RefillAfter, earlier.FoundAt)
		}
	}
	era := record.Era{ID: id, Frozen: new(KeepFreeze(KeepFreeze(frozen, view.Era.Frozen), known.Frozen))}
	for _, earlier := range slices.Concat([]string{view.Remembered.Era, view.Era.ID, known.ID}, known.Earlier, view.Era.Earlier) {
		if earlier != "" && !slices.Contains(era.Earlier, earlier) && len(era.Earlier) < maxEarlierEras {
			era.Earlier = append(era.Earlier, earlier)
		}
	}
	return era
}

// KeepFreeze returns a freeze that also stands for another, which may be nil.
//
// Rule 7: a loss never ends an earlier freeze, and a freeze by hand never ends by itself.
// Of two reasons, the one stays that takes more to end.
func KeepFreeze(frozen record.Frozen, other *record.Frozen) record.Frozen {
	if other == nil {
		return frozen
	}
	if frozen.Reason != record.ByHand {
		if frozen.ByHand = cmp.Or(frozen.ByHand, other.ByHand); other.Reason == record.ByHand {
			frozen.ByHand = cmp.Or(frozen.ByHand, other.Cause)
		}
	}
	byEffort := []record.Reason{record.Loss, record.ByHand, record.Filling, "", record.OldData}
	if slices.Index(byEffort, other.Reason) > slices.Index(byEffort, frozen.Reason) {
		frozen.Reason = other.Reason
	}
	frozen.Moving = frozen.Moving || other.Moving
	return frozen
}

// HasTwin reports whether another process runs from the same memory: a virtual machine was forked or reverted.
//
// Rule 8: a process that finds a write of another's under its identity drops its claims and its blocks.
// No two processes start with one identity, so the other has the same claims and blocks.
func HasTwin(view record.ClusterView) bool { return view.Self.StrangeWrite }
