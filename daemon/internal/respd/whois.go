package respd

import (
	"context"
	"strings"

	"snowflaked/api"
	"snowflaked/daemon/internal/core"
)

// whois answers WHOIS id with the ID's host, and WHOIS id HISTORY with all the known holders of its slot.
func whois(c *conn, args [][]byte, count int) {
	if len(args) == 2 {
		callJSON(origin)(c, args, count)
	} else {
		callJSON(slotHistory)(c, args, count)
	}
}

func origin(ctx context.Context, core *core.Core, args []string) (api.Origin, error) {
	return core.Whois(ctx, args[0])
}

func slotHistory(ctx context.Context, core *core.Core, args []string) (api.SlotHistory, error) {
	if !strings.EqualFold(args[1], "HISTORY") {
		return api.SlotHistory{}, api.Refuse(api.BadRequest, "WHOIS takes one ID, and then HISTORY or nothing")
	}
	parts, err := core.Decode(args[0])
	if err != nil {
		return api.SlotHistory{}, err
	}
	return core.SlotHistory(ctx, parts.Slot)
}
