package respd

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/internal/counter"
)

// runner answers a request, or as many identical ones as repeats says.
type runner = func(c *conn, args [][]byte, repeats int)

// command is either run on the spot, or planned as operations on counters and rendered later.
type command struct {
	name             string
	minArgs, maxArgs int // after the name; maxArgs may be many
	access           access
	scope            scope

	run  runner
	plan planner
	// conclude, if set, acts on the outcome of the planned operations. It returns the refusal to send, if any.
	conclude func(c *conn, ops []counter.Op, refusal *api.Refusal) *api.Refusal
	render   func(out output, ops []counter.Op)

	// groups is set if, with minArgs arguments, one run answers a series of identical requests.
	groups bool
	// control commands act at once inside MULTI.
	control bool
	// basic commands work in a daemon that could not start.
	basic bool
}

const many = resp.MaxArguments

var (
	commands                  = map[string]*command{}
	watchCommand, execCommand *command
)

// CommandNames lists the commands, in capitals.
func CommandNames() []string { return slices.Sorted(maps.Keys(commands)) }

// Filled in here because EXEC, which is in the table, also reads it.
func init() {
	for _, cmd := range []*command{
		{name: "NEXTID", maxArgs: 1, scope: noNames, run: nextID, groups: true},
		{name: "NEXTRUNS", minArgs: 1, maxArgs: 1, scope: noNames, run: nextRuns},
		{name: "NEXTSEQ", minArgs: 1, maxArgs: 3, scope: firstArg, run: nextSeq, groups: true},
		{name: "DECODE", minArgs: 1, maxArgs: 1, scope: noNames, run: decode},
		{name: "INFO", maxArgs: many, access: needsLoginOnTCP, run: info, basic: true},
		{name: "STATUS", access: needsGrantOnTCP, scope: noNames, run: status, basic: true},
		{name: "SLOTS", scope: noNames, run: callJSON(slots)},
		{name: "MEMBERS", scope: noNames, run: callJSON(members)},
		{name: "WHOIS", minArgs: 1, maxArgs: 2, scope: noNames, run: whois},

		{name: "PING", maxArgs: 1, access: needsLoginOnTCP, run: ping, basic: true},
		{name: "ECHO", minArgs: 1, maxArgs: 1, access: needsLoginOnTCP, run: ping, basic: true},
		{name: "HELLO", maxArgs: many, access: needsNothing, run: hello, basic: true},
		{name: "AUTH", minArgs: 1, maxArgs: 2, access: needsNothing, run: auth, basic: true},
		{name: "CLIENT", minArgs: 1, maxArgs: many, access: needsLoginOnTCP, run: client, basic: true},
		{name: "CLIENT|LIST", minArgs: 1, maxArgs: many, scope: noNames, run: listClients},
		{name: "SELECT", minArgs: 1, maxArgs: 1, access: needsLoginOnTCP, run: selectDB, basic: true},
		{name: "COMMAND", maxArgs: many, access: needsLoginOnTCP, run: describeCommands, basic: true},
		{name: "CONFIG", minArgs: 1, maxArgs: many, access: needsLoginOnTCP, run: config, basic: true},
		{name: "QUIT", maxArgs: many, access: needsNothing, run: quit, basic: true, control: true},
		{name: "RESET", access: needsNothing, run: reset, basic: true, control: true},

		{name: "MULTI", scope: noNames, run: multi, control: true},
		{name: "EXEC", scope: noNames, run: exec, control: true},
		{name: "DISCARD", access: needsLoginOnTCP, run: discard, control: true},
		{name: "UNWATCH", access: needsLoginOnTCP, run: unwatch},
		{name: "WATCH", minArgs: 1, maxArgs: many, scope: allArgs, plan: planEach(counter.Watch), conclude: concludeWatch, render: renderOK, control: true},

		{name: "INCR", minArgs: 1, maxArgs: 1, scope: firstArg, plan: planAdd(1), render: renderValue},
		{name: "DECR", minArgs: 1, maxArgs: 1, scope: firstArg, plan: planAdd(-1), render: renderValue},
		{name: "INCRBY", minArgs: 2, maxArgs: 2, scope: firstArg, plan: planAdd(1), render: renderValue},
		{name: "DECRBY", minArgs: 2, maxArgs: 2, scope: firstArg, plan: planAdd(-1), render: renderValue},
		{name: "GET", minArgs: 1, maxArgs: 1, scope: firstArg, plan: planEach(counter.Get), render: renderText},
		{name: "MGET", minArgs: 1, maxArgs: many, scope: allArgs, plan: planEach(counter.Get), render: renderTexts},
		{name: "SET", minArgs: 2, maxArgs: many, scope: firstArg, plan: planSet, render: renderSet},
		{name: "SETNX", minArgs: 2, maxArgs: 2, scope: firstArg, plan: planSetWith(counter.IfAbsent), render: renderChanged},
		{name: "GETSET", minArgs: 2, maxArgs: 2, scope: firstArg, plan: planSetWith(counter.ReturnOld), render: renderSet},
		{name: "SETEX", minArgs: 3, maxArgs: 3, scope: firstArg, plan: planSetExpiring(seconds), render: renderOK},
		{name: "PSETEX", minArgs: 3, maxArgs: 3, scope: firstArg, plan: planSetExpiring(milliseconds), render: renderOK},
		{name: "DEL", minArgs: 1, maxArgs: many, scope: allArgs, plan: planEach(counter.Delete), render: renderExisted},
		{name: "UNLINK", minArgs: 1, maxArgs: many, scope: allArgs, plan: planEach(counter.Delete), render: renderExisted},
		{name: "EXISTS", minArgs: 1, maxArgs: many, scope: allArgs, plan: planEach(counter.Get), render: renderExisted},
		{name: "TYPE", minArgs: 1, maxArgs: 1, scope: firstArg, plan: planEach(counter.Get), render: renderType},
		{name: "STRLEN", minArgs: 1, maxArgs: 1, scope: firstArg, plan: planEach(counter.Get), render: renderLength},
		{name: "RENAME", minArgs: 2, maxArgs: 2, scope: allArgs, plan: planRename, render: renderOK},
		{name: "EXPIRE", minArgs: 2, maxArgs: many, scope: firstArg, plan: planExpire(seconds), render: renderChanged},
		{name: "PEXPIRE", minArgs: 2, maxArgs: many, scope: firstArg, plan: planExpire(milliseconds), render: renderChanged},
		{name: "EXPIREAT", minArgs: 2, maxArgs: many, scope: firstArg, plan: planExpire(unixSeconds), render: renderChanged},
		{name: "PEXPIREAT", minArgs: 2, maxArgs: many, scope: firstArg, plan: planExpire(unixMilliseconds), render: renderChanged},
		{name: "TTL", minArgs: 1, maxArgs: 1, scope: firstArg, plan: planEach(counter.TTL), render: renderTTL(seconds)},
		{name: "PTTL", minArgs: 1, maxArgs: 1, scope: firstArg, plan: planEach(counter.TTL), render: renderTTL(milliseconds)},
		{name: "PERSIST", minArgs: 1, maxArgs: 1, scope: firstArg, plan: planEach(counter.Persist), render: renderChanged},
		{name: "SCAN", minArgs: 1, maxArgs: many, scope: noNames, run: scan},
		{name: "DBSIZE", scope: noNames, run: dbSize},
		{name: "COUNTERS", minArgs: 1, maxArgs: many, scope: noNames, run: listCounters},
		{name: "SEQUENCES", minArgs: 1, maxArgs: many, scope: noNames, run: listSequences},
		{name: "SEQFLOOR", minArgs: 2, maxArgs: 2, scope: firstArg, plan: planFloor, render: renderOK},

		{name: "FREEZE", maxArgs: 3, scope: everyName, run: callJSON(freeze)},
		{name: "THAW", maxArgs: 4, scope: everyName, run: callJSON(thaw)},
		{name: "EXPORT", minArgs: 1, maxArgs: 1, scope: everyName, run: export},
		{name: "IMPORT", minArgs: 2, maxArgs: many, scope: everyName, run: callJSON(importLines)},
		{name: "HOLD", minArgs: 1, maxArgs: 1, scope: everyName, run: callJSON(hold)},
		{name: "UNHOLD", minArgs: 1, maxArgs: 1, scope: everyName, run: callJSON(unhold)},
		{name: "REMOVEMEMBER", minArgs: 1, maxArgs: 1, scope: everyName, run: callJSON(removeMember)},
	} {
		commands[cmd.name] = cmd
	}
	watchCommand, execCommand = commands["WATCH"], commands["EXEC"]
}

