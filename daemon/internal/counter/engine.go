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
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry"
	"snowflaked/registry/counters"
	"snowflaked/registry/record"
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

// Views gives views of the cluster that have been searched for lost history; *keeper.LossDetector documents it.
type Views interface {
	Latest() record.ClusterView
	Cluster(context.Context) (record.ClusterView, error)
	Read(context.Context) (record.ClusterView, error)
}

// NewStore returns the store of counters that goes by the rules of package tally.
func NewStore(registry *registry.Registry, views Views) *counters.Store {
	return &counters.Store{Registry: registry, Cluster: views.Cluster, Rules: counters.Rules{IsAddition: tally.IsAddition, WasApplied: tally.WasApplied}}
}

// Config is what an Engine needs.
type Config struct {
	Registry *registry.Registry
	Views    Views
	Quota    Quota
	// Ready returns an error until the daemon knows that it is in the right cluster.
	Ready func(context.Context) error
	// Admit waits a while until the host may hand out numbers, unless the whole cluster may not.
	Admit func(context.Context) error
	// Closed returns the host's own reason, if it has one, to run only the jobs with AllowWhileFrozen.
	Closed func(record.ClusterView) *api.Refusal
	// Attempt, if set, is given each write before etcd is. resolve may be nil. It is called if the write is kept, or was not applied.
	Attempt func(before, after []record.Counter) (resolve func())
	// Keep is given each write before its results are. If it fails they must not be used.
	Keep func(context.Context, counters.Updated) error
	// Now may wait a moment for the time to become known.
	Now func() Moment
}

// Engine is safe for concurrent use.
type Engine struct {
	config  Config
	store   *counters.Store
	arrived chan struct{}
	commits atomic.Uint64
	cursors cursors
	cache   cache
	outage  atomic.Pointer[outage]

	// scheduling is apart from mu, so that Submit never waits while a batch is filled. It is locked first.
	scheduling sync.Mutex
	schedule   schedule

	mu       sync.Mutex
	arrivals []*Job
	returns  returns
}

// outage is etcd's last failure, until it answers again.
type outage struct {
	refusal   *api.Refusal
	holdUntil time.Time
}

// New returns an engine, which does nothing until Run.
func New(config Config) *Engine {
	return &Engine{config: config, store: NewStore(config.Registry, config.Views), arrived: make(chan struct{}, 1), schedule: schedule{inFlight: nameSet{}, promised: nameSet{}}}
}

// Commits counts the transactions that changed something.
func (e *Engine) Commits() uint64 { return e.commits.Load() }

// Submit queues jobs, which must be left alone until their Done is called.
func (e *Engine) Submit(jobs ...*Job) {
	e.mu.Lock()
	e.arrivals = append(e.arrivals, jobs...)
	enough := e.returns.areBack(len(e.arrivals))
	e.mu.Unlock()
	if enough && e.wakeCommitter() {
		// The caller is about to sleep in the kernel. Yielding starts the commit on
		// this thread at once, rather than on another once that has woken up.
		runtime.Gosched()
	}
}

// wakeCommitter returns false if an earlier call has yet to take effect.
func (e *Engine) wakeCommitter() bool {
	select {
	case e.arrived <- struct{}{}:
		return true
	default:
		return false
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
	var committers sync.WaitGroup
	for range count {
		committers.Go(func() { e.runCommitter(ctx) })
	}
	committers.Wait()
}

// runCommitter has one transaction in flight at a time.
// It takes and answers jobs itself, since each step to another goroutine may wake a thread.
func (e *Engine) runCommitter(ctx context.Context) {
	b := &batch{index: map[record.CounterKey]int{}, engine: e}
	for ctx.Err() == nil {
		if e.fill(b) {
			b.refusal = e.commit(ctx, b)
			e.finish(b)
			b.answer()
			continue
		}
		select {
		case <-ctx.Done():
		case <-e.arrived:
		}
	}
}

// fill reports whether there were jobs that can start now.
func (e *Engine) fill(b *batch) bool {
	e.scheduling.Lock()
	defer e.scheduling.Unlock()
	filled := e.takeArrivals() && e.schedule.fill(b)
	if filled && e.schedule.hasMore() {
		e.wakeCommitter()
	}
	return filled
}

// takeArrivals returns false while more are expected.
func (e *Engine) takeArrivals() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.returns.expected > 0 {
		return false
	}
	e.schedule.add(e.arrivals)
	clear(e.arrivals)
	e.arrivals = e.arrivals[:0]
	return true
}

func (e *Engine) finish(b *batch) {
	e.scheduling.Lock()
	defer e.scheduling.Unlock()
	if e.schedule.finish(b); len(e.schedule.inFlight) == 0 {
		e.expectBack(b)
	}
}

func unavailable(cause error) *api.Refusal {
	if refusal, ok := errors.AsType[*api.Refusal](cause); ok {
		return refusal
	}
	return api.Refuse(api.Unavailable, "nothing was applied: %v", cause)
}

// commit returns the refusal for a whole batch, if there is one.
func (e *Engine) commit(ctx context.Context, b *batch) *api.Refusal {
	start, last := time.Now(), e.outage.Load()
	if last != nil && start.Before(last.holdUntil) {
		return last.refusal
	}
	err := e.update(ctx, b, last != nil)
	_, inDoubt := errors.AsType[counters.UncertainError](err)
	b.resolveAttempt(!inDoubt && !errors.Is(err, registry.ErrHistoryLost))
	switch {
	case err == nil:
		e.outage.Store(nil)
		return nil
	case errors.Is(err, counters.ErrContended):
		return unavailable(err)
	case errors.Is(err, registry.ErrHistoryLost):
		if cluster, _ := e.config.Views.Cluster(ctx); cluster.Era.Frozen != nil {
			return health.Refuse(health.CountersClosed(cluster))
		}
		err = counters.UncertainError{Cause: err}
	}
	uncertain, maybeApplied := errors.AsType[counters.UncertainError](err)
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

func (e *Engine) update(ctx context.Context, b *batch, afterFailure bool) error {
	err := e.config.Ready(ctx)
	if err == nil && afterFailure {
		// Reading first makes a lasting outage a plain "no" instead of a series of "maybe".
		_, err = e.config.Views.Read(ctx)
	}
	if err == nil && b.handsOut() {
		err = e.config.Admit(ctx)
	}
	if err != nil {
		return err
	}
	b.at.full, b.at.overHardLimit = e.config.Quota.Check(ctx)
	updated, err := e.store.Update(ctx, e.cache.guess(b.keys), b)
	if err != nil {
		return err
	}
	b.versionWatches(updated.Counters)
	if written, nameBytes := updated.Size(); written > 0 {
		e.config.Quota.Spend(written+1, nameBytes) // one more for the receipt
		e.commits.Add(1)
		if err := e.config.Keep(ctx, updated); err != nil {
			return err
		}
	}
	e.cache.keep(updated.Known)
	return nil
}
