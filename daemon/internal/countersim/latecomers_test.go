package countersim

import (
	"testing"
	"time"

	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/recovery/journal"
)

func TestSkippedHostPutsItsDataBackAfterAFurtherLoss(t *testing.T) {
	for name, comeBack := range map[string]func(w *world, late, other *process) *process{
		"after the thaw": func(w *world, late, _ *process) *process {
			w.wipe()
			w.expectHealed()
			return w.joined(late.launch)
		},
		"without its journal": func(w *world, late, _ *process) *process {
			w.wipe()
			w.expectHealed()
			late.disk.Files.Set(journal.FileName, nil)
			return w.joined(late.launch)
		},
		"to refill first": func(w *world, late, other *process) *process {
			other.cutOff(0)
			w.wipe()
			back := late.launch()
			time.Sleep(2 * leaseTTL)
			other.comeBack()
			w.expectHealed()
			return back
		},
	} {
		t.Run(name, func(t *testing.T) {
			pair(t, func(w *world, late, other *process) {
				late.mustAdd("tickets")
				time.Sleep(backedUp)
				other.cutOff(leaseTTL)
				late.hold("0", "db")
				late.mustAdd("orders")
				time.Sleep(backedUp)
				late.crash()
				w.wipe()
				other.comeBack()
				w.check(other.thaw(1000))
				time.Sleep(backedUp)
				w.allowsExcuses = true // the skip has not reached the new name
				comeBack(w, late, other).expectAdd("orders", 2)
				w.expectHold(0, "db")
			})
		})
	}
}

func TestHostThatMissedARefillRaisesNothingThatItHadSettled(t *testing.T) {
	for _, leftIn := range []string{"its journal", "its backup"} {
		t.Run(leftIn, func(t *testing.T) {
			pair(t, func(w *world, a, absent *process) {
				absent.change(counter.Op{Kind: counter.Set, Key: named("stock"), Value: 100})
				if time.Sleep(backedUp); leftIn == "its backup" {
					absent.stop()
					absent.noBackup = true
					w.joined(absent.launch)
				}
				w.wipe()
				w.expectHealed()
				time.Sleep(leaseTTL)
				absent.crash()
				time.Sleep(2 * leaseTTL)
				a.change(counter.Op{Kind: counter.Add, Key: named("stock"), Value: -95})
				time.Sleep(4 * reserve)
				w.wipe()
				w.expectHealed()
				w.joined(absent.launch).mustAdd("orders")
				if stock := a.mustRun(counter.Op{Kind: counter.Get, Key: named("stock")}); stock != 5 {
					t.Errorf("the stock is %d, want 5", stock)
				}
			})
		})
	}
}

// missAWholeEra has a newcomer count between a skip and a further loss, while the keeper is away. It returns once the first hosts are back.
func (w *world) missAWholeEra(keeper, missing *process, leave func()) (newcomer *process) {
	missing.mustAdd("orders")
	time.Sleep(backedUp)
	missing.crash()
	w.wipe()
	time.Sleep(2 * leaseTTL)
	newcomer = w.joined(w.addHost)
	leave()
	w.check(newcomer.thaw(1000))
	time.Sleep(backedUp)
	newcomer.mustAdd("orders")
	newcomer.stop()
	w.wipe()
	keeper.cutOff(0)
	keeper.launch()
	missing.launch()
	return newcomer
}

func TestKeeperThatStoppedDuringAFreezeVouchesForNoFurtherLoss(t *testing.T) {
	pair(t, func(w *world, keeper, missing *process) {
		w.missAWholeEra(keeper, missing, keeper.stop)
		time.Sleep(2 * leaseTTL)
		keeper.process().expectFrozen("orders")
	})
}

func TestHostOfAnEraThatTheRefillLackedFreezesAgain(t *testing.T) {
	pair(t, func(w *world, keeper, missing *process) {
		newcomer := w.missAWholeEra(keeper, missing, func() {
			keeper.cutOff(time.Hour)
			time.Sleep(leaseTTL)
			keeper.stop()
		})
		w.locked(func() { w.counted, w.history = nil, map[string][]*version{} }) // this is the case that remains
		w.expectHealed()
		newcomer.launch()
		time.Sleep(leaseTTL)
		keeper.process().expectFrozen("orders")
	})
}

func TestForgetfulHostPutsNothingBackTwice(t *testing.T) {
	for _, way := range []string{"a full disk", "a power cut after a skip"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			simulate(t, 1, 1, func(w *world) {
				a, b, missing, stock := w.hosts[0].running, w.joined(w.addHostWithNoBackup), w.joined(w.addHostWithNoBackup), named("stock")
				b.mustAdd("orders")
				missing.mustAdd("orders")
				time.Sleep(backedUp)
				a.cutOff(time.Second)
				b.change(counter.Op{Kind: counter.Set, Key: stock, Value: 100})
				forget := then((*host).crash, freeDisk)
				if way == "a full disk" {
					fillDisk(b.host)
					w.wipe()
					w.expectHealed()
				} else {
					forget = (*host).losePower
					missing.crash()
					b.stop() // so the write is on its disk
					w.wipe()
					b.launch()
					time.Sleep(leaseTTL)
					w.check(a.thaw(0))
				}
				time.Sleep(time.Second)
				a.change(counter.Op{Kind: counter.Add, Key: stock, Value: -95})
				time.Sleep(backedUp)
				forget(b.host)
				b.launch()
				time.Sleep(backedUp)
				if left := a.mustRun(counter.Op{Kind: counter.Get, Key: stock}); left != 5 {
					t.Errorf("the stock is %d", left)
				}
			})
		})
	}
}

func TestHostForWhichACloneHasReportedPutsItsWriteBack(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		a, b, clone := w.hosts[0].running, w.joined(w.addHostWithNoBackup), w.newHost()
		b.mustAdd("orders")
		time.Sleep(backedUp)
		a.cutOff(time.Second)
		clone.noBackup = true
		clone.install(b.image(), false)
		last := b.mustAdd("orders")
		b.cutOff(time.Hour)
		w.wipe()
		then(newContainer, launch)(clone)
		w.locked(func() { w.counted, w.history = nil, map[string][]*version{} }) // the manual names this thaw as a limit
		w.expectHealed()
		b.comeBack()
		time.Sleep(leaseTTL)
		a.expectAdd("orders", last+1)
	})
}
