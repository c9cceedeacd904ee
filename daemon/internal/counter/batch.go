package counter

import (
	"cmp"
	"slices"

	"snowflaked/api"
	"snowflaked/daemon/internal/health"
	"snowflaked/registry/counters"
	"snowflaked/registry/record"
)

// Limits on a Job.
const (
	MaxNameBytes = 512
	MaxKeys      = counters.MaxUpdateKeys
)

// CheckName refuses a name that is too long.
func CheckName(name []byte) *api.Refusal {
	if len(name) > MaxNameBytes {
		return api.Refuse(api.BadRequest, "a name is limited to %d bytes, and this one has %d", MaxNameBytes, len(name))
	}
	return nil
}

// Job is operations that take effect in one step. They may name MaxKeys counters between them.
type Job struct {
	Ops     []Op
	Watches Watches
	// AllOrNothing refuses the whole job if the clock or the quota rules out any of it.
	AllOrNothing bool
	// AllowWhileFrozen runs the job during a freeze or settling too.
	AllowWhileFrozen bool
	// Done is called once the outcome is set. It must not block.
	Done func()

	Era     string // in which it ran
	Aborted bool
	Refusal *api.Refusal // if set, the results mean nothing
}

var errTooManyKeys = api.Refuse(api.BadRequest, "a command or transaction is limited to %d different names; split it", MaxKeys)

// batch is the jobs that share one etcd transaction.
type batch struct {
	jobs  []*Job
	keys  []record.CounterKey
	index map[record.CounterKey]int

	engine *Engine
	era    string
	at     conditions
	// refusal is set if the transaction failed as a whole.
	refusal *api.Refusal
	// resolve, if set, is from Config.Attempt.
	resolve func()
}

// answer tells each job that it is done, and empties the batch.
func (b *batch) answer() {
	for _, job := range b.jobs {
		if b.refusal != nil {
			job.Refusal = RefusalFor(job.Ops, b.refusal)
		}
		job.Done()
	}
	clear(b.jobs)
	clear(b.index)
	b.jobs, b.keys = b.jobs[:0], b.keys[:0]
}

func (b *batch) place(key record.CounterKey) int {
	if last := len(b.keys) - 1; last >= 0 && b.keys[last] == key {
		return last
	}
	at, known := b.index[key]
	if !known {
		at = len(b.keys)
		b.index[key], b.keys = at, append(b.keys, key)
	}
	return at
}

// admit adds a job unless that would make the transaction too large.
func (b *batch) admit(job *Job) bool {
	before := len(b.keys)
	for name := range job.Watches.Versions {
		b.place(record.CounterKey{Name: name})
	}
	for i := 0; i < len(job.Ops) && len(b.keys) <= MaxKeys; i++ {
		op := &job.Ops[i]
		if op.at = b.place(op.Key); op.Kind == Rename {
			op.to = b.place(record.CounterKey{Name: op.To})
		}
	}
	if len(b.keys) > MaxKeys {
		for _, key := range b.keys[before:] {
			delete(b.index, key)
		}
		b.keys = b.keys[:before]
		return false
	}
	b.jobs = append(b.jobs, job)
	return true
}

// handsOut reports whether a job is a client's, and not an operator's or the sweep's.
func (b *batch) handsOut() bool {
	return slices.ContainsFunc(b.jobs, func(job *Job) bool { return !job.AllowWhileFrozen })
}

// Begin implements counters.Decider.
func (b *batch) Begin(cluster record.ClusterView) {
	config := &b.engine.config
	b.era, b.at.frozen = cluster.Era.ID, cluster.Era.Frozen
	b.at.clock, b.at.moment = config.Now, nil
	b.at.closed = cmp.Or(health.Refuse(health.CountersClosed(cluster)), config.Closed(cluster))
}

// Decide runs every job in order. It may be run again on other counters.
func (b *batch) Decide(all []record.Counter) {
	at := &b.at
	for _, job := range b.jobs {
		job.Era, job.Aborted, job.Refusal = b.era, false, nil
		if at.closed != nil && !job.AllowWhileFrozen {
			job.Refusal = at.closed
			continue
		}
		job.Aborted = len(job.Watches.Versions) > 0 && !job.Watches.everyEra && job.Watches.Era != b.era
		for name, version := range job.Watches.Versions {
			c := &all[b.index[record.CounterKey{Name: name}]]
			at.expire(c)
			// A counter that is past the watched version stays so, whatever is added to it.
			c.Exact = c.Exact || c.Version() <= version
			job.Aborted = job.Aborted || c.Writes > 0 || c.Version() != version
		}
		for i := 0; job.AllOrNothing && job.Refusal == nil && i < len(job.Ops); i++ {
			job.Refusal = at.forbids(&job.Ops[i], &all[job.Ops[i].at])
		}
		if job.Aborted || job.Refusal != nil {
			continue
		}
		for i := range job.Ops {
			job.Ops[i].Result = at.apply(&job.Ops[i], all)
		}
	}
}

// Sending implements counters.Decider.
func (b *batch) Sending(before, after []record.Counter) {
	if b.resolveAttempt(true); b.engine.config.Attempt != nil {
		b.resolve = b.engine.config.Attempt(before, after)
	}
}

func (b *batch) resolveAttempt(outcomeIsKnown bool) {
	if b.resolve != nil && outcomeIsKnown {
		b.resolve()
	}
	b.resolve = nil
}

// versionWatches gives each Watch its version, which is known only after the commit.
func (b *batch) versionWatches(all []record.Counter) {
	for _, job := range b.jobs {
		for i := range job.Ops {
			if op := &job.Ops[i]; op.Kind == Watch {
				if op.Result.Value = brokenWatch; op.writes == all[op.at].Writes {
					op.Result.Value = all[op.at].Version()
				}
			}
		}
	}
}

var errReadFailed = api.Refuse(api.Unavailable, "nothing was applied: etcd did not answer; try again")

// RefusalFor spares reads the doubt about a write that shared their transaction.
func RefusalFor(ops []Op, shared *api.Refusal) *api.Refusal {
	if shared == nil || shared.Code != api.Uncertain {
		return shared
	}
	for i := range ops {
		if kind := ops[i].Kind; kind != Get && kind != TTL && kind != Watch && kind != expireIfDue {
			return shared
		}
	}
	return errReadFailed
}
