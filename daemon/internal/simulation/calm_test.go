package simulation

import (
	"fmt"
	"slices"
	"time"

	"snowflaked/api"
)

// calm ends the faults, and checks that service returns: unaided, but for the "recover" that a refusal asks for.
func (w *world) calm() {
	w.enabled = [faultKinds]bool{}
	w.logf("world", "the faults end")
	for _, h := range w.hosts {
		h.clock.correct()
		h.partitionedUntil, h.diskFailsUntil, h.diskFullUntil, h.flushStallsUntil = 0, 0, 0, 0
	}
	w.backup.stalledUntil = 0
	// The last delayed request lands, a clock up to a minute behind catches up, and dead hosts' reservations run out.
	deadline := w.now + longestDelay + time.Minute + 2*w.settings.Reserve + 2*w.settings.LeaseTTL
	if w.losesHistory && w.keepsBackup {
		deadline += time.Duration(len(w.eras)) * max(w.settings.Reserve, time.Minute) // each refill adds that to a mark
	}
	for interval := time.Second; !w.ended; interval += interval / 4 {
		asked := w.now
		for _, h := range w.hosts {
			h.recoverIfTold()
			h.place(1)
		}
		w.pass(100 * time.Millisecond)
		complaint := w.unserved(asked)
		if complaint == "" {
			return
		}
		if asked > deadline {
			w.violate("service did not return: %s", complaint)
			return
		}
		w.pass(interval)
	}
}

func (h *host) recoverIfTold() {
	if h.running == nil {
		return
	}
	if refusal := h.running.issuer.Verdict(); refusal != nil && refusal.Code == api.ClockBehind && refusal.RetryAfter() > time.Minute {
		if faults := h.world.counts.faults; faults[clockLeap]+faults[clockStep]+faults[clockRevisit] == 0 {
			h.world.violate("%s needs recovering, though no clock was far ahead: %v", h.name, refusal)
		}
		h.runRecover()
	}
}

// unserved says what is still wrong, if anything. A host may lack slots only while there is none for it.
func (w *world) unserved(asked time.Duration) string {
	var inUse []api.Slot
	var short *host
	for _, h := range w.hosts {
		if h.running == nil || h.running.stopping {
			return h.name + " is down"
		}
		if !h.running.keeper.Report().Joined {
			return h.name + " has not joined"
		}
		report := h.running.issuer.Report()
		for _, span := range report.Spans {
			if view := w.view(span.Slot); view.Mark.Token != span.Token || !view.Live() || view.Holder.Process != h.running.registry.Identity() {
				return fmt.Sprintf("%s is not registered in %s", h.name, span.Slot)
			}
			inUse = append(inUse, span.Slot)
		}
		if len(report.Spans) > 0 && h.servedAt < asked {
			return fmt.Sprintf("%s has a slot and does not serve: %v", h.name, report.Refusal)
		}
		if len(report.Spans) < h.slotsWanted {
			short = h
		}
	}
	if w.checkFreeze(); w.lossUnrecorded {
		return "no host has noticed the loss"
	}
	// A mark beyond any honest reservation was left by a clock that was ahead, and nothing may lower it.
	horizon := origin.Add(w.now + w.settings.Reserve + time.Second)
	if w.losesHistory {
		horizon = w.settings.Layout.End()
	}
	for n := 0; short != nil && n < w.pool.Size(); n++ {
		if slot := w.pool.At(n); !slices.Contains(inUse, slot) && !w.view(slot).Mark.Until.After(horizon) {
			return fmt.Sprintf("%s lacks a slot while %s is unused: %s", short.name, slot, short.running.keeper.Report().Trouble)
		}
	}
	return ""
}
