package respd

import (
	"strings"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/internal/counter"
)

// command is either run on the spot, or planned as operations on counters and rendered later.
type command struct {
	name             string
	minArgs, maxArgs int // after the name; maxArgs may be many

	run    func(c *conn, args [][]byte, repeats int)
	plan   func(p *script, args [][]byte) *api.Refusal
	render func(c *conn, ops []counter.Op)

	// groups is set if, with minArgs arguments, one run answers a series of identical requests.
	groups bool
	// control commands act at once inside MULTI.
	control bool
	// basic commands work in a daemon that could not start.
	basic bool
}

const many = resp.MaxArguments

var commands = map[string]*command{}

// Filled in here because EXEC, which is in the table, also reads it.
func init() {
	for _, cmd := range []*command{
		{name: "NEXTID", maxArgs: 1, run: nextID, groups: true},
		{name: "NEXTRUNS", minArgs: 1, maxArgs: 1, run: nextRuns},
		{name: "NEXTSEQ", minArgs: 1, maxArgs: 2, run: nextSeq, groups: true},
		{name: "DECODE", minArgs: 1, maxArgs: 1, run: decode},
		{name: "INFO", maxArgs: many, run: info, basic: true},
		{name: "STATUS", run: status, basic: true},
		{name: "SLOTS", run: slots},

		{name: "PING", maxArgs: 1, run: ping, basic: true},
		{name: "ECHO", minArgs: 1, maxArgs: 1, run: ping, basic: true},
		{name: "HELLO", maxArgs: many, run: hello, basic: true},
		{name: "AUTH", minArgs: 1, maxArgs: 2, run: auth, basic: true},
		{name: "CLIENT", minArgs: 1, maxArgs: many, run: client, basic: true},
		{name: "SELECT", minArgs: 1, maxArgs: 1, run: selectDB, basic: true},
		{name: "COMMAND", maxArgs: many, run: describeCommands, basic: true},
		{name: "CONFIG", minArgs: 1, maxArgs: many, run: config, basic: true},
		{name: "QUIT", maxArgs: many, run: quit, basic: true, control: true},
		{name: "RESET", run: reset, basic: true, control: true},

		{name: "MULTI", run: multi, control: true},
		{name: "EXEC", run: exec, control: true},
		{name: "DISCARD", run: discard, control: true},
		{name: "UNWATCH", run: unwatch},
		{name: "WATCH", minArgs: 1, maxArgs: many, plan: planEach(counter.Watch), render: renderWatch, control: true},

		{name: "INCR", minArgs: 1, maxArgs: 1, plan: planAdd(1), render: renderValue},
		{name: "DECR", minArgs: 1, maxArgs: 1, plan: planAdd(-1), render: renderValue},
		{name: "INCRBY", minArgs: 2, maxArgs: 2, plan: planAdd(1), render: renderValue},
		{name: "DECRBY", minArgs: 2, maxArgs: 2, plan: planAdd(-1), render: renderValue},
		{name: "GET", minArgs: 1, maxArgs: 1, plan: planEach(counter.Get), render: renderText},
		{name: "MGET", minArgs: 1, maxArgs: many, plan: planEach(counter.Get), render: renderTexts},
		{name: "SET", minArgs: 2, maxArgs: many, plan: planSet, render: renderSet},
		{name: "SETNX", minArgs: 2, maxArgs: 2, plan: planSetWith(counter.IfAbsent), render: renderChanged},
		{name: "GETSET", minArgs: 2, maxArgs: 2, plan: planSetWith(counter.ReturnOld), render: renderSet},
		{name: "SETEX", minArgs: 3, maxArgs: 3, plan: planSetExpiring(seconds), render: renderOK},
		{name: "PSETEX", minArgs: 3, maxArgs: 3, plan: planSetExpiring(milliseconds), render: renderOK},
		{name: "DEL", minArgs: 1, maxArgs: many, plan: planEach(counter.Delete), render: renderExisted},
		{name: "UNLINK", minArgs: 1, maxArgs: many, plan: planEach(counter.Delete), render: renderExisted},
		{name: "EXISTS", minArgs: 1, maxArgs: many, plan: planEach(counter.Get), render: renderExisted},
		{name: "TYPE", minArgs: 1, maxArgs: 1, plan: planEach(counter.Get), render: renderType},
		{name: "RENAME", minArgs: 2, maxArgs: 2, plan: planRename, render: renderOK},
		{name: "EXPIRE", minArgs: 2, maxArgs: many, plan: planExpire(seconds), render: renderChanged},
		{name: "PEXPIRE", minArgs: 2, maxArgs: many, plan: planExpire(milliseconds), render: renderChanged},
		{name: "EXPIREAT", minArgs: 2, maxArgs: many, plan: planExpire(unixSeconds), render: renderChanged},
		{name: "PEXPIREAT", minArgs: 2, maxArgs: many, plan: planExpire(unixMilliseconds), render: renderChanged},
		{name: "TTL", minArgs: 1, maxArgs: 1, plan: planEach(counter.TTL), render: renderTTL(seconds)},
		{name: "PTTL", minArgs: 1, maxArgs: 1, plan: planEach(counter.TTL), render: renderTTL(milliseconds)},
		{name: "PERSIST", minArgs: 1, maxArgs: 1, plan: planEach(counter.Persist), render: renderChanged},
		{name: "SCAN", minArgs: 1, maxArgs: many, run: scan},
		{name: "COUNTERS", minArgs: 1, maxArgs: many, run: listCounters},
		{name: "SEQUENCES", minArgs: 1, maxArgs: many, run: listSequences},
		{name: "SEQFLOOR", minArgs: 2, maxArgs: 2, plan: planFloor, render: renderFloor},
	} {
		commands[cmd.name] = cmd
	}
}

// dispatch handles the request at the front of in, and returns how many bytes it has used up.
// That is none if the counter commands before it have to be answered first.
func (c *conn) dispatch(request *request, in []byte) (used int) {
	cmd, args, size, refusal := request.cmd, request.args, request.size, request.refusal
	if fault := c.server.core.Fault; fault != nil && refusal == nil && !cmd.basic {
		refusal = fault
	}
	gathers := refusal == nil && cmd.plan != nil && !c.txn.open
	switch {
	case gathers && c.gather(cmd, args):
	case c.script != nil:
		c.submit()
		return 0
	case refusal != nil:
		c.txn.failed = c.txn.open
		c.refuse(refusal)
	case c.txn.open && !cmd.control:
		c.enqueue(cmd, args)
	case cmd.plan != nil:
		c.refuse(api.Refuse(api.BadRequest, "%s inside MULTI is not allowed", cmd.name))
	case cmd.groups && len(args)-1 == cmd.minArgs:
		repeats := resp.Repeats(in, size, maxRepeats)
		cmd.run(c, args, repeats)
		return repeats * size
	default:
		cmd.run(c, args, 1)
	}
	return size
}

func (c *conn) ok() { c.server.out = resp.AppendSimple(c.server.out, "OK") }

func (c *conn) integer(n int64) { c.server.out = resp.AppendInt(c.server.out, n) }

func (c *conn) null() { c.server.out = c.version.AppendNull(c.server.out) }

func (c *conn) bulk(text string) { c.server.out = resp.AppendBulk(c.server.out, text) }

func upper(word []byte) string { return strings.ToUpper(string(word)) }

var errSyntax = api.Refuse(api.BadRequest, "syntax error")
