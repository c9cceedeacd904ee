package countersim

import (
	"context"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/api"
	"snowflaked/daemon/internal/counter"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// pair runs a scenario on two hosts, and the checks of a storm after it.
func pair(t *testing.T, scenario func(w *world, a, b *process)) {
	t.Helper()
	t.Parallel()
	simulate(t, 1, 2, func(w *world) { scenario(w, w.hosts[0].running, w.hosts[1].running) })
}

// once gives a fate to the process's next transaction that puts a key which begins so.
func (p *process) once(beginning string, f fate) {
	p.locked(func() {
		p.script = func(request *pb.TxnRequest) fate {
			if !puts(request, beginning) {
				return fate{}
			}
			p.script = nil
			return f
		}
	})
}

func (p *process) expectAdd(name string, want int64) {
	p.t.Helper()
	if got := p.mustAdd(name); got != want {
		p.t.Fatalf("%s counts %s to %d, want %d", p.name, name, got, want)
	}
}

func (p *process) expectFrozen(name string) {
	p.t.Helper()
	if value, refusal := p.add(name, 1); refusal == nil || refusal.Code != api.Frozen {
		p.t.Fatalf("%s answers %d, %v; want FROZEN", p.name, value, refusal)
	}
}

// mustRun keeps the operation out of the ledger, and returns its result's value.
func (p *process) mustRun(op counter.Op) int64 {
	p.t.Helper()
	job := &counter.Job{Ops: []counter.Op{op}}
	if refusal := p.run(job); refusal != nil {
		p.t.Fatal(refusal)
	}
	return job.Ops[0].Result.Value
}

// share has two hosts race for the counter of orders, and returns its value.
func (w *world) share(a, b *process) (value int64) {
	const name = "orders"
	for _, p := range []*process{a, b, a, b, a, b} {
		value = p.mustAdd(name)
	}
	w.locked(func() {
		if len(w.keys("counters/"+name)) < 2 {
			w.t.Fatalf("%s is not shared", name)
		}
	})
	return value
}

func TestWriteThatLandsLateIsAppliedOnce(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		value := w.share(a, b)
		a.once("counters/", fate{requestDelay: 3 * time.Second})
		a.expectAdd("orders", value+1)
		time.Sleep(5 * time.Second)
		b.expectAdd("orders", value+2)
	})
}

func TestWriteWhoseAnswerIsLostReturnsWhatItAddedTo(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		value := w.share(a, b)
		a.once("counters/", fate{lostAnswer: true})
		w.workers.Go(func() {
			time.Sleep(time.Second)
			_, _ = b.add("orders", 10)
		})
		a.expectAdd("orders", value+1)
		a.expectAdd("orders", value+12)
	})
}

func TestWriteThatNeverArrivedIsSentAgain(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		value := w.share(a, b)
		a.once("counters/", fate{lostRequest: true})
		a.expectAdd("orders", value+1)
		b.expectAdd("orders", value+2)
	})
}

func TestAdditionWaitsForAFence(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		const large = record.MaxSharedAmount + 1 // so it is written behind a fence
		value := w.share(a, b)
		a.locked(func() {
			a.script = func(request *pb.TxnRequest) (f fate) {
				if puts(request, "counters/") && len(w.keys("counters/orders\t!fence")) > 0 {
					f.requestDelay = 500 * time.Millisecond
				}
				return f
			}
		})
		w.workers.Go(func() { _, _ = a.add("orders", large) })
		time.Sleep(250 * time.Millisecond)
		got := b.mustAdd("orders")
		if time.Sleep(time.Second); got != value+large+1 {
			t.Errorf("it counts to %d", got)
		}
	})
}

func TestSharedCounterStopsAtTheEndsOfTheRange(t *testing.T) {
	for step, end := range map[int64]int64{1: math.MaxInt64, -1: math.MinInt64} {
		t.Run(strconv.FormatInt(end, 10), func(t *testing.T) {
			pair(t, func(w *world, a, b *process) {
				w.share(a, b)
				add := counter.Op{Kind: counter.Add, Key: named("orders"), Value: step}
				a.mustRun(counter.Op{Kind: counter.Set, Key: add.Key, Value: end - 2*step})
				b.mustRun(add)
				a.mustRun(add)
				if b.run(&counter.Job{Ops: []counter.Op{add}}) == nil {
					t.Error("an overflow was not refused")
				}
				if got := a.mustRun(counter.Op{Kind: counter.Get, Key: add.Key}); got != end {
					t.Errorf("an overflow has left %d", got)
				}
			})
		})
	}
}

