package client

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"snowflaked/api"
)

// lookahead keeps a stock of IDs, or of one sequence's numbers, no older than maxAge.
// One refill runs at a time, so the stock ascends. Only calls start refills, so an idle client draws nothing.
type lookahead struct {
	source source
	start  time.Time
	maxAge time.Duration
	window atomic.Pointer[window]
	// stocking, if set, is called under the lock when a refill ends.
	stocking func()

	mu        sync.Mutex
	stock     []agedRun
	stocked   int
	notBefore time.Duration // what was asked for earlier is of no use
	refill    *draw
	waiters   int
	retired   bool

	// Demand is counted in periods of a quarter of maxAge. The stock is two periods' worth at most.
	periodStart time.Duration
	asked       int // in this period
	lastDemand  int
}

// errRetired tells a caller to look up the sequence's new lookahead.
var errRetired = errors.New("the lookahead is retired")

type agedRun struct {
	api.Run
	askedAt time.Duration // before the request left, so the age is never understated
}

func newLookahead(from source, maxAge time.Duration) *lookahead {
	l := &lookahead{source: from, start: time.Now(), maxAge: maxAge}
	l.window.Store(new(window))
	return l
}

// window is the front of the stock, which callers take from without the lock.
type window struct {
	agedRun
	_     [64]byte // callers write taken, so it stays off the cache line that they only read
	taken atomic.Int64
}

func (w *window) take() (api.ID, bool) {
	n := w.taken.Add(1) - 1
	return w.First + api.ID(n*w.Step), n < int64(w.Count)
}

func (l *lookahead) now() time.Duration { return time.Since(l.start) }

func (l *lookahead) isFresh(run agedRun, now time.Duration) bool {
	return now-run.askedAt <= l.maxAge && run.askedAt >= l.notBefore
}

// takeOne returns a number if one is in stock. It usually costs a clock read and an atomic add.
func (l *lookahead) takeOne() (api.ID, bool) {
	for now := l.now(); !l.source.isClosed(); {
		w := l.window.Load()
		if now-w.askedAt <= l.maxAge {
			if number, ok := w.take(); ok {
				return number, true
			}
		}
		if !l.moveWindow(w) {
			break
		}
	}
	return 0, false
}

// moveWindow replaces a window that is used up or old, and reports whether there is another.
func (l *lookahead) moveWindow(old *window) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.window.Load() != old {
		return true
	}
	now := l.now()
	if l.dropStale(now); l.stocked == 0 || l.source.isClosed() {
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

// dropStale closes the window, puts its rest back in stock, and leaves only fresh numbers there.
func (l *lookahead) dropStale(now time.Duration) {
	w := l.window.Load()
	if taken := w.taken.Swap(int64(w.Count)); taken < int64(w.Count) {
		rest := w.agedRun
		rest.Take(int(taken))
		l.stock, l.stocked = slices.Insert(l.stock, 0, rest), l.stocked+rest.Count
	}
	for len(l.stock) > 0 && !l.isFresh(l.stock[0], now) {
		l.takeRun(l.stock[0].Count)
	}
}

// discard drops every number that has been asked for so far.
func (l *lookahead) discard() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.notBefore = l.now() + 1
	l.dropStale(l.notBefore)
}

func (l *lookahead) note(now time.Duration, count int) {
	if elapsed, period := now-l.periodStart, l.maxAge/4; elapsed > period {
		l.lastDemand = int(float64(l.asked) * float64(period) / float64(elapsed))
		l.periodStart, l.asked = now, 0
	}
	l.asked += count
}

func (l *lookahead) demand() int { return min(max(l.lastDemand, l.asked), api.MaxBatch) }

// takeRun needs a closed window, or lower numbers would be handed out after these.
func (l *lookahead) takeRun(limit int) api.Run {
	run := l.stock[0].Take(min(limit, l.stock[0].Count))
	if l.stocked -= run.Count; l.stock[0].Count == 0 {
		l.stock = l.stock[1:]
	}
	return run
}

// refillAhead gives way to waiters, or one that needs more than the stock holds would never get to draw.
func (l *lookahead) refillAhead(now time.Duration) {
	if l.refill == nil && l.waiters == 0 && l.stocked < l.demand() {
		refill := newDraw(l.demand(), l.source.timeout())
		l.refill = refill
		go func() { _, _ = l.fetch(context.Background(), refill, now, 0) }() // waiters read the error in refill
	}
}

// fetch runs a refill. Its first own numbers are returned, whatever their age, and the rest are stocked.
func (l *lookahead) fetch(ctx context.Context, refill *draw, askedAt time.Duration, own int) (runs []api.Run, err error) {
	drawn, err := l.source.draw(ctx, refill.count, hasDeadline(ctx))
	l.mu.Lock()
	defer l.mu.Unlock()
	defer refill.finish()
	if l.stocking != nil {
		l.stocking()
	}
	if l.refill = nil; err != nil {
		if ctx.Err() == nil { // one caller's cancellation is not the others' failure
			refill.err = err
		}
		return nil, err
	}
	if own > 0 {
		l.dropStale(askedAt)
		l.stock, l.stocked = nil, 0 // lower than what is about to be returned
	}
	runs, drawn = split(drawn, own)
	for _, run := range drawn {
		l.stock, l.stocked = append(l.stock, agedRun{run, askedAt}), l.stocked+run.Count
	}
	return runs, nil
}

// take returns count numbers, and draws them if it has to.
func (l *lookahead) take(ctx context.Context, count int) (runs []api.Run, err error) {
	if l.source.isClosed() {
		return nil, ErrClosed
	}
	began := l.now()
	l.mu.Lock()
	if l.retired {
		l.mu.Unlock()
		return nil, errRetired
	}
	l.note(began, count)
	for l.dropStale(began); l.stocked < count; l.dropStale(began) {
		refill := l.refill
		if refill == nil {
			refill = newDraw(max(count, l.demand()), l.source.timeout())
			l.refill = refill
			l.mu.Unlock()
			return l.fetch(ctx, refill, l.now(), count)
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
	l.refillAhead(l.now())
	return runs, nil
}
