package respd

import (
	"bytes"
	"slices"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/internal/counter"
)

const (
	maxTransactionCommands = 10_000
	maxTransactionBytes    = 4 << 20
	// wordOverheadBytes covers the operation that a word becomes.
	wordOverheadBytes = 100
)

// phase is how far a connection is with MULTI.
type phase uint8

const (
	outsideMulti phase = iota
	queueing
	doomed // a command could not be queued, so EXEC will fail
)

// transaction is a connection's WATCH and MULTI state.
type transaction struct {
	phase   phase
	watches counter.Watches
	// watchFailed aborts the next EXEC: a client that overlooks a refused WATCH must not write unguarded.
	watchFailed bool
	// mayBeResumed is set until the first transaction ends, if that may have begun on an earlier connection.
	mayBeResumed bool
	// unrecorded is the refusal for the WATCH that is about to be read again.
	unrecorded *api.Refusal
	queued     []step
	bytes      int
}

// inTransaction reports whether the client has sent a WATCH or MULTI that it has yet to finish.
func (c *conn) inTransaction() bool { return c.txn.phase != outsideMulti || c.isWatching() }

func (c *conn) isWatching() bool {
	if len(c.txn.watches.Versions) > 0 || c.txn.watchFailed {
		return true
	}
	return c.script != nil && !c.script.decided && slices.ContainsFunc(c.script.steps, func(s step) bool { return s.cmd == watchCommand })
}

// reject refuses a request that never ran, and keeps an open transaction from going on without it.
func (c *conn) reject(request *request, refusal *api.Refusal) {
	switch {
	case c.txn.phase != outsideMulti && request.cmd == execCommand:
		c.txn = transaction{}
	case c.txn.phase != outsideMulti:
		c.txn.phase = doomed
	case request.cmd == watchCommand && c.mayUseAny(request.args[1:]):
		c.txn.watchFailed = true
	}
	c.refuse(refusal)
}

// refuseTransaction answers an EXEC that etcd did not carry out. The refusal is given for each
// command, because some clients take a bare error for a broken watch and send everything again.
func (c *conn) refuseTransaction(refusal *api.Refusal, commands int) {
	if refusal.Code == api.BadRequest || commands == 0 {
		c.refuse(refusal)
		return
	}
	c.output().array(commands)
	c.refuseEach(refusal, commands)
}

func multi(c *conn, _ [][]byte, _ int) {
	if c.txn.phase != outsideMulti {
		c.refuse(api.Refuse(api.BadRequest, "MULTI calls can not be nested"))
		return
	}
	c.txn.phase = queueing
	c.output().ok()
}

func bytesOf(args [][]byte) (size int) {
	for _, arg := range args {
		size += wordOverheadBytes + len(arg)
	}
	return size
}

func (c *conn) enqueue(cmd *command, args [][]byte) {
	size := bytesOf(args)
	if len(c.txn.queued) == maxTransactionCommands || c.txn.bytes+size > maxTransactionBytes {
		c.txn.phase = doomed
		c.refuse(api.Refuse(api.BadRequest, "a transaction is limited to %d commands and %d MiB; split it", maxTransactionCommands, maxTransactionBytes>>20))
		return
	}
	kept := make([][]byte, len(args))
	for i, arg := range args {
		kept[i] = bytes.Clone(arg)
	}
	c.txn.queued, c.txn.bytes = append(c.txn.queued, step{cmd: cmd, args: kept}), c.txn.bytes+size
	c.output().simple("QUEUED")
}

func exec(c *conn, _ [][]byte, _ int) {
	txn := c.txn
	if txn.phase == outsideMulti {
		c.txn.mayBeResumed = false
		c.refuse(api.Refuse(api.BadRequest, "EXEC without MULTI"))
		return
	}
	c.txn = transaction{}
	if txn.phase == doomed {
		c.server.out = resp.AppendError(c.server.out, "EXECABORT Transaction discarded because of previous errors.")
		return
	}
	// The users file may have changed since the commands were queued.
	for _, queued := range txn.queued {
		if refusal := c.authorize(queued.cmd, queued.args); refusal != nil {
			c.refuseTransaction(refusal, len(txn.queued))
			return
		}
	}
	if txn.watchFailed {
		c.server.out = c.version.AppendNullArray(c.server.out)
		return
	}
	c.openScript().planTransaction(txn)
	c.submit()
}

func (p *script) planTransaction(txn transaction) {
	p.transaction, p.job.AllOrNothing, p.job.Watches = true, true, txn.watches
	for _, queued := range txn.queued {
		if queued.cmd.plan != nil {
			p.addStep(queued.cmd, queued.args)
		} else {
			p.steps, p.nameBytes = append(p.steps, queued), p.nameBytes+bytesOf(queued.args)
		}
	}
	p.guarded = txn.mayBeResumed && p.guardOverwrites()
	for name := range p.job.Watches.Versions {
		p.nameBytes += wordOverheadBytes + len(name)
	}
}

func discard(c *conn, args [][]byte, _ int) {
	if c.txn.phase != outsideMulti {
		unwatch(c, args, 1)
	} else {
		c.refuse(api.Refuse(api.BadRequest, "DISCARD without MULTI"))
	}
}

func unwatch(c *conn, _ [][]byte, _ int) {
	c.txn = transaction{}
	c.output().ok()
}

func concludeWatch(c *conn, ops []counter.Op, refusal *api.Refusal) *api.Refusal {
	if refusal == nil {
		refusal = c.txn.addWatches(c.script.job.Era, ops)
	}
	if refusal != nil {
		c.txn.watchFailed = true
	}
	return refusal
}

func (t *transaction) addWatches(era string, ops []counter.Op) *api.Refusal {
	if t.watches.Versions == nil {
		t.watches = counter.Watches{Era: era, Versions: map[string]int64{}}
	}
	for _, op := range ops {
		if _, watched := t.watches.Versions[op.Key.Name]; watched {
			continue
		}
		if len(t.watches.Versions) == counter.MaxKeys {
			return api.Refuse(api.BadRequest, "a connection may watch %d names at most", counter.MaxKeys)
		}
		t.watches.Versions[op.Key.Name] = op.Result.Value
		t.bytes += wordOverheadBytes + len(op.Key.Name)
	}
	return nil
}
