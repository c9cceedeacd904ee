package recovery

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"reflect"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/recovery/frame"
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry"
	"snowflaked/registry/record"
	"snowflaked/registry/retry"
)

// leastGathering lets every running host reconnect and report, also one that no backup lists.
const leastGathering = 2 * time.Second

// passed is what this host's last pass of a refill went by.
type passed struct {
	era, pass string
	backup    record.Write
	rights    tally.Pass
	writes    int
	busiest   []api.Gain
	// unexplained is set if it left a name as etcd had it before the loss, and not as the fleet knows it.
	unexplained bool
	contents    *kept
	found       tally.Found
}

// takePartInRefill reports once, and then refills etcd whenever that is this host's job and there is something new.
func (h *Host) takePartInRefill(ctx context.Context, view record.ClusterView) (wait time.Duration, err error) {
	if !h.reported {
		if err := h.report(ctx, view); err != nil {
			return 0, err
		}
		h.reported = true
	}
	gathered, err := h.Registry.ReadReports(ctx)
	if err != nil {
		return 0, err
	}
	if gathered.Cluster.EraVersion != view.EraVersion {
		h.Registry.Doubt()
		return 0, registry.ErrClusterChanged
	}
	h.refill.Store(&gathered.Refill)
	h.Journal.Hear(view.Era.ID, gathered.Refill, gathered.Reports, h.backup.Position().History())
	if gathered.Refill.Era == view.Era.ID && gathered.Refill.Unaccounted {
		h.Sequences.DropBlocks() // a host of the other history may have the same
	}
	perHost := time.Duration(len(gathered.Reports)) * time.Millisecond
	if refiller := tally.Refiller(gathered.Reports, gathered.Roster); refiller.Identity != view.Self.Identity {
		// A host whose lease has lapsed for a moment may yet be the refiller. An earlier refiller may have lacked more than this one.
		_, alive := gathered.Roster.Alive[view.Self.Identity]
		if alive && !h.merged && gathered.Refill.Backup == refiller.Backup && slices.Contains(gathered.Refill.Lacked, view.Self.Identity) {
			err := h.raise(ctx, view, true, nil)
			h.merged, h.reported = err == nil, err != nil
			return 0, err
		}
		// Every host reads every report, so a large fleet reads them less often.
		return retry.Jitter(time.Second + 100*perHost), nil
	}
	return retryInterval/2 + perHost, h.refillIfDue(ctx, view, gathered)
}

func (h *Host) report(ctx context.Context, view record.ClusterView) (err error) {
	report, writes := h.Journal.Report(view.Era.ID)
	if report.FirstLost, err = h.Registry.FirstLost(ctx, h.Journal.Writes(view.Era.Frozen.FoundIn)); err != nil {
		return err
	}
	position := h.backup.Position()
	report.Host, report.Backup, report.Earlier, report.Merged = h.Name, position.Write, position.Earlier, h.merged
	if h.Member != nil {
		report.Member, report.Members = h.Member()
	}
	return h.Registry.Report(ctx, view, report, writes)
}

