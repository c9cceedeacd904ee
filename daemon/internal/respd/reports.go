package respd

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/internal/core"
	"snowflaked/daemon/internal/users"
)

// info always gives the lines that clients wait for on connecting. On TCP the rest needs a grant.
func info(c *conn, _ [][]byte, _ int) {
	lines := []string{"# Server", "redis_version:" + redisVersion, "redis_mode:standalone", "loading:0", "role:master"}
	if c.listener.Origin == users.Local || c.user.MayRun("INFO") {
		lines = append(lines, statusLines(c.server.core.Status())...)
	}
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(api.Printable(line) + "\r\n")
	}
	c.output().bulk(text.String())
}

func statusLines(status api.Status) []string {
	moment := func(t *time.Time) string {
		if t == nil {
			return ""
		}
		return api.FormatTime(*t)
	}
	var layout string
	if !status.Layout.IsZero() {
		layout = status.Layout.String()
	}
	return []string{
		"", "# Snowflaked", "snowflaked_version:" + status.Version, "state:" + string(status.State), "reason:" + status.Reason,
		"slots:" + status.SlotList(), "reserved_until:" + moment(status.ReservedUntil),
		"last_issued:" + moment(status.LastIssued), "layout:" + layout, "cluster_id:" + status.ClusterID,
		"warnings:" + strings.Join(status.Warnings, " | "),
	}
}

func status(c *conn, _ [][]byte, _ int) {
	text, err := json.Marshal(c.server.core.Status())
	if err != nil {
		c.refuse(api.AsRefusal(err))
		return
	}
	c.server.out = resp.AppendBulk(c.server.out, text)
}

func slots(ctx context.Context, core *core.Core, _ []string) (api.Fleet, error) {
	return core.Fleet(ctx)
}
