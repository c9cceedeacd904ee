package client

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"snowflaked/api"
)

// lookahead keeps a stock of IDs no older than maxAge. One refill runs at a time,
// so the stock ascends. Only calls start refills, so an idle client costs nothing.
type lookahead struct {
	pool   *pool
	start  time.Time
	maxAge time.Duration
	window atomic.Pointer[window]

	mu      sync.Mutex
	stock   []agedRun
	stocked int
	refill  *draw
	waiters int

	// Demand is counted in periods of a quarter of maxAge. The stock is two periods' worth at most.
	periodStart time.Duration
	asked       int // in this period
	lastDemand  int
}

type agedRun struct {
	api.Run
	askedAt time.Duration // before the request left, so the age is never understated
}

func newLookahead(pool *pool, maxAge time.Duration) *lookahead {
	return &lookahead{pool: pool, start: time.Now(), maxAge: maxAge}
}

// window is the front of the stock, which callers take from without the lock.
type window struct {
	agedRun
	taken atomic.Int64
}

// takeOne is the fast path: a clock read and an atomic add.
func (l *lookahead) takeOne() (api.ID, bool) {
	for now := time.Since(l.start); !l.pool.isClosed(); {
		w := l.window.Load()
		if w != nil && now-w.askedAt <= l.maxAge {
			if n := w.taken.Add(1) - 1; n < int64(w.Count) {
				return w.First + api.ID(n*w.Step), true
			}
		}
		if !l.moveWindow(w, now) {
			break
		}
	}
	return 0, false
}

// moveWindow replaces a window that is used up or old, and reports whether there is another.
func (l *lookahead) moveWindow(old *window, now time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.window.Load() != old {
		return true
	}
	if len(l.stock) == 0 || now-l.stock[0].askedAt > l.maxAge {
		return false
	}
	// A window counts as demand when it opens, so it has to be small beside the demand.
	next := &window{agedRun: agedRun{askedAt: l.stock[0].askedAt}}
	next.Run = l.takeRun(l.demand()/16 + 1)
	l.note(now, next.Count)
	l.window.Store(next)
	l.refillAhead(now)
	return true
}

// closeWindow keeps the IDs in order when later ones are about to be handed out.
func (l *lookahead) closeWindow() {
	if w := l.window.Load(); w != nil {
		w.taken.Store(int64(w.Count))
	}
}

func (l *lookahead) note(now time.Duration, count int) {
	if elapsed, period := now-l.periodStart, l.maxAge/4; elapsed > period {
		l.lastDemand = int(float64(l.asked) * float64(period) / float64(elapsed))
		l.periodStart, l.asked = now, 0
	}
	l.asked += count
}

func (l *lookahead) demand() int { return min(max(l.lastDemand, l.asked), api.MaxBatch) }

func (l *lookahead) takeRun(limit int) api.Run {
	l.closeWindow()
	run := l.stock[0].Take(min(limit, l.stock[0].Count))
	if l.stocked -= run.Count; l.stock[0].Count == 0 {
		l.stock = l.stock[1:]
	}
	return run
}

// refillAhead gives way to waiters, or one that needs more than the stock holds would never get to draw.
func (l *lookahead) refillAhead(now time.Duration) {
	if l.refill == nil && l.waiters == 0 && l.stocked < l.demand() {
		refill := newDraw(l.demand(), l.pool.timeout)
		l.refill = refill
		go func() { _, _ = l.fetch(context.Background(), refill, now, 0) }() // waiters read the error in refill
	}
}

// fetch runs a refill. Its first own IDs are returned, whatever their age, and the rest are stocked.
func (l *lookahead) fetch(ctx context.Context, refill *draw, askedAt time.Duration, own int) (runs []api.Run, err error) {
	drawn, err := l.pool.drawRuns(ctx, refill.count, hasDeadline(ctx))
	l.mu.Lock()
	defer l.mu.Unlock()
	defer refill.finish()
	if l.refill = nil; err != nil {
		if ctx.Err() == nil { // one caller's cancellation is not the others' failure
			refill.err = err
		}
		return nil, err
	}
	if own > 0 {
		l.closeWindow()
		l.stock, l.stocked = nil, 0 // lower than what is about to be returned
	}
	runs, drawn = split(drawn, own)
	for _, run := range drawn {
		l.stock, l.stocked = append(l.stock, agedRun{run, askedAt}), l.stocked+run.Count
	}
	return runs, nil
}

func (l *lookahead) take(ctx context.Context, count int) (runs []api.Run, err error) {
	if l.pool.isClosed() {
		return nil, ErrClosed
	}
	began := time.Since(l.start)
	l.mu.Lock()
	l.note(began, count)
	for {
		for len(l.stock) > 0 && began-l.stock[0].askedAt > l.maxAge {
			l.takeRun(l.stock[0].Count)
		}
		if l.stocked >= count {
			break
		}
		refill := l.refill
		if refill == nil {
			refill = newDraw(max(count, l.demand()), l.pool.timeout)
			l.refill = refill
			l.mu.Unlock()
			return l.fetch(ctx, refill, time.Since(l.start), count)
		}
		l.waiters++
		l.mu.Unlock()
		err = refill.wait(ctx, hasDeadline(ctx))
		l.mu.Lock()
		if l.waiters--; err != nil {
			l.mu.Unlock()
			return nil, err
		}
	}
	defer l.mu.Unlock()
	for count > 0 {
		runs = append(runs, l.takeRun(count))
		count -= runs[len(runs)-1].Count
	}
	l.refillAhead(time.Since(l.start))
	return runs, nil
}