func (h *Host) refillIfDue(ctx context.Context, view record.ClusterView, gathered registry.Gathering) (err error) {
	last, frozen := &h.lastPass, *view.Era.Frozen
	if position := h.backup.Position().Write; last.contents == nil || last.backup != position || last.era != view.Era.ID {
		*last = passed{era: view.Era.ID, backup: position, found: tally.Found{Frozen: frozen}}
		if last.found.Receipts, err = h.Registry.ReadReceipts(ctx, view.Era.ID); err != nil {
			return err
		}
		if last.contents, err = readKept(h.backup); err != nil {
			return err
		}
		if !tally.Has(last.contents.History, position) { // an older file has taken its place
			last.contents = nil
			return frame.ErrDamaged
		}
	}
	verdict := tally.Judge(last.contents.Contents, last.found, gathered.Reports, gathered.Roster)
	if waited := time.Since(h.since); waited < leastGathering || !verdict.AllHeard && waited < h.LeaseTTL/2 {
		return nil
	}
	heard, lacked := map[string]string{}, tally.Lacked(last.contents.History, gathered.Reports)
	for _, report := range gathered.Reports {
		if report.Merged || !slices.Contains(lacked, report.Identity) {
			heard[report.Identity] = report.Host
		}
	}
	stored, newest := gathered.Refill, len(lacked) == 0
	isOurs := frozen.Pass != "" && frozen.Pass == last.pass
	unchanged := maps.Equal(stored.Heard, heard) && slices.Equal(stored.Lacked, lacked) && slices.Equal(stored.Missing, verdict.Missing) && reflect.DeepEqual(stored.Doubts, verdict.Doubts)
	rights := tally.Pass{Newest: newest, Common: verdict.OlderUpTo}
	if isOurs && frozen.Refilled && unchanged && rights == last.rights && !verdict.Complete() {
		return h.keepUnheardSlots(ctx, view, last.contents, gathered.Reports, false) // a lease from the snapshot may have lapsed
	}

	writes, count, forked, err := h.readUnconfirmed(ctx, gathered.Reports, last.contents.History)
	if err != nil {
		return err
	} else if forked && !last.found.Unaccounted {
		last.found.Unaccounted = true
		return nil // to be judged again
	}
	if !isOurs || count != last.writes || rights != last.rights {
		if view, err = h.runPass(ctx, view, writes, rights); err != nil {
			return err
		}
		last.pass, last.writes, last.rights, frozen = view.Era.Frozen.Pass, count, rights, *view.Era.Frozen
	}

	if verdict.Complete() {
		if last.found.Unaccounted = last.unexplained; last.unexplained {
			return nil // to be judged again
		}
		if err := h.removeOldBlockHolders(ctx, view); err != nil {
			return err
		}
	}
	if err := h.keepUnheardSlots(ctx, view, last.contents, gathered.Reports, verdict.Complete()); err != nil {
		return err
	}
	frozen = tally.KeepFreeze(frozen, last.contents.Era.Frozen)
	frozen.Refilled, frozen.Complete, verdict.Busiest = true, verdict.Complete(), last.busiest
	refill := record.Refill{Era: view.Era.ID, Backup: last.backup, Earlier: h.backup.Position().Earlier, Heard: heard, Lacked: lacked, Doubts: verdict.Doubts, Gaps: verdict.Gaps}
	if err := h.Registry.EndPass(ctx, view, gathered.Cluster.Revision, frozen, refill, tally.PastOf(last.contents.Contents, frozen.Complete)); err != nil {
		return err
	}
	h.Journal.Hear(view.Era.ID, refill, nil, record.History{})
	if h.refill.Store(&refill); frozen.Complete {
		*last = passed{}
	} else {
		h.Log.Error("etcd is refilled, but something may be missing; run: snowflaked thaw", "missing", refill.Missing, "forgotten", refill.Forgotten, "backup_qualifies", refill.Qualifies)
	}
	_, err = h.Views.Read(ctx)
	return err
}

// removeOldBlockHolders keeps floors from waiting for processes of earlier eras. Each that may hold blocks was listed, and has reported.
func (h *Host) removeOldBlockHolders(ctx context.Context, view record.ClusterView) error {
	holders, err := h.Registry.BlockHolders(ctx, view.Era.ID)
	if err != nil {
		return err
	}
	return h.Registry.RemoveBlockHolders(ctx, view, slices.DeleteFunc(holders, func(holder record.BlockHolder) bool { return holder.Era == view.Era.ID }))
}

// readUnconfirmed returns the reported writes that a backup lacks, by path.
func (h *Host) readUnconfirmed(ctx context.Context, reports []record.Report, backup record.History) (writes map[string][]record.Written, count int, forked bool, err error) {
	writes = map[string][]record.Written{}
	for _, report := range reports {
		err := h.Registry.ReadStaged(ctx, report.Identity, func(written record.Written) {
			if !tally.Has(backup, written.Write) && !slices.Contains(writes[written.Path], written) {
				writes[written.Path], count = append(writes[written.Path], written), count+1
				forked = forked || tally.HasForked(backup, written.Write)
			}
		})
		if err != nil {
			return nil, 0, false, err
		}
	}
	return writes, count, forked, nil
}

