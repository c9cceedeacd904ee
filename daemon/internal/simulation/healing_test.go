package simulation

import (
	"context"
	"slices"
	"strings"
	"time"

	"snowflaked/daemon/internal/tally"
	"snowflaked/registry"
	"snowflaked/registry/record"
)

// backupHost stands in for package recovery, which needs goroutines and real timers. It is a host with
// no slot and a right clock. It follows package tally's rules, through the real registry.
type backupHost struct {
	world        *world
	registry     *registry.Registry // new in each era
	era          string
	stalledUntil time.Duration

	kept      *snapshot // what it has last confirmed
	keptAt    time.Time
	confirmed int64 // the revision of that confirmation
	// qualifies is set if it was following etcd up to the last loss, or up to one whose wait for slots had not ended.
	qualifies, refilled bool
}

func (b *backupHost) noteLoss(before record.ClusterView) {
	noSlotTakenSince := before.FrozenByLoss() && before.Settling
	b.qualifies = tally.Confirmed(before).Revision != 0 || b.qualifies && noSlotTakenSince
}

// tend does what the fleet and its operator do beside the keepers, again and again.
func (w *world) tend() {
	delay := w.between(time.Second, 4*time.Second)
	if cluster := w.checkFreeze(); cluster.Era.ID != "" && !w.lossUnrecorded {
		switch {
		case w.standalone && cluster.Closed() && w.hosts[0].flushed().Memo().Loss != "":
			// Only its daemon can thaw a standalone host, and that has yet to read the freeze.
		case cluster.Refilling() && !cluster.Settling && w.oneIn(2):
			w.thaw(cluster, false) // the operator has waited for the hosts that are cut off, as the manual says
		case w.keepsBackup && w.now >= w.backup.stalledUntil:
			w.backup.step(cluster.Era.ID)
		}
	}
	if w.keepsBackup {
		delay = pick(w, 20*time.Millisecond, 200*time.Millisecond, time.Second)
	}
	w.after(delay, w.tend)
}

func (w *world) thaw(cluster record.ClusterView, healed bool) {
	operator := w.registryOn(w.etcd)
	cluster.Self = record.Presence{Identity: operator.Identity()}
	check(operator.Thaw(context.Background(), cluster, record.Refill{}, healed))
	w.frozen = false
	w.logf("world", "the freeze ends; by itself: %t", healed)
	w.seeIf(thawedByOperator, !healed)
	w.seeIf(slotsOpenedByRefill, healed && cluster.Settling)
}

func (b *backupHost) step(era string) {
	w, ctx := b.world, context.Background()
	if b.era != era {
		b.era, b.registry, b.refilled = era, w.registryOn(w.etcd), false
		b.registry.EnterEra(era)
	} else if b.confirmed == w.etcd.Revision() {
		return
	}
	view := must(b.registry.ReadCluster(ctx))
	own, keeps := view.OwnBackup()
	switch {
	case view.Self.Listing.Created == 0:
		check(b.registry.Enlist(ctx, view, registry.Enlistment{Lease: must(w.etcd.Grant(ctx, 24*time.Hour))}))
	case view.Refilling() && b.kept != nil && !b.refilled:
		b.refill(view)
	case !tally.MayFollow(view):
	case !keeps:
		check(b.registry.StartBackup(ctx, view, record.BackupKey{Era: era}, ""))
	case tally.EndsByItself(view.Era.Frozen) && own.Confirmed.Revision != 0:
		w.thaw(view, true)
	default:
		if w.oneIn(4) {
			b.strikeOff(view)
		}
		own.Confirmed = must(b.registry.Touch(ctx, view))
		b.kept, b.keptAt = w.saveEtcd(), origin.Add(w.now)
		check(b.registry.ConfirmBackup(ctx, view, own))
		if view.Era.Frozen == nil {
			b.confirmed = w.etcd.Revision()
		}
		w.logf("world", "the backup is confirmed")
	}
}

func (b *backupHost) strikeOff(view record.ClusterView) {
	w, ctx := b.world, context.Background()
	gone := tally.Gone(must(b.registry.ReadRoster(ctx)), must(b.registry.ListSlots(ctx)).Slots, origin.Add(w.now).UnixMilli())
	check(b.registry.StrikeOff(ctx, view, gone))
	w.seeIf(hostStruckOff, len(gone) > 0)
}

// refill waits for no host, since none of them counts.
func (b *backupHost) refill(view record.ClusterView) {
	w, ctx, frozen, contents := b.world, context.Background(), *view.Era.Frozen, b.contents()
	common := tally.Common(contents.History, tally.Found{Frozen: frozen, Receipts: must(b.registry.ReadReceipts(ctx, view.Era.ID))})
	pass := tally.SlotPass{Backup: contents, Cluster: view, Common: common, Clock: origin.Add(w.now)}
	for n := range w.pool.Size() {
		now, kept := w.view(w.pool.At(n)), record.Snapshot{Slots: contents.Slots}.View(w.pool.At(n))
		if wanted := pass.PutBack(now, kept); wanted != now {
			must(b.registry.PutBackSlot(ctx, view, now, wanted))
		}
	}
	frozen.Complete, b.refilled = b.qualifies, true
	must(b.registry.Freeze(ctx, view, frozen))
	w.logf("world", "the slots are refilled; complete: %t", frozen.Complete)
}

func (b *backupHost) contents() record.Contents {
	var entries []record.Entry
	check(b.world.registryOn(b.kept.open()).Copy(context.Background(), b.kept.revision, func(page []record.Entry) error {
		entries = append(entries, page...)
		return nil
	}))
	contents := registry.ContentsOf(b.kept.revision, func(folder string) []record.Entry {
		return slices.DeleteFunc(slices.Clone(entries), func(e record.Entry) bool { return !strings.HasPrefix(e.Path, folder) })
	})
	contents.At = b.keptAt
	return contents
}
