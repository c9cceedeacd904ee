package registry

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// CallTimeout bounds every call: etcd's client would otherwise wait for ever.
const CallTimeout = 2 * time.Second

// Conn is an open connection to etcd.
type Conn struct {
	*clientv3.Client
	Keys pb.KVClient
	// Leases renews leases without the client's own goroutines and timers.
	Leases pb.LeaseClient
	// Members asks whichever member is connected, where the client would dial a named one anew.
	Members pb.MaintenanceClient
}

// Backend is an etcd: external or embedded.
type Backend struct {
	// Name identifies it in messages and in stored claims.
	Name     string
	Embedded bool
	// QuotaBytes is assumed for a server that does not report its own.
	QuotaBytes int64
	// CheckDisk, if set, returns an error while the server's disk has no room for counters.
	CheckDisk func() error
	// Reconnects counts the network connections that have begun or ended.
	Reconnects *atomic.Uint64
	// Connect is tried until it succeeds, and again when the client can no longer log in.
	Connect func(context.Context) (*Conn, error)
}

// connection is the Etcd of a real server.
type connection struct {
	backend Backend
	prefix  string // for messages
	observe func(took time.Duration, err error)

	connecting chan struct{}
	conn       atomic.Pointer[Conn]

	renewing sync.Mutex
	renewals *renewalStream
}

// Close ends the connection.
func (c *connection) Close() {
	c.renewing.Lock()
	defer c.renewing.Unlock()
	c.dropRenewals()
	if conn := c.conn.Load(); conn != nil {
		_ = conn.Close() // reports its own cancellation
	}
}

func (c *connection) connect(ctx context.Context) (*Conn, error) {
	if conn := c.conn.Load(); conn != nil {
		return conn, nil
	}
	select {
	case c.connecting <- struct{}{}:
		defer func() { <-c.connecting }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if conn := c.conn.Load(); conn != nil {
		return conn, nil
	}
	conn, err := c.backend.Connect(ctx)
	if err == nil {
		c.conn.Store(conn)
	}
	return conn, err
}

// call runs one request with a deadline. A member without a leader fails it at once.
func call[Response any](ctx context.Context, c *connection, request func(context.Context, *Conn) (Response, error)) (response Response, err error) {
	start := time.Now()
	defer func() { c.observe(time.Since(start), err) }()
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), CallTimeout)
	defer cancel()
	for retried := false; ; retried = true {
		conn, err := c.connect(ctx)
		if err != nil {
			return response, c.explain(unsentError{err})
		}
		var sent delivery
		response, err = request(context.WithValue(ctx, deliveryKey{}, &sent), conn)
		if needsNewLogin(err) {
			if c.retire(conn); !retried {
				continue
			}
		}
		return response, c.explain(sent.qualify(err))
	}
}

// retire makes the next call connect anew, and lets those under way finish.
func (c *connection) retire(conn *Conn) {
	if c.conn.CompareAndSwap(conn, nil) {
		time.AfterFunc(CallTimeout, func() { _ = conn.Close() })
	}
}

// Txn implements Etcd.
func (c *connection) Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	return call(ctx, c, func(ctx context.Context, conn *Conn) (*pb.TxnResponse, error) { return conn.Keys.Txn(ctx, request) })
}

// LogIndex implements Etcd.
func (c *connection) LogIndex(ctx context.Context) (uint64, error) {
	status, err := call(ctx, c, func(ctx context.Context, conn *Conn) (*pb.StatusResponse, error) {
		return conn.Members.Status(ctx, &pb.StatusRequest{})
	})
	return status.GetRaftIndex(), err
}

// Reconnects implements Etcd.
func (c *connection) Reconnects() uint64 { return c.backend.Reconnects.Load() }
