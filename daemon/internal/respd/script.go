package respd

import (
	"cmp"
	"sync"
	"unsafe"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/internal/counter"
	"snowflaked/registry/record"
)

const (
	maxGatheredOps = 1024
	// fewOps is what a connection may gather while memory is short.
	fewOps = 4
	// maxPooledOps keeps a small script from inheriting a large one's memory.
	maxPooledOps = 32
)

// script is a series of commands that share one job: a pipeline's consecutive counter
// commands, or a transaction. Once the job is decided, their replies are written in order.
type script struct {
	job         counter.Job
	steps       []step
	names       int // at least as many as the job has different ones
	nameBytes   int
	transaction bool
	guarded     bool // see guardOverwrites
	hasFloor    bool
	decided     bool
	nextStep    int
	nextOp      int
}

type step struct {
	cmd     *command
	ops     int
	refusal *api.Refusal
	args    [][]byte // of a command in a transaction that is not about counters
}

var scripts = sync.Pool{New: func() any { return new(script) }}

func (p *script) heldBytes() int {
	if p == nil {
		return 0
	}
	return cap(p.job.Ops)*int(unsafe.Sizeof(counter.Op{})) + cap(p.steps)*int(unsafe.Sizeof(step{})) + p.nameBytes
}

func (c *conn) openScript() *script {
	if c.script == nil {
		c.script, _ = scripts.Get().(*script)
		c.script.job.Done = c.wake
	}
	return c.script
}

func (c *conn) closeScript() {
	p := c.script
	if c.script = nil; max(cap(p.job.Ops), cap(p.steps)) > maxPooledOps {
		return
	}
	clear(p.job.Ops)
	clear(p.steps)
	*p = script{job: counter.Job{Ops: p.job.Ops[:0]}, steps: p.steps[:0]}
	scripts.Put(p)
}

// addOp appends an operation on a counter.
func (p *script) addOp(op counter.Op, name []byte) *api.Refusal {
	if refusal := counter.CheckName(name); refusal != nil {
		return refusal
	}
	if last := len(p.job.Ops) - 1; last >= 0 && p.job.Ops[last].Key.Name == string(name) && p.job.Ops[last].Key.Space == op.Key.Space {
		op.Key = p.job.Ops[last].Key
	} else {
		op.Key = record.CounterKey{Space: op.Key.Space, Name: string(name)}
		p.names, p.nameBytes = p.names+1, p.nameBytes+len(name)
	}
	p.job.Ops = append(p.job.Ops, op)
	return nil
}

func (p *script) addStep(cmd *command, args [][]byte) {
	before := len(p.job.Ops)
	refusal := cmd.plan(p, args)
	if refusal != nil {
		p.job.Ops = p.job.Ops[:before]
	}
	p.steps = append(p.steps, step{cmd: cmd, ops: len(p.job.Ops) - before, refusal: refusal})
}

// gather adds a command to the connection's next job, unless that job is full.
func (c *conn) gather(cmd *command, args [][]byte) bool {
	p := c.openScript()
	ops, steps := len(p.job.Ops), len(p.steps)
	p.addStep(cmd, args)
	if steps > 0 && (p.names > counter.MaxKeys || c.roomToGather() < 0) {
		p.job.Ops, p.steps = p.job.Ops[:ops], p.steps[:steps]
		return false
	}
	return true
}

// roomToGather is how many more operations, or steps, the next job may take.
func (c *conn) roomToGather() int {
	size := max(len(c.script.job.Ops), len(c.script.steps))
	if c.server.hasSpareMemory() {
		return maxGatheredOps - size
	}
	return fewOps - size
}

func (c *conn) roomToRepeat() int {
	if c.script.steps[len(c.script.steps)-1].ops != 1 {
		return 0
	}
	return c.roomToGather()
}

// repeatStep copies the last step, which has one operation. A pipeline on one counter is so read only once.
func (p *script) repeatStep(times int) {
	for range times {
		p.job.Ops, p.steps = append(p.job.Ops, p.job.Ops[len(p.job.Ops)-1]), append(p.steps, p.steps[len(p.steps)-1])
	}
}

func (c *conn) submit() {
	if job := &c.script.job; len(job.Ops) > 0 || len(job.Watches.Versions) > 0 {
		if c.script.hasFloor {
			c.server.core.Sequences.BindFloors(job)
		}
		c.server.jobs = append(c.server.jobs, job)
		c.wait(waiting, (*conn).conclude)
	} else {
		c.conclude()
	}
}

// conclude takes in the job's outcome. After it, only the steps' replies are left to write.
func (c *conn) conclude() {
	p, s := c.script, c.server
	p.decided = true
	switch {
	case !p.transaction:
	case p.job.Refusal != nil:
		c.refuseTransaction(p.job.Refusal, len(p.steps))
		c.closeScript()
		return
	case p.job.Aborted:
		if p.guarded {
			s.complain("failing a transaction", "a client at "+c.peer()+" may have lost a WATCH by reconnecting; a new connection must WATCH each counter that its first transaction overwrites")
		}
		s.out = c.version.AppendNullArray(s.out)
		c.closeScript()
		return
	default:
		s.out = resp.AppendArray(s.out, len(p.steps))
	}
	ops := p.job.Ops
	for i := range p.steps {
		step := &p.steps[i]
		c.concludeStep(step, ops[:step.ops])
		ops = ops[step.ops:]
	}
}

func (c *conn) concludeStep(step *step, ops []counter.Op) {
	step.refusal = cmp.Or(step.refusal, counter.RefusalFor(ops, c.script.job.Refusal))
	for i := range ops {
		step.refusal = cmp.Or(step.refusal, ops[i].Result.Refusal)
	}
	if step.refusal == nil && len(c.txn.watches.Versions) > 0 {
		c.txn.watches.NoteReads(ops)
	}
	if step.cmd.conclude != nil {
		step.refusal = step.cmd.conclude(c, ops, step.refusal)
	}
}

// writeStep writes the next step's reply.
func (c *conn) writeStep() {
	p := c.script
	if p.nextStep == len(p.steps) {
		c.closeScript()
		return
	}
	step := &p.steps[p.nextStep]
	ops := p.job.Ops[p.nextOp:][:step.ops]
	p.nextStep, p.nextOp = p.nextStep+1, p.nextOp+step.ops
	switch {
	case step.cmd.run != nil:
		step.cmd.run(c, step.args, 1)
	case step.refusal != nil:
		c.refuse(step.refusal)
	default:
		step.cmd.render(c.output(), ops)
	}
}
