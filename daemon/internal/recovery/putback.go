package recovery

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"snowflaked/api"
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry"
	"snowflaked/registry/counters"
	"snowflaked/registry/record"
)

// putBacksInFlight leaves lanes for the host's clients and its keeper.
const putBacksInFlight = 4

// putBackSlots puts back a backup's marks, holds, history of slots and floors.
func (h *Host) putBackSlots(ctx context.Context, view record.ClusterView, from *kept, finished tally.Finished, common int64) error {
	pass := tally.SlotPass{Backup: from.Contents, Finished: finished, Cluster: view, Common: common, Clock: h.Now().UTC().Truncate(time.Millisecond)}
	// A slot that changes meanwhile has a holder that is putting its own mark back, or is losing a lease from the snapshot.
	for again := true; again; {
		now, err := h.Registry.ListSlots(ctx)
		if err != nil {
			return err
		} else if now.Cluster.EraVersion != view.EraVersion {
			return registry.ErrClusterChanged
		}
		inBackup, onlyInEtcd := record.Snapshot{Slots: from.Slots}, slices.Clone(now.Slots)
		onlyInEtcd = slices.DeleteFunc(onlyInEtcd, func(slot record.SlotView) bool {
			kept := inBackup.View(slot.Slot)
			return kept.MarkVersion.Exists() || kept.HolderVersion.Exists()
		})
		again = false
		for _, slot := range slices.Concat(from.Slots, onlyInEtcd) {
			seen := now.View(slot.Slot)
			if wanted := pass.PutBack(seen, inBackup.View(slot.Slot)); wanted != seen {
				applied, err := h.Registry.PutBackSlot(ctx, view, seen, wanted)
				if again = again || !applied; err != nil {
					return err
				}
			}
		}
	}
	if err := h.Registry.PutBackKeys(ctx, view, from.history, common); err != nil {
		return err
	}
	_, err := h.Registry.PublishFloors(ctx, registry.FloorsOf(from.floors))
	return err
}

// keepSlots comes before a write that ends the wait for slots. inUse is from the refill's record.
func (c Config) keepSlots(ctx context.Context, view record.ClusterView, inUse []api.Slot) error {
	if len(inUse) == 0 {
		return nil
	}
	now, err := c.Registry.ListSlots(ctx)
	if err != nil {
		return err
	}
	var slots []record.SlotView
	for _, slot := range inUse {
		if seen := now.View(slot); tally.MustBeKept(seen, now.Cluster) {
			slots = append(slots, seen)
		}
	}
	return c.Registry.KeepSlots(ctx, view, slots, time.UnixMilli(c.Now().UnixMilli()+tally.MarkMarginMs(view.Stamp.ReserveMs)).UTC())
}

// putBack is one transaction's share of the numbers.
type putBack struct {
	era     string
	pass    tally.Pass
	known   []record.Change
	guesses []record.Counter
	// overtaken is set if a later pass, a thaw or a loss has come between.
	overtaken bool
}

// Begin implements counters.Decider.
func (p *putBack) Begin(view record.ClusterView) {
	p.overtaken = view.Era.ID != p.era || !isOf(p.pass, view)
}

// Decide implements counters.Decider.
func (p *putBack) Decide(all []record.Counter) {
	for i := 0; i < len(all) && !p.overtaken; i++ {
		tally.PutBack(&all[i], p.known[i], p.pass)
	}
}

// Sending implements counters.Decider.
func (*putBack) Sending(_, _ []record.Counter) {}

// putBackNumbers goes through the known names and etcd's together, and returns how many it changed, and whether tally.PutBack found any unexplained.
// A name that only etcd has may have been deleted in the time that was lost.
func (h *Host) putBackNumbers(ctx context.Context, era string, known iter.Seq2[record.Change, error], pass tally.Pass) (_ int64, unexplained bool, _ error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(putBacksInFlight)
	var changed atomic.Int64
	batch := &putBack{era: era, pass: pass}
	send := func() {
		full := batch
		group.Go(func() error { return h.sendPutBack(ctx, full, &changed) })
		batch = &putBack{era: era, pass: pass}
	}
	add := func(now record.Counter, known record.Change) {
		after := now
		if unexplained = tally.PutBack(&after, known, pass) || unexplained; after.Writes == 0 {
			return
		}
		if batch.known, batch.guesses = append(batch.known, known), append(batch.guesses, now); len(batch.known) == counters.MaxUpdateKeys {
			send()
		}
	}
	// Without a pass nothing is deleted, so etcd's own names do not matter.
	inEtcd := lister{ctx: ctx, registry: h.Registry, at: registry.Cursor{Done: pass.Frozen.Pass == ""}, lastSpace: pass.Frozen.Pass == ""}
	err := func() error {
		for change, err := range known {
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			key, _ := record.ParsePath(change.Path)
			now := record.Counter{CounterKey: key}
			for counter := range inEtcd.upTo(change.Path) {
				if counter.CounterKey == key {
					now = counter
				} else {
					add(counter, record.Change{Deleted: true})
				}
			}
			add(now, change)
		}
		for counter := range inEtcd.upTo("\xff") {
			add(counter, record.Change{Deleted: true})
		}
		return inEtcd.err
	}()
	if len(batch.known) > 0 {
		send()
	}
	if failure := group.Wait(); failure != nil {
		err = failure
	}
	return changed.Load(), unexplained, err
}

func (h *Host) sendPutBack(ctx context.Context, batch *putBack, changed *atomic.Int64) error {
	if full, overHardLimit := h.Quota.Check(ctx); overHardLimit {
		return full
	}
	updated, err := h.Store.Update(ctx, counters.Known{Era: batch.era, Counters: batch.guesses}, batch)
	if err == nil && batch.overtaken {
		err = registry.ErrClusterChanged
	}
	written, nameBytes := updated.Size()
	h.Quota.Spend(written, nameBytes)
	changed.Add(int64(written))
	return err
}

// lister reads etcd's counters and then its sequences, in the order of their paths.
type lister struct {
	ctx       context.Context
	registry  *registry.Registry
	space     record.Space
	lastSpace bool
	at        registry.Cursor
	page      []record.Counter
	err       error
}

// upTo yields those that have not been yielded yet, up to and with a path.
func (l *lister) upTo(path string) iter.Seq[record.Counter] {
	return func(yield func(record.Counter) bool) {
		for l.err == nil {
			switch {
			case len(l.page) > 0:
				next := l.page[0]
				if next.Path() > path {
					return
				}
				if l.page = l.page[1:]; !yield(next) {
					return
				}
			case !l.at.Done:
				l.page, l.at, l.err = counters.List(l.ctx, l.registry, record.CounterKey{Space: l.space}, l.at, 0)
			case l.lastSpace:
				return
			default:
				l.space, l.lastSpace, l.at = record.Sequences, true, registry.Cursor{}
			}
		}
	}
}
