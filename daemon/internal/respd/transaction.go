package respd

import (
	"bytes"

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

// transaction is a connection's WATCH and MULTI state.
type transaction struct {
	watches     map[string]int64
	watchFailed bool
	open        bool
	failed      bool // a command could not be queued
	queued      []step
	bytes       int
}

func multi(c *conn, _ [][]byte, _ int) {
	if c.txn.open {
		c.refuse(api.Refuse(api.BadRequest, "MULTI calls can not be nested"))
		return
	}
	c.txn.open = true
	c.ok()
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
		c.txn.failed = true
		c.refuse(api.Refuse(api.BadRequest, "a transaction is limited to %d commands and %d MiB; split it", maxTransactionCommands, maxTransactionBytes>>20))
		return
	}
	kept := make([][]byte, len(args))
	for i, arg := range args {
		kept[i] = bytes.Clone(arg)
	}
	c.txn.queued, c.txn.bytes = append(c.txn.queued, step{cmd: cmd, args: kept}), c.txn.bytes+size
	c.server.out = resp.AppendSimple(c.server.out, "QUEUED")
}

func exec(c *conn, _ [][]byte, _ int) {
	txn := c.txn
	if !txn.open {
		c.refuse(api.Refuse(api.BadRequest, "EXEC without MULTI"))
		return
	}
	switch c.txn = (transaction{}); {
	case txn.failed:
		c.server.out = resp.AppendError(c.server.out, "EXECABORT Transaction discarded because of previous errors.")
	case txn.watchFailed:
		c.server.out = c.version.AppendNullArray(c.server.out)
	default:
		p := c.openScript()
		p.transaction, p.job.AllOrNothing, p.job.Watches = true, true, txn.watches
		for name := range txn.watches {
			p.nameBytes += wordOverheadBytes + len(name)
		}
		for _, queued := range txn.queued {
			if queued.cmd.plan != nil {
				p.addStep(queued.cmd, queued.args)
			} else {
				p.steps, p.nameBytes = append(p.steps, queued), p.nameBytes+bytesOf(queued.args)
			}
		}
		c.submit()
	}
}

func discard(c *conn, args [][]byte, _ int) {
	if c.txn.open {
		unwatch(c, args, 1)
	} else {
		c.refuse(api.Refuse(api.BadRequest, "DISCARD without MULTI"))
	}
}

func unwatch(c *conn, _ [][]byte, _ int) {
	c.txn = transaction{}
	c.ok()
}

func renderWatch(c *conn, ops []counter.Op) {
	if c.txn.watches == nil {
		c.txn.watches = map[string]int64{}
	}
	for _, op := range ops {
		if _, watched := c.txn.watches[op.Key.Name]; watched {
			continue
		}
		if len(c.txn.watches) == counter.MaxKeys {
			c.txn.watchFailed = true
			c.refuse(api.Refuse(api.BadRequest, "a connection may watch %d names at most", counter.MaxKeys))
			return
		}
		c.txn.watches[op.Key.Name] = op.Result.Value
		c.txn.bytes += wordOverheadBytes + len(op.Key.Name)
	}
	c.ok()
}
