package respd

import (
	"bytes"
	"slices"
	"strings"

	"snowflaked/api"
	"snowflaked/api/resp"
)

// request is a parsed request with its command, or the reason why it has none.
type request struct {
	args    [][]byte
	size    int // 0 if it has not fully arrived
	cmd     *command
	refusal *api.Refusal
}

// parser remembers the last request, because a busy daemon mostly gets the same one again.
type parser struct {
	last     request
	text     []byte
	reusable bool
}

// parse returns the request at the front of in. It is valid until the next call.
func (p *parser) parse(in []byte) (_ *request, err error) {
	last := &p.last
	if p.reusable && bytes.HasPrefix(in, p.text) {
		return last, nil
	}
	p.reusable = false
	if last.args, last.size, err = resp.ParseRequest(in, last.args[:0]); last.size == 0 {
		return last, err
	}
	p.text = append(p.text[:0], in[:last.size]...)
	last.args, _, _ = resp.ParseRequest(p.text, last.args[:0]) // again, so that the words outlive in
	if len(last.args) > 0 {
		last.cmd, last.refusal = lookUp(last.args)
		// Comparing the next client's request with a password would not take constant time.
		p.reusable = last.cmd != nil && !last.cmd.secret
	}
	return last, nil
}

var scriptCommands = []string{"EVAL", "EVALSHA", "EVAL_RO", "EVALSHA_RO", "SCRIPT", "FCALL", "FCALL_RO", "FUNCTION"}

func lookUp(args [][]byte) (*command, *api.Refusal) {
	var upper [16]byte // longer than any name
	name := upper[:copy(upper[:], args[0])]
	for i, char := range name {
		if 'a' <= char && char <= 'z' {
			name[i] -= 'a' - 'A'
		}
	}
	switch cmd := commands[string(name)]; {
	case cmd == nil && slices.Contains(scriptCommands, string(name)):
		// Redisson repeats a script without end if the refusal begins with "unknown command".
		return nil, api.Refuse(api.BadRequest, "snowflaked runs no scripts, so %.40q is refused; use MULTI and EXEC, with WATCH to compare and set", args[0])
	case cmd == nil:
		return nil, api.Refuse(api.BadRequest, "unknown command %.40q; this is snowflaked, which serves NEXTID, NEXTSEQ and integer counters", args[0])
	case len(args)-1 < cmd.minArgs || len(args)-1 > cmd.maxArgs:
		return nil, api.Refuse(api.BadRequest, "wrong number of arguments for '%s' command", strings.ToLower(cmd.name))
	default:
		return cmd, nil
	}
}
