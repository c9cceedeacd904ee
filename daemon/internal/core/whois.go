package core

import (
	"context"

	"snowflaked/api"
)

// SlotHistory reads from etcd who has held a slot.
func (c *Core) SlotHistory(ctx context.Context, slot api.Slot) (history api.SlotHistory, err error) {
	err = c.Listing(ctx, func() error {
		if history, err = c.config.Registry.SlotHistory(ctx, c.Issuer.Report().Layout, slot); err != nil {
			return api.Refuse(api.Unavailable, "%v", err)
		}
		return nil
	})
	return history, err
}

// Whois takes an ID apart, and finds the host that held its slot at its time.
func (c *Core) Whois(ctx context.Context, text string) (api.Origin, error) {
	parts, err := c.Decode(text)
	if err != nil {
		return api.Origin{}, err
	}
	history, err := c.SlotHistory(ctx, parts.Slot)
	return api.Origin{Parts: parts, Host: history.HostAt(parts.Time())}, err
}
