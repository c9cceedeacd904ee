package countersim

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/api"
	"snowflaked/daemon/exportfile"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

const wholeTick = 4096

// addPinned returns a host that keeps no backup, and never counts. So no refill waits for it.
func (w *world) addPinned() *process {
	h := w.newHost()
	h.pinned, h.noBackup = true, true
	return h.launch()
}

func (w *world) pinnedMark() (until time.Time) {
	w.locked(func() { until = stored[record.Mark](w.site, record.MarksFolder+"00/00").Until })
	return until
}

// addPinnedThatMissesARefill returns once that host is back.
func (w *world) addPinnedThatMissesARefill() *process {
	absent := w.addPinned()
	time.Sleep(2 * reserve)
	absent.cutOff(time.Hour)
	w.wipe()
	w.expectHealed()
	absent.comeBack()
	return absent
}

// expectOneUser has a newcomer try for the slot of a host that is cut off, until it gets it.
func (w *world) expectOneUser(absent *process) {
	w.t.Helper()
	newcomer := w.addPinned()
	for range 5 * reserve / time.Second {
		time.Sleep(time.Second)
		theirs, _ := absent.core.Issuer.Draw(absent.ctx, wholeTick)
		ours, _ := newcomer.core.Issuer.Draw(newcomer.ctx, wholeTick)
		for _, run := range ours {
			if slices.ContainsFunc(theirs, func(r api.Run) bool { return r.First <= run.First && run.First < r.First+api.ID(r.Count) }) {
				w.t.Fatalf("handed out twice: ID %d", run.First)
			}
		}
		if len(ours) > 0 && len(theirs) == 0 {
			return
		}
	}
	w.t.Fatal("the newcomer never gets the slot")
}

func TestSlotOfAnAbsentHostStaysTakenPastItsBackedUpMark(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, absent := w.hosts[0], w.addPinned()
		time.Sleep(2 * reserve)
		extended := false
		w.atWriteOf(absent, func() { keeper.cutOffUntil, extended = w.now()+2*time.Second, true })
		w.until(reserve, func() bool { return extended })
		time.Sleep(100 * time.Millisecond)
		absent.cutOff(time.Hour)
		w.wipe()
		w.expectHealed()
		w.expectOneUser(absent)
	})
}

func TestSlotsThatWereUsedBetweenTwoLossesStayTaken(t *testing.T) {
	for name, between := range map[string]time.Duration{"an extension": reserve - leaseTTL, "a newcomer": reserve + leaseTTL} {
		t.Run(name, func(t *testing.T) {
			pair(t, func(w *world, a, missing *process) {
				var absent *process
				if between < reserve {
					absent = w.addPinned()
				}
				time.Sleep(2 * reserve)
				missing.cutOff(time.Hour)
				w.wipe()
				if time.Sleep(between); absent == nil {
					absent = w.joined(w.addPinned)
					time.Sleep(backedUp)
				} else {
					w.wipe() // before the wait for slots is over
					time.Sleep(between)
				}
				absent.cutOff(time.Hour)
				w.wipe()
				missing.cutOff(0)
				time.Sleep(leaseTTL)
				w.expectOneUser(absent)
				if needsOperator := between > reserve; w.frozen() != needsOperator {
					t.Errorf("%s is %+v", a.name, a.core.Status().Frozen)
				}
			})
		})
	}
}

func TestClaimThatHasRunOutHidesNoLaterUserOfItsSlot(t *testing.T) {
	// former returns a host whose claim has run out, and which returns first after a wipe.
	former := func(w *world) *process {
		p := w.joined(w.addPinned)
		p.cutOff(time.Hour)
		time.Sleep(2 * reserve)
		return p
	}
	t.Run("a daemon", func(t *testing.T) {
		pair(t, func(w *world, _, _ *process) {
			first, second := former(w), w.addPinned()
			time.Sleep(2 * reserve)
			second.cutOff(time.Hour)
			w.wipe()
			first.cutOff(0)
			time.Sleep(2 * time.Second)
			first.crash()
			w.expectHealed()
			w.expectOneUser(second)
		})
	})
	t.Run("a hold", func(t *testing.T) {
		pair(t, func(w *world, a, _ *process) {
			first := former(w)
			w.locked(func() { w.byHand(kv.Put(prefix+record.SlotsFolder+"00/00", `{"host":"a database"}`, 0)) })
			a.mustAdd("orders")
			time.Sleep(backedUp)
			w.wipe()
			first.cutOff(0)
			w.expectHealed()
			time.Sleep(reserve)
			if runs, _ := first.core.Issuer.Draw(first.ctx, 1); len(runs) > 0 {
				t.Errorf("ID %d is of a slot that is held", runs[0].First)
			}
		})
	})
}

