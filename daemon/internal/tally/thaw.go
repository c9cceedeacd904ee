package tally

import (
	"math"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/registry/record"
)

// Verdict is what may be missing once a backup and the reported writes are in etcd.
type Verdict struct {
	api.Gaps
	// AllHeard is set if waiting for more reports cannot help.
	AllHeard bool
	record.Doubts
	// OlderUpTo is a revision up to which etcd's own data may be replaced. It is 0 unless nothing can be missing.
	OlderUpTo int64
}

// Complete reports whether nothing can be missing.
func (v Verdict) Complete() bool { return v.Qualifies && len(v.Missing)+len(v.Forgotten) == 0 }

// Judge goes through the reports. backup is zero if no host has one, and roster is the list as it is now.
func Judge(backup record.Contents, found Found, reports []record.Report, roster record.Roster) Verdict {
	verdict := Verdict{Gaps: api.Gaps{Missing: []string{}, Forgotten: []string{}}, AllHeard: true}
	if backup.Era.ID != "" {
		verdict.CompleteUntil = &backup.At
	}
	inBackup, inEtcd := shownBy(backup.Receipts), shownBy(found.Receipts)
	answered, reported := map[string]bool{}, map[string]bool{}
	for _, report := range reports {
		for _, identity := range report.Answers {
			// A host that knows of fewer updates was reverted, or its disk had stopped taking writes (rule 18).
			answered[identity] = answered[identity] || report.Updates[identity] >= max(inBackup[identity].HandedOut, inEtcd[identity].HandedOut)
		}
		if reported[report.Host] = true; len(report.Answers) == 0 || report.Forgot && !Has(backup.History, report.Needs) {
			verdict.Forgotten = append(verdict.Forgotten, report.Host)
		}
	}
	verdict.Strangers, verdict.Unaccounted = found.accountBy(backup, inBackup, reports)
	for _, host := range expected(backup, roster) {
		switch {
		case answered[host.Identity]:
			continue
		case !host.Counting:
		case reported[host.Host]:
			verdict.Forgotten = append(verdict.Forgotten, host.Host)
			// If only etcd shows that it knows too few updates, a further loss would take the evidence (rule 7).
			_, knowsTooFew := answered[host.Identity]
			verdict.Unaccounted = verdict.Unaccounted || knowsTooFew && inEtcd[host.Identity].HandedOut > inBackup[host.Identity].HandedOut
		default:
			verdict.Missing = append(verdict.Missing, host.Host)
		}
		verdict.AllHeard = false
	}
	slices.Sort(verdict.Missing)
	slices.Sort(verdict.Forgotten)
	verdict.Missing, verdict.Forgotten = slices.Compact(verdict.Missing), slices.Compact(verdict.Forgotten)
	sure, byAMember := qualifies(backup, reports)
	verdict.Survivor = !sure && byAMember && len(verdict.Missing)+len(verdict.Forgotten) > 0
	verdict.Qualifies = (sure || verdict.Survivor) && len(verdict.Strangers) == 0 && !verdict.Unaccounted
	if verdict.Complete() {
		verdict.OlderUpTo = found.olderUpTo(backup.History)
	}
	return verdict
}

// spokenFor returns the identities that some reports answer for.
func spokenFor(reports []record.Report) map[string]bool {
	identities := map[string]bool{}
	for _, report := range reports {
		for _, identity := range report.Answers {
			identities[identity] = true
		}
	}
	return identities
}

// Rule 17: a backup qualifies only if it has all that any host needs or holds, and one of the hosts that it shows
// keeping a backup went on with that until etcd went away. After a backup's host has stopped, newcomers may
// have counted unseen. Not so if all members of that etcd report, since one of them was there for as long as it was.
// A member's word alone ends no freeze: the others may have formed a quorum again, and lost their disks with etcd.
func qualifies(backup record.Contents, reports []record.Report) (sure, byAMember bool) {
	followed, voters := false, map[string]record.Voter{}
	for _, report := range reports {
		if !Has(backup.History, report.Needs) || !Has(backup.History, report.Backup) {
			return false, false
		}
		keeps := slices.ContainsFunc(report.Answers, func(identity string) bool { return isKeeper(backup, identity) })
		if wasMember(backup, report) {
			byAMember = byAMember || report.Followed && keeps
		} else {
			followed = followed || report.Followed && keeps
		}
		if report.Voter.Count > 0 && !report.Forgot && report.Needs.Era == backup.Era.ID && stampedAs(report.Voter.EtcdID) == backup.Stamp.Etcd {
			voters[report.Voter.Address] = report.Voter
		}
	}
	return backup.Era.ID != "" && (followed || areAll(voters)), byAMember
}

