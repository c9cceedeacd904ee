package etcdconn

import (
	"context"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// LogIndex implements Etcd. A lagging member's index is low, so the index counts only if it
// comes from the same member, over the same connection, as a linearizable read just before it.
func (c *Conn) LogIndex(ctx context.Context) (uint64, error) {
	return call(ctx, c, repeatable, func(ctx context.Context, server Server) (uint64, error) {
		const tries = 5 // a proxy that spreads calls over the members may never give such a pair
		for range tries {
			before := connectionsTo(server)
			read, err := server.Txn(ctx, c.probe())
			if err != nil {
				return 0, err
			}
			index, memberID, err := c.indexOf(ctx, server)
			if err != nil || index == 0 {
				return 0, err
			}
			if memberID == read.Header.MemberId && connectionsTo(server) == before {
				return index, nil
			}
		}
		return 0, nil
	})
}

func connectionsTo(server Server) uint64 {
	if member, remote := server.(*member); remote {
		return member.changes.count.Load()
	}
	return 0
}

// indexOf returns the server's commit index, or 0 if it will not tell.
func (c *Conn) indexOf(ctx context.Context, server Server) (index, memberID uint64, err error) {
	status, err := server.Status(ctx, &pb.StatusRequest{})
	member, remote := server.(*member)
	if !remote || !errors.Is(err, rpctypes.ErrPermissionDenied) {
		return max(status.GetRaftIndex(), status.GetRaftAppliedIndex()), status.GetHeader().GetMemberId(), err
	}
	// etcd 3.6.0 to 3.6.11 keep Status for root. Their gauge is set at the end of Raft's turn that
	// served the first read, and a second read needs a later turn.
	if _, err := server.Txn(ctx, c.probe()); err != nil {
		return 0, 0, err
	}
	gauges, hidden := member.readGauges(ctx)
	if hidden != nil {
		return 0, 0, context.Cause(ctx)
	}
	return gauges.commitIndex, gauges.memberID, nil
}