// importMarkBeforeItReports gives the pinned slot a mark that bears no claim.
func (p *process) importMarkBeforeItReports(until time.Time) {
	p.onlyLets(func(request *pb.TxnRequest) bool { return !puts(request, "reported/") })
	defer p.onlyLets(nil)
	time.Sleep(time.Second)
	line := func(r exportfile.Record) string {
		text, err := json.Marshal(r)
		p.check(err)
		return string(text)
	}
	header := line(exportfile.Record{Type: exportfile.Header, Format: 2, ClusterID: clusterID, Layout: api.DefaultLayout()})
	done, err := p.core.Operator.ImportLines(p.ctx, header, []string{line(exportfile.Record{Type: exportfile.Mark, Slot: &api.Slot{}, Until: until})})
	if done.Marks != 1 {
		p.t.Fatalf("the import gave %+v, %v", done, err)
	}
}

func TestSlotThatWasExtendedWhileTheBackupWasCutOffStaysTaken(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"healed", "imported", "skipped", "reported"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			simulate(t, 1, 1, func(w *world) {
				keeper, absent := w.hosts[0].running, w.addPinned()
				if time.Sleep(2 * reserve); way == "skipped" {
					absent.mustAdd("tickets")
					time.Sleep(backedUp)
				}
				keeper.cutOff(time.Hour)
				if time.Sleep(3 * reserve); way == "reported" {
					absent.onlyLets(func(request *pb.TxnRequest) bool { return !puts(request, record.MarksFolder) })
				} else {
					absent.cutOff(time.Hour)
				}
				w.wipe()
				if keeper.cutOff(0); way == "imported" {
					keeper.importMarkBeforeItReports(time.Now())
				} else if way != "healed" {
					time.Sleep(leaseTTL)
					absent.cutOff(time.Hour)
					w.check(keeper.thaw(1000))
				}
				w.expectHealed()
				w.expectOneUser(absent)
			})
		})
	}
}

func TestClaimThatOnlyASnapshotShowsStaysTaken(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, first := w.hosts[0], w.joined(w.addPinned)
		absent := w.joined(w.addPinned)
		absent.onlyLets(func(request *pb.TxnRequest) bool { return !puts(request, record.MarksFolder) })
		first.stop()
		time.Sleep(leaseTTL)
		keeper.cutOff(time.Hour)
		absent.onlyLets(nil)
		time.Sleep(2 * leaseTTL)
		saved := w.save()
		time.Sleep(3 * reserve)
		absent.cutOff(time.Hour)
		w.lose(restore, saved, 0)
		keeper.cutOff(0)
		w.expectHealed()
		w.expectOneUser(absent)
	})
}

func TestHigherMarkOfAFinishedHolderHidesNoClaimOfASnapshot(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, h := w.hosts[0], w.newHost()
		h.pinned, h.noBackup, h.extraReserve = true, true, reserve
		h.clockOffset.Store(int64(reserve / 2))
		first, absent := w.joined(h.launch), w.joined(w.addPinned)
		time.Sleep(backedUp)
		keeper.cutOff(time.Hour)
		first.stop()
		time.Sleep(2 * leaseTTL)
		saved := w.save()
		time.Sleep(4 * reserve)
		absent.cutOff(time.Hour)
		w.lose(restore, saved, 0)
		keeper.cutOff(0)
		h.pinned = false
		h.launch()
		w.expectHealed()
		w.expectOneUser(absent)
	})
}

