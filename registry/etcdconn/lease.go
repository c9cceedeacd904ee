package etcdconn

import (
	"context"
	"errors"
	"io"
	"time"

	"snowflaked/registry/record"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/metadata"
)

// Grant takes a new lease. A repeated request can leave an unused one behind, which expires.
func (c *Conn) Grant(ctx context.Context, ttl time.Duration) (record.Lease, error) {
	granted, err := call(ctx, c, repeatable, func(ctx context.Context, server Server) (*pb.LeaseGrantResponse, error) {
		return server.LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: int64((ttl + time.Second - 1) / time.Second)})
	})
	return record.Lease(granted.GetID()), err
}

// Revoke ends a lease and removes its keys.
func (c *Conn) Revoke(ctx context.Context, lease record.Lease) error {
	_, err := call(ctx, c, repeatable, func(ctx context.Context, server Server) (*pb.LeaseRevokeResponse, error) {
		return server.LeaseRevoke(ctx, &pb.LeaseRevokeRequest{ID: int64(lease)})
	})
	return err
}

// Renew restarts a lease's time to live. It fails with ErrLeaseLost if the lease is gone.
func (c *Conn) Renew(ctx context.Context, lease record.Lease) error {
	renewed, err := call(ctx, c, repeatable, func(ctx context.Context, server Server) (*pb.LeaseKeepAliveResponse, error) {
		return server.LeaseRenew(ctx, &pb.LeaseKeepAliveRequest{ID: int64(lease)})
	})
	if err == nil && renewed.TTL <= 0 {
		return ErrLeaseLost
	}
	return err
}

// renewalStream stays open between renewals, which are most of what an idle fleet sends.
type renewalStream struct {
	pb.Lease_LeaseKeepAliveClient
	cancel context.CancelFunc
}

// LeaseRenew implements Server.
func (m *member) LeaseRenew(ctx context.Context, request *pb.LeaseKeepAliveRequest) (response *pb.LeaseKeepAliveResponse, err error) {
	if stream := m.renewals.Swap(nil); stream != nil {
		// A stream dies with its connection or its token, which says nothing about etcd as it is now.
		if response, err = m.exchange(ctx, stream, request); err == nil || ctx.Err() != nil {
			return response, err
		}
	}
	err = m.loggedIn(ctx, func(ctx context.Context) error {
		stream, err := m.openRenewals(ctx)
		if err == nil {
			response, err = m.exchange(ctx, stream, request)
		}
		return err
	})
	return response, err
}

func (m *member) openRenewals(ctx context.Context) (*renewalStream, error) {
	if m.dialErr != nil {
		return nil, unsent(ctx, m.dialErr)
	}
	headers, _ := metadata.FromOutgoingContext(ctx)
	streamCtx, cancel := context.WithCancel(metadata.NewOutgoingContext(m.life, headers))
	defer context.AfterFunc(ctx, cancel)()
	stream, err := pb.NewLeaseClient(m.conn).LeaseKeepAlive(streamCtx)
	if err != nil {
		cancel()
		return nil, unsent(ctx, err)
	}
	return &renewalStream{stream, cancel}, nil
}

// exchange renews over the stream, and keeps it for the next time if it worked.
func (m *member) exchange(ctx context.Context, stream *renewalStream, request *pb.LeaseKeepAliveRequest) (response *pb.LeaseKeepAliveResponse, err error) {
	stop := context.AfterFunc(ctx, stream.cancel)
	if err = stream.Send(request); err == nil || errors.Is(err, io.EOF) { // Recv gives the cause of an EOF
		response, err = stream.Recv()
	}
	if !stop() || err != nil || !m.renewals.CompareAndSwap(nil, stream) {
		stream.cancel()
	}
	return response, translate(ctx, err)
}
