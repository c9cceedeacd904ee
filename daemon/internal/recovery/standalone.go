package recovery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/exportfile"
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry"
	"snowflaked/registry/record"
)

// ImportStandalone raises the cluster to the etcd that a host had to itself. It is safe to repeat.
// lastIssued is where its marks really end, as the host issues nothing more under them.
// seen is what that etcd had acknowledged to the host.
func (o *Operator) ImportStandalone(ctx context.Context, old *registry.Registry, seen record.Seen, lastIssued time.Time) (done api.Imported, err error) {
	store, found, err := old.Relocated(ctx)
	if !found {
		return done, err
	}
	before, err := o.readCluster(ctx)
	if err != nil {
		return done, err
	}
	fleet, err := store.ListSlots(ctx)
	if err == nil {
		err = o.importUsedTime(ctx, exportSlots(fleet, o.Now()), lastIssued)
	}
	if err != nil {
		return done, err
	}
	fleet.Cluster.Remembered = seen
	frozen, at := fleet.Cluster.Era.Frozen, firstCursor(fleet)
	doubted := frozen != nil && tally.NeedsSkip(*frozen) || tally.FindLoss(fleet.Cluster, 0) != tally.NoEvidence
	var records []exportfile.Record
	for at.Space <= record.Sequences {
		if records, at, err = exportNumbers(ctx, store, at); err != nil {
			return done, err
		}
		// Numbers that could not be trusted there cannot be trusted here.
		if doubted && len(records) > 0 {
			if _, err := o.freeze(ctx, record.OldData, "an old copy of a standalone host", false); err != nil {
				return done, err
			}
			doubted = false
		}
		if err := o.importNumbers(ctx, linesOf(records), &done); err != nil {
			return done, err
		} else if len(done.Problems) > 0 {
			return done, errors.New(done.Problems[0].Message)
		}
	}
	// No journal has its holds, and no backup need list a host that has handed nothing out.
	return done, o.askBackups(ctx, func(view record.ClusterView, revision int64) bool {
		confirmed := tally.Confirmed(view).Revision >= revision || len(view.Backups) == 0
		return view.Era.ID == before.Era.ID && !view.Refilling() && confirmed && tally.IsBackedUp(view, revision)
	})
}

// importUsedTime imports the marks and holds, which follow the header in records. A slot that is in use here keeps
// its mark. If it was held, that is an error: its generator is still running, and can repeat this cluster's IDs.
func (o *Operator) importUsedTime(ctx context.Context, records []exportfile.Record, lastIssued time.Time) error {
	slots := records[1:]
	for i := range slots {
		if slots[i].InUse && slots[i].Until.After(lastIssued) {
			slots[i].Until = lastIssued
		}
		slots[i].InUse = false
	}
	var done api.Imported
	err := o.importSlots(ctx, records[0], linesOf(slots), &done)
	for _, problem := range done.Problems {
		if record := slots[problem.Line-1]; record.Type == exportfile.Hold {
			return fmt.Errorf("slot %s was held for %q, but a daemon of this cluster uses it, so their IDs can collide; move that daemon with --worker", record.Slot, record.Note)
		}
	}
	return err
}

func linesOf(records []exportfile.Record) []line {
	lines := make([]line, len(records))
	for i, record := range records {
		lines[i] = line{record, i + 1}
	}
	return lines
}
