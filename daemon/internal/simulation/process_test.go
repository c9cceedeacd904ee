package simulation

import (
	"context"
	"iter"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"snowflaked/api"
	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/internal/core"
	"snowflaked/daemon/internal/issuer"
	"snowflaked/daemon/internal/keeper"
	"snowflaked/registry"
	"snowflaked/registry/etcdfake"
	"snowflaked/registry/record"
)

// process is one life of a daemon: a real core, whose parts are stepped in place of Core.Run.
//
// A crash does not interrupt its code. The code runs on to its end, cut off from the disk,
// from etcd and from clients, which to everyone else is the same.
type process struct {
	*host
	clockRecord
	state    *statedir.State
	issuer   *issuer.Issuer
	keeper   *keeper.Keeper
	registry *registry.Registry
	wake     <-chan struct{}
	sources  []*rand.PCG
	orders   []*order // those waiting

	// The keeper is a coroutine, which yields while it sleeps and while it calls etcd.
	yield   func(struct{}) bool
	resume  func() (struct{}, bool)
	unwind  func()
	cancel  context.CancelFunc
	wakeups int // tells the awaited wake-up from those overtaken

	dead, stopping, idle   bool
	serveDue, rebootAtExit bool
	flushAt                time.Duration // when the flusher will next run, or 0
	fuse                   int           // if positive, the process crashes at that many operations from now

	reachedEtcd bool
	diskFailed  bool
	filesClosed atomic.Bool       // is dead, for the goroutine of the journal
	shown       []record.SlotView // its own marks, in the keeper's current step
	// unexamined notes the keeper's latest read, if that passes the search for a loss.
	unexamined func()

	fork           *fork
	rehearsal      *etcdfake.Etcd  // set while it is made ready to be a twin
	reconnects     uint64          // beside those that etcd has caused
	receipts       map[string]bool // all that it has sent
	readTwinsWrite bool
}

func (h *host) start() {
	if h.running != nil {
		return
	}
	w, p := h.world, &process{host: h, unwind: func() {}}
	h.running, h.stopped, p.lowest = p, false, h.clock.Read().Offset()
	if w.enabled[crashAmidIO] && w.oneIn(10) {
		p.lightFuse()
	}
	w.logf(h.name, "starts (clock %s)", moment(h.clock.Read().WallMs()))
	if err := p.build(); err != nil {
		p.failToStart(err)
		return
	}
	h.asksFirst = h.asksFirst || !p.state.Origin().Witnessed && !w.standalone
	if p.dead {
		return
	}
	h.disk.Etcd = w.standalone // etcd/ is created after the state file
	p.noteStart()
	if w.standalone && w.enabled[partition] && !w.oneIn(4) {
		h.partitionedUntil = w.now + w.between(0, 8*time.Second) // its etcd is loading
	}
	p.run()
}

func (p *process) build() error {
	w, settings := p.world, p.world.settings
	if settings.Slots = p.slotsWanted; settings.Layout == api.DefaultLayout() && w.oneIn(2) {
		settings.Layout = api.Layout{} // to be adopted
	}
	p.registry, p.receipts = w.registryOn(link{process: p}), map[string]bool{}
	awaitJournals() // core.New waits for its own, and no other may be written meanwhile
	c, err := core.New(core.Config{
		Settings: settings, Registry: p.registry, Disk: processDisk{&p.disk, p}, Clock: p, MaxClockWait: w.maxClockWait,
		HostName: p.name, Log: p.logger(), NewRand: p.newRand,
	})
	if awaitJournals(); err != nil {
		return err
	}
	p.keeper, p.wake = c.Keeper()
	p.issuer, p.state = c.Issuer, p.keeper.State
	p.keeper.Flush = p.flush
	return nil
}

func (p *process) newRand() *rand.Rand {
	source := rand.NewPCG(p.world.rand.Uint64(), p.world.rand.Uint64())
	p.sources = append(p.sources, source)
	return rand.New(source)
}

func (p *process) run() {
	p.watchKeeper()
	p.resume, p.unwind = iter.Pull(p.keepSlots)
	p.idle = true
	p.wakeIn(0)
	p.probeSoon()
}

func (p *process) failToStart(err error) {
	p.world.logf(p.name, "cannot start: %v", err)
	switch {
	case p.dead || p.diskFailed:
		p.exit()
	case p.world.counts.faults[tornWrite] > 1 && strings.Contains(err.Error(), "snowflaked recover"):
		p.runRecover() // it takes two tears to damage both copies of the record
	default:
		p.world.violate("%s cannot start: %v", p.name, err)
	}
}

