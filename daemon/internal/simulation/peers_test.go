package simulation

import (
	"time"

	"snowflaked/clockguard"
	"snowflaked/daemon/internal/health"
	"snowflaked/registry/record"
)

// clockRecord is what a process has had cause to think of its clock, worked out apart from the daemon.
type clockRecord struct {
	// The lowest offsets that it has read, since its last leap was settled and in the keeper's current step.
	lowest, lowestInStep time.Duration
	stepBeganLeapt       bool
	listed               bool // in the current step
	mayBeContradicted    bool // by the latest listing
	mayBeVetoed          bool // by any listing of the current step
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
	p.listed, p.mayBeVetoed = false, false
}

// endStep follows a step of the keeper, in which a leap must be accepted unless the peers contradict it.
func (p *process) endStep() {
	if veto, vetoed := p.keeper.Report().Trouble.(health.NotReserving); vetoed && p.listed && !p.mayBeVetoed {
		p.world.violate("%s is outvoted by a minority: %s", p.name, veto)
	}
	p.mayLag = p.lagged
	if p.stepBeganLeapt && !p.mayBeContradicted {
		p.lowest = p.lowestInStep
	}
}

// votes is how many peers there are, and how many of their clocks are far behind and far ahead.
type votes struct{ all, behind, later int }

func (p *process) countVotes(listing record.Snapshot) (peers votes) {
	latest := map[string]int64{}
	for _, view := range listing.Slots {
		// Its own dead processes may be in the slots that it has resumed.
		if peer := view.Holder.Process; view.Live() && peer != listing.Cluster.Self.Identity && !p.keepsToken(view.Mark.Token) {
			latest[peer] = max(latest[peer], view.Mark.Clock.UnixMilli())
		}
	}
	for _, readingMs := range latest {
		peers.all++
		if ahead := p.clock.Read().WallMs() - readingMs; ahead > clockguard.FarAhead.Milliseconds() {
			peers.behind++
		} else if -ahead > clockguard.FarAhead.Milliseconds() {
			peers.later++
		}
	}
	return peers
}

// notePeers works out whether at least two, and most, of the peers contradict the clock.
func (p *process) notePeers(listing record.Snapshot) {
	peers := p.countVotes(listing)
	ahead, lagging := peers.behind >= 2 && peers.behind > peers.all-peers.behind, peers.later >= 2 && peers.later > peers.all-peers.later
	p.listed, p.lagged, p.mayBeContradicted = true, lagging, ahead || lagging
	p.mayLag, p.mayBeVetoed = p.mayLag || lagging, p.mayBeVetoed || ahead || lagging
	if !ahead {
		p.vouched = max(p.vouched, p.clock.Read().Offset())
	}
	p.world.seeIf(minorityFoundClockAhead, peers.behind >= 2 && !ahead)
	p.world.seeIf(minorityFoundClockBehind, peers.later >= 2 && !lagging)
}

// checkClockVouched holds a host to reserving no time by a clock that its peers contradict or have not seen.
func (p *process) checkClockVouched(write record.SlotWrite) {
	w := p.world
	reserves := write.Mark.Until.UnixMilli() > max(write.Seen.UntilMs(), w.bids[write.Mark.Token].askedMs) && !w.standalone
	if offset := time.Duration(write.Mark.Clock.UnixNano()) - w.now; reserves && offset > p.vouched+clockguard.FarAhead+time.Second {
		w.violate("%s reserves %s until %s, by a clock that its peers have not agreed with", p.name, write.Seen.Slot, moment(write.Mark.Until.UnixMilli()))
	}
}
