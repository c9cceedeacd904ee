package simulation

import (
	"context"
	"iter"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/daemon/internal/issuer"
	"snowflaked/daemon/internal/keeper"
	"snowflaked/registry"
)

// process is one life of a daemon: the real parts, wired as package core wires them.
//
// A crash does not interrupt its code. The code runs on to its end, cut off from the disk,
// from etcd and from clients, which to everyone else is the same.
type process struct {
	*host
	state  *clockguard.State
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
	flushDue, serveDue            bool
	fuse                          int // if positive, the process crashes at that many operations from now

	reachedEtcd      bool
	diskFailed       bool
	claimsUnrecorded bool                 // the claim file is newer than the state file knows
	acknowledged     []registry.SlotWrite // in the keeper's current step
}

func (h *host) start() {
	if h.running != nil {
		return
	}
	w, p := h.world, &process{host: h, unwind: func() {}}
	h.running = p
	if w.enabled[crashAmidIO] && w.oneIn(10) {
		p.lightFuse()
	}
	var err error
	if p.state, err = clockguard.Open(disk{p}); err != nil {
		p.failToStart(err)
		return
	}
	w.logf(h.name, "starts (clock %s, last issued %s)", moment(h.clock.Read().WallMs()), moment(p.state.LastIssuedMs()))
	watch, settings := clockguard.NewWatch(h.clock), w.settings
	if settings.Slots = h.slotsWanted; settings.Layout == api.DefaultLayout() && w.oneIn(2) {
		settings.Layout = api.Layout{} // to be adopted
	}
	p.issuer = issuer.New(issuer.Config{Watch: watch, State: p.state, MaxClockWait: w.maxClockWait, Rand: w.newRand(), Stepped: p.noteStep})
	p.keeper, err = keeper.New(keeper.Config{
		Settings: settings, Store: link{p}, State: p.state, Watch: watch, Issuer: p.issuer,
		Rand: w.newRand(), Log: p.logger(), Self: registry.Holder{Host: h.name},
	})
	if err != nil {
		p.failToStart(err)
		return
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
		wait, err := p.keeper.Step(ctx)
		if err != nil {
			p.world.violate("%s gave up: %v", p.name, err)
		}
		if p.dead || p.stopping {
			break
		}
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
	p.world.logf(p.name, "exits; release error: %v; flush error: %v", releaseErr, p.state.Flush())
	p.exit()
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
	if p.diskFailed || p.claimsUnrecorded {
		p.reservations = nil // they were not stored, so the next process cannot know them
	}
	p.world.after(time.Millisecond+p.world.upTo(longestDelay/2), p.start)
}

func (p *process) lightFuse() { p.fuse = 1 + p.world.rand.IntN(pick(p.world, 4, 4, 8)) }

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
	p.wakeIn(d)
	p.yield(struct{}{})
}

func (p *process) noteStep() {
	if p.stepped = true; p.idle {
		p.wakeIn(0)
	}
}

// flushSoon stands in for State.KeepFlushed, which needs real timers.
func (p *process) flushSoon() {
	if p.flushDue {
		return
	}
	p.flushDue = true
	p.later(p.world.between(time.Millisecond, time.Second), func() {
		if p.flushDue = false; p.state.Flush() != nil {
			p.flushSoon()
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
