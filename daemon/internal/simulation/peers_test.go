package simulation

import (
	"time"

	"snowflaked/clockguard"
	"snowflaked/registry/record"
)

// clockRecord is what a process has had cause to think of its clock, worked out apart from the daemon.
type clockRecord struct {
	// The lowest offsets that it has read, since its last leap was settled and in the keeper's current step.
	lowest, lowestInStep time.Duration
	stepBeganLeapt       bool
	mayBeContradicted    bool // by the latest listing
	lagged               bool // likewise
	// mayLag stays set until the step ends, which is when the keeper publishes what it has found.
	mayLag bool
	// vouched is the highest offset at which a listing did not contradict it, or 0.
	vouched time.Duration
}

// Read implements clockguard.Clock.
func (p *process) Read() clockguard.Reading {
	now := p.clock.Read()
	p.lowest, p.lowestInStep = min(p.lowest, now.Offset()), min(p.lowestInStep, now.Offset())
	return now
}

// hasLeapt reports whether the clock has jumped far ahead, and the jump is still to be accepted.
func (p *process) hasLeapt() bool { return p.clock.Read().Offset()-p.lowest > clockguard.FarAhead }

func (p *process) beginStep() {
	p.lowestInStep, p.stepBeganLeapt = p.clock.Read().Offset(), p.hasLeapt()
}

// endStep follows a step of the keeper, in which a leap must be accepted unless the peers contradict it.
func (p *process) endStep() {
	p.mayLag = p.lagged
	if p.stepBeganLeapt && !p.mayBeContradicted {
		p.lowest = p.lowestInStep
	}
}

func (p *process) notePeers(listing record.Snapshot) {
	now := p.clock.Read()
	peers, behind, othersBehind := map[string]bool{}, map[string]bool{}, map[string]bool{}
	later := map[string]bool{}
	for _, view := range listing.Slots {
		if !view.Live() || view.Holder.Process == p.keeper.Self.Process {
			continue
		}
		if now.Until(view.Mark.Clock.UnixMilli()) > clockguard.FarAhead {
			later[view.Holder.Process] = true
		}
		if -now.Until(view.Mark.Clock.UnixMilli()) <= clockguard.FarAhead {
			peers[view.Holder.Process] = true
			continue
		}
		behind[view.Holder.Process] = true
		if view.Holder.Host != p.name { // its own dead processes may be in the slots that it has resumed
			othersBehind[view.Holder.Process] = true
		}
	}
	for process := range peers {
		delete(othersBehind, process) // its latest reading counts
	}
	p.lagged = len(later) >= 2
	p.mayLag = p.mayLag || p.lagged
	p.mayBeContradicted = len(behind) >= 2 || p.lagged
	if count := len(othersBehind); count < 2 || 2*count <= len(peers)+len(behind) {
		p.vouched = max(p.vouched, now.Offset())
	}
}

// checkClockVouched holds a host to reserving no time by a clock that its peers contradict or have not seen.
func (p *process) checkClockVouched(write record.SlotWrite) {
	w := p.world
	reserves := write.Mark.Until.After(write.Seen.Mark.Until) && !w.standalone && !w.mayFreeze
	if offset := time.Duration(write.Mark.Clock.UnixNano()) - w.now; reserves && offset > p.vouched+clockguard.FarAhead+time.Second {
		w.violate("%s reserves %s until %s, by a clock that its peers have not agreed with", p.name, write.Seen.Slot, moment(write.Mark.Until.UnixMilli()))
	}
}
