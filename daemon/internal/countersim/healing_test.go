package countersim

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/api"
	"snowflaked/daemon/exportfile"
	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/recovery/backup"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// backedUp is long enough for every host to see that the backups have all that was written.
const backedUp = 5 * time.Second

// expectOperator lets the fleet go on if it will, so that a wrong thaw shows its repeats. Then it gives a skip.
func (w *world) expectOperator(p *process) {
	w.t.Helper()
	time.Sleep(2 * leaseTTL)
	w.check(p.thaw(-1))
	if _, refusal := p.add("orders", 100); refusal == nil || refusal.Code != api.Frozen {
		w.t.Fatalf("%s answers %v; want FROZEN", p.name, refusal)
	}
	w.check(p.thaw(1000))
	time.Sleep(leaseTTL)
	_, _ = p.add("orders", 100)
	p.mustAdd("orders")
}

// expectSkipFrom takes what had to be put back before the first thaw, and not after it.
func (w *world) expectSkipFrom(orders int64) {
	w.locked(func() {
		if had := w.freezes[0].beforeTheSkip["counters/orders"]; had.value != orders {
			w.t.Errorf("the skip was added to %+v", had)
		}
	})
}

func (w *world) joined(add func() *process) *process {
	p := add()
	time.Sleep(time.Second)
	return p
}

func (p *process) changeEveryWay(round int64) {
	const day = 24 * 60 * 60 * 1000
	for name, op := range map[string]counter.Op{
		"set lower": {Kind: counter.Set, Value: 100 - round}, "counted down": {Kind: counter.Add, Value: -1},
		"deleted":   []counter.Op{{Kind: counter.Set, Value: 5}, {Kind: counter.Delete}}[round%2],
		"persisted": []counter.Op{{Kind: counter.Set, Flags: counter.ExpireIn, ExpiryMs: day}, {Kind: counter.Persist}}[round%2],
		"extended":  {Kind: counter.Set, Flags: counter.ExpireIn, ExpiryMs: day * (1 + round)},
		"shortened": {Kind: counter.Set, Flags: counter.ExpireIn, ExpiryMs: day * (100 - round)},
	} {
		op.Key = named(name)
		p.change(op)
	}
	p.mustAdd("orders")
	p.mustDraw(150)
}

// The check of each thaw demands the exact values and expiries.
func TestFleetHealsToTheLastAcknowledgedState(t *testing.T) {
	for _, kind := range lossKinds {
		for name, wait := range map[string]time.Duration{"from the backup": backedUp, "from the journals": 0} {
			t.Run(string(kind)+" "+name, func(t *testing.T) {
				pair(t, func(w *world, a, b *process) {
					w.locked(func() { w.hidesLog = true })
					a.changeEveryWay(0)
					saved := w.save()
					b.changeEveryWay(1)
					a.changeEveryWay(2)
					time.Sleep(backedUp)
					a.mustAdd("any") // a busy backup lags by a second
					time.Sleep(100 * time.Millisecond)
					b.changeEveryWay(3)
					time.Sleep(wait)
					w.lose(kind, saved, time.Second)
					w.othersWrite(5000)
					w.expectHealed()
					a.expectAdd("orders", 5)
					b.changeEveryWay(4)
				})
			})
		}
	}
}

// withLastWrite has b make a write that no backup has, and wipes etcd once something has happened.
func withLastWrite(t *testing.T, before, after func(*host), scenario func(w *world, a *process)) {
	t.Helper()
	pair(t, func(w *world, a, b *process) {
		b.mustAdd("orders")
		time.Sleep(backedUp)
		a.mustAdd("orders") // a busy backup lags by a second
		time.Sleep(100 * time.Millisecond)
		before(b.host)
		b.mustAdd("orders")
		w.lose(wipe, snapshot{}, 5*time.Second)
		after(b.host)
		scenario(w, a)
	})
}

