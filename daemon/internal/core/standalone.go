package core

import (
	"context"
	"time"

	"snowflaked/api"
	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/internal/health"
	"snowflaked/daemon/internal/keeper"
	"snowflaked/registry"
	"snowflaked/registry/retry"
)

const importRetryInterval = 5 * time.Second

// importing returns nil unless the numbers of the host's time alone have yet to reach its cluster.
func (c *Core) importing() health.Refusal {
	if !c.state.Memo().ImportPending {
		return nil
	}
	if err := c.importFailure.Load(); err != nil {
		return health.Importing{Err: *err}
	}
	return health.Importing{}
}

// mayImport reports whether such an import is pending, or will be once the daemon has joined.
func (c *Core) mayImport() bool {
	memo := c.state.Memo()
	wasAlone := memo.Home.Standalone || memo.Home.ClusterID == ""
	return !c.config.Registry.Embedded() && (memo.ImportPending || wasAlone && c.state.Origin().HasEtcd)
}

// importStandalone does that import, once the daemon has joined.
func (c *Core) importStandalone(ctx context.Context) {
	if c.endImport == nil {
		return
	}
	lastIssued := time.UnixMilli(c.Issuer.Report().LastIssuedMs)
	for {
		wait := joinPatience
		if c.ready(ctx) == nil {
			if c.state.Memo().ImportPending {
				c.importOnce(ctx, lastIssued)
			}
			if wait = importRetryInterval; !c.state.Memo().ImportPending {
				c.endImport()
				return
			}
		}
		if !retry.Sleep(ctx, wait) {
			return
		}
	}
}

func (c *Core) importOnce(ctx context.Context, lastIssued time.Time) {
	var done api.Imported
	err := c.config.WithStandaloneEtcd(ctx, func(ctx context.Context, old *registry.Registry) (err error) {
		done, err = c.Operator.ImportStandalone(ctx, old, keeper.SeenOf(c.state.Memo().ImportFrom), lastIssued)
		return err
	})
	if err != nil {
		c.importFailure.Store(&err)
		return
	}
	c.state.Update(func(memo *statedir.Memo) { memo.ImportPending, memo.ImportFrom = false, statedir.Seen{} })
	// Importing again after a crash would undo a client's later SET or DEL.
	_ = c.flush() // a failing disk has its own warning
	c.config.Log.Info("imported the numbers from this host's time alone", "counters", done.Counters, "sequences", done.Sequences)
}
