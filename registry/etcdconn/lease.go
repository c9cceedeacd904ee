package etcdconn

import (
	"context"
	"time"

	"snowflaked/registry/record"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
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

// LeaseRenew implements Server. Each renewal has its own stream: grpc-proxy answers a second request
// on a stream only when it next renews the lease by itself, a third of the time to live later.
func (m *member) LeaseRenew(ctx context.Context, request *pb.LeaseKeepAliveRequest) (*pb.LeaseKeepAliveResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	response := &pb.LeaseKeepAliveResponse{}
	_, err := m.loggedIn(ctx, func(ctx context.Context) error {
		stream, err := openStream(ctx, m, pb.Lease_LeaseKeepAlive_FullMethodName, request)
		if err != nil {
			return err
		}
		return translate(ctx, stream.RecvMsg(response))
	})
	return response, err
}