func then(steps ...func(*host)) func(*host) {
	return func(h *host) {
		for _, step := range steps {
			step(h)
		}
	}
}

func launch(h *host)   { h.launch() }
func fillDisk(h *host) { h.disk.Files.Fail(syscall.ENOSPC) }
func freeDisk(h *host) { h.disk.Files.Fail(nil) }

func TestFleetHealsIfAHostStillKnowsItsLastWrite(t *testing.T) {
	for name, c := range map[string]struct{ before, after func(*host) }{
		"crash":                     {then(), then((*host).crash, launch)},
		"many restarts":             {then(), then(slices.Repeat([]func(*host){(*host).crash, launch, func(h *host) { h.locked(func() { h.downUntil += 3 * time.Second }); time.Sleep(3 * time.Second) }}, 20)...)},
		"stop and reboot":           {then(), then((*host).stop, (*host).reboot, launch)},
		"late return":               {then(), func(h *host) { h.cutOff(leaseTTL + 5*time.Second) }},
		"full disk":                 {fillDisk, then()},
		"disk whose flushes hang":   {func(h *host) { h.flushesHang.Store(true); h.running.mustAdd("any"); time.Sleep(2 * time.Second) }, then()},
		"full disk that was tidied": {fillDisk, then(freeDisk, (*host).stop, launch)},
	} {
		t.Run(name, func(t *testing.T) {
			withLastWrite(t, c.before, c.after, func(w *world, a *process) {
				w.expectHealed()
				a.expectAdd("orders", 4)
			})
		})
	}
}

func TestRebootedHostAnswersForAProcessThatIsStillListed(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		b.mustAdd("orders")
		b.cutOff(3 * time.Second) // it cannot leave the list
		then((*host).stop, (*host).reboot, launch)(b.host)
		time.Sleep(2 * leaseTTL)
		w.wipe()
		w.expectHealed()
		a.expectAdd("orders", 2)
	})
}

func TestFleetWaitsForAnOperatorIfAHostHasForgotten(t *testing.T) {
	rolledBack := func(copied bool) (c struct{ before, after func(*host) }) {
		var earlier image
		c.before = func(h *host) {
			earlier = h.image()
			time.Sleep(backedUp)
			h.hosts[0].running.mustAdd("any")
			time.Sleep(time.Second / 10)
		}
		c.after = then((*host).crash, func(h *host) { h.install(earlier, copied) }, launch)
		return c
	}
	for name, c := range map[string]struct{ before, after func(*host) }{
		"gone":                  {then(), (*host).crash},
		"power cut":             {then(), then((*host).losePower, launch)},
		"crash on a full disk":  {fillDisk, then((*host).crash, freeDisk, launch)},
		"copied directory":      rolledBack(true),
		"directory rolled back": rolledBack(false),
	} {
		t.Run(name, func(t *testing.T) { withLastWrite(t, c.before, c.after, (*world).expectOperator) })
	}
}

func TestBackupsThatLackADroppedWriteDoNotQualify(t *testing.T) {
	for name, harm := range map[string]func(now, earlier []byte) []byte{
		"stale": func(_, earlier []byte) []byte { return earlier },
		"torn":  func(now, earlier []byte) []byte { return now[:len(earlier)+3] },
		"wrong byte": func(now, earlier []byte) []byte {
			return slices.Concat(earlier, now[len(earlier):][:20], []byte{^now[len(earlier)+20]}, now[len(earlier)+21:])
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, 1, 1, func(w *world) {
				keeper, b := w.hosts[0], w.joined(w.addHostWithNoBackup)
				b.mustAdd("orders")
				time.Sleep(backedUp)
				earlier := keeper.disk.Files.Get(backup.FileName)
				b.mustAdd("orders")
				time.Sleep(backedUp)
				w.lose(wipe, snapshot{}, backedUp)
				keeper.stop()
				keeper.disk.Files.Set(backup.FileName, harm(keeper.disk.Files.Get(backup.FileName), earlier))
				keeper.launch()
				w.expectOperator(b)
			})
		})
	}
}

