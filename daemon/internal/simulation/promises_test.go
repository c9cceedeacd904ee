package simulation

import (
	"bytes"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/registry/record"
)

type slotTick struct {
	slot api.Slot
	tick int64
}

// stretch is consecutive sequence numbers of one slot and tick.
type stretch struct {
	first, last int
	host        string
	at          time.Duration
}

// ledger is every ID that reached a client.
type ledger struct {
	byTick map[slotTick][]stretch
	used   []slotTick // the keys of byTick, oldest first
}

// reservation is time that etcd has acknowledged to a host.
type reservation struct {
	slot               api.Slot
	token              string
	floorMs, ceilingMs int64
}

func (p *process) checkReply(o *order) {
	w, layout := p.world, p.world.settings.Layout
	if o.Refusal != nil {
		p.checkRefusal(o)
		return
	}
	count, previous := 0, o.above
	var firstSlot api.Slot
	for _, run := range o.Runs {
		for run.Count > 0 {
			parts, err := layout.Decode(run.First)
			if err != nil || !w.pool.Has(parts.Slot) || run.Step != layout.Step() {
				w.violate("%s issued %+v, which is outside its layout or its slots", p.name, run)
				return
			}
			taken := run.Take(min(run.Count, layout.PerTick()-parts.Sequence))
			if w.trace != nil {
				w.logf(p.name, "issues %s %s, sequence %d to %d", parts.Slot, moment(parts.UnixMs), parts.Sequence, parts.Sequence+taken.Count-1)
			}
			p.checkNeverTwice(parts, taken.Count)
			if taken.First <= previous {
				w.violate("always upward: %s issued %d after %d", p.name, taken.First, previous)
			}
			if !slices.Contains(o.ticks, layout.TickAt(parts.UnixMs)) {
				w.violate("honest time: %s issued an ID of %s, which its clock did not read during the order", p.name, moment(parts.UnixMs))
			}
			if count == 0 {
				firstSlot = parts.Slot
			}
			w.seeIf(servedFromSeveralSlots, parts.Slot != firstSlot)
			count, previous = count+taken.Count, run.First-api.ID(run.Step)
		}
	}
	if count != o.count {
		w.violate("%s gave %d IDs for an order of %d", p.name, count, o.count)
	}
	p.highestID, p.servedAt = max(p.highestID, previous), w.now
	w.tally.ids += count
	w.seeIf(orderServed, true)
	w.seeIf(servedWithoutEtcd, w.now < p.partitionedUntil)
	w.seeIf(servedAfterRestartWithoutEtcd, w.now < p.partitionedUntil && !p.reachedEtcd)
	w.seeIf(servedFromDiskAlone, !p.reachedEtcd && !p.state.Origin().Witnessed && !w.standalone)
}

// checkNeverTwice is promise 1, from which no fault here is an excuse.
func (p *process) checkNeverTwice(first api.Parts, count int) {
	w, layout := p.world, p.world.settings.Layout
	key := slotTick{first.Slot, layout.TickAt(first.UnixMs)}
	issued := stretch{first: first.Sequence, last: first.Sequence + count - 1, host: p.name, at: w.now}
	for _, earlier := range w.ledger.byTick[key] {
		if shared := max(earlier.first, issued.first); shared <= min(earlier.last, issued.last) {
			w.violate("never twice: %s issued %d (slot %s, %s), as %s did at %.6f",
				p.name, layout.Compose(key.tick, key.slot, shared), key.slot, moment(first.UnixMs), earlier.host, earlier.at.Seconds())
		}
	}
	if w.ledger.byTick[key] == nil {
		w.ledger.used = append(w.ledger.used, key)
	}
	w.ledger.byTick[key] = append(w.ledger.byTick[key], issued)
}

// orderKeptAfterPowerCut is the limit of promise 2: the last flushed mark plus 2 s.
func (w *world) orderKeptAfterPowerCut(flushedID api.ID) api.ID {
	if flushedID == 0 {
		return 0
	}
	until := must(w.settings.Layout.Decode(flushedID)).Time().Add(2 * time.Second)
	_, highest, err := w.settings.Layout.Bounds(until, until)
	return must(highest, err)
}