func TestImportOnlyRaises(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		value := w.share(a, b)
		b.mustDraw(1)
		done, err := a.core.Operator.ImportLines(a.ctx, "", []string{
			`{"type":"counter","name":"orders","value":"1","expires":"2030-01-01T00:01:00Z"}`,
			`{"type":"counter","name":"tickets","value":"70"}`,
			`{"type":"sequence","name":"invoices","value":"50"}`,
		})
		if err != nil || len(done.Problems) > 0 {
			t.Fatal(err, done.Problems)
		}
		if number := b.mustDraw(1); number <= 50 {
			t.Errorf("a block still gives %d", number)
		}
		time.Sleep(2 * time.Minute)
		b.expectAdd("orders", value+1)
		b.expectAdd("tickets", 71)
	})
}

func TestFreezeStopsAHostThatHasNotReadIt(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		value := w.share(a, b)
		b.onlyLets(func(request *pb.TxnRequest) bool { return puts(request, "counters/") })
		w.check(a.freeze())
		w.countElsewhere(value + 1)
		w.workers.Go(func() {
			time.Sleep(time.Second)
			b.onlyLets(nil)
		})
		b.expectFrozen("orders")
	})
}

// Other applications have taken etcd's revision and its log past all that the host had seen.
func TestLostWriteFreezesWhenNothingElseShowsTheLoss(t *testing.T) {
	for name, addsBefore := range map[string]int64{"the receipt is older": 1, "the receipt is gone": 0} {
		for _, kind := range []lossKind{bumpRestore, rollBack} {
			t.Run(name+" after "+string(kind), func(t *testing.T) {
				pair(t, func(w *world, a, _ *process) {
					for range addsBefore {
						a.mustAdd("orders")
					}
					saved := w.save()
					last := a.mustAdd("orders")
					w.lose(kind, saved, 0)
					w.othersWrite(5000)
					if a.run(&counter.Job{Ops: []counter.Op{{Kind: counter.Get, Key: named("orders")}}}) == nil {
						t.Fatal("a read trusted etcd")
					}
					w.check(a.thaw(0))
					a.expectAdd("orders", last+1)
				})
			})
		}
	}
}

func TestWatchFromBeforeALossMatchesNoRepeatedRevision(t *testing.T) {
	pair(t, func(w *world, a, _ *process) {
		revision := func() (latest int64) {
			w.locked(func() { latest = w.etcd.Revision() })
			return latest
		}
		saved := w.save()
		w.othersWrite(300)
		a.mustAdd("orders")
		watched := a.mustRun(counter.Op{Kind: counter.Watch, Key: named("orders")})
		a.swapAfter("orders", func() {
			w.lose(restore, saved, 0)
			a.expectFrozen("orders")
			w.check(a.thaw(0))
			a.expectAdd("orders", 2)
			w.othersWrite(int(watched - revision() - 1))
			a.expectAdd("orders", 3)
			if again := a.mustRun(counter.Op{Kind: counter.Watch, Key: named("orders")}); again != watched {
				t.Fatalf("the revision is %d, which does not repeat %d", again, watched)
			}
		})
		a.expectAdd("orders", 4)
	})
}

func TestAnswerThatOutlivesItsWriteIsNotPassedOn(t *testing.T) {
	unbackedPair(t, func(w *world, _, b *process) {
		w.locked(func() { w.hidesRestarts = false })
		saved := w.save()
		b.once("counters/", fate{answerDelay: 1500 * time.Millisecond})
		w.workers.Go(func() {
			time.Sleep(5 * time.Millisecond)
			w.lose(rollBack, saved, 0)
			w.othersWrite(5000)
			_, _ = b.core.Operator.Views.Read(b.ctx) // it finds nothing missing yet
			w.countElsewhere(3)                      // by a host that has lost nothing
		})
		b.expectFrozen("orders")
	})
}

func TestRevokedAndCompactedReceiptFreezesNothing(t *testing.T) {
	pair(t, func(w *world, a, _ *process) {
		a.mustAdd("orders")
		w.revokeLeases("")
		w.locked(func() { w.etcd.Compact(w.etcd.Revision()) })
		w.restartEtcd(time.Second)
		a.expectAdd("orders", 2)
	})
}