// wasMember asks the report too, as a backup from before a thaw shows no keepers.
func wasMember(backup record.Contents, report record.Report) bool {
	return report.Voter.Count > 0 || slices.ContainsFunc(report.Answers, func(identity string) bool { return slices.Contains(backup.Members, identity) })
}

// areAll reports whether all voters of one list know of no later one. One that was removed or replaced while it was stopped has an old list.
// Most of them would not do, as any one can go on alone after a reset.
func areAll(voters map[string]record.Voter) bool {
	agreeing, most, count := map[string]int{}, 0, 0
	for _, voter := range voters {
		agreeing[voter.Voters]++
		most, count = max(most, agreeing[voter.Voters]), max(count, voter.Count)
	}
	return most > 0 && most >= count
}

// isKeeper reports whether a backup shows a process as one that newcomers wait for.
// One from before the thaw that follows a refill cannot show who that will be, so then any on its list may be.
func isKeeper(backup record.Contents, identity string) bool {
	if backup.Era.FrozenByLoss() {
		return backup.Lists(identity)
	}
	return slices.Contains(backup.Keepers, identity)
}

// expected lists the hosts that may report. Those whose report is required are marked as counting.
//
// Rule 18: every listed host that counts must report, with nothing forgotten. So must every host that keeps
// a backup, as a newcomer may be on its list alone. A daemon that is on no list keeps no record, and never can.
func expected(backup record.Contents, roster record.Roster) (hosts []record.Listing) {
	for _, host := range backup.Listed {
		host.Counting = host.Counting || isKeeper(backup, host.Identity)
		hosts = append(hosts, host)
	}
	for _, view := range backup.Slots {
		if view.Mark.Process == "" && view.InUse(backup.At.UnixMilli()) {
			hosts = append(hosts, record.Listing{Host: view.Mark.Host, Counting: true})
		}
	}
	for identity, host := range backup.Slotless {
		hosts = append(hosts, record.Listing{Identity: identity, Host: host, Counting: true})
	}
	for _, host := range roster.Listed {
		if _, host.Counting = roster.Alive[host.Identity]; host.Counting { // it is about to report
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// EndsByItself reports whether a freeze needs no operator (rules 7, 17 and 18). frozen may be nil.
func EndsByItself(frozen *record.Frozen) bool {
	return frozen != nil && frozen.Reason == record.Loss && frozen.Complete
}

func hadAllData(frozen record.Frozen) bool {
	return frozen.Reason == record.Loss || frozen.Reason == record.ByHand
}

// NeedsSkip reports whether numbers may have been handed out that etcd does not show.
func NeedsSkip(frozen record.Frozen) bool {
	return !hadAllData(frozen) || frozen.LostHistory && !frozen.Complete
}

// TrustsExpiries reports whether no more than some hosts' last seconds can be missing.
func TrustsExpiries(frozen record.Frozen, gaps api.Gaps) bool {
	return hadAllData(frozen) && (!frozen.LostHistory || gaps.Qualifies)
}

func skipMark(frozen record.Frozen) string { return "skipped " + frozen.ID }

// Skip adds to a counter what may be missing, and reports whether it did. It stops at the largest integer.
//
// Rule 19: each name gets one skip in a freeze, and the freeze lasts until all have had theirs.
// Unless the expiries can be trusted, the lost time may have extended one, so it is removed.
func Skip(c *record.Counter, amount int64, frozen record.Frozen, trustsExpiries bool) (raised bool) {
	if !c.Exists || c.Stored.Repair == skipMark(frozen) {
		return false
	}
	c.Value = min(c.Value, math.MaxInt64-amount) + amount
	c.Repair, c.Exact, c.Writes = skipMark(frozen), true, c.Writes+1
	if amount > 0 && !trustsExpiries {
		c.ExpiresMs = 0
	}
	return amount > 0
}

// moveLasts is how long after it was made an export is still taken for that of a move under way.
const moveLasts = 5 * time.Minute

// ReasonForImport returns why a cluster that is created from an export is frozen.
//
// Rule 20: an export is a backup, and its cluster may have counted on. Only the export of a move that is
// under way has every number, as its cluster stays frozen. A wrong clock only leaves the decision to an operator.
func ReasonForImport(moving bool, made, now time.Time) record.Reason {
	if moving && now.Sub(made).Abs() <= moveLasts {
		return record.Filling
	}
	return record.OldData
}
