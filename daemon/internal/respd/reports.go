package respd

import (
	"encoding/json"
	"strings"
	"time"

	"snowflaked/api"
	"snowflaked/api/resp"
)

func info(c *conn, _ [][]byte, _ int) {
	status := c.server.core.Status()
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
	var text strings.Builder
	for _, line := range []string{
		"# Server", "redis_version:" + redisVersion, "redis_mode:standalone", "loading:0", "role:master", "",
		"# Snowflaked", "snowflaked_version:" + status.Version, "state:" + string(status.State), "reason:" + status.Reason,
		"slots:" + status.SlotList(), "reserved_until:" + moment(status.ReservedUntil),
		"last_issued:" + moment(status.LastIssued), "layout:" + layout, "cluster_id:" + status.ClusterID,
		"warnings:" + strings.Join(status.Warnings, " | "),
	} {
		text.WriteString(api.Printable(line) + "\r\n")
	}
	c.bulk(text.String())
}

func status(c *conn, _ [][]byte, _ int) {
	text, err := json.Marshal(c.server.core.Status())
	if err != nil {
		c.refuse(api.AsRefusal(err))
		return
	}
	c.server.out = resp.AppendBulk(c.server.out, text)
}

func slots(c *conn, _ [][]byte, _ int) {
	s := c.server
	c.call(func() ([]byte, error) {
		fleet, err := s.core.Fleet(s.calls)
		if err != nil {
			return nil, err
		}
		text, err := json.Marshal(fleet)
		return resp.AppendBulk(nil, text), err
	})
}
