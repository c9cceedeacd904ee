package tally

import (
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/registry/record"
)

// MarkMarginMs is how far past its backed-up mark a claim may reach. See claim.HoldBack.
func MarkMarginMs(reserveMs int64) int64 { return max(reserveMs, time.Minute.Milliseconds()) }

// Finished has the processes whose hosts have reported with no claim, and the time of the last ID of each.
type Finished map[string]int64

// FinishedBy returns what some reports say of that.
func FinishedBy(reports []record.Report) Finished {
	finished := Finished{}
	for _, report := range reports {
		for _, identity := range report.Answers {
			if !report.HasClaim {
				finished[identity] = max(finished[identity], report.IssuedMs)
			}
		}
	}
	return finished
}

// PutBackSlot returns a slot as it should be, given how etcd has it and how a backup does.
//
// Rule 16: a listed host may have extended its mark after the backup, so its slot stays taken for one more reserve,
// or up to its last ID if it has finished.
// Only a claim that has stood through the loss shows that nobody came after it. One that had run out does not.
// It still gives way to a hold or a later mark: its clock was slow, or it began while no backup was there.
func PutBackSlot(now, kept record.SlotView, backup record.Contents, finished Finished, view record.ClusterView, common int64, clock time.Time) record.SlotView {
	present := now.Mark.Era == view.Era.ID
	holdIsOlder := now.HolderVersion.Revision <= common || isOutdated(now, kept, backup, view.Era.Frozen)
	if hold := kept.Hold(); !hold.Since.IsZero() { // one that was put by hand stays as it is
		hold.Backup = backup.Last
		kept.HolderVersion.Value = record.Encode(hold)
	}
	ended := present && now.Mark.Token == "" // by a release, or by an operator who ended a hold
	// A restore brings back slot keys too, so the key must be the writer's own.
	stands := present && now.Live() && (now.Mark.Process == now.Holder.Process || now.Mark.Process == "")
	later := kept.Mark.Token == "" || stands && kept.Mark.From.After(now.Holder.Since)
	if stands || ended && now.Mark.Process != "" {
		if kept.Held() && !now.Held() {
			now.HolderVersion, now.Lease = kept.HolderVersion, 0
		}
		if stands && kept.Mark.Token == now.Mark.Token || !later || !kept.Mark.Until.After(clock) {
			return now
		}
		kept.Mark.Until = slices.MaxFunc([]time.Time{kept.Mark.Until, now.Mark.Until.Add(time.Millisecond)}, time.Time.Compare)
		kept.MarkVersion.Value = record.Encode(kept.Mark)
	}
	if kept.Mark.Token != "" && (backup.Lists(kept.Mark.Process) || kept.InUse(backup.At.UnixMilli())) {
		// In the freeze of an earlier loss no backup held its extensions back.
		unbacked := slices.ContainsFunc(view.Era.Earlier, func(era string) bool { return !Has(backup.History, record.Write{Era: era}) })
		untilMs := kept.UntilMs()
		if unbacked && clock.After(kept.Mark.Until) {
			untilMs = clock.UnixMilli()
		}
		untilMs += MarkMarginMs(view.Stamp.ReserveMs)
		if issuedMs, done := finished[kept.Mark.Process]; done {
			untilMs = max(kept.UntilMs(), issuedMs)
		}
		kept.Mark.Until = time.UnixMilli(untilMs).UTC()
		kept.MarkVersion.Value = record.Encode(kept.Mark)
	}
	differs := kept.MarkVersion.Exists() && kept.MarkVersion.Value != now.MarkVersion.Value
	if differs && (now.MarkVersion.Revision <= common || !now.Unreadable && kept.UntilMs() > now.UntilMs()) {
		now.MarkVersion = kept.MarkVersion
	}
	switch {
	case ended:
	case kept.Held() && (!now.Held() || holdIsOlder && now.HolderVersion.Value != kept.HolderVersion.Value):
		now.HolderVersion, now.Lease = kept.HolderVersion, 0
	case !kept.Held() && now.Held() && holdIsOlder:
		now.HolderVersion = record.Version{}
	}
	return now
}

// isOutdated reports whether a backup knows better than a hold that has come back. frozen may be nil.
// It does if the hold was put back from an older backup of its era. For one from an earlier era, it must have a later mark.
func isOutdated(now, kept record.SlotView, backup record.Contents, frozen *record.Frozen) bool {
	if frozen == nil {
		return false
	}
	from := record.Write{Era: frozen.FoundIn}
	if now.HolderVersion.Revision > frozen.FoundAt {
		if from = now.Hold().Backup; from.Era != "" && from.Era == backup.Era.ID {
			return Has(backup.History, from)
		}
	}
	return slices.Contains(backup.Era.Earlier, from.Era) && !kept.Mark.Clock.Equal(now.Mark.Clock) && kept.Mark.Clock.After(now.Holder.Since)
}

// MayStillBeInUse lists the slots whose last holders have not said that they are done with them (rule 16).
// Such a host may have extended its mark while every backup's host was cut off.
func MayStillBeInUse(backup record.Contents, finished Finished, now record.Snapshot) (slots []api.Slot) {
	inBackup := record.Snapshot{Slots: backup.Slots}
	for _, view := range now.Slots {
		kept := inBackup.View(view.Slot)
		onlyInSnapshot := backup.Lists(view.Mark.Process) && view.UntilMs() > kept.UntilMs() && view.Mark.Token != kept.Mark.Token
		if _, done := finished[view.Mark.Process]; (kept.InUse(backup.At.UnixMilli()) || onlyInSnapshot) && !done && MustBeKept(view, now.Cluster) {
			slots = append(slots, view.Slot)
		}
	}
	return slots
}

// MustBeKept reports whether one of those slots has to stay taken for one more reserve, if the wait for slots ends now (rule 16).
// Not so once its holder has put its own mark back. Once that wait has run out, every forgotten claim has too.
func MustBeKept(view record.SlotView, cluster record.ClusterView) bool {
	return cluster.Settling && view.Mark.Token != "" && view.Mark.Era != cluster.Era.ID && !view.Held()
}