func (p *process) keepSlots(yield func(struct{}) bool) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	p.yield, p.cancel = yield, cancel
	for !p.dead && !p.stopping {
		p.idle = false
		p.beginStep()
		wait, err := p.keeper.Step(ctx)
		if err != nil {
			p.world.violate("%s gave up: %v", p.name, err)
		}
		if p.dead || p.stopping {
			break
		}
		p.endStep()
		p.endOverlap()
		p.noteReservations()
		awaitJournals()
		if p.idle = true; p.isWoken() {
			wait = 0
		}
		p.suspend(wait)
	}
	if p.dead {
		return
	}
	p.idle, p.reachedEtcd = false, false
	p.noteEnd()
	releaseErr := p.keeper.Release(context.Background())
	flushErr := p.flush()
	if p.dead {
		return
	}
	p.world.logf(p.name, "exits; release error: %v; flush error: %v", releaseErr, flushErr)
	p.stopped = flushErr == nil
	if p.exit(); p.rebootAtExit {
		p.cutPower()
	}
}

// stop is SIGTERM. It interrupts a call to etcd, which may still land.
func (p *process) stop() {
	p.later(0, func() {
		if !p.stopping && p.cancel != nil {
			p.suffer(cleanStop, "")
			p.stopping = true
			p.cancel()
			p.wakeups++
			p.resume()
		}
	})
}

// exit ends the process, and has its supervisor start another.
func (p *process) exit() {
	if p.dead {
		return
	}
	p.dead, p.running = true, nil
	p.filesClosed.Store(true)
	p.noteEnd()
	// What a bad disk did not store, the next process cannot know. A member that has heard from etcd may release.
	if p.diskFailed || p.stopping && p.reachedEtcd && !p.world.standalone {
		p.reservations = nil
	}
	p.world.after(time.Millisecond+p.world.upTo(longestDelay/2), p.start)
}

func (p *process) noteEnd() {
	if p.fork != nil {
		p.fork.restarted = true
	}
}

func (p *process) lightFuse() { p.fuse = 1 + p.world.rand.IntN(pick(p.world, 4, 8, 16)) }

// burnFuse comes before each operation on the disk or etcd, and reports whether the process crashed there.
func (p *process) burnFuse() bool {
	if p.fuse--; p.fuse != 0 || !p.world.enabled[crashAmidIO] {
		return false
	}
	p.suffer(crashAmidIO, "")
	p.exit()
	p.world.crashed = append(p.world.crashed, p) // a coroutine cannot be unwound from inside
	return true
}

// later runs something of the process's own, unless it dies first. A pause puts it off.
func (p *process) later(delay time.Duration, work func()) {
	p.world.after(delay, func() {
		switch remaining := p.pausedUntil - p.world.now; {
		case p.dead:
		case remaining > 0:
			p.later(remaining, work)
		default:
			work()
		}
	})
}

func (p *process) wakeIn(delay time.Duration) {
	p.wakeups++
	awaited := p.wakeups
	p.later(delay, func() {
		if awaited == p.wakeups {
			p.resume()
		}
	})
}

func (p *process) suspend(d time.Duration) {
	p.flushIfDue()
	p.wakeIn(d)
	p.yield(struct{}{})
}

func (p *process) isWoken() bool {
	select {
	case <-p.wake:
		return true
	default:
		return false
	}
}

// followUp does what a request to the issuer has called for in the background.
func (p *process) followUp() {
	if p.flushIfDue(); p.idle && p.isWoken() {
		p.wakeIn(0)
	}
}

// flush stands in for State.FlushWithin.
func (p *process) flush() error {
	if p.world.now < p.flushStallsUntil {
		p.suffer(stalledFlush, "")
		p.diskFailed = true
		return statedir.ErrStalled
	}
	err := p.state.Flush()
	if err == nil && !p.dead {
		p.flushedID = p.highestID
	}
	return err
}

// flushIfDue stands in for State.KeepFlushed, which needs real timers.
func (p *process) flushIfDue() {
	w := p.world
	due, urgent := p.state.FlushDue()
	if !due || p.flushAt != 0 && (!urgent || p.flushAt-w.now < 20*time.Millisecond) {
		return
	}
	delay := w.between(time.Millisecond, time.Second)
	if urgent {
		delay = w.between(time.Millisecond, 20*time.Millisecond)
	}
	at := max(w.now+delay, p.flushStallsUntil)
	if p.flushAt != 0 && p.flushAt <= at {
		return
	}
	if at > w.now+delay {
		p.diskFailed = true
	}
	p.flushAt = at
	p.later(at-w.now, func() {
		if p.flushAt == at {
			p.flushAt = 0
			_ = p.flush()
			p.flushIfDue()
		}
	})
}

// logger sends the keeper's log to the trace.
func (p *process) logger() hclog.Logger {
	if p.world.trace == nil {
		return hclog.NewNullLogger()
	}
	return hclog.New(&hclog.LoggerOptions{Output: p, DisableTime: true})
}

func (p *process) Write(line []byte) (int, error) {
	if !p.dead && p.rehearsal == nil {
		p.world.logf(p.name, "%s", strings.TrimSpace(string(line)))
	}
	return len(line), nil
}
