package core

import (
	"context"
	"errors"
	"fmt"

	"snowflaked/api"
	"snowflaked/daemon/internal/health"
	"snowflaked/registry/embedded/clusterkey"
	"snowflaked/registry/embedded/member"
	"snowflaked/registry/embedded/peers"
)

// BuiltIn is a host's part in the built-in cluster.
type BuiltIn struct {
	Directory *peers.Directory
	// Member is nil on a host that runs none.
	Member *member.Supervisor
}

func (b *BuiltIn) runsMember() bool { return b != nil && b.Member != nil }

// awaitedImport keeps the host from handing out a number that a member has handed out while it was standalone.
func (b *BuiltIn) awaitedImport() health.Refusal {
	if b == nil {
		return nil
	}
	if members, known := b.Directory.Importing(); !known || len(members) > 0 {
		return health.OthersImporting{Members: peers.Join(members)}
	}
	return nil
}

func (b *BuiltIn) examine(report *health.Report, status *api.Status) {
	if b == nil {
		return
	}
	count := b.Directory.Count()
	status.Members = &count
	if awaited := b.awaitedImport(); awaited != nil && !health.PassesSoon(awaited) {
		report.Warn(awaited)
	}
	switch trouble := b.Directory.Trouble(); {
	case errors.Is(trouble, clusterkey.ErrMismatch):
		report.Warn(health.Note{Topic: "key", Text: trouble.Error()})
	case b.runsMember() && b.Member.Waiting() != "":
		report.Warn(health.Note{Topic: "member", Text: "this host's member of etcd " + b.Member.Waiting()})
	case count.Healthy < count.Voters:
		report.Warn(health.Note{Topic: "healthy members", Text: fmt.Sprintf("%d of %d members are healthy; see: snowflaked members", count.Healthy, count.Voters)})
	}
}

var errNotBuiltIn = api.Refuse(api.BadRequest, "this daemon was not started with --join, so it has no members")

// Members asks each member of the built-in cluster how it is.
func (c *Core) Members(ctx context.Context) ([]api.Member, error) {
	if c.config.BuiltIn == nil {
		return nil, errNotBuiltIn
	}
	members, err := c.config.BuiltIn.Directory.Members(ctx)
	if err != nil {
		return nil, api.Refuse(api.Unavailable, "%v", err)
	}
	return members, nil
}

// RemoveMember takes one out, and returns those that stay.
func (c *Core) RemoveMember(ctx context.Context, address string) ([]api.Member, error) {
	if c.config.BuiltIn == nil {
		return nil, errNotBuiltIn
	}
	members, err := c.config.BuiltIn.Directory.RemoveMember(ctx, address)
	if err != nil {
		return nil, api.Refuse(api.BadRequest, "%v", err)
	}
	return members, nil
}
