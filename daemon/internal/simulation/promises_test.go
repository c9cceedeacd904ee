package simulation

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/claim"
	"snowflaked/registry/record"
)

type slotTick struct {
	slot api.Slot
	tick int64
}

// stretch is consecutive sequence numbers of one slot and tick.
type stretch struct {
	first, last int
	by          *process
	at          time.Duration
	fork        *fork // in which its claim was shared, if it was
}

// ledger is every ID that reached a client.
type ledger struct {
	byTick map[slotTick][]stretch
	used   []slotTick // the keys of byTick, oldest first
}

// bid is what has been asked of etcd under one token.
type bid struct {
	number           int // for the trace, as a token is random
	floorMs, askedMs int64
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
			p.checkNeverTwice(parts, taken.Count, o.shared[parts.Slot])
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
	w.counts.ids += count
	w.seeIf(orderServed, true)
	w.seeIf(servedThroughLoss, w.lossUnrecorded)
	w.seeIf(servedWithoutEtcd, w.now < p.partitionedUntil)
	w.seeIf(servedAfterRestartWithoutEtcd, w.now < p.partitionedUntil && !p.reachedEtcd)
	w.seeIf(servedFromDiskAlone, !p.reachedEtcd && !p.state.Origin().Witnessed && !w.standalone)
}

// checkNeverTwice is promise 1, from which the only excuse is a fork that etcd has not yet shown.
func (p *process) checkNeverTwice(first api.Parts, count int, shared *fork) {
	w, layout := p.world, p.world.settings.Layout
	key := slotTick{first.Slot, layout.TickAt(first.UnixMs)}
	issued := stretch{first: first.Sequence, last: first.Sequence + count - 1, by: p, at: w.now, fork: shared}
	for _, earlier := range w.ledger.byTick[key] {
		excused := earlier.by != p && (earlier.fork != nil || shared != nil && earlier.at >= shared.at)
		if sequence := max(earlier.first, issued.first); sequence <= min(earlier.last, issued.last) && !excused {
			w.violate("never twice: %s issued %d (slot %s, %s), as %s did at %.6f",
				p.name, layout.Compose(key.tick, key.slot, sequence), key.slot, moment(first.UnixMs), earlier.by.name, earlier.at.Seconds())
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
		// Only a wrong clock lets a slot be taken early. What etcd shows after a loss is no excuse.
		if layout.TickAt(r.floorMs) < tick && tick <= layout.TickAt(r.ceilingMs) && (w.losesHistory || w.view(r.slot).Mark.Token == r.token) {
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
	w, token := p.world, write.Mark.Token
	if !p.dead && !p.stopping {
		p.checkClockVouched(write)
	}
	if b, known := w.bids[token]; token != "" {
		if !known {
			b = bid{number: len(w.bids) + 1, floorMs: write.Seen.UntilMs()}
		}
		b.askedMs = max(b.askedMs, write.Mark.Until.UnixMilli())
		w.bids[token] = b
	}
}

// noteRead notes the marks that etcd shows this process under the slot keys that it has put.
func (p *process) noteRead(snapshot record.Snapshot) {
	for _, view := range snapshot.Slots {
		p.reservations = slices.DeleteFunc(p.reservations, func(r reservation) bool {
			emptyAndAhead := view.UntilMs() <= r.floorMs && p.clock.Read().WallMs() < r.floorMs
			return r.token == view.Mark.Token && emptyAndAhead
		})
		ours := view.Holder.Process == snapshot.Cluster.Self.Identity && p.keepsToken(view.Mark.Token) && p.sharedClaims()[view.Slot] == nil
		if ours && !awaitsBackup(snapshot.Cluster, view) {
			p.shown = append(p.shown, view)
		}
	}
}

// awaitsBackup reports whether there is a backup that lacks a mark, or its writer's entry on the list.
func awaitsBackup(cluster record.ClusterView, view record.SlotView) bool {
	listing := cluster.Self.Listing
	return slices.ContainsFunc(cluster.Backups, func(b record.Backup) bool {
		return listing.Created == 0 || b.Confirmed.Revision < max(view.MarkVersion.Revision, listing.Created)
	})
}

// keepsToken tells a claim from a bid that landed after its sender had given it up.
func (p *process) keepsToken(token string) bool {
	return bytes.Contains(p.state.Memo().Claims, []byte(token)) && token != ""
}

func (p *process) usesToken(token string) bool {
	return slices.ContainsFunc(p.storedClaims(), func(c claim.Claim) bool { return c.Token == token && c.Standing != claim.Retired })
}

func (p *process) storedClaims() (claims []claim.Claim) {
	_ = json.Unmarshal(p.state.Memo().Claims, &claims) // there may be none
	return claims
}

// noteReservations follows a step of the keeper, by whose end what etcd has shown must be in use and stored.
func (p *process) noteReservations() {
	for _, view := range p.shown {
		if p.world.losesHistory && !p.usesToken(view.Mark.Token) {
			continue // claim's rule 11 may end a claim that has run out. Until then, what etcd had shown before is demanded.
		}
		n := slices.IndexFunc(p.reservations, func(r reservation) bool { return r.token == view.Mark.Token })
		if n < 0 {
			n = len(p.reservations)
			p.reservations = append(p.reservations, reservation{slot: view.Slot, token: view.Mark.Token, floorMs: p.world.bids[view.Mark.Token].floorMs})
			p.probeSoon()
		}
		// A claim gains no more than a reserve at a time, so a mark that is further ahead promises nothing new.
		if r := &p.reservations[n]; view.UntilMs() <= max(r.ceilingMs, p.clock.Read().WallMs()+p.world.settings.Reserve.Milliseconds()) {
			r.ceilingMs = view.UntilMs()
		}
	}
	p.shown, p.asksFirst = p.shown[:0], false
}
