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

// SlotPass is what one pass puts slots back by.
type SlotPass struct {
	Backup   record.Contents
	Finished Finished
	Cluster  record.ClusterView
	// Common is the revision up to which etcd's own keys are known to be older than the backup.
	Common int64
	Clock  time.Time
}

// PutBack returns a slot as it should be, given how etcd has it and how the backup does.
//
// Rule 16: a listed host may have extended its mark after the backup, so its slot stays taken for one more reserve,
// or up to its last ID if it has finished.
// Only a claim that has stood through the loss shows that nobody came after it. One that had run out does not.
// It still gives way to a hold or a later mark: its clock was slow, or it began while no backup was there.
func (p SlotPass) PutBack(now, kept record.SlotView) record.SlotView {
	holdIsOlder := now.HolderVersion.Revision <= p.Common || p.isOutdated(now, kept)
	if hold := kept.Hold(); !hold.Since.IsZero() { // one that was put by hand stays as it is
		hold.Backup = p.Backup.Last
		kept.HolderVersion.Value = record.Encode(hold)
	}
	present := now.Mark.Era == p.Cluster.Era.ID
	ended := present && now.Mark.Token == "" // by a release, or by an operator who ended a hold
	// A restore brings back slot keys too, so the key must be the writer's own.
	stands := present && now.Live() && (now.Mark.Process == now.Holder.Process || now.Mark.Process == "")
	later := kept.Mark.Token == "" || stands && (kept.Mark.From.After(now.Holder.Since) || p.beganAfterTheLoss(now))
	if stands || ended && now.Mark.Process != "" {
		if kept.Held() && !now.Held() {
			now.HolderVersion, now.Lease = kept.HolderVersion, 0
		}
		// A slow clock has yet to reach time that has passed for this host.
		overlaps := kept.Mark.Until.After(p.Clock) || stands && kept.Mark.Until.After(now.Holder.Since)
		if stands && kept.Mark.Token == now.Mark.Token || !later || !overlaps {
			return now
		}
		kept = withUntil(kept, max(kept.UntilMs(), now.UntilMs()+1))
	}
	if isClaimed(kept, p.Backup) {
		kept = withUntil(kept, p.furthestReach(kept))
	}
	differs := kept.MarkVersion.Exists() && kept.MarkVersion.Value != now.MarkVersion.Value
	switch {
	case differs && now.MarkVersion.Revision <= p.Common:
		now.MarkVersion = kept.MarkVersion
	case !differs || now.Unreadable || kept.UntilMs() <= now.UntilMs():
	case !present && p.showsLaterClaim(now, kept):
		now = withUntil(now, kept.UntilMs()) // MayStillBeInUse must still see that holder
	default:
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

// beganAfterTheLoss reports whether a claim was made once the wait for slots had run out. That was too short if etcd lacked the longest reserve.
func (p SlotPass) beganAfterTheLoss(now record.SlotView) bool {
	return p.Cluster.Refilling() && !p.Cluster.Settling && now.Holder.Since.After(p.Cluster.Era.Frozen.Since)
}

// showsLaterClaim reports whether a snapshot has a claim that followed the backup's. Revisions show that only within an era, and clocks may be wrong.
func (p SlotPass) showsLaterClaim(now, kept record.SlotView) bool {
	revision := now.MarkVersion.Revision
	follows := p.Cluster.Refilling() && now.Mark.Era == p.Backup.Era.ID && p.Backup.Revision < revision && revision <= p.Cluster.Era.Frozen.FoundAt
	return kept.Mark.Token != "" && now.Mark.Token != "" && (follows || now.Mark.From.After(kept.Mark.From))
}

// isClaimed reports whether a slot's holder may have gone on after a backup. A listed host can extend even a claim that has run out.
func isClaimed(view record.SlotView, backup record.Contents) bool {
	return view.Holder.Unheard || view.Mark.Token != "" && (backup.Lists(view.Mark.Process) || view.InUse(backup.At.UnixMilli()))
}

func withUntil(view record.SlotView, untilMs int64) record.SlotView {
	view.Mark.Until = time.UnixMilli(untilMs).UTC()
	view.MarkVersion.Value = record.Encode(view.Mark)
	return view
}

// furthestReach returns how far a claim in the backup may since have been extended.
func (p SlotPass) furthestReach(kept record.SlotView) (untilMs int64) {
	untilMs = kept.UntilMs()
	if issuedMs, done := p.Finished[kept.Mark.Process]; done {
		return max(untilMs, issuedMs)
	}
	// In the freeze of an earlier loss no backup held its extensions back.
	unbacked := slices.ContainsFunc(p.Cluster.Era.Earlier, func(era string) bool { return !Has(p.Backup.History, record.Write{Era: era}) })
	if unbacked && p.Clock.After(kept.Mark.Until) {
		untilMs = p.Clock.UnixMilli()
	}
	return untilMs + MarkMarginMs(p.Cluster.Stamp.ReserveMs)
}

// isOutdated reports whether the backup knows better than a hold that has come back.
// It does if the hold was put back from an older backup of its era. For one from an earlier era, it must have a later mark.
func (p SlotPass) isOutdated(now, kept record.SlotView) bool {
	frozen := p.Cluster.Era.Frozen
	if frozen == nil {
		return false
	}
	from := record.Write{Era: frozen.FoundIn}
	if now.HolderVersion.Revision > frozen.FoundAt {
		if from = now.Hold().Backup; from.Era != "" && from.Era == p.Backup.Era.ID {
			return Has(p.Backup.History, from)
		}
	}
	return slices.Contains(p.Backup.Era.Earlier, from.Era) && !kept.Mark.Clock.Equal(now.Mark.Clock) && kept.Mark.Clock.After(now.Holder.Since)
}

// MayStillBeInUse lists the slots whose last holders have not said that they are done with them (rule 16).
// Such a host may have extended its mark while every backup's host was cut off. A snapshot can show a later holder than the backup.
func MayStillBeInUse(backup record.Contents, finished Finished, now record.Snapshot) (slots []api.Slot) {
	inBackup := record.Snapshot{Slots: backup.Slots}
	isOpen := func(view record.SlotView) bool {
		_, done := finished[view.Mark.Process]
		return !done && isClaimed(view, backup)
	}
	for _, view := range now.Slots {
		if (isOpen(inBackup.View(view.Slot)) || isOpen(view)) && MustBeKept(view, now.Cluster) {
			slots = append(slots, view.Slot)
		}
	}
	return slots
}

// MustBeKept reports whether one of those slots has to stay taken for one more reserve, if the wait for slots ends now (rule 16).
// Not so once its holder has put its own mark back. Once that wait has run out, every forgotten claim has too.
func MustBeKept(view record.SlotView, cluster record.ClusterView) bool {
	return cluster.Settling && view.Mark.Era != cluster.Era.ID
}
