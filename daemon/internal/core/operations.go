package core

import (
	"context"
	"strconv"
	"strings"
	"time"

	"snowflaked/api"
	"snowflaked/registry/etcdconn"
)

// ParseCount reads how many IDs or numbers a request asks for.
func ParseCount(text string) (int, error) {
	count, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || count < 1 || count > api.MaxBatch {
		return 0, api.Refuse(api.BadRequest, "the count must be a whole number from 1 to %d, not %.40q", api.MaxBatch, text)
	}
	return count, nil
}

// Decode takes an ID apart with the daemon's layout.
func (c *Core) Decode(text string) (api.Parts, error) {
	id, err := api.ParseID(strings.TrimSpace(text))
	if err != nil {
		return api.Parts{}, err
	}
	layout := c.Issuer.Report().Layout
	if layout.IsZero() {
		return api.Parts{}, api.Refuse(api.NoSlot, "the cluster's layout is not known yet: %s", c.keeper.Report().Trouble)
	}
	return layout.Decode(id)
}

// Listing runs a large read from etcd when there is room for one.
func (c *Core) Listing(ctx context.Context, read func() error) error {
	select {
	case c.listings <- struct{}{}:
		defer func() { <-c.listings }()
		return read()
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(etcdconn.CallTimeout):
		return api.Refuse(api.Unavailable, "too many listings are waiting for etcd; try again")
	}
}

// Fleet reads the slot allocation from etcd.
func (c *Core) Fleet(ctx context.Context) (fleet api.Fleet, err error) {
	err = c.Listing(ctx, func() error {
		now := time.UnixMilli(c.config.Clock.Read().WallMs())
		if fleet, err = c.config.Registry.ReadFleet(ctx, now); err != nil {
			return api.Refuse(api.Unavailable, "%v", err)
		}
		return nil
	})
	return fleet, err
}
