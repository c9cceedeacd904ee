package countersim

import (
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"snowflaked/daemon/internal/counter"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

func (w *world) dump() (keys []*mvccpb.KeyValue) {
	w.locked(func() { keys = w.keys("") })
	return keys
}

// load needs the lock.
func (w *world) load(keys []*mvccpb.KeyValue) {
	for _, key := range keys {
		w.byHand(kv.Put(string(key.Key), string(key.Value), 0))
	}
}

func (w *world) loadIntoEmptyEtcd(keys []*mvccpb.KeyValue) {
	w.locked(func() {
		w.takeBack(wipe, snapshot{}, 0)
		w.load(keys)
	})
}

func TestRestoredDataThatShowsANewcomerKeepsAnOlderBackupFromQualifying(t *testing.T) {
	for name, copied := range map[string]bool{"snapshot": false, "dump": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, 1, 1, func(w *world) {
				keeper := w.hosts[0].running
				newcomer := w.countUnseen(keeper)
				saved, keys := w.save(), w.dump()
				newcomer.mustAdd("orders")
				if newcomer.crash(); copied {
					w.loadIntoEmptyEtcd(keys)
				} else {
					w.lose(restore, saved, 0)
				}
				keeper.cutOff(0)
				w.expectOperator(keeper)
			})
		})
	}
}

func TestFleetReplacesAnOlderCopyOfItsKeys(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		a.change(counter.Op{Kind: counter.Set, Key: named("stock"), Value: 100})
		keys := w.dump()
		b.change(counter.Op{Kind: counter.Set, Key: named("stock"), Value: 5})
		time.Sleep(backedUp)
		w.loadIntoEmptyEtcd(keys)
		w.expectHealed()
		a.expectAdd("stock", 6)
	})
}

func TestDumpOverLiveKeysIsLeftToAnOperator(t *testing.T) {
	pair(t, func(w *world, a, _ *process) {
		a.mustAdd("orders")
		time.Sleep(backedUp)
		keys := w.dump()
		a.mustAdd("orders")
		time.Sleep(backedUp)
		w.locked(func() {
			w.losses = append(w.losses, &loss{at: w.now(), hiddenAt: never, frozenAt: never})
			w.load(keys)
		})
		w.expectOperator(a)
	})
}

// The newcomer's history is thawed first. Its revisions are the higher ones, and still it lacks the old backup.
func TestLateBackupOfAForkedHistoryIsPutBack(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		old := w.hosts[0]
		saved := w.save()
		retired := w.joined(w.addHostWithNoBackup)
		retired.mustAdd("orders")
		retired.stop()
		time.Sleep(backedUp)
		old.stop()
		w.loseUnseen(saved)
		newcomer := w.addHost()
		time.Sleep(leaseTTL + backedUp)
		newcomer.stop()
		w.wipe()
		newcomer = newcomer.launch()
		time.Sleep(leaseTTL)
		w.check(newcomer.thaw(0))
		old.launch()
		time.Sleep(leaseTTL)
		newcomer.mustAdd("orders")
	})
}

// lowerSince makes a snapshot whose value is higher than the last, which a host that has retired gave.
func (w *world) lowerSince() snapshot {
	retired := w.joined(w.addHostWithNoBackup)
	retired.change(counter.Op{Kind: counter.Set, Key: named("stock"), Value: 1_000_000})
	saved := w.save()
	retired.change(counter.Op{Kind: counter.Set, Key: named("stock"), Value: 5})
	retired.stop()
	time.Sleep(backedUp)
	return saved
}

func TestFleetReplacesASnapshotFromBeforeAnEarlierLoss(t *testing.T) {
	pair(t, func(w *world, a, _ *process) {
		saved := w.lowerSince()
		for _, kind := range []lossKind{wipe, wipe, restore} {
			w.lose(kind, saved, 0)
			w.expectHealed()
		}
		a.expectAdd("stock", 6)
	})
}

func TestFleetReplacesASnapshotFromBeforeASkip(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		a.mustAdd("orders")
		saved := w.lowerSince()
		b.crash()
		w.wipe()
		w.expectOperator(a)
		time.Sleep(backedUp)
		w.lose(restore, saved, 0)
		w.expectHealed()
		a.expectAdd("stock", 1006)
	})
}

// A daemon of the last release leaves no lasting receipt.
func TestValueThatNoReceiptAccountsForIsLeftToAnOperator(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper := w.hosts[0].running
		keeper.mustAdd("orders")
		time.Sleep(backedUp)
		keeper.cutOff(time.Hour)
		w.othersWrite(10)
		w.locked(func() { w.byHand(kv.Put(prefix+"counters/orders", `{"value":2}`, 0)) })
		w.countElsewhere(3)
		w.lose(restore, w.save(), 0)
		keeper.cutOff(0)
		w.expectOperator(keeper)
	})
}

func TestSnapshotOfALaterEraKeepsABackupFromQualifying(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, saved := w.hosts[0].running, w.save()
		keeper.cutOff(time.Hour)
		w.lose(restore, saved, 0)
		successor := w.joined(w.addHostWithNoBackup)
		w.check(successor.thaw(0))
		time.Sleep(backedUp)
		later := w.save()
		successor.mustAdd("orders")
		successor.crash()
		w.lose(restore, later, 0)
		keeper.cutOff(0)
		time.Sleep(3 * leaseTTL)
		_, _ = keeper.add("orders", 1)
	})
}

