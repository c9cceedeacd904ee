package issuer

import (
	"context"
	"math"
	"time"

	"snowflaked/api"
)

// smallOrder is the largest order that goes ahead of batches.
const smallOrder = 256

// Order is a request for IDs. It gets all of them or none. An Order can be placed again once it is done.
type Order struct {
	// Done is called when an order that had to wait is done. It must not block or call the issuer.
	Done func()

	Runs    []api.Run
	Refusal *api.Refusal

	count, missing    int
	queued, cancelled bool
	notify            bool
	next              *Order
}

func (o *Order) add(run api.Run) {
	o.missing -= run.Count
	if n := len(o.Runs) - 1; n >= 0 && o.Runs[n].First+api.ID(int64(o.Runs[n].Count)*run.Step) == run.First {
		o.Runs[n].Count += run.Count
		return
	}
	o.Runs = append(o.Runs, run)
}

type queue struct{ head, tail *Order }

func (q *queue) push(order *Order) {
	if q.head == nil {
		q.head = order
	} else {
		q.tail.next = order
	}
	q.tail = order
}

func (q *queue) pop() *Order {
	order := q.head
	q.head, order.next = order.next, nil
	return order
}

// Place orders count IDs and reports whether the order is already done. If not, it is waiting
// for the clock, and must be left alone until its Done is called.
func (i *Issuer) Place(order *Order, count int) (done bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	*order = Order{Done: order.Done, Runs: order.Runs[:0], count: count, missing: count, queued: true}
	if count <= smallOrder && i.first() == nil && i.allowed.holds(i.config.Watch.WallMs()) && i.draw(order, count) == count {
		i.finish(order, nil)
		return true
	}
	if count <= smallOrder {
		i.small.push(order)
	} else {
		i.large.push(order)
	}
	if i.serve() > 0 {
		select {
		case i.waiting <- struct{}{}:
		default:
		}
	}
	order.notify = order.queued
	return !order.queued
}

// Cancel gives up an order, which cannot be placed again. It returns false if Done has already been called.
func (i *Issuer) Cancel(order *Order) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	order.cancelled, order.notify = true, false
	return order.queued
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
	if i.first() == nil {
		return 0
	}
	now := i.observe()
	verdict := i.judge(now)
	if i.allowed = (period{}); verdict.wait > 0 {
		return verdict.wait
	}
	if verdict.refusal == nil && verdict.tick > i.cursor.tick {
		verdict.refusal = i.open(verdict.tick, i.first().missing)
	}
	if verdict.refusal != nil {
		for _, waiting := range []*queue{&i.small, &i.large} {
			for waiting.head != nil {
				i.finish(waiting.pop(), verdict.refusal)
			}
		}
		return 0
	}
	i.allowed = period{i.supply.Layout.StartOf(verdict.tick), i.supply.Layout.StartOf(verdict.tick + 1)}
	// Small orders go first, so a flood of batches cannot delay them,
	// but with half the tick at most, so they cannot starve batches either.
	i.share(&i.small, max(i.supply.Layout.PerTick()*len(i.lanes)/2, 1))
	i.share(&i.large, i.roomForBatches())
	i.share(&i.small, math.MaxInt)
	if i.first() == nil {
		return 0
	}
	if !i.cursor.full {
		i.cursor.full = true
		i.totals.FullTicks++
	}
	return now.Until(i.allowed.endMs)
}

// share serves a queue in turn. The order that the tick runs out on goes to the back.
func (i *Issuer) share(waiting *queue, budget int) {
	for waiting.head != nil {
		order := waiting.head
		if order.cancelled {
			waiting.pop()
			continue
		}
		drawn := i.draw(order, min(order.missing, budget))
		budget -= drawn
		switch {
		case order.missing == 0:
			i.finish(waiting.pop(), nil)
		case drawn > 0 && waiting == &i.large:
			waiting.push(waiting.pop())
			return
		default:
			return
		}
	}
}

func (i *Issuer) finish(order *Order, refusal *api.Refusal) {
	order.queued, order.Refusal = false, refusal
	if refusal == nil {
		if i.totals.Issued += uint64(order.count); order.count <= smallOrder {
			i.cursor.small += order.count
		}
	} else {
		order.Runs = order.Runs[:0]
	}
	if order.notify {
		order.Done()
	}
}