// checkRefusal is promise 4: inside its reservation a daemon needs a cause of its own to refuse.
func (p *process) checkRefusal(o *order) {
	w, layout, code := p.world, p.world.settings.Layout, o.Refusal.Code
	w.logf(p.name, "refuses: %v", o.Refusal)
	w.seeIf(refusedClockBehind, code == api.ClockBehind)
	w.seeIf(refusedClockAhead, code == api.ClockAhead)
	w.seeIf(refusedNoSlot, code == api.NoSlot)
	w.seeIf(refusedStorage, code == api.Storage)
	if len(o.Runs) > 0 {
		w.violate("%s gave IDs with a refusal", p.name)
	}
	tick := p.tick()
	switch {
	case p.stopping, tick <= layout.TickAt(p.state.LastIssuedMs()):
		return
	case code == api.Storage && (p.diskFailed || w.now-p.pausedUntil < 20*time.Millisecond):
		return
	case code == api.ClockAhead && p.hasLeapt(), code == api.ClockBehind && p.mayLag:
		return
	case code == api.NoSlot && p.asksFirst:
		return // with no live record, it asks etcd once
	}
	for _, r := range p.reservations {
		if layout.TickAt(r.floorMs) < tick && tick <= layout.TickAt(r.ceilingMs) && w.view(r.slot).Mark.Token == r.token {
			w.violate("outlives etcd: %s holds %s until %s, yet at %s it refused: %v", p.name, r.slot, moment(r.ceilingMs), moment(p.clock.Read().WallMs()), o.Refusal)
		}
	}
}

// noteStart follows a start. A standalone host that has a claim must have its whole reserve without etcd.
func (p *process) noteStart() {
	p.rollbackUnseen = false
	for n := range p.reservations {
		if r := &p.reservations[n]; p.world.standalone {
			r.ceilingMs = p.clock.Read().WallMs() + p.world.settings.Reserve.Milliseconds()
		}
	}
}

func (p *process) noteWrite(write record.SlotWrite) {
	if _, known := p.floors[write.Mark.Token]; !known && write.Mark.Token != "" {
		p.floors[write.Mark.Token] = write.Seen.UntilMs()
	}
	if !p.dead && !p.stopping {
		p.checkClockVouched(write)
	}
}

// noteRead notes the marks that etcd shows this process under the slot keys that it has put.
func (p *process) noteRead(snapshot record.Snapshot) {
	for _, view := range snapshot.Slots {
		p.reservations = slices.DeleteFunc(p.reservations, func(r reservation) bool {
			emptyAndAhead := view.UntilMs() <= r.floorMs && p.clock.Read().WallMs() < r.floorMs
			return r.token == view.Mark.Token && emptyAndAhead
		})
		if p.outlivedALoss(view.Mark.Token) {
			continue
		}
		if view.Holder.Process == p.keeper.Self.Process && p.keepsToken(view) && snapshot.Cluster.Examined && !snapshot.Cluster.Settling {
			p.shown = append(p.shown, view)
		}
	}
}

// outlivedALoss reports whether rule 11 may end a claim: etcd has lost history, and all that it had shown has run out.
func (p *process) outlivedALoss(token string) bool {
	nowMs := p.clock.Read().WallMs()
	return p.world.mayFreeze && slices.ContainsFunc(p.reservations, func(r reservation) bool { return r.token == token && r.ceilingMs < nowMs })
}

// keepsToken tells a claim from a bid that landed after its sender had given it up.
func (p *process) keepsToken(view record.SlotView) bool {
	return bytes.Contains(p.state.Memo().Claims, []byte(view.Mark.Token)) && view.Mark.Token != ""
}

// noteReservations follows a step of the keeper, by whose end what etcd has shown must be in use and stored.
func (p *process) noteReservations() {
	for _, view := range p.shown {
		n := slices.IndexFunc(p.reservations, func(r reservation) bool { return r.token == view.Mark.Token })
		if n < 0 {
			n = len(p.reservations)
			p.reservations = append(p.reservations, reservation{slot: view.Slot, token: view.Mark.Token, floorMs: p.floors[view.Mark.Token]})
			p.probeSoon()
		}
		p.reservations[n].ceilingMs = view.UntilMs()
	}
	p.shown, p.asksFirst = p.shown[:0], false
}
