package recovery

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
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
	h.Sequences.EndOutdatedRegistration()
	report, writes := h.Journal.Report(view.Era.ID)
	if report.FirstLost, err = h.Registry.FirstLost(ctx, h.Journal.Writes(view.Era.Frozen.FoundIn)); err != nil {
		return err
	}
	position := h.backup.Position()
	report.Host, report.Backup, report.Earlier, report.Merged = h.Name, position.Write, position.Earlier, h.merged
	h.Describe(&report)
	return h.Registry.Report(ctx, view, report, writes)
}

func (h *Host) refillIfDue(ctx context.Context, view record.ClusterView, gathered registry.Gathering) error {
	if err := h.readSources(ctx, view); err != nil {
		return err
	}
	last, frozen := &h.lastPass, *view.Era.Frozen
	if stamp := view.Stamp; stamp.ReserveMs < last.contents.Stamp.ReserveMs { // a backup can be ahead of its host's last view
		stamp.ReserveMs = last.contents.Stamp.ReserveMs
		defer h.Registry.Doubt()
		return cmp.Or(h.Registry.Restamp(ctx, view, stamp), registry.ErrStale)
	}
	verdict := tally.Judge(last.contents.Contents, last.found, gathered.Reports, gathered.Roster)
	if waited := time.Since(h.since); waited < leastGathering || !verdict.AllHeard && waited < h.LeaseTTL/2 {
		return nil
	}
	refill := record.Refill{
		Era: view.Era.ID, Backup: last.backup, Earlier: h.backup.Position().Earlier, Heard: map[string]string{},
		Lacked: tally.Lacked(last.contents.History, gathered.Reports), Doubts: verdict.Doubts, Gaps: verdict.Gaps,
	}
	for _, report := range gathered.Reports {
		if report.Merged || !slices.Contains(refill.Lacked, report.Identity) {
			refill.Heard[report.Identity] = report.Host
		}
	}
	rights := tally.Pass{Newest: len(refill.Lacked) == 0, Common: verdict.OlderUpTo}
	passStands := frozen.Pass != "" && frozen.Pass == last.pass && rights == last.rights
	if passStands && frozen.Refilled && !verdict.Complete() && wentByTheSame(gathered.Refill, refill) {
		return nil
	}

	writes, count, forked, err := h.readUnconfirmed(ctx, gathered.Reports, last.contents.History)
	if err != nil {
		return err
	} else if forked && !last.found.Unaccounted {
		last.found.Unaccounted = true
		return nil // to be judged again
	}
	if !passStands || count != last.writes {
		if view, err = h.runPass(ctx, view, writes, tally.FinishedBy(gathered.Reports), rights); err != nil {
			return err
		}
		last.pass, last.writes, last.rights = view.Era.Frozen.Pass, count, rights
	}
	if verdict.Complete() && last.unexplained {
		last.found.Unaccounted = true
		return nil // to be judged again
	}
	return h.endPass(ctx, view, gathered, refill, verdict.Complete())
}

// readSources reads this host's backup and what etcd held at the loss, unless it has already.
func (h *Host) readSources(ctx context.Context, view record.ClusterView) (err error) {
	last, position := &h.lastPass, h.backup.Position().Write
	if last.contents != nil && last.backup == position && last.era == view.Era.ID {
		return nil
	}
	*last = passed{era: view.Era.ID, backup: position, found: tally.Found{Frozen: *view.Era.Frozen}}
	if last.found.Receipts, err = h.Registry.ReadReceipts(ctx, view.Era.ID); err != nil {
		return err
	}
	if last.contents, err = readKept(h.backup); err == nil && !tally.Has(last.contents.History, position) { // an older file has taken its place
		last.contents, err = nil, frame.ErrDamaged
	}
	return err
}

func wentByTheSame(a, b record.Refill) bool {
	return maps.Equal(a.Heard, b.Heard) && slices.Equal(a.Lacked, b.Lacked) && slices.Equal(a.Missing, b.Missing) && reflect.DeepEqual(a.Doubts, b.Doubts)
}

// endPass stores the outcome. If that is complete, it first does what must come before the thaw.
func (h *Host) endPass(ctx context.Context, view record.ClusterView, gathered registry.Gathering, refill record.Refill, complete bool) error {
	contents := h.lastPass.contents.Contents
	slots, err := h.Registry.ListSlots(ctx)
	if err != nil {
		return err
	}
	refill.InUse, refill.Busiest = tally.MayStillBeInUse(contents, tally.FinishedBy(gathered.Reports), slots), h.lastPass.busiest
	if complete {
		if err := errors.Join(h.removeOldBlockHolders(ctx, view), h.keepSlots(ctx, view, refill.InUse)); err != nil {
			return err
		}
	}
	frozen := tally.KeepFreeze(*view.Era.Frozen, contents.Era.Frozen)
	frozen.Refilled, frozen.Complete = true, complete
	if err := h.Registry.EndPass(ctx, view, gathered.Cluster.Revision, frozen, refill, tally.PastOf(contents, complete)); err != nil {
		return err
	}
	h.Journal.Hear(view.Era.ID, refill, nil, record.History{})
	if h.refill.Store(&refill); complete {
		h.lastPass = passed{}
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
			if (written.IsAttempt() || !tally.Has(backup, written.Write)) && !slices.Contains(writes[written.Path], written) {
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
func (h *Host) runPass(ctx context.Context, view record.ClusterView, writes map[string][]record.Written, finished tally.Finished, pass tally.Pass) (_ record.ClusterView, err error) {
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
	if err := h.putBackSlots(ctx, view, contents, finished, common); err != nil {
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
