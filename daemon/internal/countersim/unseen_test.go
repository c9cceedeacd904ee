package countersim

import (
	"errors"
	"fmt"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/daemon/internal/recovery/journal"
	"snowflaked/registry/record"
)

// countAndDropOut gives the only backup one number, and cuts its host off until nobody waits for it.
func (p *process) countAndDropOut() {
	p.t.Helper()
	p.mustAdd("orders")
	time.Sleep(backedUp)
	p.cutOff(time.Hour)
	time.Sleep(leaseTTL + backedUp)
}

// countUnseen cuts off the only host with a backup, and has a newcomer count once nobody waits for that backup.
func (w *world) countUnseen(keeper *process) *process {
	keeper.countAndDropOut()
	newcomer := w.joined(w.addHostWithNoBackup)
	newcomer.mustAdd("orders")
	time.Sleep(backedUp)
	return newcomer
}

func TestSecondLossDoesNotHideThatABackupIsWanting(t *testing.T) {
	for name, reports := range map[string]bool{"the newcomer has reported": true, "a snapshot has shown it": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, 1, 1, func(w *world) {
				keeper := w.hosts[0].running
				newcomer := w.countUnseen(keeper)
				if reports {
					w.wipe()
				} else {
					newcomer.crash()
					w.lose(restore, w.save(), 0)
				}
				keeper.cutOff(0)
				time.Sleep(2 * leaseTTL)
				newcomer.crash()
				w.wipe()
				w.expectOperator(keeper)
			})
		})
	}
}

func TestHostThatIsInTouchSeesTheLastBackupEndBeforeANewcomerCounts(t *testing.T) {
	for phase := range 4 { // of its rounds
		t.Run(fmt.Sprint(phase), func(t *testing.T) {
			t.Parallel()
			simulate(t, 1, 1, func(w *world) {
				keeper, witness, newcomer := w.hosts[0].running, w.joined(w.addHostWithNoBackup), w.joined(w.addHostWithNoBackup)
				witness.mustAdd("orders")
				time.Sleep(backedUp + time.Duration(phase)*leaseTTL/12)
				keeper.cutOff(time.Hour)
				w.locked(func() {
					witness.script = func(*pb.TxnRequest) fate { return fate{requestDelay: 200 * time.Millisecond} }
				})
				w.revokeLeases(record.BackupsFolder)
				newcomer.mustAdd("orders")
				newcomer.crash()
				w.wipe()
				keeper.cutOff(0)
				w.expectOperator(witness)
			})
		})
	}
}

func TestSecondLossDoesNotHideAReportWhileAHostIsMissing(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, late := w.hosts[0].running, w.joined(w.addHostWithNoBackup)
		late.mustAdd("orders")
		late.cutOff(time.Hour)
		newcomer := w.countUnseen(keeper)
		w.wipe()
		keeper.cutOff(0)
		time.Sleep(2 * leaseTTL)
		newcomer.crash()
		w.wipe()
		late.cutOff(0)
		w.expectOperator(keeper)
	})
}

func TestSecondLossDoesNotHideANewcomerThatHadYetToCountInTheSnapshot(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper := w.hosts[0].running
		keeper.countAndDropOut()
		newcomer := w.joined(w.addHostWithNoBackup)
		saved := w.save()
		newcomer.mustAdd("orders")
		newcomer.crash()
		w.lose(restore, saved, 0)
		keeper.cutOff(0)
		time.Sleep(leaseTTL)
		w.wipe()
		w.expectOperator(keeper)
	})
}

func TestNewcomerThatComesAfterTheThawFreezesTheClusterAgain(t *testing.T) {
	for name, losesPower := range map[string]bool{"it was cut off": false, "it has lost power": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, 1, 1, func(w *world) {
				w.allowsTheCaseThatRemains = true
				keeper := w.hosts[0].running
				newcomer := w.countUnseen(keeper)
				if newcomer.cutOff(time.Hour); losesPower {
					newcomer.losePower()
				}
				w.wipe()
				keeper.cutOff(0)
				if w.expectHealed(); losesPower {
					newcomer.cutOff(0)
					newcomer.launch()
					time.Sleep(leaseTTL)
				} else {
					newcomer.comeBack()
				}
				keeper.expectFrozen("orders")
			})
		})
	}
}

func TestPowerCutDuringAFreezeHidesNoCounting(t *testing.T) {
	for name, reports := range map[string]bool{"before its report": false, "before a second loss": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, 1, 1, func(w *world) {
				keeper := w.hosts[0].running
				newcomer := w.countUnseen(keeper)
				if !reports {
					newcomer.onlyLets(func(request *pb.TxnRequest) bool { return !puts(request, "staged/") && !puts(request, "reported/") })
				}
				w.wipe()
				time.Sleep(leaseTTL)
				if newcomer.losePower(); reports {
					w.wipe()
				}
				newcomer.disk.Files.Set(journal.FileName, nil)
				newcomer.launch()
				keeper.cutOff(0)
				w.expectOperator(keeper)
			})
		})
	}
}

func TestFirstCountThatNoBackupExpectsWaitsForTheStateFile(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, b := w.hosts[0].running, w.joined(w.addHostWithNoBackup)
		keeper.countAndDropOut()
		b.withDisk(func() { b.disk.Failure = errors.New("no flush") })
		if value, refusal := b.add("orders", 1); refusal == nil {
			t.Errorf("it has handed out %d, and a power cut would hide that it counts", value)
		}
		b.withDisk(func() { b.disk.Failure = nil })
		b.mustAdd("orders")
		b.losePower()
		w.wipe()
		b.launch()
		keeper.cutOff(0)
		w.expectOperator(keeper)
	})
}