// forkWith has a newcomer count on a restored etcd while the only host that could notice is cut off.
// Its DECR is later than the backup's value and has a lower revision, so no order of the two is right for every name.
func (w *world) forkWith(keeper *process, between func()) (newcomer *process, latest snapshot) {
	keeper.mustAdd("orders")
	saved := w.save()
	between()
	w.othersWrite(9000)
	keeper.mustAdd("any")
	time.Sleep(backedUp)
	latest = w.save()
	keeper.mustAdd("orders")
	keeper.cutOff(time.Hour)
	w.loseUnseen(saved)
	time.Sleep(leaseTTL + backedUp)
	newcomer = w.joined(w.addHostWithNoBackup)
	newcomer.change(counter.Op{Kind: counter.Add, Key: named("any"), Value: -1})
	return newcomer, latest
}

func TestCountingOnAForkIsLeftToAnOperator(t *testing.T) {
	for name, c := range map[string]struct{ earlierEra, restoredAgain, gone bool }{
		"the newcomer reports":                   {},
		"only a host that saw no backup reports": {gone: true, restoredAgain: true},
		"it is gone":                             {gone: true},
		"the right snapshot follows":             {restoredAgain: true},
		"likewise, in an earlier era":            {earlierEra: true, restoredAgain: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, 1, 1, func(w *world) {
				keeper := w.hosts[0].running
				newcomer, latest := w.forkWith(keeper, func() {
					if c.earlierEra {
						w.wipe()
						w.expectHealed()
					}
				})
				if c.gone {
					newcomer.crash()
					newcomer = w.joined(w.addHostWithNoBackup)
				}
				if c.restoredAgain {
					newcomer.cutOff(time.Second) // until the loss is on record
					w.lose(restore, latest, 0)
				}
				keeper.cutOff(0)
				w.expectOperator(keeper)
			})
		})
	}
}

func TestWriteBetweenTheFindingOfALossAndItsRecordIsExamined(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper := w.hosts[0].running
		newcomer, _ := w.forkWith(keeper, func() {})
		found := false
		w.locked(func() {
			keeper.script = func(request *pb.TxnRequest) (f fate) {
				if puts(request, record.EraKey) && !found {
					found, f.requestDelay = true, time.Second
				}
				return f
			}
		})
		keeper.cutOff(0)
		w.until(leaseTTL, func() bool { return found })
		newcomer.mustAdd("busy")
		newcomer.crash()
		w.expectOperator(keeper)
	})
}

func TestDumpThatANewHostFindsIsStillACopy(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, idle := w.hosts[0].running, w.joined(w.addHostWithNoBackup)
		keeper.mustAdd("orders")
		time.Sleep(backedUp)
		keeper.cutOff(time.Hour)
		time.Sleep(leaseTTL + backedUp)
		idle.mustAdd("orders")
		idle.crash()
		w.loadIntoEmptyEtcd(w.dump())
		w.joined(w.addHostWithNoBackup)
		keeper.cutOff(0)
		w.expectOperator(keeper)
	})
}

func TestSnapshotOfARefillShowsWhoMayHaveGoneOn(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, idle := w.hosts[0].running, w.joined(w.addHostWithNoBackup)
		keeper.mustAdd("orders")
		time.Sleep(backedUp)
		keeper.cutOff(time.Hour)
		w.wipe()
		time.Sleep(leaseTTL)
		saved := w.save()
		w.check(idle.thaw(0))
		time.Sleep(time.Second)
		w.countElsewhere(2)
		idle.crash()
		w.lose(restore, saved, 0)
		keeper.cutOff(0)
		w.expectOperator(keeper)
	})
}

func TestListedHostsFirstUpdateShowsInASnapshot(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, idle := w.hosts[0].running, w.joined(w.addHostWithNoBackup)
		keeper.mustAdd("orders")
		time.Sleep(backedUp)
		keeper.cutOff(time.Hour)
		time.Sleep(leaseTTL + backedUp)
		idle.mustAdd("orders")
		idle.crash()
		w.lose(restore, w.save(), 0)
		keeper.cutOff(0)
		w.expectOperator(keeper)
	})
}

func TestExportBeforeASnapshotKeepsNoFleetFromHealing(t *testing.T) {
	pair(t, func(w *world, _, _ *process) {
		time.Sleep(backedUp)
		w.locked(func() { w.check(registry.On(w.etcd, etcdconn.Backend{}, prefix).KeepHistory(t.Context(), time.Minute)) })
		w.lose(restore, w.save(), 0)
		w.expectHealed()
	})
}

// A new host counts on it unawares, and is gone when the loss is found.
func TestEarlierSnapshotThatANewcomerHasWrittenIsNotReplaced(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, saved := w.hosts[0].running, w.save()
		w.wipe()
		w.expectHealed()
		keeper.cutOff(time.Hour)
		w.loseUnseen(saved)
		time.Sleep(leaseTTL + backedUp)
		newcomer := w.joined(w.addHostWithNoBackup)
		newcomer.mustAdd("orders")
		newcomer.stop()
		keeper.cutOff(0)
		w.expectOperator(keeper)
	})
}

// The keeper has lost no write of its own, so its backup goes on past the write that the other host has lost.
func TestBackupThatHasFollowedALossUnawaresDoesNotQualify(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, b := w.hosts[0].running, w.joined(w.addHostWithNoBackup)
		b.mustAdd("orders")
		time.Sleep(backedUp)
		keeper.cutOff(time.Second)
		saved := w.save()
		b.change(counter.Op{Kind: counter.Set, Key: named("orders"), Value: -5})
		b.cutOff(backedUp)
		w.loseUnseen(saved)
		time.Sleep(2 * time.Second)
		_, err := keeper.store.AskForBackup(keeper.ctx)
		w.check(err)
		w.expectOperator(keeper)
	})
}
