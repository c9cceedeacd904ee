package simulation

import (
	"context"
	"iter"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/internal/issuer"
	"snowflaked/daemon/internal/keeper"
	"snowflaked/registry"
	"snowflaked/registry/record"
)

// process is one life of a daemon: the real parts, wired as package core wires them.
//
// A crash does not interrupt its code. The code runs on to its end, cut off from the disk,
// from etcd and from clients, which to everyone else is the same.
type process struct {
	*host
	clockRecord
	state  *statedir.State
	issuer *issuer.Issuer
	keeper *keeper.Keeper
	orders []*order // those waiting

	// The keeper is a coroutine, which yields while it sleeps and while it calls etcd.
	yield   func(struct{}) bool
	resume  func() (struct{}, bool)
	unwind  func()
	cancel  context.CancelFunc
	wakeups int // tells the awaited wake-up from those overtaken

	dead, stopping, idle, stepped bool
	serveDue, rebootAtExit        bool
	flushAt                       time.Duration // when the flusher will next run, or 0
	fuse                          int           // if positive, the process crashes at that many operations from now

	reachedEtcd bool
	diskFailed  bool
	shown       []record.SlotView // its own marks, in the keeper's current step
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
	var err error
	if p.state, err = statedir.Load(processDisk{&h.disk, p}, p); err != nil {
		p.failToStart(err)
		return
	}
	h.asksFirst = h.asksFirst || !p.state.Origin().Witnessed && !w.standalone
	w.logf(h.name, "starts (clock %s, last issued %s)", moment(h.clock.Read().WallMs()), moment(p.state.LastIssuedMs()))
	watch, settings := clockguard.NewWatch(p), w.settings
	if settings.Slots = h.slotsWanted; settings.Layout == api.DefaultLayout() && w.oneIn(2) {
		settings.Layout = api.Layout{} // to be adopted
	}
	p.issuer = issuer.New(issuer.Config{Watch: watch, State: p.state, MaxClockWait: w.maxClockWait, Rand: w.newRand(), Stepped: p.noteStep})
	p.keeper, err = keeper.New(keeper.Config{
		Settings: settings, Store: watchedStore{registry.On(link{process: p}, w.backend(), registry.DefaultPrefix), p},
		Standalone: w.standalone, State: p.state, Flush: p.flush, Watch: watch, Issuer: p.issuer,
		Rand: w.newRand(), Log: p.logger(), Self: record.Holder{Host: h.name},
	})
	if err != nil {
		p.failToStart(err)
		return
	}
	if p.dead {
		return
	}
	h.disk.Etcd = w.standalone // etcd/ is created after the state file
	p.noteStart()
	if w.standalone && w.enabled[partition] && !w.oneIn(4) {
		h.partitionedUntil = w.now + w.between(0, 8*time.Second) // its etcd is loading
	}
	p.resume, p.unwind = iter.Pull(p.keepSlots)
	p.idle = true
	p.wakeIn(0)
	h.probeSoon()
}

func (p *process) failToStart(err error) {
	p.world.logf(p.name, "cannot start: %v", err)
	switch {
	case p.dead || p.diskFailed:
		p.exit()
	case p.world.tally.faults[tornWrite] > 1 && strings.Contains(err.Error(), "snowflaked recover"):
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
		p.idle, p.stepped = false, false
		p.beginStep()
		wait, err := p.keeper.Step(ctx)
		if err != nil {
			p.world.violate("%s gave up: %v", p.name, err)
		}
		if p.dead || p.stopping {
			break
		}
		p.endStep()
		p.noteReservations()
		if p.idle = true; p.stepped {
			wait = 0
		}
		p.suspend(wait)
	}
	if p.dead {
		return
	}
	p.idle, p.reachedEtcd = false, false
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
	// What a bad disk did not store, the next process cannot know. A member that has heard from etcd may release.
	if p.diskFailed || p.stopping && p.reachedEtcd && !p.world.standalone {
		p.reservations = nil
	}
	p.world.after(time.Millisecond+p.world.upTo(longestDelay/2), p.start)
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

func (p *process) noteStep() {
	if p.stepped = true; p.idle {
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
	if !p.dead {
		p.world.logf(p.name, "%s", strings.TrimSpace(string(line)))
	}
	return len(line), nil
}
