package countersim

import (
	"cmp"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/sequence"
	"snowflaked/registry/record"
)

// lifetime is the time to live of the counters that expire.
const lifetime = 6 * time.Second

// answerPatience is far above any wait that the parts allow themselves, even behind other jobs.
const answerPatience = time.Minute

// expiring holds the counters that do so during a storm, by path.
var expiring = map[string]bool{"counters/today": true}

var errCrashed = api.Refuse(api.Uncertain, "the daemon crashed")

func named(name string) record.CounterKey { return record.CounterKey{Name: name} }

func (p *process) await(done <-chan struct{}) *api.Refusal {
	select {
	case <-done:
	case <-p.ctx.Done():
	case <-time.After(answerPatience):
		p.t.Errorf("%s has left a command unanswered for %s", p.name, answerPatience)
		return errCrashed
	}
	if p.ctx.Err() != nil {
		return errCrashed
	}
	return nil
}

// run returns the refusal of the job or of any of its operations.
func (p *process) run(job *counter.Job) *api.Refusal {
	done := make(chan struct{})
	job.Done = func() { close(done) }
	p.core.Sequences.BindFloors(job)
	p.core.Counters.Submit(job)
	if crashed := p.await(done); crashed != nil {
		return crashed
	}
	refusal := job.Refusal
	for i := range job.Ops {
		refusal = cmp.Or(refusal, job.Ops[i].Result.Refusal)
	}
	return refusal
}

// count runs a job that raises a counter by amount, and enters it in the ledger. last gives the counter's new value.
func (p *process) count(name string, amount int64, job *counter.Job, last func() int64) (int64, *api.Refusal) {
	g := grant{by: p, name: named(name).Path(), asked: p.now()}
	refusal := p.run(job)
	p.locked(func() {
		switch g.answered = p.now(); {
		case refusal == nil && !job.Aborted:
			g.first, g.last = last()-amount+1, last()
			p.counted = append(p.counted, g)
			p.acknowledge(p, g.name, g.asked)
		case refusal != nil:
			p.refused = append(p.refused, refusedCount{g, amount, refusal})
		}
	})
	return g.last, refusal
}

// add is INCRBY, in one transaction with other operations that leave the value alone.
func (p *process) add(name string, amount int64, others ...counter.Op) (int64, *api.Refusal) {
	job := &counter.Job{Ops: append([]counter.Op{{Kind: counter.Add, Key: named(name), Value: amount}}, others...), AllOrNothing: true}
	return p.count(name, amount, job, func() int64 { return job.Ops[0].Result.Value })
}

// swap adds 1 with WATCH, GET and SET.
func (p *process) swap(name string) { p.swapAfter(name, func() {}) }

// swapAfter calls meanwhile between the GET and the SET.
func (p *process) swapAfter(name string, meanwhile func()) {
	asked := p.now()
	read := &counter.Job{Ops: []counter.Op{{Kind: counter.Watch, Key: named(name)}, {Kind: counter.Get, Key: named(name)}}}
	if p.run(read) != nil {
		return
	}
	version, value := read.Ops[0].Result.Value, read.Ops[1].Result.Value
	p.locked(func() {
		p.read = append(p.read, grant{by: p, name: named(name).Path(), last: value, asked: asked, answered: p.now()})
	})
	meanwhile()
	set := counter.Op{Kind: counter.Set, Key: named(name), Value: value + 1, Flags: counter.KeepExpiry}
	watches := counter.Watches{Era: read.Era, Versions: map[string]int64{name: version}}
	_, _ = p.count(name, 1, &counter.Job{Ops: []counter.Op{set}, Watches: watches}, func() int64 { return value + 1 })
}

// addExpiring is INCR with PEXPIRE NX, so the value 1 begins a life of the counter.
func (p *process) addExpiring(name string) {
	g := grant{by: p, name: named(name).Path(), first: 1, last: 1, asked: p.now()}
	job := &counter.Job{AllOrNothing: true, Ops: []counter.Op{
		{Kind: counter.Add, Key: named(name), Value: 1},
		{Kind: counter.Expire, Key: named(name), Flags: counter.ExpireIn | counter.IfAbsent, ExpiryMs: lifetime.Milliseconds()},
	}}
	if p.run(job) == nil && job.Ops[0].Result.Value == 1 {
		g.answered = p.now()
		p.locked(func() { p.births = append(p.births, g) })
	}
}

// change runs an operation that may take a counter back. A process runs one at a time, so that its write is known.
func (p *process) change(op counter.Op) {
	if p.changing.Swap(true) {
		return
	}
	defer p.changing.Store(false)
	asked, job := p.now(), &counter.Job{Ops: []counter.Op{op}}
	if p.run(job) == nil {
		p.locked(func() { p.acknowledge(p, op.Key.Path(), asked) })
	}
}

// next is NEXTSEQ. It returns the last of the numbers.
func (p *process) next(count int) (last int64, _ *api.Refusal) {
	const name = "invoices"
	done, asked := make(chan struct{}), p.now()
	order := &sequence.Order{Done: func() { close(done) }}
	if p.core.Sequences.Place(order, []byte(name), count) {
		close(done)
	}
	if crashed := p.await(done); crashed != nil {
		return 0, crashed
	}
	p.locked(func() {
		for _, run := range order.Runs {
			last = int64(run.First) + int64(run.Count) - 1
			p.drawn = append(p.drawn, grant{by: p, name: record.SequencesFolder + name, first: int64(run.First), last: last, asked: asked, answered: p.now()})
		}
	})
	return last, order.Refusal
}

// floor is SEQFLOOR.
func (p *process) floor(value int64) *api.Refusal {
	const name = "invoices"
	f := floor{grant: grant{by: p, name: record.SequencesFolder + name, last: value, asked: p.now()}, forgotten: map[*process]bool{}}
	noteForgotten := func() {
		for _, other := range p.processes {
			f.forgotten[other] = f.forgotten[other] || other.forgotten || other.uses != p.uses
		}
	}
	p.locked(noteForgotten)
	refusal := p.run(&counter.Job{Ops: []counter.Op{sequence.Floor(name, value)}})
	if f.answered = p.now(); refusal == nil {
		p.locked(func() {
			noteForgotten()
			p.floors = append(p.floors, f)
		})
	}
	return refusal
}

// thaw gives a skip, unless that is negative.
func (p *process) thaw(skip int64) error {
	var request api.ThawRequest
	command := &grant{last: skip, asked: p.now(), answered: never}
	if skip >= 0 {
		request.Skip = &skip
		p.locked(func() { p.skips = append(p.skips, command) })
	}
	thawed, err := p.core.Operator.EndFreeze(p.ctx, request)
	p.locked(func() {
		p.logf("%s ran thaw with a skip of %d: still frozen %t, %v", p.name, skip, thawed.StillFrozen, err)
		if command.answered = p.now(); err != nil {
			command.answered += 10 * time.Second // its last write may still land
		}
	})
	return err
}

func (p *process) freeze() error {
	p.note("%s freezes by hand", p.name)
	_, err := p.core.Operator.Freeze(p.ctx, "", false)
	return err
}

func (p *process) mustAdd(name string) int64 {
	p.t.Helper()
	value, refusal := p.add(name, 1)
	if refusal != nil {
		p.t.Fatalf("%s refuses to add: %v", p.name, refusal)
	}
	return value
}

func (p *process) mustDraw(count int) int64 {
	p.t.Helper()
	last, refusal := p.next(count)
	if refusal != nil {
		p.t.Fatalf("%s refuses a number: %v", p.name, refusal)
	}
	return last
}