// newcomerIsLost has a new host count, and go with etcd. It does not count if it is refused.
func (w *world) newcomerIsLost(add func() *process) {
	newcomer := w.joined(add)
	_, _ = newcomer.add("orders", 1)
	newcomer.crash()
	w.wipe()
}

func TestBackupThatEndedWithItsHostDoesNotQualify(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper := w.hosts[0]
		keeper.running.mustAdd("orders")
		time.Sleep(backedUp)
		keeper.stop()
		w.newcomerIsLost(w.addHost)
		w.expectOperator(keeper.launch())
	})
}

func TestHostThatSawNoBackupKeepsAnOlderOneFromQualifying(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, witness := w.hosts[0], w.joined(w.addHostWithNoBackup)
		witness.mustAdd("orders")
		time.Sleep(backedUp)
		keeper.cutOff(time.Hour)
		time.Sleep(leaseTTL + backedUp)
		w.newcomerIsLost(w.addHostWithNoBackup)
		keeper.cutOff(0)
		w.expectOperator(witness)
	})
}

func TestNewcomerDoesNotCountUntilABackupListsIt(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper := w.hosts[0].running
		keeper.cutOff(backedUp)
		w.newcomerIsLost(w.addHostWithNoBackup)
		w.expectHealed()
		keeper.expectAdd("orders", 1)
	})
}

func TestNewcomerThatOneBackupAloneListsIsNotOverlooked(t *testing.T) {
	for name, fault := range map[string]func(*host){
		"its host is gone": (*host).crash,
		"it is harmed":     func(h *host) { h.disk.Files.Set(backup.FileName, nil) },
		"its host stops once it has reported": func(h *host) {
			h.until(leaseTTL, func() bool { return len(h.keys("reported/")) > 0 })
			h.stop()
		},
	} {
		t.Run(name, func(t *testing.T) {
			pair(t, func(w *world, a, b *process) {
				a.mustAdd("orders")
				time.Sleep(backedUp)
				a.cutOff(time.Second) // so that its backup is the later one
				_, err := b.store.AskForBackup(b.ctx)
				w.check(err)
				time.Sleep(backedUp)
				a.cutOff(3 * time.Second)
				// Nothing but its follower gets through, so it never sees its own confirmation.
				b.onlyLets(func(request *pb.TxnRequest) bool {
					return request == nil || len(request.Compare) > 0 || len(request.Success) == 0
				})
				w.newcomerIsLost(w.addHostWithNoBackup)
				b.onlyLets(nil)
				fault(b.host)
				w.expectOperator(a)
			})
		})
	}
}

// onlyLets loses the other calls. With nil it lets all through again.
func (p *process) onlyLets(passes func(*pb.TxnRequest) bool) {
	p.locked(func() {
		p.script = func(request *pb.TxnRequest) fate { return fate{lostRequest: passes != nil && !passes(request)} }
	})
}

func TestHostThatWasStruckOffCannotCount(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, b := w.hosts[0].running, w.joined(w.addHostWithNoBackup)
		b.mustAdd("orders")
		b.onlyLets(func(request *pb.TxnRequest) bool { return puts(request, "counters/") })
		if !w.until(5*reserve, func() bool { return len(w.keys(record.ListFolder)) == 1 }) {
			t.Fatal("it is still on the list")
		}
		time.Sleep(backedUp)
		_, _ = b.add("orders", 1)
		b.crash()
		w.wipe()
		w.expectHealed()
		keeper.expectAdd("orders", 2)
	})
}

