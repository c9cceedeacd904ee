package countersim

import (
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/daemon/internal/counter"
	"snowflaked/registry/record"
)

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
		time.Sleep(time.Second)
		w.wipe() // only the journal can show it now
		w.expectOperator(keeper)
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

func TestForkAmongListedHostsIsLeftToAnOperator(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, busy, idle := w.hosts[0].running, w.joined(w.addHostWithNoBackup), w.joined(w.addHostWithNoBackup)
		busy.mustAdd("orders")
		idle.mustAdd("orders")
		time.Sleep(backedUp)
		keeper.cutOff(time.Hour)
		saved := w.save()
		for range 5 {
			busy.mustAdd("own")
		}
		busy.cutOff(time.Second)
		w.locked(func() { w.hidesLog, w.hidesRestarts = true, true })
		w.lose(rollBack, saved, 0)
		idle.mustAdd("orders")
		time.Sleep(backedUp)
		keeper.cutOff(0)
		w.expectOperator(keeper)
	})
}

// forkOfAnEarlierEra has a new host keep a backup of one, in which another counts and retires.
func (w *world) forkOfAnEarlierEra(keeper *process) (newcomer *process, latest snapshot) {
	retired, latest := w.forkWith(keeper, func() {
		w.othersWrite(9000)
		keeper.mustAdd("orders")
		time.Sleep(backedUp)
		w.wipe()
		w.expectHealed()
	})
	newcomer = w.joined(w.addHost)
	retired.mustAdd("fresh")
	retired.stop()
	time.Sleep(backedUp)
	return newcomer, latest
}

func TestBackupOfAForkOfAnEarlierEraIsNotTakenForCovered(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper := w.hosts[0].running
		newcomer, latest := w.forkOfAnEarlierEra(keeper)
		newcomer.cutOff(time.Second)
		w.lose(restore, latest, 0)
		keeper.cutOff(0)
		w.expectOperator(keeper)
	})
}

func TestHostOfAForkPutsItsNumbersBackThoughNoLossIsFound(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper := w.hosts[0].running
		newcomer, latest := w.forkOfAnEarlierEra(keeper)
		keeper.crash()
		w.locked(func() {
			w.etcd.RollBack(latest.data)
			w.losses[len(w.losses)-1].frozenAt = w.now()
		})
		time.Sleep(2 * leaseTTL)
		newcomer.expectAdd("fresh", 2)
	})
}

func TestHostThatHasLostPowerIsNotSatisfiedByTheRevisionOfAFork(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, b := w.hosts[0], w.joined(w.addHostWithNoBackup)
		b.mustAdd("orders")
		time.Sleep(backedUp)
		keeper.stop()
		time.Sleep(2 * leaseTTL)
		b.mustAdd("orders") // this flushes its journal, and the next does not
		saved := w.save()
		b.mustAdd("orders")
		time.Sleep(backedUp)
		b.losePower()
		w.lose(rollBack, saved, 0)
		keeper.launch()
		time.Sleep(5 * reserve) // b is struck off, and the revision passes its last
		b.launch()
		w.expectOperator(keeper.running)
	})
}
