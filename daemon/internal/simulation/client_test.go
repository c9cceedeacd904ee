package simulation

import (
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/issuer"
)

// order is a client's request, and what its reply is checked against.
type order struct {
	issuer.Order
	count  int
	above  api.ID             // the host's highest ID when it was placed
	ticks  []int64            // what the host's clock read whenever the issuer could work on it
	shared map[api.Slot]*fork // when it was placed
}

// place orders IDs, if there is a daemon to hear it.
func (h *host) place(count int) {
	p := h.running
	if p == nil || h.world.now < h.pausedUntil {
		return
	}
	o := &order{count: count, above: h.highestID, shared: p.sharedClaims()}
	o.Done = func() {
		p.orders = slices.DeleteFunc(p.orders, func(waiting *order) bool { return waiting == o })
		if !p.dead {
			p.checkReply(o)
		}
	}
	p.orders = append(p.orders, o)
	p.noteTick()
	defer p.followUp()
	if p.issuer.Place(&o.Order, count) {
		o.Done()
		return
	}
	h.world.seeIf(orderWaited, true)
	p.serveIn(0)
}

// orderTogether asks hosts for all of one tick at the same moment, now and then. Any two that share a slot then show it.
func (w *world) orderTogether(hosts ...*host) {
	for range 6 {
		w.after(w.between(0, longestDelay), func() {
			for _, h := range hosts {
				h.place(w.settings.Layout.PerTick() * h.slotsWanted)
			}
		})
	}
}

// serveIn stands in for Issuer.Run, which sleeps in real time.
func (p *process) serveIn(delay time.Duration) {
	if p.serveDue {
		return
	}
	p.serveDue = true
	p.later(delay, func() {
		w := p.world
		p.serveDue = false
		p.noteTick()
		defer p.followUp()
		switch wait := p.issuer.Serve(); {
		case wait > w.maxClockWait+w.settings.Layout.Tick():
			w.violate("%s makes an order wait %s, where it should refuse", p.name, wait)
		case wait > 0:
			p.serveIn(min(wait, 10*time.Millisecond))
		case len(p.orders) > 0:
			w.violate("%s forgot a waiting order", p.name)
		}
	})
}

func (h *host) tick() int64 { return h.world.settings.Layout.TickAt(h.clock.Read().WallMs()) }

func (p *process) noteTick() {
	for _, o := range p.orders {
		o.ticks = append(o.ticks, p.tick())
	}
}