func TestDaemonThatKeepsNoRecordCountsAsHavingForgotten(t *testing.T) {
	pair(t, func(w *world, a, _ *process) {
		old := &process{host: &host{world: w, name: "old"}, name: "a daemon that is on no list"}
		w.locked(func() {
			lease, _ := w.etcd.Grant(t.Context(), time.Hour)
			mark := record.Mark{Until: time.Now().Add(time.Hour), Token: "token", Host: "old", Clock: time.Now(), Format: record.Format}
			w.byHand(kv.Put(prefix+"marks/00/00", record.Encode(mark), 0), kv.Put(prefix+"slots/00/00", `{"host":"old"}`, lease))
		})
		a.mustAdd("orders")
		time.Sleep(backedUp)
		w.locked(func() {
			w.byHand(kv.Put(prefix+"counters/orders", `{"value":2}`, 0))
			w.counted = append(w.counted, grant{by: old, name: "counters/orders", first: 2, last: 2, asked: w.now(), answered: w.now()})
		})
		w.wipe()
		w.expectOperator(a)
	})
}

func TestSlotlessReportFromASnapshotIsNoDaemonToWaitFor(t *testing.T) {
	pair(t, func(w *world, a, _ *process) {
		w.joined(w.addPinned)
		slotless := w.addPinned()
		time.Sleep(backedUp)
		saved := w.save()
		slotless.stop()
		for _, kind := range []lossKind{restore, wipe} {
			a.mustAdd("orders")
			w.lose(kind, saved, 0)
			w.expectHealed()
		}
	})
}

func TestFleetThatIsSplitHealsOnlyOnceAllHaveMoved(t *testing.T) {
	for _, kind := range []lossKind{wipe, restore} {
		t.Run(string(kind), func(t *testing.T) {
			pair(t, func(w *world, a, b *process) {
				a.mustAdd("orders")
				w.split(kind, w.save())
				a.moveTo(w.site)
				for range 3 * reserve / leaseTTL { // until the old etcd has struck it off
					time.Sleep(leaseTTL)
					b.mustAdd("orders")
					a.expectFrozen("orders")
				}
				last := b.mustAdd("orders")
				b.moveTo(w.site)
				w.expectHealed()
				a.expectAdd("orders", last+1)
			})
		})
	}
}

// A new host reaches the empty etcd first, and founds a cluster with a backup of its own.
func TestBackupOfAnotherHistoryHidesNothing(t *testing.T) {
	for name, meanwhile := range map[string]func(*host){
		"the old host knows all": then(),
		"it has lost power":      then((*host).losePower, launch),
	} {
		for seed := range uint64(3) { // either may be chosen to refill
			t.Run(fmt.Sprint(name, " ", seed), func(t *testing.T) {
				t.Parallel()
				simulate(t, seed, 1, func(w *world) {
					old := w.hosts[0]
					old.running.mustAdd("orders")
					time.Sleep(backedUp)
					old.cutOff(time.Hour)
					w.wipe()
					meanwhile(old)
					founder := w.newHost()
					founder.mayFound = true
					founder.launch()
					time.Sleep(leaseTTL + backedUp)
					old.cutOff(0)
					w.expectOperator(founder.running)
					w.expectSkipFrom(1)
				})
			})
		}
	}
}

func TestHostThatHasLostPowerStillKnowsThatABackupIsOfAnotherHistory(t *testing.T) {
	for name, counts := range map[string]bool{"it counts": true, "it only has a slot": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, 1, 0, func(w *world) {
				old := w.joined(w.addHostWithNoBackup).host
				if counts {
					old.running.mustAdd("orders")
				}
				time.Sleep(backedUp)
				old.losePower()
				w.wipe()
				founder := w.newHost()
				founder.mayFound, old.mayFound = true, true
				founder.launch()
				time.Sleep(leaseTTL + backedUp)
				old.launch()
				time.Sleep(2 * leaseTTL)
				founder.running.expectFrozen("orders")
			})
		})
	}
}

