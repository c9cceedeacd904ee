package recovery

import (
	"cmp"
	"context"

	"snowflaked/daemon/internal/tally"
	"snowflaked/registry"
	"snowflaked/registry/record"
)

// settle puts back what the host knows from earlier eras and the refill did not have. Until then the host does not count.
func (h *Host) settle(ctx context.Context, view record.ClusterView) error {
	era, settled := view.Era.ID, h.Journal.Settled()
	if settled.Era == era {
		return nil
	}
	own := h.backup.Position().Write
	refills, err := h.Registry.ReadRefills(ctx, cmp.Or(settled.Era, own.Era)) // a backup may outlast the journal
	if err != nil {
		return err
	} else if h.Registry.Identity() != view.Self.Identity { // they are of a later era
		return registry.ErrStale
	}
	h.refill.Store(&refills.Last)
	report, earlier := h.Journal.Report(era)
	host := tally.Settling{Refills: refills, Era: era, Settled: settled, Answers: report.Answers}
	if !host.KeepsBlocks() {
		h.Sequences.DropBlocks()
	}
	writes := map[string][]record.Written{}
	for _, written := range earlier {
		if host.OwesWrite(written.Write) {
			writes[written.Path] = append(writes[written.Path], written)
		}
	}
	from := tally.AnyOf(era)
	if withBackup := host.OwesBackup(own); withBackup || len(writes) > 0 {
		if err := h.raise(ctx, view, withBackup, writes); err != nil {
			return err
		}
		// The host is about to drop what it has put back.
		if from, err = h.Registry.AskForBackup(ctx); err != nil || from.Era != era {
			return cmp.Or(err, registry.ErrStale)
		}
		h.Journal.Need(from)
	}
	if host.WasOverlooked(h.Journal.Counted()) {
		if _, err := NewOperator(h.Config).freeze(ctx, record.OldData, "a time when no backup knew of "+h.Name, false); err != nil {
			return err
		}
	}
	h.Journal.Settle(from)
	return nil
}

// raise puts back writes that no refill has had, and if asked the host's backup too.
func (h *Host) raise(ctx context.Context, view record.ClusterView, withBackup bool, writes map[string][]record.Written) error {
	keys := noKeys
	if withBackup {
		contents, err := readKept(h.backup)
		if err != nil {
			h.Log.Error("cannot read this host's backup; going on without it", "cause", err.Error())
		} else if keys, err = h.backup.Keys(), h.putBackSlots(ctx, view, contents, nil, 0); err != nil {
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