// dispatch handles the request at the front of in, and returns how many bytes it has used up.
// That is none if the counter commands before it have to be answered first.
func (c *conn) dispatch(request *request, in []byte) (used int) {
	cmd, args, size, refusal := request.cmd, request.args, request.size, request.refusal
	if fault := c.server.core.Fault; fault != nil && refusal == nil && !cmd.basic {
		refusal = fault
	}
	if c.server.users != nil && refusal == nil {
		refusal = c.authorize(cmd, args)
	}
	inMulti := c.txn.phase != outsideMulti
	var lateWatch, firstWatch bool
	if cmd == watchCommand && !inMulti {
		lateWatch, firstWatch = c.tooLateToWatch(), c.mustRecordWatching()
		refusal, c.txn.unrecorded = cmp.Or(refusal, c.txn.unrecorded), nil
	}
	gathers := refusal == nil && cmd.plan != nil && !inMulti && !lateWatch && !firstWatch
	switch {
	case gathers && c.gather(cmd, args):
		repeats := resp.Repeats(in, size, 1+c.roomToRepeat())
		c.script.repeatStep(repeats - 1)
		return repeats * size
	case c.script != nil && cmd == execCommand && c.txn.mayBeResumed:
		c.refuseGathered()
		return 0
	case c.script != nil:
		c.submit()
		return 0
	case refusal != nil:
		c.reject(request, refusal)
	case lateWatch:
		c.state = closing // unanswered, so a client that reconnects silently sends it again
	case firstWatch:
		c.recordWatching()
		return 0
	case inMulti && !cmd.control:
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

func upper(word []byte) string { return strings.ToUpper(string(word)) }

var errSyntax = api.Refuse(api.BadRequest, "syntax error")