// A new host notices nothing in a restored etcd, and keeps a backup of the same era with a later revision.
func TestBackupOfAForkedHistoryHidesNothing(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		old := w.hosts[0]
		saved := w.save()
		old.running.mustAdd("orders")
		time.Sleep(backedUp)
		old.stop()
		w.loseUnseen(saved)
		newcomer := w.addHost()
		time.Sleep(leaseTTL + backedUp)
		old.launch()
		w.expectOperator(newcomer)
		w.expectSkipFrom(1)
	})
}

func TestOlderBackupLowersNothingThatANewerOnePutBack(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		gone := w.joined(w.addHostWithNoBackup)
		gone.mustAdd("orders")
		time.Sleep(backedUp)
		b.cutOff(time.Hour)
		gone.mustAdd("orders")
		time.Sleep(backedUp)
		gone.crash()
		w.wipe()
		time.Sleep(leaseTTL)
		a.crash()
		b.cutOff(0)
		time.Sleep(2 * leaseTTL)
		w.check(b.thaw(0))
		time.Sleep(time.Second)
		b.expectAdd("orders", 3)
	})
}

func TestPassWithNoBackupLeavesTheNextOneFreeToLower(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, b := w.hosts[0].running, w.joined(w.addHostWithNoBackup)
		set := func(p *process, value int64) {
			p.change(counter.Op{Kind: counter.Set, Key: named("stock"), Value: value})
		}
		set(keeper, 10)
		set(b, 10)
		saved := w.save()
		set(b, 50)
		set(keeper, 40)
		keeper.cutOff(backedUp)
		w.lose(restore, saved, 0)
		w.expectHealed()
	})
}

func TestLossDoesNotEndAFreezeByHand(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		a.mustAdd("orders")
		_, err := a.core.Operator.Freeze(a.ctx, "a migration", false)
		w.check(err)
		w.countElsewhere(2)
		for range 2 {
			w.wipe()
			time.Sleep(2 * leaseTTL)
		}
		b.expectFrozen("orders")
		if cause := b.core.Status().Frozen.Cause; strings.Count(cause, "a migration") != 1 {
			t.Errorf("the cause is %q", cause)
		}
	})
}

func TestImportDoesNotEndAFreezeByHand(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		header := exportfile.Record{Type: exportfile.Header, Made: time.Now(), Final: true, Moving: true}
		_, _ = a.core.Operator.Fill(a.ctx, header, true, func() error { return io.ErrUnexpectedEOF })
		w.check(a.freeze())
		_, err := a.core.Operator.Fill(a.ctx, header, false, func() error { return nil })
		w.check(err)
		b.expectFrozen("orders")
		w.check(a.thaw(-1))
		time.Sleep(leaseTTL)
		b.expectAdd("orders", 1)
	})
}

// countElsewhere hands out a number that this etcd never sees, as the cluster does that a frozen one has moved to.
func (w *world) countElsewhere(number int64) {
	elsewhere := &process{host: &host{world: w}, name: "another cluster"}
	w.locked(func() {
		w.counted = append(w.counted, grant{by: elsewhere, name: "counters/orders", first: number, last: number, asked: never, answered: never})
	})
}

func TestClusterThatIsFilledFromAnExportStaysFrozen(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		header := exportfile.Record{Type: exportfile.Header, Made: time.Now(), Final: true}
		w.countElsewhere(8)
		_, err := a.core.Operator.Fill(a.ctx, header, true, func() error {
			_, err := a.core.Operator.ImportLines(a.ctx, "", []string{`{"type":"counter","name":"orders","value":"7"}`})
			return err
		})
		w.check(err)
		b.expectFrozen("orders")
	})
}

func TestImportDuringAFreezeHidesNoWriteOfItsHost(t *testing.T) {
	withLastWrite(t, then(), then(), func(w *world, a *process) {
		b := w.hosts[1].running
		b.onlyLets(func(request *pb.TxnRequest) bool { return !puts(request, "reported/") })
		time.Sleep(6 * time.Second)
		_, err := b.core.Operator.ImportLines(b.ctx, "", []string{`{"type":"counter","name":"orders","value":"1"}`})
		w.check(err)
		b.onlyLets(nil)
		w.expectHealed()
		a.expectAdd("orders", 4)
	})
}

