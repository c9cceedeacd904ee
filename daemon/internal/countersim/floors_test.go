package countersim

import (
	"fmt"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/registry/record"
)

func (p *process) importFloor(value int) {
	p.locked(func() { delete(p.history, record.SequencesFolder+"invoices") }) // the thaw rightly finds it higher
	_, err := p.core.Operator.ImportLines(p.ctx, "", []string{fmt.Sprintf(`{"type":"sequence","name":"invoices","value":"%d"}`, value)})
	p.check(err)
}

func TestFloorDoesNotWaitForAProcessThatASnapshotBringsBack(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		b.mustDraw(1)
		saved := w.save()
		b.stop()
		time.Sleep(backedUp)
		w.lose(restore, saved, 0)
		w.expectHealed()
		if refusal := a.floor(5000); refusal != nil {
			t.Error(refusal)
		}
	})
}

func TestHostThatMayHoldBlocksStaysOnTheList(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		b := w.joined(w.addHostWithNoBackup)
		b.mustDraw(1)
		view := b.core.Operator.Views.Latest()
		b.cutOff(time.Hour)
		time.Sleep(leaseTTL + time.Second)
		keeper := w.hosts[0].running
		w.check(keeper.store.StrikeOff(keeper.ctx, keeper.core.Operator.Views.Latest(), []string{view.Self.Identity}))
		if !w.until(0, func() bool { return len(w.keys(record.ListFolder+view.Self.Identity)) == 1 }) {
			t.Error("it was struck off")
		}
	})
}

func TestSequenceThatIsImportedBeforeTheRefillBindsTheBlocks(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		b.mustDraw(1)
		time.Sleep(backedUp)
		w.wipe()
		w.until(leaseTTL, func() bool { return len(w.keys("reported/")) == 2 })
		time.Sleep(1800 * time.Millisecond) // the write then comes before the refill, and its answer after the thaw
		a.once(record.SequencesFolder, fate{answerDelay: time.Second})
		a.importFloor(5000)
		w.expectHealed()
		time.Sleep(time.Second)
		if number := b.mustDraw(1); number <= 5000 {
			t.Errorf("%d is not above the floor", number)
		}
	})
}

func TestHostThatReportedAndDidNotRegisterServesNoBlock(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		a, b := w.hosts[0].running, w.joined(w.addHostWithNoBackup)
		b.mustDraw(1)
		time.Sleep(backedUp)
		b.onlyLets(func(request *pb.TxnRequest) bool { // all but the read of its registration
			text := request.String()
			return !strings.Contains(text, "blocks/") || strings.Contains(text, record.BackupsFolder) || strings.Contains(text, "request_delete")
		})
		w.wipe()
		w.expectHealed()
		time.Sleep(time.Second)
		if refusal := a.floor(5000); refusal != nil {
			t.Fatal(refusal)
		}
		if number, refusal := b.next(1); refusal == nil {
			t.Errorf("%d is not above the floor", number)
		}
	})
}

func TestHostThatWasStruckOffKeepsNoBlock(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		a, b := w.hosts[0].running, w.joined(w.addHostWithNoBackup)
		b.mustDraw(1)
		b.cutOff(time.Hour)
		time.Sleep(5 * reserve)
		a.cutOff(leaseTTL / 2)
		b.cutOff(0)
		if !w.until(leaseTTL/2, func() bool { return len(w.keys("blocks/")) == 1 }) {
			t.Fatal("it has not registered again")
		}
		time.Sleep(100 * time.Millisecond)
		b.cutOff(time.Hour)
		w.wipe()
		w.expectHealed()
		time.Sleep(time.Second)
		if refusal := a.floor(5000); refusal != nil {
			t.Fatal(refusal)
		}
		if number, refusal := b.next(1); refusal == nil {
			t.Errorf("%d is not above the floor", number)
		}
	})
}

