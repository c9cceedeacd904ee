package issuer

import "snowflaked/api"

// maxShards is the largest n for which id % n is kept even.
const maxShards = 1024

// cursor is how far the open tick has been used. It only moves up.
type cursor struct {
	tick     int64
	bits     api.ID // of the slot being drawn from
	sequence int    // the next one free in that slot
	used     int
	small    int  // how many of those went to small orders
	spare    int  // how many batches leave to small orders
	full     bool // an order had to wait for the next tick
}

// cursorAt returns the cursor with which a later tick starts.
func (i *Issuer) cursorAt(tick int64, firstOrder int) cursor {
	next := cursor{tick: tick, sequence: i.firstSequence(firstOrder)}
	// Small orders that come during a flood get room to come again, rather than wait for each next tick.
	if i.cursor.full && tick == i.cursor.tick+1 {
		next.spare = min(max(2*i.cursor.small, i.cursor.spare/2), i.supply.Layout.PerTick()/32)
	}
	return next
}

// firstSequence is where the next tick starts. Were quiet ticks to start at 0, most IDs would end in zeros
// and land in one shard. A random start, unlike a running one, cannot fall into step with a periodic caller.
func (i *Issuer) firstSequence(firstOrder int) int {
	layout := &i.supply.Layout
	room := layout.PerTick() - firstOrder
	if busy := i.cursor.full || i.cursor.used >= layout.PerTick()/2; busy || layout.Step() != 1 || room <= 0 {
		return 0
	}
	// One draw is even only for powers of two: of 800 shards, 224 would get double. The sum of
	// three is within about 2% for any number. The later two leave room for the load to double.
	start, spare := i.config.Rand.IntN(min(room+1, maxShards)), room-maxShards-2*i.cursor.used
	for draws := 1; draws < 3 && spare > 0; draws++ {
		start += i.config.Rand.IntN(min(spare+1, maxShards))
		spare -= maxShards
	}
	return start
}

func (i *Issuer) roomForBatches() int {
	at := &i.cursor
	room := -at.sequence - max(at.spare-at.small, 0)
	for n := range i.spans {
		if span := &i.spans[n]; span.covers(at.tick) && span.bits >= at.bits {
			room += i.supply.Layout.PerTick()
		}
	}
	return max(room, 0)
}

// draw gives an order up to limit IDs of the open tick, and returns how many.
func (i *Issuer) draw(order *Order, limit int) (drawn int) {
	layout, at := &i.supply.Layout, &i.cursor
	for n := 0; n < len(i.spans) && drawn < limit; n++ {
		span := &i.spans[n]
		if span.bits < at.bits || !span.covers(at.tick) {
			continue
		}
		if span.bits > at.bits && at.used > 0 {
			at.sequence = 0
		}
		at.bits = span.bits
		if count := min(limit-drawn, layout.PerTick()-at.sequence); count > 0 {
			order.add(api.Run{First: layout.Compose(at.tick, span.Slot, at.sequence), Step: layout.Step(), Count: count})
			at.sequence, at.used, drawn = at.sequence+count, at.used+count, drawn+count
		}
	}
	return drawn
}
