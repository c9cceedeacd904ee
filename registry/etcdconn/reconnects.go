package etcdconn

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/stats"
)

// connectionChanges counts the connections to one member that gRPC begins and ends.
type connectionChanges struct {
	count       atomic.Uint64
	total       *atomic.Uint64 // of all members
	connectedAt instant
}

func (c *connectionChanges) HandleConn(_ context.Context, event stats.ConnStats) {
	if _, began := event.(*stats.ConnBegin); began {
		c.connectedAt.set(time.Now())
	}
	c.count.Add(1)
	c.total.Add(1)
}

func (*connectionChanges) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	return ctx
}

func (*connectionChanges) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context {
	return ctx
}

func (*connectionChanges) HandleRPC(context.Context, stats.RPCStats) {}
