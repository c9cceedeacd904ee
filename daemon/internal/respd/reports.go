package respd

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/internal/core"
	"snowflaked/daemon/internal/users"
)

// info always gives the lines that clients wait for on connecting. The status needs a grant on TCP.
// The count of counters needs one everywhere, and must be asked for, since it takes etcd.
func info(c *conn, args [][]byte, _ int) {
	lines := []string{"# Server", "redis_version:" + redisVersion, "redis_mode:standalone", "loading:0", "role:master"}
	granted := c.user.MayRun("INFO")
	if granted || c.listener.Origin == users.Local {
		lines = append(lines, "", "# Clients", "connected_clients:"+strconv.Itoa(c.server.connected))
		lines = append(lines, statusLines(c.server.core.Status())...)
	}
	asksFor := func(sections ...string) bool {
		return slices.ContainsFunc(args[1:], func(arg []byte) bool { return slices.Contains(sections, upper(arg)) })
	}
	if !granted || c.server.core.Fault != nil || !asksFor("KEYSPACE", "ALL", "EVERYTHING") {
		c.server.out = appendLines(c.server.out, lines)
		return
	}
	needsCount := asksFor("KEYSPACE")
	c.countKeys(func(count keyCount, err error) ([]byte, error) {
		if err == nil {
			lines = append(lines, "", "# Keyspace", fmt.Sprintf("db0:keys=%d,expires=%d,avg_ttl=0", count.keys, count.expiring))
		} else if needsCount { // otherwise a monitor is better served with the status alone
			return nil, err
		}
		return appendLines(nil, lines), nil
	})
}

func appendLines(out []byte, lines []string) []byte {
	var text []byte
	for _, line := range lines {
		text = append(append(text, api.Printable(line)...), "\r\n"...)
	}
	return resp.AppendBulk(out, text)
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

func members(ctx context.Context, core *core.Core, _ []string) ([]api.Member, error) {
	return core.Members(ctx)
}

func removeMember(ctx context.Context, core *core.Core, args []string) ([]api.Member, error) {
	return core.RemoveMember(ctx, args[0])
}
