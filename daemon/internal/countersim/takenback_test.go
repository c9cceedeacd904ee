package countersim

import (
	"syscall"
	"testing"
	"time"

	"snowflaked/daemon/internal/recovery/journal"
)

// newContainer loses the live record, which would show what the disk lacks.
func newContainer(h *host) { h.withDisk(func() { h.disk.Memory = nil }) }

func breakDisk(h *host) {
	fillDisk(h)
	h.withDisk(func() { h.disk.Failure = syscall.EIO })
}

func mendDisk(h *host) {
	freeDisk(h)
	h.withDisk(func() { h.disk.Failure = nil })
}

func TestHostWhoseDiskTookNoWritesHasForgottenInANewContainer(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, b := w.hosts[0].running, w.joined(w.addHostWithNoBackup)
		b.mustAdd("orders")
		time.Sleep(backedUp)
		breakDisk(b.host)
		b.mustAdd("orders")
		keeper.cutOff(time.Second)
		b.mustAdd("orders") // only the first reply waits for a backup
		w.lose(wipe, snapshot{}, backedUp)
		then((*host).crash, newContainer, mendDisk, launch)(b.host)
		w.expectOperator(keeper)
	})
}

func TestFleetHealsOnceSuchADiskHasCaughtUp(t *testing.T) {
	lapse := then(breakDisk, func(h *host) { h.running.mustAdd("any") }, mendDisk)
	withLastWrite(t, lapse, then((*host).crash, newContainer, launch), func(w *world, a *process) {
		w.expectHealed()
		a.expectAdd("orders", 4)
	})
}

// This is also how a virtual machine comes back that was reverted with its memory.
func TestHostThatWasTakenBackUnawaresHasForgotten(t *testing.T) {
	var earlier image
	withLastWrite(t, func(h *host) {
		earlier = h.image()
		h.running.mustAdd("orders")
		time.Sleep(backedUp)
		h.hosts[0].running.mustAdd("any")
		time.Sleep(time.Second / 10)
	}, then((*host).crash, func(h *host) { h.install(earlier, false) }, newContainer, launch), (*world).expectOperator)
}

func TestHostThatCountedUnseenAndLostItsJournalStillNeedsALaterBackup(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper := w.hosts[0].running
		newcomer := w.countUnseen(keeper)
		newcomer.crash()
		newcomer.disk.Files.Set(journal.FileName, nil)
		w.wipe()
		newcomer.launch()
		keeper.cutOff(0)
		w.expectOperator(keeper)
	})
}

func TestHostWhoseDiskIsDeadCountsOnlyIfABackupShowsThat(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, b := w.hosts[0].running, w.joined(w.addHostWithNoBackup)
		b.mustAdd("orders")
		time.Sleep(backedUp)
		keeper.cutOff(time.Hour)
		time.Sleep(2 * leaseTTL)
		b.mustAdd("orders")
		breakDisk(b.host)
		if value, refusal := b.add("orders", 1); refusal == nil {
			t.Errorf("it has handed out %d", value)
		}
		mendDisk(b.host)
		b.mustAdd("orders")
	})
}

func TestFurtherLossHidesNoHostThatASnapshotShowedToBeTakenBack(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, b := w.hosts[0].running, w.joined(w.addHostWithNoBackup)
		b.mustAdd("orders")
		time.Sleep(backedUp)
		earlier := b.image()
		keeper.cutOff(time.Hour)
		for range 3 { // a receipt shows what was handed out before its write
			b.mustAdd("orders")
			time.Sleep(2 * time.Second)
		}
		saved := w.save()
		b.crash()
		w.lose(restore, saved, 0)
		b.install(earlier, false)
		then(newContainer, launch)(b.host)
		keeper.cutOff(0)
		time.Sleep(2 * leaseTTL)
		w.wipe()
		w.expectOperator(keeper)
	})
}
