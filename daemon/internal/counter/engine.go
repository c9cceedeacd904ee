// Package counter gives named counters Redis's meaning and etcd's durability.
//
// One goroutine commits: whatever arrives during a commit shares the next transaction.
// A job is decided afresh only after etcd has said that the last attempt changed nothing,
// so none is ever applied twice.
package counter

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/daemon/internal/quota"
	"snowflaked/registry"
)

// holdOff is how long jobs are refused outright after etcd has kept one waiting in vain.
const holdOff = 250 * time.Millisecond

// Config is what an Engine needs.
type Config struct {
	Registry *registry.Registry
	Clock    clockguard.Clock
	Quota    *quota.Guard
	// Ready returns an error until the daemon knows that it is in the right cluster.
	Ready func(context.Context) error
	// BadClock returns why the clock cannot be trusted, if it cannot.
	BadClock func() *api.Refusal
}

// Engine is safe for concurrent use.
type Engine struct {
	config  Config
	arrived chan struct{}
	commits atomic.Uint64
	cursors cursors

	mu      sync.Mutex
	waiting []*Job
	wakeFor int // how many waiting jobs are worth waking Run for

	// Used by Run alone.
	batch      batch
	cache      cache
	failure    *api.Refusal
	holdUntil  time.Time
	impatience int // commits to go before lingering again
}

// New returns an engine, which does nothing until Run.
func New(config Config) *Engine {
	return &Engine{config: config, arrived: make(chan struct{}, 1), batch: batch{index: map[registry.CounterKey]int{}}}
}

// Commits counts the transactions that changed something.
func (e *Engine) Commits() uint64 { return e.commits.Load() }

// Submit queues jobs, which must be left alone until their Done is called.
func (e *Engine) Submit(jobs ...*Job) {
	e.mu.Lock()
	e.waiting = append(e.waiting, jobs...)
	enough := len(e.waiting) >= e.wakeFor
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

// Do runs operations as one job and waits for it.
func (e *Engine) Do(ctx context.Context, ops ...Op) ([]Op, error) {
	done := make(chan struct{})
	job := &Job{Ops: ops, Done: func() { close(done) }}
	e.Submit(job)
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
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.arrived:
		}
		for e.gather() {
			refusal := e.commit(ctx)
			lingers := e.expectBack()
			for _, job := range e.batch.jobs {
				if refusal != nil {
					job.Refusal = RefusalFor(job.Ops, refusal)
				}
				job.Done()
			}
			if lingers {
				e.linger()
			}
		}
	}
}

// gather moves the oldest jobs that fit into the batch.
func (e *Engine) gather() bool {
	e.batch.reset()
	e.mu.Lock()
	waiting := e.waiting
	e.mu.Unlock()
	taken := 0
	for _, job := range waiting {
		if !e.batch.admit(job) {
			if len(e.batch.jobs) > 0 {
				break
			}
			job.Refusal = errTooManyKeys
			job.Done()
		}
		taken++
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	clear(e.waiting[:taken])
	e.waiting = e.waiting[taken:]
	return len(e.batch.jobs) > 0
}

func unavailable(cause error) *api.Refusal {
	return api.Refuse(api.Unavailable, "nothing was applied: %v", cause)
}

func (e *Engine) commit(ctx context.Context) *api.Refusal {
	start := time.Now()
	if e.failure != nil && start.Before(e.holdUntil) {
		return e.failure
	}
	err := e.update(ctx)
	if e.failure = nil; err == nil {
		return nil
	}
	uncertain, maybeApplied := errors.AsType[registry.UncertainError](err)
	if maybeApplied {
		err = uncertain.Cause
	}
	if e.failure = unavailable(err); time.Since(start) > holdOff {
		e.holdUntil = time.Now().Add(holdOff)
	}
	if maybeApplied {
		return api.Refuse(api.Uncertain, "the write may have been applied, so read before you repeat it: %v", err)
	}
	return e.failure
}

func (e *Engine) update(ctx context.Context) error {
	if err := e.config.Ready(ctx); err != nil {
		return err
	}
	guesses := e.cache.guess(e.batch.keys)
	if e.failure != nil {
		// Reading first makes a lasting outage a plain "no" instead of a series of "maybe".
		var err error
		if guesses, err = e.config.Registry.Update(ctx, guesses, func([]registry.Counter) {}); err != nil {
			return err
		}
	}
	full, brimming := e.config.Quota.Check(ctx)
	counters, err := e.config.Registry.Update(ctx, guesses, func(counters []registry.Counter) {
		// The verdict comes second, so that it has seen any step that the reading has.
		nowMs := e.config.Clock.Read().WallMs()
		e.batch.decide(conditions{nowMs: nowMs, badClock: e.config.BadClock(), full: full, brimming: brimming}, counters)
	})
	if err != nil {
		return err
	}
	e.batch.settle(counters)
	e.cache.keep(counters)
	var written, nameBytes int
	for _, counter := range counters {
		if counter.Writes > 0 {
			written, nameBytes = written+1, nameBytes+len(counter.Name)
		}
	}
	if written > 0 {
		e.config.Quota.Spend(written, nameBytes)
		e.commits.Add(1)
	}
	return nil
}
