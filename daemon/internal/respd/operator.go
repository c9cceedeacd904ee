package respd

import (
	"context"
	"strings"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/internal/core"
	"snowflaked/daemon/internal/counter"
)

// freeze is FREEZE [NOTE text] [MOVING].
func freeze(ctx context.Context, core *core.Core, args []string) (api.Freeze, error) {
	var note string
	var moving bool
	for ; len(args) > 0; args = args[1:] {
		switch {
		case strings.EqualFold(args[0], "MOVING"):
			moving = true
		case strings.EqualFold(args[0], "NOTE") && len(args) > 1:
			note, args = args[1], args[1:]
		default:
			return api.Freeze{}, errSyntax
		}
	}
	return core.Operator.Freeze(ctx, note, moving)
}

// thaw is THAW [CANCELMOVE] [skip [MATCH pattern]].
func thaw(ctx context.Context, core *core.Core, args []string) (api.Thawed, error) {
	var request api.ThawRequest
	if len(args) > 0 && strings.EqualFold(args[0], "CANCELMOVE") {
		request.CancelMove, args = true, args[1:]
	}
	if len(args) == 0 {
		return core.Operator.EndFreeze(ctx, request)
	}
	skip, refusal := parseInteger([]byte(args[0]))
	request.Skip = &skip
	switch {
	case refusal != nil || len(args) == 1:
	case len(args) != 3 || !strings.EqualFold(args[1], "MATCH") || args[2] == "":
		refusal = errSyntax
	default:
		request.Match, refusal = args[2], counter.CheckName([]byte(args[2]))
	}
	if refusal != nil {
		return api.Thawed{}, refusal
	}
	return core.Operator.EndFreeze(ctx, request)
}

// export is EXPORT cursor.
func export(c *conn, args [][]byte, _ int) {
	core, cursor := c.server.core, string(args[1])
	c.call(func(ctx context.Context) (out []byte, err error) {
		err = core.Listing(ctx, func() error {
			lines, next, err := core.Operator.ExportPage(ctx, cursor)
			out = resp.AppendBulk(resp.AppendBulk(resp.AppendArray(nil, 2), next), lines)
			return err
		})
		return out, err
	})
}

// importLines is IMPORT header line [line ...].
func importLines(ctx context.Context, core *core.Core, args []string) (imported api.Imported, err error) {
	err = core.Listing(ctx, func() error {
		imported, err = core.Operator.ImportLines(ctx, args[0], args[1:])
		return err
	})
	return imported, err
}