func TestStopDuringARefillHidesNoLaterUserOfTheSlot(t *testing.T) {
	pair(t, func(w *world, _, _ *process) {
		first := w.joined(w.addPinned)
		time.Sleep(backedUp)
		saved := w.save()
		first.cutOff(time.Hour)
		time.Sleep(2 * reserve)
		second := w.addPinned()
		time.Sleep(2 * reserve)
		second.cutOff(time.Hour)
		w.lose(restore, saved, 0)
		w.until(leaseTTL, func() bool { return w.era.Frozen != nil })
		first.exit()
		time.Sleep(time.Millisecond)
		first.cutOff(0)
		first.stop()
		w.expectHealed()
		w.expectOneUser(second)
	})
}

func TestClaimThatHadRunOutInTheBackupStaysTaken(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, absent := w.hosts[0].running, w.joined(w.addPinned)
		time.Sleep(backedUp)
		absent.cutOff(time.Hour)
		w.until(2*reserve, func() bool { return stored[record.Mark](w.site, "marks/00/00").Until.Before(time.Now()) })
		keeper.mustAdd("orders")
		time.Sleep(2 * time.Second)
		keeper.cutOff(time.Hour)
		absent.cutOff(0)
		time.Sleep(4 * reserve)
		absent.cutOff(time.Hour)
		w.wipe()
		keeper.cutOff(0)
		w.expectHealed()
		w.expectOneUser(absent)
	})
}

func TestThawDoesNotWaitForASlotThatWasKept(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		w.joined(w.addPinned).crash()
		b.mustAdd("orders")
		time.Sleep(backedUp)
		w.wipe()
		w.expectHealed()
		saved := w.save()
		time.Sleep(backedUp)
		b.crash()
		w.lose(restore, saved, 0)
		start := w.now()
		if w.check(a.thaw(1000)); w.frozen() || w.now()-start > reserve/2 {
			t.Errorf("after %s the freeze is %+v", w.now()-start, a.core.Status().Frozen)
		}
	})
}

func TestPinnedHostWhoseClaimHasRunOutGetsItsSlotAtTheThaw(t *testing.T) {
	t.Parallel()
	for _, outage := range []time.Duration{reserve + leaseTTL, 5 * reserve} {
		simulate(t, 1, 1, func(w *world) {
			pinned := w.joined(w.addPinned)
			time.Sleep(backedUp)
			w.lose(wipe, snapshot{}, outage)
			time.Sleep(outage)
			w.expectHealed()
			time.Sleep(backedUp)
			if _, err := pinned.core.Issuer.Draw(pinned.ctx, 1); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestLastIDOfARebootedHostBindsASlowClock(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, first := w.hosts[0], w.joined(w.addPinned)
		time.Sleep(backedUp)
		keeper.cutOff(time.Hour)
		time.Sleep(reserve + time.Second)
		_, err := first.core.Issuer.Draw(first.ctx, 1)
		w.check(err)
		issued := time.Now()
		first.cutOff(time.Hour)
		first.stop()
		w.wipe()
		first.reboot()
		first.cutOff(0)
		first.launch().onlyLets(func(request *pb.TxnRequest) bool { return !puts(request, record.MarksFolder) })
		keeper.cutOff(0)
		time.Sleep(leaseTTL)
		if mark := w.pinnedMark(); issued.Sub(mark) >= time.Millisecond {
			t.Errorf("the mark is %s before an ID", issued.Sub(mark))
		}
	})
}

func TestKeptSlotOutlastsTheReleaseOfAnother(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		absent, leaving := w.addPinned(), w.joined(w.addHostWithNoBackup)
		time.Sleep(backedUp)
		absent.cutOff(time.Hour)
		leaving.cutOff(time.Hour)
		w.wipe()
		w.expectHealed()
		w.locked(func() { leaving.cutOffUntil = w.now() + time.Second })
		time.Sleep(time.Second - 50*time.Millisecond)
		leaving.stop()
		if !w.until(0, func() bool { return len(w.keys(record.SlotsFolder)) == 2 && len(w.keys("slots/00/00")) == 1 }) {
			t.Error("the slots are not those of the keeper and the absent host")
		}
	})
}

func TestClaimEndsWithTheWaitForSlots(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		absent := w.addPinnedThatMissesARefill() // it finds its mark a reserve further on
		time.Sleep(backedUp)
		absent.cutOff(time.Hour)
		time.Sleep(reserve + time.Second)
		if runs, _ := absent.core.Issuer.Draw(absent.ctx, 1); len(runs) > 0 {
			t.Error("a claim has outlasted a reserve")
		}
	})
}

