package countersim

import (
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// loseUnseen leaves no sign but the missing writes: a proxy hides the log and the restart, and other programs move the revision on.
func (w *world) loseUnseen(from snapshot) {
	w.locked(func() { w.hidesLog, w.hidesRestarts = true, true })
	w.lose(rollBack, from, 0)
	w.othersWrite(5000)
}

// unbackedPair has no backups, whose writes would show a loss to every host.
func unbackedPair(t *testing.T, scenario func(w *world, a, b *process)) {
	t.Helper()
	t.Parallel()
	simulate(t, 1, 0, func(w *world) {
		w.locked(func() { w.hidesLog, w.hidesRestarts = true, true })
		a, b := w.joined(w.addHostWithNoBackup), w.joined(w.addHostWithNoBackup)
		a.mustAdd("orders")
		b.mustAdd("orders")
		scenario(w, a, b)
	})
}

func TestIdleHostFindsItsLostWriteAndStopsTheOthers(t *testing.T) {
	for name, meanwhile := range map[string]func(*host){"running": then(), "after a crash": then((*host).crash, launch)} {
		t.Run(name, func(t *testing.T) {
			unbackedPair(t, func(w *world, a, b *process) {
				saved := w.save()
				a.mustAdd("orders")
				w.loseUnseen(saved)
				meanwhile(a.host)
				time.Sleep(backedUp)
				b.expectFrozen("orders")
			})
		})
	}
}

// slowReads lets a write come before the round that would find a loss.
func (p *process) slowReads() {
	p.locked(func() {
		p.script = func(request *pb.TxnRequest) (f fate) {
			if !puts(request, "") {
				f.requestDelay = 200 * time.Millisecond
			}
			return f
		}
	})
}

func TestWriteFailsIfTheLastOneOfItsLaneIsLost(t *testing.T) {
	unbackedPair(t, func(w *world, a, _ *process) {
		a.slowReads()
		saved := w.save()
		a.mustAdd("orders")
		w.loseUnseen(saved)
		a.expectFrozen("orders")
	})
}

func TestWriteFailsIfOneOfAnotherLaneIsLost(t *testing.T) {
	unbackedPair(t, func(w *world, a, _ *process) {
		a.slowReads()
		saved := w.save()
		first, err := a.store.TakeLane(a.ctx)
		w.check(err)
		a.mustAdd("orders")
		first.Release()
		w.loseUnseen(saved)
		a.expectFrozen("orders")
	})
}

// After a run of right guesses a write takes a cheaper form.
func TestWriteOfABusyHostFailsIfAnEarlierOneIsLost(t *testing.T) {
	unbackedPair(t, func(w *world, a, b *process) {
		w.share(a, b)
		a.slowReads()
		for range 50 {
			a.mustAdd("orders")
		}
		saved := w.save()
		a.mustAdd("orders")
		w.loseUnseen(saved)
		a.expectFrozen("orders")
	})
}

func TestRestoreToBeforeAnEarlierLossIsAnotherLoss(t *testing.T) {
	t.Parallel()
	simulate(t, 1, 1, func(w *world) {
		keeper, b := w.hosts[0], w.joined(w.addHostWithNoBackup)
		saved := w.save()
		b.mustAdd("orders")
		w.lose(restore, saved, 0)
		w.expectHealed()
		time.Sleep(backedUp)
		keeper.crash() // or it would put its backup back in any case
		w.loseUnseen(saved)
		time.Sleep(2 * leaseTTL)
		b.expectFrozen("orders")
	})
}

func TestPausedHostGetsTheAnswerOfItsWriteInFlight(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		value := w.share(a, b)
		w.atWriteOf(a, func() { a.pausedUntil = w.now() + 3*time.Second })
		a.expectAdd("orders", value+1)
		b.expectAdd("orders", value+2)
	})
}

func TestFleetWaitsForAHostThatIsPausedWithAWriteInFlight(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		w.share(a, b)
		time.Sleep(backedUp)
		b.cutOff(time.Second) // its backup misses the write
		w.atWriteOf(a, func() { a.pausedUntil = w.now() + 30*time.Second })
		w.workers.Go(func() { _, _ = a.add("orders", 1) })
		time.Sleep(100 * time.Millisecond)
		w.wipe()
		time.Sleep(2 * leaseTTL)
		b.expectFrozen("orders")
		w.expectHealed()
		b.mustAdd("orders")
	})
}

func TestHostThatWasPausedAsItStartedJoinsSoon(t *testing.T) {
	pair(t, func(w *world, _, _ *process) {
		newcomer := w.addHost()
		newcomer.pause(time.Minute)
		time.Sleep(time.Minute + 2*leaseTTL)
		newcomer.mustAdd("orders")
	})
}

// atWriteOf acts, under the lock, when etcd has applied the process's next write.
func (w *world) atWriteOf(p *process, act func()) {
	w.locked(func() {
		w.onWrite = func(by *process) {
			if by == p {
				w.onWrite = nil
				act()
			}
		}
	})
}

// fork stands for a second machine that runs on from a process's memory. It hands out the rest of the block
// that both have, and then writes under their identity. Both lose their connections.
func (p *process) fork() {
	receipt := prefix + record.ReceiptsFolder + p.store.Identity() + "/0"
	p.locked(func() {
		twin, drawn, block := &process{host: p.host, name: "the twin of " + p.name}, p.drawn[len(p.drawn)-1], p.blocks[len(p.blocks)-1]
		p.drawn = append(p.drawn, grant{by: twin, name: drawn.name, first: drawn.last + 1, last: block.last, asked: p.now(), answered: p.now()})
		p.byHand(kv.Put(receipt, "the twin's", 0))
		p.breaks++
	})
}

func TestForkedHostDropsItsBlocks(t *testing.T) {
	pair(t, func(_ *world, a, _ *process) {
		a.mustDraw(1)
		a.fork()
		time.Sleep(backedUp)
		a.mustDraw(1)
		a.mustAdd("orders")
	})
}

func TestForkedHostDoesNotAnswerForItsTwinsWrites(t *testing.T) {
	pair(t, func(w *world, a, b *process) {
		a.mustAdd("orders")
		a.mustDraw(1)
		time.Sleep(backedUp)
		b.cutOff(backedUp)
		a.onlyLets(func(request *pb.TxnRequest) bool { return !puts(request, record.BackupsFolder) })
		a.fork()
		time.Sleep(4 * time.Second)
		w.locked(func() { w.byHand(kv.Put(prefix+"counters/orders", `{"value":2}`, 0)) })
		w.countElsewhere(2)
		w.wipe()
		a.onlyLets(nil)
		w.expectOperator(b)
	})
}
