package client

import (
	"context"
	"encoding/json"

	"snowflaked/api"
)

// SlotHistory returns what the cluster knows of the holders of an ID's slot. Its HostAt says who made the ID.
func (c *Client) SlotHistory(ctx context.Context, id api.ID) (history api.SlotHistory, err error) {
	reply, err := c.ask(ctx, "WHOIS", id.String(), "HISTORY")
	if err == nil {
		err = json.Unmarshal([]byte(reply.Text), &history)
	}
	return history, err
}
