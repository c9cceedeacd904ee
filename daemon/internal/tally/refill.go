package tally

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"snowflaked/registry/record"
)

// isNewer orders backups by era, and then by revision.
func isNewer(a, b record.Report) bool {
	if a.Backup.Era != b.Backup.Era {
		return b.Backup.Era == "" || slices.Contains(a.Earlier, b.Backup.Era)
	}
	return a.Backup.Revision > b.Backup.Revision
}

// Refiller returns the report of the process that is to refill etcd, or the zero one.
//
// Rule 13: the live host with the newest backup refills etcd, from that and from every host's unconfirmed writes.
// It lowers nothing while it lacks another backup, which is out of reach or of another history.
func Refiller(reports []record.Report, roster record.Roster) (best record.Report) {
	for _, report := range reports {
		_, alive := roster.Alive[report.Identity]
		if alive && len(report.Answers) > 0 && (best.Identity == "" || isNewer(report, best)) {
			best = report
		}
	}
	return best
}

// Lacked lists the processes whose backups have something that this one lacks (rule 13).
// Each must raise etcd to its own, and is not heard until it has.
func Lacked(backup record.History, reports []record.Report) (identities []string) {
	for _, report := range reports {
		if !Has(backup, report.Backup) {
			identities = append(identities, report.Identity)
		}
	}
	return identities
}

// ChangeOf returns what a host keeps of a write that changed a counter at a revision.
func ChangeOf(before, after *record.Counter, revision int64) record.Change {
	change := record.Change{Path: after.Path(), Deleted: !after.Exists, Value: after.Value, ExpiresMs: after.ExpiresMs}
	if lowers(before, after) {
		change.LoweredAt, change.Decreased = revision, !after.Exists || after.Value < before.Value
	}
	return change
}

// lowers reports whether a change takes a name back, or brings its expiry closer.
func lowers(before, after *record.Counter) bool {
	sooner := after.ExpiresMs != 0 && (before.ExpiresMs == 0 || after.ExpiresMs < before.ExpiresMs)
	return !after.Exists || before.Exists && (after.Value < before.Value || sooner)
}

// MayLower is for a write that is yet to be sent. A shared counter's expiry is set whatever another host has made of it.
func MayLower(believed, after *record.Counter) bool {
	return lowers(believed, after) || believed.Stored.Shared && after.SetsExpiry
}

// Replace returns the change that stands for two of one host's, of one name in one era.
func Replace(earlier, later record.Change) record.Change {
	later.LoweredAt, later.Decreased = max(earlier.LoweredAt, later.LoweredAt), earlier.Decreased || later.Decreased
	return later
}

// Merge returns the last acknowledged state of a name, from what a backup has of it and the writes that the backup lacks.
//
// Rule 14: a name is lowered only if a host has taken it back or tried to, and only by a write that follows the backup
// in the same history. Every other write raises. So a value that is only counted up never depends on the order being right.
// An attempt that got no answer may have been applied, and then only a later write shows what it left.
func Merge(kept record.Change, backup record.History, writes []record.Written) record.Change {
	follows := func(w record.Written) bool { return w.Write.Era == backup.Era.ID && w.Write.Revision > backup.Revision }
	slices.SortFunc(writes, func(a, b record.Written) int { return cmp.Compare(a.Write.Revision, b.Write.Revision) })
	unordered, highest, attempted := record.Change{Deleted: true}, kept, false
	for _, w := range writes {
		switch {
		case w.IsAttempt(): // these come first
			attempted = true
			continue
		case !follows(w):
			unordered = higher(unordered, w.Change)
		case w.LoweredAt > backup.Revision, attempted:
			kept = w.Change
		default:
			kept = higher(kept, w.Change)
		}
		highest = higher(highest, w.Change)
	}
	if !slices.ContainsFunc(writes, func(w record.Written) bool { return w.Decreased }) {
		kept.Value = highest.Value
	}
	return higher(kept, unordered)
}

// higher returns a with the higher value and the later expiry of the two.
func higher(a, b record.Change) record.Change {
	switch {
	case b.Deleted:
	case a.Deleted:
		a.Deleted, a.Value, a.ExpiresMs = false, b.Value, b.ExpiresMs
	case a.ExpiresMs == 0 || b.ExpiresMs == 0:
		a.Value, a.ExpiresMs = max(a.Value, b.Value), 0
	default:
		a.Value, a.ExpiresMs = max(a.Value, b.Value), max(a.ExpiresMs, b.ExpiresMs)
	}
	return a
}

// Pass is what one pass of putting back may lower. The zero Pass only raises.
type Pass struct {
	// Frozen is the freeze that it belongs to.
	Frozen record.Frozen
	// Newest is set if its backup lacks no other. Common is from the function of that name, or the verdict's OlderUpTo.
	Newest bool
	Common int64
}

// putBackMark is followed by the version that the counter had before any pass wrote it, or 0 if that was replaced.
func putBackMark(frozen record.Frozen) string { return "put back " + frozen.ID + " over " }

// PutBack gives a counter in etcd the state that the fleet knows of it. It reports whether it has
// instead kept something that etcd held before the loss. Then the fleet cannot say that nothing is missing.
//
// Rule 15: lower a counter only if etcd's own state of it is known to be older. That is so if it is from
// the common history. What passes have written does not count.
// Whatever else has written it, such as a skip, an import or a client after the thaw, is only ever raised.
func PutBack(c *record.Counter, known record.Change, pass Pass) (unexplained bool) {
	version, mark := c.Version(), putBackMark(pass.Frozen)
	if before, marked := strings.CutPrefix(c.Stored.Repair, mark); marked {
		if parsed, err := strconv.ParseInt(before, 10, 64); err == nil {
			version = parsed
		}
	}
	older := version <= pass.Common
	switch {
	case older && pass.Newest:
		version = 0
	case c.Unreadable:
		return false
	default:
		raised := higher(known, record.Change{Deleted: !c.Exists, Value: c.Value, ExpiresMs: c.ExpiresMs})
		known, unexplained = raised, raised != known && version <= pass.Frozen.FoundAt
	}
	repair := mark + strconv.FormatInt(version, 10)
	if strings.HasPrefix(c.Stored.Repair, skipMark(record.Frozen{})) && version > pass.Frozen.FoundAt {
		repair = c.Stored.Repair // it gets no second skip
	} else if pass.Frozen.ID == "" {
		repair = "" // no pass may lower it again
	}
	switch {
	case known.Deleted && c.Exists:
		c.Remove()
	case !known.Deleted && (!c.Exists || c.Unreadable || known.Value != c.Value || known.ExpiresMs != c.ExpiresMs):
		c.Exists, c.Unreadable, c.Value, c.ExpiresMs = true, false, known.Value, known.ExpiresMs
		c.Repair, c.Exact, c.Writes = repair, true, c.Writes+1
	}
	return unexplained
}

// Pin keeps a refill from lowering a counter that an import has vouched for (rule 15). frozen may be nil.
func Pin(c *record.Counter, frozen *record.Frozen) {
	if frozen == nil {
		return
	}
	if c.Stored.Repair == skipMark(*frozen) {
		c.Repair = c.Stored.Repair
	} else if frozen.LostHistory && !frozen.Complete {
		c.Writes++
	}
}
