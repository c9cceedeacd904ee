package respd

import (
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

// parse reads the request at the front of in, whose bytes its words share.
func (r *request) parse(in []byte) (err error) {
	r.args, r.size, err = resp.ParseRequest(in, r.args[:0])
	if r.size > 0 && len(r.args) > 0 {
		r.cmd, r.refusal = lookUp(r.args)
	}
	return err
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
	case string(name) == "CLIENT" && len(args) > 1 && strings.EqualFold(string(args[1]), "LIST"):
		return commands["CLIENT|LIST"], nil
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
