package simulation

import (
	"context"
	"slices"
	"time"

	"snowflaked/clockguard"
	"snowflaked/daemon/internal/claim"
)

const (
	actionsPerRun = 60
	// longestDelay bounds a pause, a partition, a disk's failure and a request's way to etcd.
	longestDelay = 15 * time.Second
)

// storm is the first part of a run: orders and faults at random.
func (w *world) storm() {
	// The other kinds strike inside a disk operation or a call to etcd. Stops come oftener, as they move slots.
	kinds := slices.DeleteFunc([]fault{
		clockNudge, clockStep, clockLeap, clockDrift, clockRevisit, clockRevisit, crash, crashAmidIO, cleanStop, cleanStop, cleanStop, powerCut,
		lostMemory, lostMemory, failingDisk, fullDisk, stalledFlush, copiedState, clonedVolume, clonedMachine, restoredState, rolledBack, recovery,
		pause, partition, partition, lostLease, etcdRestart, etcdRestored, etcdRestored, etcdRolledBack, etcdRolledBack, etcdWiped,
		forkedMachine, forkedMachine, stalledBackup,
	}, func(kind fault) bool { return !w.enabled[kind] })
	w.pass(w.between(0, 2*w.settings.LeaseTTL))
	for n := 0; n < actionsPerRun && !w.ended; n++ {
		h := pick(w, w.hosts...)
		if w.oneIn(6) {
			h.takeBackup()
		}
		if n == 0 || w.oneIn(40) {
			w.snapshot = w.saveEtcd()
		}
		if len(kinds) == 0 || w.oneIn(w.orderOdds) {
			h.placeSome()
		} else {
			h.strike(pick(w, kinds...))
		}
		w.pass(w.upTo(3 * time.Second))
	}
}

func (h *host) placeSome() {
	w, perTick := h.world, h.world.settings.Layout.PerTick()*h.slotsWanted
	for range pick(w, 1, 1, 3) {
		count := pick(w, 1, 1, perTick, 1+w.rand.IntN(3*perTick))
		if w.oneIn(100) {
			count = 40 * perTick
		}
		h.place(count)
	}
}

func (h *host) strike(kind fault) {
	w := h.world
	until := w.now + w.upTo(longestDelay)
	switch kind {
	case clockNudge:
		h.stepClock(kind, w.between(-60*time.Millisecond, 30*time.Millisecond))
	case clockStep:
		most := pick(w, 2*time.Second, 20*time.Second)
		h.stepClock(kind, w.between(-most, most))
	case clockLeap:
		h.leap()
	case clockDrift:
		h.clock.drift(w.rand.Int64N(100_000) - 50_000)
		h.suffer(kind, "")
	case clockRevisit:
		h.revisit()
	case powerCut:
		h.cutPower()
	case failingDisk:
		h.diskFailsUntil = until
	case stalledFlush:
		h.flushStallsUntil = until
	case fullDisk:
		h.diskFullUntil = until
	case lostMemory:
		if h.loseMemory() {
			h.suffer(kind, "")
		}
	case etcdRestart:
		w.etcd.Restart()
		h.suffer(kind, "")
	case etcdRestored, etcdRolledBack, etcdWiped:
		h.loseHistory(kind)
	case copiedState, clonedVolume, clonedMachine:
		h.copyFrom(kind, pick(w, w.hosts...))
	case forkedMachine:
		h.forkFrom(pick(w, w.hosts...))
	case stalledBackup:
		w.backup.stalledUntil = w.now + w.between(0, longestDelay)
		h.suffer(kind, "")
	case restoredState, rolledBack:
		h.restore(kind)
	case recovery:
		if !h.rollbackUnseen {
			h.runRecover()
		}
	case pause:
		h.pausedUntil = max(h.pausedUntil, until) // what a pause has put off cannot be woken sooner
		h.suffer(kind, (until - w.now).String())
	case partition:
		for _, far := range pick(w, []*host{h}, []*host{h}, w.hosts) {
			far.cutOff(until)
		}
	case lostLease:
		if view := w.view(w.pool.At(w.rand.IntN(w.pool.Size()))); w.etcd.Revoke(context.Background(), view.Lease) == nil {
			h.suffer(kind, "of "+view.Holder.Host)
		}
	default:
		h.strikeProcess(kind)
	}
}

func (h *host) strikeProcess(kind fault) {
	switch p := h.running; {
	case p == nil:
	case kind == crash:
		h.suffer(kind, "")
		h.kill()
	case kind == crashAmidIO:
		p.lightFuse()
	case kind == cleanStop:
		if p.stop(); h.world.oneIn(2) {
			p.lightFuse()
		} else if h.world.enabled[powerCut] && h.world.oneIn(3) {
			p.rebootAtExit = true
		}
	}
}

func (h *host) stepClock(kind fault, by time.Duration) {
	h.clock.step(by)
	h.suffer(kind, by.String())
}

// leap puts one clock, some or all of them far ahead, and often back again.
func (h *host) leap() {
	w := h.world
	by := clockguard.FarAhead + w.between(time.Second, pick(w, time.Minute, 8*time.Hour, 365*24*time.Hour))
	for _, leaper := range pick(w, []*host{h}, []*host{h}, w.hosts[:min(2, len(w.hosts))], w.hosts[len(w.hosts)/2:], w.hosts) {
		leaper.stepClock(clockLeap, by)
		if !w.oneIn(4) {
			w.after(w.upTo(longestDelay), func() {
				leaper.clock.correct()
				w.logf(leaper.name, "has its clock corrected")
			})
		}
	}
}

// revisit is the worst that a clock can do: it reads a tick that was used in a slot which the host
// now holds, and a client asks for all of it. Chance alone would almost never hit the millisecond.
func (h *host) revisit() {
	w, layout := h.world, h.world.settings.Layout
	if h.running == nil || !w.enabled[clockRevisit] || w.now < h.pausedUntil {
		return
	}
	report := h.running.issuer.Report()
	var held, unknown []slotTick
	for _, used := range w.ledger.used {
		if slices.ContainsFunc(report.Spans, func(s claim.Span) bool { return s.Slot == used.slot }) {
			if held = append(held, used); layout.StartOf(used.tick) > report.LastIssuedMs {
				unknown = append(unknown, used) // here the host's own state file is no protection
			}
		}
	}
	if len(unknown) > 0 && !w.oneIn(5) {
		held = unknown
	}
	var targetMs int64
	switch own := must(layout.Decode(h.highestID)); {
	case h.highestID > 0 && (len(held) == 0 || own.UnixMs > report.LastIssuedMs || w.oneIn(8)):
		targetMs = own.UnixMs - w.upTo(time.Second).Milliseconds() // a test of order rather than of uniqueness
	case len(held) > 0:
		targetMs = layout.StartOf(pick(w, held[len(held)-1], pick(w, held...)).tick)
	default:
		return
	}
	by := h.clock.Read().Until(targetMs)
	h.stepClock(clockRevisit, by)
	h.place(layout.PerTick() * max(len(report.Spans), 1))
	if !w.oneIn(4) {
		h.stepClock(clockRevisit, -by)
	}
}

// probeSoon follows a start or a new claim, when a flaw shows best. The revisit goes first,
// because an ordinary order raises the last issued time and so hides the flaw.
func (h *host) probeSoon() {
	w := h.world
	if !w.oneIn(3) {
		w.after(0, h.revisit)
	}
	if w.oneIn(2) {
		w.after(w.upTo(100*time.Millisecond), h.placeSome)
	}
}
