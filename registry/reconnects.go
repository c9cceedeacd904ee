package registry

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc/stats"
)

// reconnectCounter counts the connections that gRPC begins and ends.
type reconnectCounter struct{ count *atomic.Uint64 }

func (c reconnectCounter) HandleConn(context.Context, stats.ConnStats) { c.count.Add(1) }

func (reconnectCounter) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	return ctx
}

func (reconnectCounter) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }

func (reconnectCounter) HandleRPC(context.Context, stats.RPCStats) {}