func TestLossDoesNotVouchForAClockThatIsAhead(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 3, func(w *world) {
		ahead := w.hosts[0].running
		ahead.clockOffset.Store(int64(48 * time.Hour))
		time.Sleep(leaseTTL)
		for _, peer := range w.hosts[1:] {
			peer.cutOff(2 * time.Second)
		}
		w.wipe()
		w.expectHealed()
		time.Sleep(time.Second)
		if runs, _ := ahead.core.Issuer.Draw(ahead.ctx, 1); len(runs) > 0 {
			t.Error("it has issued an ID")
		}
	})
}

func TestKeptSlotBindsAClockThatIsBehind(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, absent := w.hosts[0], w.joined(w.addPinned)
		time.Sleep(backedUp)
		keeper.cutOff(time.Hour)
		time.Sleep(3 * reserve)
		absent.cutOff(time.Hour)
		lost := w.pinnedMark()
		w.wipe()
		keeper.cutOff(0)
		w.expectHealed()
		if putBack := w.pinnedMark(); putBack.Before(lost) {
			t.Errorf("the mark is %s below the lost one", lost.Sub(putBack))
		}
	})
}

func TestHoldThatIsRepeatedDuringARefillStays(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, slot := w.hosts[0].running, api.SlotRanges{Datacenters: "0", Workers: "0"}
		hold := func() {
			_, err := keeper.core.Operator.Hold(keeper.ctx, api.HoldRequest{SlotRanges: slot})
			w.check(err)
		}
		hold()
		saved := w.save()
		_, err := keeper.core.Operator.Unhold(keeper.ctx, api.UnholdRequest{SlotRanges: slot})
		w.check(err)
		w.lose(restore, saved, 0)
		hold()
		w.expectHealed()
		if !w.until(0, func() bool { return len(w.keys("slots/00/00")) == 1 }) {
			t.Error("the hold is gone")
		}
	})
}

func TestUnheardHostThatReturnsWithItsClaimHasItsSlotAgain(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		absent := w.addPinnedThatMissesARefill()
		for range 2 * reserve / time.Second {
			if _, err := absent.core.Issuer.Draw(absent.ctx, 1); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestSlowClockGivesWayToAHolderThatCameAndWent(t *testing.T) {
	for _, way := range []string{"it stays", "its link flaps"} {
		t.Run(way, func(t *testing.T) {
			pair(t, func(w *world, _, _ *process) {
				h := w.newHost()
				h.pinned, h.noBackup = true, true
				h.clockOffset.Store(int64(-reserve / 2))
				slow := w.joined(h.launch)
				time.Sleep(backedUp)
				slow.cutOff(time.Hour)
				next := w.addPinned()
				var theirs []api.Run
				for len(theirs) == 0 {
					time.Sleep(time.Second)
					theirs, _ = next.core.Issuer.Draw(next.ctx, wholeTick)
				}
				issued := time.Now()
				next.stop()
				time.Sleep(backedUp)
				w.wipe()
				if slow.cutOff(0); way == "its link flaps" {
					time.Sleep(1500 * time.Millisecond)
					slow.cutOff(time.Hour)
				}
				time.Sleep(time.Until(issued.Add(reserve / 2)))
				if ours, _ := slow.core.Issuer.Draw(slow.ctx, wholeTick); len(ours) > 0 && ours[0].First == theirs[0].First {
					t.Errorf("handed out twice: ID %d", ours[0].First)
				}
			})
		})
	}
}

func TestReserveThatOnlyTheBackupKnowsKeepsASlot(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, h := w.hosts[0], w.newHost()
		h.pinned, h.noBackup, h.extraReserve = true, true, 2*reserve
		time.Sleep(backedUp)
		absent := h.launch()
		for issued := []api.Run(nil); len(issued) == 0; time.Sleep(20 * time.Millisecond) {
			issued, _ = absent.core.Issuer.Draw(absent.ctx, 1)
		}
		keeper.cutOff(time.Hour)
		time.Sleep(5 * reserve)
		absent.cutOff(time.Hour)
		w.wipe()
		keeper.cutOff(0)
		w.expectHealed()
		w.expectOneUser(absent)
	})
}
