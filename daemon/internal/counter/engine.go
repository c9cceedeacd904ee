// Package counter gives named counters Redis's meaning and etcd's durability.
//
// Jobs that arrive while their names are busy share the next transaction, and transactions on
// unrelated names run side by side. A job is decided afresh only after etcd has shown that the
// last attempt changed nothing, so none is ever applied twice.
package counter

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/health"
	"snowflaked/registry"
)

const (
	// maxInFlight is how many transactions may be on their way to an external etcd.
	maxInFlight = 8
	// holdOff is how long jobs are refused outright after etcd has kept one waiting in vain.
	holdOff = 250 * time.Millisecond
)

// Quota keeps counters from filling etcd; *quota.Guard documents it.
type Quota interface {
	Check(context.Context) (full *api.Refusal, overHardLimit bool)
	Spend(keys, nameBytes int)
	Wait()
}

// Config is what an Engine needs.
type Config struct {
	Registry *registry.Registry
	Quota    Quota
	// Ready returns an error until the daemon knows that it is in the right cluster.
	Ready func(context.Context) error
	// Closed returns the host's own reason, if it has one, to run only jobs that run Regardless.
	Closed func() *api.Refusal
	// Now may wait a moment for the time to become known.
	Now func() Moment
}

// Engine is safe for concurrent use.
type Engine struct {
	config  Config
	arrived chan struct{}
	commits atomic.Uint64
	raised  atomic.Int64 // counters put back since PutBack last returned
	cursors cursors
	cache   cache
	outage  atomic.Pointer[outage]

	mu       sync.Mutex
	arrivals []*Job
	wakeFor  int // how many arrivals are worth waking Run for

	// Used by Run alone.
	schedule             schedule
	commitsBeforeWaiting int
}

// outage is etcd's last failure, until it answers again.
type outage struct {
	refusal   *api.Refusal
	holdUntil time.Time
}

// committer has one transaction in flight at a time.
type committer struct {
	batch  batch
	writer *registry.Writer
	start  chan struct{}
}

// New returns an engine, which does nothing until Run.
func New(config Config) *Engine {
	return &Engine{config: config, arrived: make(chan struct{}, 1), schedule: schedule{inFlight: nameSet{}, promised: nameSet{}}}
}

// Commits counts the transactions that changed something.
func (e *Engine) Commits() uint64 { return e.commits.Load() }

// Submit queues jobs, which must be left alone until their Done is called.
func (e *Engine) Submit(jobs ...*Job) {
	e.mu.Lock()
	e.arrivals = append(e.arrivals, jobs...)
	enough := len(e.arrivals) >= e.wakeFor
	e.mu.Unlock()
	if enough {
		select {
		case e.arrived <- struct{}{}:
			// The caller is about to sleep in the kernel. Yielding starts the commit on
			// this thread at once, rather than on another once that has woken up.
			runtime.Gosched()
		default:
		}
	}
}

// Do runs operations as one job and waits for it. It leaves each Op's own refusal to the caller.
func (e *Engine) Do(ctx context.Context, ops ...Op) ([]Op, error) { return e.run(ctx, Job{Ops: ops}) }

