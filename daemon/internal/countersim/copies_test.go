package countersim

import (
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"snowflaked/daemon/internal/counter"
	"snowflaked/registry/kv"
)

// countUnseen cuts off the only host with a backup, and has a newcomer count once nobody waits for that backup.
func (w *world) countUnseen(keeper *process) *process {
	keeper.mustAdd("orders")
	time.Sleep(backedUp)
	keeper.cutOff(time.Hour)
	time.Sleep(leaseTTL + backedUp)
	newcomer := w.joined(w.addHostWithNoBackup)
	newcomer.mustAdd("orders")
	time.Sleep(backedUp)
	return newcomer
}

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
