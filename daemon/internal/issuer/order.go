package issuer

import (
	"context"
	"math"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/health"
)

const (
	// smallOrder is the largest order that goes ahead of batches. A pipeline of single requests makes one this large.
	smallOrder = 1024
	// MaxBacklog is the longest that the orders ahead of a new one may take. Past it, the new one is refused at once.
	MaxBacklog = 5 * time.Second
)

// Order is a request for IDs. It gets all of them or none. An Order can be placed again once it is done.
type Order struct {
	// Done is called when an order that had to wait is done. It must not block or call the issuer.
	Done func()

	Runs    []api.Run
	Refusal *api.Refusal

	count, missing int
	notify         bool
	queue          *queue // nil unless it is waiting
	previous, next *Order
}

func (o *Order) add(run api.Run) {
	o.missing -= run.Count
	if n := len(o.Runs) - 1; n >= 0 && o.Runs[n].First+api.ID(int64(o.Runs[n].Count)*run.Step) == run.First {
		o.Runs[n].Count += run.Count
		return
	}
	o.Runs = append(o.Runs, run)
}

// Place orders count IDs and reports whether the order is already done. If not, it is waiting
// for the clock, and must be left alone until its Done is called.
func (i *Issuer) Place(order *Order, count int) (done bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	*order = Order{Done: order.Done, Runs: order.Runs[:0], count: count, missing: count}
	waiting, ahead := &i.small, i.small.missing
	if count > smallOrder {
		waiting, ahead = &i.large, ahead+i.large.missing
	}
	if wait := i.timeToServe(ahead); wait > MaxBacklog {
		order.Refusal = health.Refuse(health.Backlog{Wait: wait, Limit: MaxBacklog})
		return true
	}
	waiting.push(order)
	if i.serve() > 0 {
		select {
		case i.waiting <- struct{}{}:
		default:
		}
	}
	order.notify = order.queue != nil
	return order.queue == nil
}

func (i *Issuer) timeToServe(ids int) time.Duration {
	if ids == 0 || len(i.spans) == 0 {
		return 0
	}
	return time.Duration(ids/(i.supply.Layout.PerTick()*len(i.spans))) * i.supply.Layout.Tick()
}

// Cancel gives up an order, so that it holds up no other. It returns false if Done has already been called.
func (i *Issuer) Cancel(order *Order) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	if order.queue == nil {
		return false
	}
	order.queue.remove(order)
	return true
}

// Draw places an order and waits for it.
func (i *Issuer) Draw(ctx context.Context, count int) ([]api.Run, error) {
	done := make(chan struct{})
	order := &Order{Done: func() { close(done) }}
	if !i.Place(order, count) {
		select {
		case <-done:
		case <-ctx.Done():
			i.Cancel(order)
			return nil, ctx.Err()
		}
	}
	if order.Refusal != nil {
		return nil, order.Refusal
	}
	return order.Runs, nil
}

// Serve works on the waiting orders, and returns when to call it again, or 0 if none is left.
func (i *Issuer) Serve() time.Duration {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.serve()
}

// Run serves waiting orders as their ticks come, until ctx ends.
func (i *Issuer) Run(ctx context.Context) {
	const clockMayChangeAfter = 10 * time.Millisecond
	for {
		select {
		case <-ctx.Done():
			return
		case <-i.waiting:
		}
		for wait := i.Serve(); wait > 0 && ctx.Err() == nil; wait = i.Serve() {
			sleep(min(wait, clockMayChangeAfter))
		}
	}
}

func (i *Issuer) first() *Order {
	if i.small.head != nil {
		return i.small.head
	}
	return i.large.head
}

func (i *Issuer) serve() time.Duration {
	first := i.first()
	if first == nil {
		return 0
	}
	now := i.observe()
	verdict := i.admit(now, first.missing)
	if verdict.wait > 0 {
		return verdict.wait
	}
	if verdict.refusal != nil {
		for refusal := health.Refuse(verdict.refusal); i.first() != nil; {
			i.finish(i.first(), refusal)
		}
		return 0
	}
	if i.large.head != nil {
		// Small orders go first, so a flood of batches cannot delay them,
		// but with half the tick at most, so they cannot starve batches either.
		i.serveInTurn(&i.small, max(i.supply.Layout.PerTick()*len(i.spans)/2, 1))
		i.serveInTurn(&i.large, i.roomForBatches())
	}
	i.serveInTurn(&i.small, math.MaxInt)
	if i.first() == nil {
		return 0
	}
	if !i.cursor.full {
		i.cursor.full = true
		i.totals.FullTicks++
	}
	return now.Until(i.supply.Layout.StartOf(verdict.tick + 1))
}

// serveInTurn finishes each order before it starts the next. Were they to share
// the ticks, all would finish late, and under overload all would time out.
func (i *Issuer) serveInTurn(waiting *queue, budget int) {
	for waiting.head != nil {
		order := waiting.head
		drawn := i.draw(order, min(order.missing, budget))
		budget -= drawn
		waiting.missing -= drawn
		if order.missing > 0 {
			return
		}
		i.finish(order, nil)
	}
}

func (i *Issuer) finish(order *Order, refusal *api.Refusal) {
	order.queue.remove(order)
	order.Refusal = refusal
	if refusal != nil {
		order.Runs = order.Runs[:0]
	} else {
		i.totals.Issued += uint64(order.count)
		if order.count <= smallOrder {
			i.cursor.small += order.count
		}
	}
	if order.notify {
		order.Done()
	}
}
