package client

import (
	"context"
	"encoding/json"

	"snowflaked/api"
)

// Hold keeps daemons out of slots that another generator uses.
func (c *Client) Hold(ctx context.Context, request api.HoldRequest) (api.Held, error) {
	text, err := json.Marshal(request)
	if err != nil {
		return api.Held{}, err
	}
	return parseJSON[api.Held](c.change(ctx, "HOLD", string(text)))
}

// Unhold gives held slots back. A request has room for some 500 slots in Left.
func (c *Client) Unhold(ctx context.Context, request api.UnholdRequest) (api.Unheld, error) {
	text, err := json.Marshal(request)
	if err != nil {
		return api.Unheld{}, err
	}
	return parseJSON[api.Unheld](c.change(ctx, "UNHOLD", string(text)))
}