func TestNewHostNoticesARestoreByTheLogStamp(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		a.mustAdd("orders")
		saved := w.save()
		a.mustAdd("orders")
		a.crash()
		b.crash()
		w.lose(bumpRestore, saved, 0)
		newcomer := w.addHost()
		time.Sleep(leaseTTL + 2*time.Second)
		newcomer.expectFrozen("orders")
	})
}

func TestThawWaitsForASlowHostToPutBack(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		saved := w.save()
		last := a.mustAdd("orders")
		a.cutOff(7 * time.Second)
		w.lose(restore, saved, 0)
		b.expectFrozen("orders")
		w.check(b.thaw(0))
		b.expectAdd("orders", last+1)
	})
}

// missThaw has a host miss a restore, its freeze and its thaw. It is still cut off when this returns.
func (w *world) missThaw(saved snapshot, absent, other *process) {
	absent.cutOff(time.Hour)
	w.lose(restore, saved, 0)
	other.expectFrozen("any")
	w.check(other.thaw(0))
	time.Sleep(time.Second)
}

func (h *host) comeBack() {
	h.cutOff(0)
	time.Sleep(5 * time.Second)
}

func TestHostThatMissedTheThawRepeatsNoneOfItsOwnNumbers(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		saved := w.save()
		last := a.mustAdd("orders")
		w.missThaw(saved, a, b)
		a.comeBack()
		a.expectAdd("orders", last+1)
	})
}

func TestPuttingBackLateDoesNotUndoTheHostsOwnSet(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		saved := w.save()
		a.mustAdd("orders")
		w.missThaw(saved, a, b)
		a.cutOff(0)
		for a.run(&counter.Job{Ops: []counter.Op{{Kind: counter.Set, Key: named("orders"), Value: -10}}}) != nil {
			time.Sleep(time.Millisecond)
		}
		time.Sleep(5 * time.Second)
		a.expectAdd("orders", -9)
	})
}

func TestBlocksStopOverlappingOnceAHostThatMissedTheThawIsBack(t *testing.T) {
	for name, meanwhile := range map[string]func(*world, *process){
		"to no freeze": func(*world, *process) {},
		"to a freeze by hand": func(w *world, b *process) {
			w.check(b.freeze())
		},
		"to the freeze of another loss": func(w *world, b *process) {
			saved := w.save()
			b.mustAdd("any")
			w.lose(restore, saved, 0)
			b.expectFrozen("any")
		},
	} {
		t.Run(name, func(t *testing.T) {
			pair(t, func(w *world, a, b *process) {
				saved := w.save()
				a.mustDraw(1)
				w.missThaw(saved, a, b)
				w.locked(func() { w.drawn = nil }) // nothing can keep the next from being 1 again
				b.mustDraw(1)
				meanwhile(w, b)
				a.cutOff(0)
				time.Sleep(leaseTTL)
				if w.frozen() {
					w.check(b.thaw(0))
				}
				a.mustDraw(50)
				b.mustDraw(50)
			})
		})
	}
}

// The other host has since been given the same block, and only a floor keeps it from those numbers.
func TestHostThatMissedTheThawWritesItsFloorsAfterAFailure(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		saved := w.save()
		a.mustAdd("any")
		b.cutOff(time.Second) // its backup misses the block
		a.mustDraw(50)
		w.missThaw(saved, a, b)
		w.locked(func() { w.drawn[0].first = 2 }) // nothing can keep the next from being 1 again
		b.mustDraw(1)
		a.once(record.LastFloorKey, fate{refused: true})
		a.comeBack()
		b.mustDraw(10)
		if w.until(0, func() bool { return a.script != nil }) {
			t.Error("no write of floors has failed")
		}
	})
}

func TestLateDataOnlyRaises(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		a.mustAdd("orders")
		time.Sleep(5 * time.Second)
		a.mustAdd("orders")
		a.cutOff(time.Hour)
		w.wipe()
		b.expectFrozen("orders")
		w.check(b.thaw(10))
		time.Sleep(time.Second)
		last := b.mustAdd("orders")
		a.comeBack()
		_, _ = b.add("orders", 100)
		a.expectAdd("orders", last+101)
	})
}

func TestFloorBindsAHostThatIsSlowToSeeIt(t *testing.T) {
	pair(t, func(_ *world, a, b *process) {
		b.mustDraw(1)
		b.cutOff(time.Second)
		if refusal := a.floor(50); refusal != nil {
			t.Fatal(refusal)
		}
		if number := b.mustDraw(1); number <= 50 {
			t.Errorf("%d is not above the floor", number)
		}
	})
}