func TestThawThatMeetsASecondLossWaitsForItsRefill(t *testing.T) {
	withLastWrite(t, then(), (*host).crash, func(w *world, a *process) {
		time.Sleep(5*time.Second + 100*time.Millisecond)
		w.workers.Go(func() {
			time.Sleep(4500 * time.Millisecond)
			a.onlyLets(func(request *pb.TxnRequest) bool { return !puts(request, record.ListFolder) })
			w.wipe()
			a.store.Doubt() // its keeper records the loss before the thaw looks again
			time.Sleep(time.Second)
			a.onlyLets(nil)
		})
		for range 3 { // the loss may fail one
			_ = a.thaw(1000)
			time.Sleep(time.Second)
		}
		a.expectAdd("orders", 1003)
	})
}

func TestBackupThatKeepsFailingGivesUpItsPlace(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper := w.hosts[0].running
		w.locked(func() { keeper.mayNotWatch = true })
		newcomer := w.addHostWithNoBackup()
		time.Sleep(2 * leaseTTL)
		newcomer.mustAdd("orders")
	})
}

func TestRepeatedFreezeStillSaysThatNoBackupHasIt(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		first, second := w.joined(w.addHostWithNoBackup), w.joined(w.addHostWithNoBackup)
		time.Sleep(backedUp)
		unconfirmed := func(p *process) bool {
			freeze, err := p.core.Operator.Freeze(p.ctx, "", false)
			w.check(err)
			return freeze.Unconfirmed
		}
		w.hosts[0].cutOff(time.Hour)
		if !unconfirmed(first) || !unconfirmed(second) {
			t.Error("it is said to be in a backup")
		}
		if w.hosts[0].comeBack(); unconfirmed(second) {
			t.Error("no backup has confirmed it")
		}
	})
}

func TestHostThatRebootsWithinItsLeaseKeepsItsBackup(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 3, func(w *world) {
		h := w.hosts[0]
		time.Sleep(backedUp)
		h.losePower()
		h.launch()
		time.Sleep(backedUp)
		h.withDisk(func() {
			if h.disk.Files.Get(backup.FileName) == nil {
				t.Error("it has removed a backup that the others rely on")
			}
		})
	})
}

func TestFreezeLastsUntilABackupHasTheSkip(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		operator := w.joined(w.addHostWithNoBackup)
		operator.mustAdd("orders")
		w.check(operator.freeze())
		w.hosts[0].cutOff(leaseTTL / 2)
		start := w.now()
		if w.check(operator.thaw(1000)); w.now()-start < leaseTTL/2 {
			t.Error("thawed with the backup cut off")
		}
		operator.expectAdd("orders", 1002)
	})
}

func TestSkipWaitsForHostsWhoseLeasesLapseDuringTheRefill(t *testing.T) {
	pair(t, func(w *world, a, missing *process) {
		a.mustAdd("orders")
		missing.mustAdd("tickets")
		time.Sleep(backedUp)
		missing.crash()
		a.onlyLets(func(request *pb.TxnRequest) bool { return !puts(request, record.CountersFolder) })
		w.wipe()
		w.until(leaseTTL, func() bool { return len(w.keys("reported/")) == 1 })
		w.workers.Go(func() {
			time.Sleep(leaseTTL)
			a.onlyLets(func(request *pb.TxnRequest) bool { return request != nil && !puts(request, record.CountersFolder) })
			w.revokeLeases("")
			time.Sleep(time.Second)
			a.onlyLets(nil)
		})
		w.check(a.thaw(1000))
		time.Sleep(leaseTTL) // so that a thaw which came too soon shows in the value
		a.expectAdd("orders", 1002)
	})
}
