package registry

import (
	"context"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Lease is an etcd lease; 0 is none.
type Lease int64

// Grant takes a new lease.
func (c *connection) Grant(ctx context.Context, ttl time.Duration) (Lease, error) {
	return call(ctx, c, func(ctx context.Context, conn *Conn) (Lease, error) {
		granted, err := conn.Grant(ctx, int64((ttl+time.Second-1)/time.Second))
		if err != nil {
			return 0, err
		}
		return Lease(granted.ID), nil
	})
}

// Revoke ends a lease and removes its keys.
func (c *connection) Revoke(ctx context.Context, lease Lease) error {
	_, err := call(ctx, c, func(ctx context.Context, conn *Conn) (*clientv3.LeaseRevokeResponse, error) {
		return conn.Revoke(ctx, clientv3.LeaseID(lease))
	})
	return err
}

// renewalStream stays open between renewals, since each new stream costs etcd a password hash.
type renewalStream struct {
	pb.Lease_LeaseKeepAliveClient
	cancel context.CancelFunc
}

// Renew restarts a lease's time to live. It fails with ErrLeaseLost if the lease is gone.
func (c *connection) Renew(ctx context.Context, lease Lease) error {
	c.renewing.Lock()
	defer c.renewing.Unlock()
	renewed, err := call(ctx, c, func(ctx context.Context, conn *Conn) (*pb.LeaseKeepAliveResponse, error) {
		reused := c.renewals != nil
		renewed, err := c.exchange(ctx, conn, lease)
		if err != nil && reused && ctx.Err() == nil {
			// A stream dies with its member or its token, which says nothing about etcd as it is now.
			c.dropRenewals()
			renewed, err = c.exchange(ctx, conn, lease)
		}
		if err != nil {
			c.dropRenewals()
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
		}
		return renewed, err
	})
	if err == nil && renewed.TTL <= 0 {
		return ErrLeaseLost
	}
	return err
}

func (c *connection) exchange(ctx context.Context, conn *Conn, lease Lease) (_ *pb.LeaseKeepAliveResponse, err error) {
	var streamCtx context.Context
	if c.renewals == nil {
		c.renewals = &renewalStream{}
		streamCtx, c.renewals.cancel = context.WithCancel(context.WithoutCancel(ctx))
	}
	stream := c.renewals
	defer context.AfterFunc(ctx, stream.cancel)()
	if streamCtx != nil {
		if stream.Lease_LeaseKeepAliveClient, err = conn.Leases.LeaseKeepAlive(streamCtx); err != nil {
			return nil, err
		}
	}
	if err := stream.Send(&pb.LeaseKeepAliveRequest{ID: int64(lease)}); err != nil {
		return nil, err
	}
	return stream.Recv()
}

func (c *connection) dropRenewals() {
	if c.renewals != nil {
		c.renewals.cancel()
		c.renewals = nil
	}
}