func TestFloorOfEtcdsLastSecondBindsAHostThatItDidNotWaitFor(t *testing.T) {
	for _, way := range []string{"a rollback", "a second wipe", "a rollback after a wipe"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			simulate(t, 1, 1, func(w *world) {
				a, b := w.hosts[0].running, w.joined(w.addHostWithNoBackup)
				b.mustDraw(1)
				time.Sleep(backedUp)
				kind, saved, away := rollBack, w.save(), reserve+backedUp
				if way != "a rollback" {
					b.onlyLets(func(request *pb.TxnRequest) bool { return !puts(request, "blocks/") })
					w.wipe()
					w.expectHealed()
					time.Sleep(backedUp)
					b.onlyLets(nil)
					if saved, away = w.save(), 0; way == "a second wipe" {
						kind = wipe
					}
				}
				b.cutOff(time.Hour)
				time.Sleep(away)
				a.mustAdd("orders") // the backup then pauses
				time.Sleep(100 * time.Millisecond)
				if refusal := a.floor(5000); refusal != nil {
					t.Fatal(refusal)
				}
				a.cutOff(leaseTTL / 2)
				w.lose(kind, saved, 0)
				b.cutOff(0)
				if time.Sleep(time.Second); kind == wipe {
					if number, refusal := b.next(1); refusal == nil {
						t.Errorf("during the freeze, %d is not above the floor", number)
					}
				}
				w.expectHealed()
				time.Sleep(backedUp)
				if number := b.mustDraw(1); number <= 5000 {
					t.Errorf("%d is not above the floor", number)
				}
			})
		})
	}
}

func TestFloorThatIsImportedDuringAFreezeOutlastsAFurtherLoss(t *testing.T) {
	for _, kind := range lossKinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			simulate(t, 1, 1, func(w *world) {
				a, b := w.hosts[0].running, w.joined(w.addHostWithNoBackup)
				b.mustDraw(1)
				time.Sleep(backedUp)
				b.cutOff(time.Hour)
				w.wipe()
				time.Sleep(leaseTTL)
				saved := w.save()
				a.importFloor(5000)
				if kind == rollBack { // b then registers before anyone has noticed
					a.cutOff(2 * leaseTTL)
				}
				w.lose(kind, saved, 0)
				time.Sleep(leaseTTL)
				b.cutOff(0)
				time.Sleep(leaseTTL)
				w.expectHealed()
				time.Sleep(backedUp)
				if number := b.mustDraw(1); number <= 5000 {
					t.Errorf("%d is not above the floor", number)
				}
			})
		})
	}
}

func TestHostThatIsPausedWhileItReadsAFloorObeysTheNext(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		a, b := w.hosts[0].running, w.joined(w.addHostWithNoBackup)
		b.mustDraw(1)
		time.Sleep(backedUp)
		b.locked(func() {
			b.script = func(request *pb.TxnRequest) fate {
				if text := request.String(); strings.Contains(text, "floors/") && strings.Contains(text, "min_mod_revision") {
					b.script, b.pausedUntil = nil, b.now()+reserve+leaseTTL
				}
				return fate{}
			}
		})
		if a.floor(10) == nil {
			t.Fatal("it was not paused")
		}
		time.Sleep(reserve + time.Second)
		if refusal := a.floor(5000); refusal != nil {
			t.Fatal(refusal)
		}
		w.until(reserve, func() bool { return w.now() >= b.pausedUntil-time.Second/5 })
		if number, refusal := b.next(1); refusal == nil && number <= 5000 {
			t.Errorf("%d is not above the floor", number)
		}
	})
}

func TestHealingLeavesNoGapInASequence(t *testing.T) {
	for _, kind := range lossKinds {
		for phase := range 4 { // of its renewals
			t.Run(fmt.Sprint(kind, phase), func(t *testing.T) {
				t.Parallel()
				simulate(t, 1, 1, func(w *world) {
					b, saved, later := w.joined(w.addHostWithNoBackup), w.save(), time.Duration(phase)*leaseTTL/4
					b.mustDraw(1)
					time.Sleep(backedUp + later)
					b.cutOff(later)
					w.lose(kind, saved, later)
					time.Sleep(leaseTTL)
					w.expectHealed()
					time.Sleep(backedUp)
					if number := b.mustDraw(1); number != 2 {
						t.Errorf("1 is followed by %d", number)
					}
				})
			})
		}
	}
}

func TestSecondLossSoonAfterTheThawLeavesNoGap(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		h := w.newHost()
		h.noBackup, h.extraReserve = true, 9*time.Minute // it then renews its registration once a minute
		b := w.joined(h.launch)
		b.mustDraw(1)
		for range 2 {
			time.Sleep(backedUp)
			w.wipe()
			w.expectHealed()
		}
		time.Sleep(backedUp)
		if number := b.mustDraw(1); number != 2 {
			t.Errorf("1 is followed by %d", number)
		}
	})
}