func TestHostStopsItsBlocksBeforeFloorsStopWaitingForIt(t *testing.T) {
	pair(t, func(_ *world, a, b *process) {
		b.mustDraw(1)
		b.cutOff(time.Hour)
		time.Sleep(reserve + time.Second)
		if refusal := a.floor(50); refusal != nil {
			t.Fatal(refusal)
		}
		if number, refusal := b.next(1); refusal == nil {
			t.Errorf("the host that is cut off gives %d", number)
		}
	})
}

func TestFloorIsNotConfirmedByAnEtcdThatHasForgottenTheHolders(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		saved := w.save()
		b.mustDraw(1)
		b.cutOff(time.Hour)
		w.workers.Go(func() {
			time.Sleep(time.Second)
			w.lose(restore, saved, 0)
		})
		if a.floor(50) == nil {
			t.Error("the floor was confirmed")
		}
	})
}

// A put that was given up on can land last, and tie the registration to a lease that nobody renews.
func TestRegistrationReturnsToTheLeaseThatIsRenewed(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		b.mustDraw(1)
		w.locked(func() {
			key := w.keys("blocks/")[0]
			other, _ := w.etcd.Grant(context.Background(), 6*time.Second)
			w.byHand(kv.Put(string(key.Key), string(key.Value), other))
		})
		time.Sleep(4 * time.Second)
		b.cutOff(time.Hour)
		time.Sleep(5 * time.Second)
		if a.floor(50) == nil {
			t.Error("the floor did not wait for the host that is cut off")
		}
	})
}

func TestFrozenEraStopsWritesEvenAtTheRevisionOfTheOldOne(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		b.stop()
		a.mustAdd("orders")
		w.locked(func() {
			// As after a wipe, which makes revisions repeat. The fake's records are its own, so this one changes in place.
			w.keys("era")[0].Value = []byte(`{"id":"next","earlier":[` + strconv.Quote(w.era.ID) + `],"frozen":{"cause":"a wipe"}}`)
		})
		a.expectFrozen("orders")
	})
}

func TestWrongClockOfTheWriterOrTheReaderExpiresNothingEarly(t *testing.T) {
	for _, offset := range []time.Duration{-4 * time.Minute, 4 * time.Minute} {
		t.Run(offset.String(), func(t *testing.T) {
			pair(t, func(_ *world, a, b *process) {
				a.clockOffset.Store(int64(offset))
				time.Sleep(leaseTTL)
				for n, p := range []*process{a, b, b, a} {
					p.addExpiring(strconv.Itoa(n / 2))
				}
				if len(a.births) < 2 {
					t.Errorf("only %d counters were made", len(a.births))
				}
			})
		})
	}
}

// Until the clocks are compared again, the host knows only that one of two times is right.
func TestClockThatHasJustSteppedExpiresNothingEarly(t *testing.T) {
	for _, offset := range []time.Duration{-4 * time.Minute, 4 * time.Minute} {
		t.Run(offset.String(), func(t *testing.T) {
			pair(t, func(_ *world, a, b *process) {
				time.Sleep(leaseTTL)
				b.addExpiring("read by a")
				a.clockOffset.Store(int64(offset))
				a.addExpiring("set by a")
				a.expectAdd("read by a", 2)
				b.expectAdd("set by a", 2)
			})
		})
	}
}

func TestQueuedCommandsDoNotEachWaitForABackup(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		newcomer := w.joined(w.addHostWithNoBackup)
		w.hosts[0].cutOff(time.Hour)
		began := w.now()
		for range 2 {
			if _, refusal := newcomer.add("orders", 1); refusal == nil || refusal.Code != api.Unavailable {
				t.Fatalf("it answers %v", refusal)
			}
		}
		if waited := w.now() - began; waited > 4*time.Second {
			t.Errorf("two commands took %s", waited)
		}
	})
}

func TestFreezeThatNeedsAnOperatorSaysSoAndThawNamesAHostThatNeverReports(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		b.mustAdd("orders")
		b.onlyLets(func(request *pb.TxnRequest) bool { return !puts(request, "reported/") })
		w.wipe()
		time.Sleep(2 * leaseTTL)
		if _, refusal := a.add("orders", 1); refusal == nil || !strings.Contains(refusal.Message, "something may be missing") {
			t.Errorf("it answers %v", refusal)
		}
		if err := a.thaw(1000); err == nil || !strings.Contains(err.Error(), `["host1"]`) {
			t.Errorf("thaw says %v", err)
		}
	})
}
