package countersim

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"snowflaked/daemon/exportfile"
	"snowflaked/daemon/internal/counter"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/kv"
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

func TestDumpThatANewHostFindsIsStillACopy(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, idle := w.hosts[0].running, w.joined(w.addHostWithNoBackup)
		keeper.countAndDropOut()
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
		keeper.countAndDropOut()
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

// lossInInput is a pipe that pauses while etcd is lost and refilled.
type lossInInput struct{ *world }

func (l lossInInput) Read([]byte) (int, error) {
	l.wipe()
	l.expectHealed()
	return 0, io.EOF
}

func TestImportThatSpansALossFails(t *testing.T) {
	pair(t, func(w *world, a, _ *process) {
		lines := strings.Repeat(`{"type":"counter","name":"orders","value":"7"}`+"\n", 3000)
		_, err := exportfile.Import(a.ctx, a.core.Operator, io.MultiReader(strings.NewReader(lines), lossInInput{w}), func(int) {})
		if !errors.Is(err, exportfile.ErrLoss) {
			t.Errorf("it ends with %v", err)
		}
	})
}
