package embedded

import (
	"context"
	"errors"
	"sync"

	"snowflaked/registry/etcdconn"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.etcd.io/etcd/server/v3/lease"
)

// calls is the only way into the server from outside this package. It lets calls in
// only while the server runs: one that reaches a closed database panics.
type calls struct {
	ready   chan struct{}
	stopped chan struct{}
	stop    func()
	inside  sync.RWMutex // read-locked by each call in the server

	server      *etcdserver.EtcdServer
	keys        pb.KVServer
	leases      pb.LeaseServer
	maintenance pb.MaintenanceServer
}

func newCalls() *calls {
	c := &calls{ready: make(chan struct{}), stopped: make(chan struct{})}
	c.stop = sync.OnceFunc(func() { close(c.stopped) })
	return c
}

func (c *calls) open(server *etcdserver.EtcdServer) {
	c.server, c.keys, c.leases = server, v3rpc.NewQuotaKVServer(server), v3rpc.NewQuotaLeaseServer(server)
	c.maintenance = v3rpc.NewMaintenanceServer(server, nil)
	close(c.ready)
}

// shut refuses new calls, and waits for those in the server. Each has a deadline.
func (c *calls) shut() {
	c.inside.Lock()
	defer c.inside.Unlock()
	c.stop()
}

func enter[Response any](ctx context.Context, c *calls, request func() (Response, error)) (none Response, _ error) {
	select {
	case <-c.ready:
	default:
		select {
		case <-c.ready:
		case <-c.stopped:
		case <-ctx.Done():
			return none, etcdconn.ErrLoading
		}
	}
	c.inside.RLock()
	defer c.inside.RUnlock()
	select {
	case <-c.stopped:
		return none, etcdconn.ErrStopped
	default:
		return request()
	}
}

func (c *calls) Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	return enter(ctx, c, func() (*pb.TxnResponse, error) { return c.keys.Txn(ctx, request) })
}

func (c *calls) Compact(ctx context.Context, request *pb.CompactionRequest) (*pb.CompactionResponse, error) {
	return enter(ctx, c, func() (*pb.CompactionResponse, error) { return c.keys.Compact(ctx, request) })
}

func (c *calls) LeaseGrant(ctx context.Context, request *pb.LeaseGrantRequest) (*pb.LeaseGrantResponse, error) {
	return enter(ctx, c, func() (*pb.LeaseGrantResponse, error) { return c.leases.LeaseGrant(ctx, request) })
}

func (c *calls) LeaseRevoke(ctx context.Context, request *pb.LeaseRevokeRequest) (*pb.LeaseRevokeResponse, error) {
	return enter(ctx, c, func() (*pb.LeaseRevokeResponse, error) { return c.leases.LeaseRevoke(ctx, request) })
}

func (c *calls) LeaseRenew(ctx context.Context, request *pb.LeaseKeepAliveRequest) (*pb.LeaseKeepAliveResponse, error) {
	return enter(ctx, c, func() (*pb.LeaseKeepAliveResponse, error) {
		ttl, err := c.server.LeaseRenew(ctx, lease.LeaseID(request.ID))
		if errors.Is(err, lease.ErrLeaseNotFound) {
			ttl, err = 0, nil
		}
		return &pb.LeaseKeepAliveResponse{ID: request.ID, TTL: ttl}, err
	})
}

func (c *calls) Status(ctx context.Context, request *pb.StatusRequest) (*pb.StatusResponse, error) {
	return enter(ctx, c, func() (*pb.StatusResponse, error) { return c.maintenance.Status(ctx, request) })
}
