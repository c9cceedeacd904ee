package client

import (
	"context"

	"snowflaked/api"
)

// Members asks each member of the built-in cluster how it is.
func (c *Client) Members(ctx context.Context) ([]api.Member, error) {
	return parseJSON[[]api.Member](c.ask(ctx, "MEMBERS"))
}

// RemoveMember takes a member out of the built-in cluster, unless that would cost the quorum. It returns those that stay.
func (c *Client) RemoveMember(ctx context.Context, address string) ([]api.Member, error) {
	return parseJSON[[]api.Member](c.ask(ctx, "REMOVEMEMBER", address))
}