// runPass shuts out any earlier pass, and puts back the backup and the writes. It returns the view that it wrote under.
func (h *Host) runPass(ctx context.Context, view record.ClusterView, writes map[string][]record.Written, pass tally.Pass) (_ record.ClusterView, err error) {
	frozen, start := *view.Era.Frozen, time.Now()
	frozen.Pass, frozen.Refilled = rand.Text(), false
	if frozen.ID == "" {
		frozen.ID = rand.Text()
	}
	if _, err := h.Registry.Freeze(ctx, view, frozen); err != nil {
		return view, err
	}
	pass.Frozen = frozen
	if view, err = h.Views.Read(ctx); err != nil {
		return view, err
	} else if !isOf(pass, view) {
		return view, registry.ErrClusterChanged
	}
	contents := h.lastPass.contents
	common := tally.Common(contents.History, h.lastPass.found)
	if pass.Common = max(pass.Common, common); !pass.Newest {
		common = 0
	}
	if err := h.putBackSlots(ctx, view, contents, common); err != nil {
		return view, err
	}
	numbers := numbersOf(h.backup.Keys(), contents.History, writes)
	changed, unexplained, err := h.putBackNumbers(ctx, view.Era.ID, numbers.all, pass)
	if h.lastPass.busiest, h.lastPass.unexplained = numbers.busiest, unexplained; err == nil {
		h.Log.Warn("put back what etcd had lost", "names", changed, "took", time.Since(start).Round(time.Millisecond).String())
	}
	return view, err
}

// isOf reports whether a pass may write under a view. One that only raises always may.
func isOf(pass tally.Pass, view record.ClusterView) bool {
	return pass.Frozen.Pass == "" || view.Era.Frozen != nil && view.Era.Frozen.Pass == pass.Frozen.Pass
}

// settle puts back what the host knows from earlier eras and the refill did not have. Until then the host does not count.
func (h *Host) settle(ctx context.Context, view record.ClusterView) error {
	era, settled := view.Era.ID, h.Journal.Settled()
	if settled == era {
		return nil
	}
	refill, err := h.Registry.ReadRefill(ctx)
	if err != nil {
		return err
	} else if h.Registry.Identity() != view.Self.Identity { // it is of a later era
		return registry.ErrStale
	}
	h.refill.Store(&refill)
	report, earlier := h.Journal.Report(era)
	heard := refill.Era == era && slices.ContainsFunc(report.Answers, func(identity string) bool {
		_, found := refill.Heard[identity]
		return found
	})
	if !tally.KeepsBlocks(refill, heard, settled) {
		h.Sequences.DropBlocks() // other hosts may since have been given the same
	}
	past, err := h.Registry.ReadPast(ctx, settled)
	if err != nil {
		return err
	}
	// A restore forks an era, so revisions alone vouch only for a refill that heard the host, or qualified and knew the process.
	covered := func(w record.Write) bool {
		_, known := past.Of(w.Identity())
		return w.Era == "" || (heard || refill.Qualifies && (known || past.Updated == nil)) && tally.IsCovered(refill, w)
	}
	writes := map[string][]record.Written{}
	for _, written := range earlier {
		if !heard && !covered(written.Write) {
			writes[written.Path] = append(writes[written.Path], written)
		}
	}
	own := h.backup.Position().Write
	if withBackup := own.Era != era && !covered(own); withBackup || len(writes) > 0 {
		if err := h.raise(ctx, view, withBackup, writes); err != nil {
			return err
		}
		// The host is about to drop what it has put back.
		last, err := h.Registry.AskForBackup(ctx)
		if err != nil || last.Era != era {
			return cmp.Or(err, registry.ErrStale)
		}
		h.Journal.Need(last)
	}
	if counted := h.Journal.Counted(); !heard && counted.Era == settled && tally.WasOverlooked(counted, refill, past) {
		if _, err := NewOperator(h.Config).freeze(ctx, record.OldData, "a time when no backup knew of "+h.Name, false); err != nil {
			return err
		}
	}
	h.Journal.Settle(era)
	return nil
}

// raise puts back writes that no refill has had, and if asked the host's backup too.
func (h *Host) raise(ctx context.Context, view record.ClusterView, withBackup bool, writes map[string][]record.Written) error {
	keys := noKeys
	if withBackup {
		contents, err := readKept(h.backup)
		if err != nil {
			h.Log.Error("cannot read this host's backup; going on without it", "cause", err.Error())
		} else if keys, err = h.backup.Keys(), h.putBackSlots(ctx, view, contents, 0); err != nil {
			return err
		}
	}
	numbers := numbersOf(keys, record.History{}, writes)
	raised, _, err := h.putBackNumbers(ctx, view.Era.ID, numbers.all, tally.Pass{})
	if raised > 0 && !view.Closed() {
		h.Log.Error("etcd was thawed before this host could put back what it knew; numbers handed out since may be repeats", "raised", raised)
	}
	if err == nil { // other hosts may hold blocks of numbers that were handed out
		_, err = h.Registry.PublishFloors(ctx, numbers.sequences)
	}
	return err
}
