package countersim

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/registry/record"
)

func (p *process) hold(workers, note string) {
	_, err := p.core.Operator.Hold(p.ctx, api.HoldRequest{SlotRanges: api.SlotRanges{Datacenters: "0", Workers: workers}, Note: note})
	p.check(err)
}

func (p *process) unhold(workers string) error {
	_, err := p.core.Operator.Unhold(p.ctx, api.UnholdRequest{SlotRanges: api.SlotRanges{Datacenters: "0", Workers: workers}})
	return err
}

// expectHold takes the note "" for no hold.
func (w *world) expectHold(worker int, want string) {
	w.t.Helper()
	w.locked(func() {
		if note := stored[record.Holder](w.site, fmt.Sprintf("slots/00/%02d", worker)).Note; note != want {
			w.t.Errorf("slot 0/%d is held for %q, want %q", worker, note, want)
		}
	})
}

func TestNoEndedHoldComesBack(t *testing.T) {
	for _, from := range []string{"a snapshot of an earlier era", "an older backup"} {
		t.Run(from, func(t *testing.T) {
			pair(t, func(w *world, keeper, stopped *process) {
				keeper.hold("1-3", "old")
				time.Sleep(backedUp)
				saved := w.save()
				stopped.stop()
				w.check(keeper.unhold("1-2"))
				time.Sleep(reserve)
				keeper.hold("2", "new")
				if w.wipe(); from == "an older backup" {
					keeper.cutOff(leaseTTL)
					stopped.launch()
				} else {
					w.expectHealed()
					w.lose(restore, saved, 0)
				}
				w.expectHealed()
				for worker, note := range []string{1: "", 2: "new", 3: "old"} {
					w.expectHold(worker, note)
				}
			})
		})
	}
}

func TestHoldDuringARefillStaysWhateverItsClock(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		operator := w.joined(w.addHostWithNoBackup)
		operator.clockOffset.Store(int64(-time.Minute))
		w.joined(w.addPinned).stop()
		time.Sleep(backedUp)
		w.hosts[0].cutOff(leaseTTL)
		w.wipe()
		time.Sleep(leaseTTL / 2)
		operator.hold("0", "db")
		w.expectHealed()
		w.expectHold(0, "db")
	})
}

func TestHoldDuringARefillStaysAgainstAClaimOfAFastClock(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		operator, h := w.joined(w.addHostWithNoBackup), w.newHost()
		h.pinned, h.noBackup = true, true
		h.clockOffset.Store(int64(reserve / 2))
		absent := w.joined(h.launch)
		time.Sleep(backedUp)
		absent.cutOff(time.Hour)
		w.hosts[0].cutOff(2 * leaseTTL)
		w.wipe()
		time.Sleep(leaseTTL / 2)
		operator.hold("0", "db")
		absent.comeBack()
		w.expectHealed()
		w.expectHold(0, "db")
	})
}

func TestUnholdOfASnapshotsHoldEndsNoLaterOne(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, operator := w.hosts[0], w.joined(w.addHostWithNoBackup)
		operator.hold("0", "old")
		saved := w.save()
		w.check(operator.unhold("0"))
		time.Sleep(2 * reserve)
		operator.hold("0", "new")
		keeper.cutOff(leaseTTL)
		w.lose(restore, saved, 0)
		time.Sleep(leaseTTL / 2)
		if operator.unhold("0") == nil {
			t.Error("the unhold was not refused")
		}
		w.expectHealed()
		w.expectHold(0, "new")
	})
}

func TestClaimThatBeganWhileEtcdLackedAHoldGivesWayAfterAFurtherLoss(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, _ := w.hosts[0].running, w.joined(w.addHostWithNoBackup)
		keeper.hold("0", "db")
		pinned := w.addPinned()
		time.Sleep(backedUp)
		keeper.cutOff(time.Hour)
		w.wipe()
		time.Sleep(reserve + 2*leaseTTL)
		pinned.cutOff(time.Hour)
		w.wipe()
		keeper.cutOff(leaseTTL / 2)
		time.Sleep(2 * leaseTTL)
		pinned.comeBack()
		time.Sleep(leaseTTL)
		w.expectHold(0, "db")
	})
}

func TestHoldDuringARefillHidesNoUserOfTheSlot(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, operator := w.hosts[0], w.joined(w.addHostWithNoBackup)
		absent := w.joined(w.addPinned)
		time.Sleep(backedUp)
		keeper.cutOff(2 * time.Hour)
		time.Sleep(time.Hour + 3*reserve)
		absent.cutOff(time.Hour)
		lost := w.pinnedMark()
		w.wipe()
		time.Sleep(leaseTTL / 4)
		operator.hold("0", "db")
		keeper.cutOff(0)
		time.Sleep(leaseTTL)
		w.check(operator.thaw(1000))
		if w.expectHold(0, "db"); w.pinnedMark().Before(lost) {
			t.Errorf("the mark is %s below the lost one", lost.Sub(w.pinnedMark()))
		}
	})
}

func TestThawEndsNoMoveThatOnlyTheRefillShows(t *testing.T) {
	pair(t, func(w *world, a, _ *process) {
		saved := w.save()
		_, err := a.core.Operator.Freeze(a.ctx, "", true)
		w.check(err)
		time.Sleep(backedUp)
		w.lose(restore, saved, 0)
		if err := a.thaw(-1); !strings.Contains(fmt.Sprint(err), "for a move") || !w.frozen() {
			t.Errorf("the thaw gave %v", err)
		}
	})
}