func (e *Engine) run(ctx context.Context, job Job) ([]Op, error) {
	done := make(chan struct{})
	job.Done = func() { close(done) }
	e.Submit(&job)
	select {
	case <-done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if job.Refusal != nil {
		return nil, job.Refusal
	}
	return job.Ops, nil
}

// Run commits jobs until ctx ends.
func (e *Engine) Run(ctx context.Context) {
	defer e.config.Quota.Wait() // a call that outlives the embedded etcd crashes it
	// The embedded etcd is no distance away, and one large transaction costs it less than several.
	count := maxInFlight
	if e.config.Registry.Embedded() {
		count = 1
	}
	idle, finished := make([]*committer, count), make(chan *committer, count)
	run := func(c *committer) {
		c.batch.refusal = e.commit(ctx, c)
		finished <- c
	}
	for n := range idle {
		c := &committer{batch: batch{index: map[registry.CounterKey]int{}, engine: e}, writer: e.config.Registry.NewWriter(), start: make(chan struct{}, 1)}
		idle[n] = c
		defer close(c.start)
		go func() { // a lasting goroutine keeps the large stack that a commit needs
			for range c.start {
				run(c)
			}
		}()
	}
	for {
		select {
		case <-ctx.Done():
			for range count - len(idle) {
				(<-finished).batch.answer()
			}
			return
		case <-e.arrived:
		case c := <-finished:
			e.schedule.finish(&c.batch)
			idle = append(idle, c)
			waits := len(idle) == count && e.expectBack(&c.batch)
			if c.batch.answer(); waits {
				e.awaitReturns()
			}
		}
		e.takeArrivals()
		for len(idle) > 0 && e.schedule.fill(&idle[len(idle)-1].batch) {
			c := idle[len(idle)-1]
			idle = idle[:len(idle)-1]
			if count == 1 {
				run(c)
			} else {
				c.start <- struct{}{}
			}
		}
	}
}

func (e *Engine) takeArrivals() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.schedule.add(e.arrivals)
	clear(e.arrivals)
	e.arrivals = e.arrivals[:0]
}

func unavailable(cause error) *api.Refusal {
	if refusal, ok := errors.AsType[*api.Refusal](cause); ok {
		return refusal
	}
	return api.Refuse(api.Unavailable, "nothing was applied: %v", cause)
}

// commit returns the refusal for a whole batch, if there is one.
func (e *Engine) commit(ctx context.Context, c *committer) *api.Refusal {
	start, last := time.Now(), e.outage.Load()
	if last != nil && start.Before(last.holdUntil) {
		return last.refusal
	}
	err := e.update(ctx, c, last != nil)
	switch {
	case err == nil:
		e.outage.Store(nil)
		return nil
	case errors.Is(err, registry.ErrContended):
		return unavailable(err)
	case errors.Is(err, registry.ErrHistoryLost):
		if freeze := e.config.Registry.Latest().Freeze; freeze != nil {
			return health.Refuse(health.Frozen{Freeze: freeze})
		}
		err = registry.UncertainError{Cause: err}
	}
	uncertain, maybeApplied := errors.AsType[registry.UncertainError](err)
	if maybeApplied {
		err = uncertain.Cause
	}
	failure := &outage{refusal: unavailable(err)}
	if time.Since(start) > holdOff {
		failure.holdUntil = time.Now().Add(holdOff)
	}
	e.outage.Store(failure)
	if maybeApplied {
		return api.Refuse(api.Uncertain, "the write may have been applied, so read before you repeat it: %v", err)
	}
	return failure.refusal
}

func (e *Engine) update(ctx context.Context, c *committer, afterFailure bool) error {
	store, b := e.config.Registry, &c.batch
	if err := e.config.Ready(ctx); err != nil {
		return err
	}
	if afterFailure {
		// Reading first makes a lasting outage a plain "no" instead of a series of "maybe".
		if _, err := store.ReadCluster(ctx); err != nil {
			return err
		}
	}
	b.at.full, b.at.overHardLimit = e.config.Quota.Check(ctx)
	known, err := c.writer.Update(ctx, e.cache.guess(b.keys), b)
	if err != nil {
		return err
	}
	b.settle(known.Counters)
	var written, nameBytes int
	for i := range known.Counters {
		if counter := &known.Counters[i]; counter.Writes > 0 {
			written, nameBytes = written+1, nameBytes+len(counter.Name)
		}
	}
	if written > 0 {
		e.config.Quota.Spend(written+1, nameBytes) // one more for the receipt
		e.commits.Add(1)
	}
	if !e.cache.keep(known, b.putBack) {
		return registry.ErrHistoryLost
	}
	for i := range b.putBack {
		if b.putBack[i].Result.Changed {
			e.raised.Add(1)
		}
	}
	return nil
}

func (e *Engine) era() string { return e.config.Registry.Seen().Era }
