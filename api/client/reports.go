package client

import (
	"context"
	"encoding/json"

	"snowflaked/api"
)

// Status returns the daemon's report on itself.
func (c *Client) Status(ctx context.Context) (api.Status, error) {
	return report[api.Status](ctx, c, "STATUS")
}

// Fleet returns the cluster's slot allocation, which the daemon reads from etcd.
func (c *Client) Fleet(ctx context.Context) (api.Fleet, error) {
	return report[api.Fleet](ctx, c, "SLOTS")
}

func report[Report api.Status | api.Fleet](ctx context.Context, c *Client, command string) (parsed Report, err error) {
	reply, err := c.ask(ctx, command)
	if err == nil {
		err = json.Unmarshal([]byte(reply.Text), &parsed)
	}
	return parsed, err
}
