package registry

import (
	"context"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
)

// Etcd is every call on which uniqueness depends. A simulation supplies its own.
type Etcd interface {
	// Txn runs a linearizable transaction. One that writes is applied at most once.
	// After an error it may have been applied, or may still be, unless notApplied says otherwise.
	Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error)
	// Grant takes a new lease.
	Grant(ctx context.Context, ttl time.Duration) (Lease, error)
	// Renew restarts a lease's time to live. It fails with ErrLeaseLost if the lease is gone.
	Renew(ctx context.Context, lease Lease) error
	// Revoke ends a lease and removes its keys.
	Revoke(ctx context.Context, lease Lease) error
	// LogIndex returns an index of the Raft log that is at least that of every write
	// acknowledged before the call, or 0 if etcd will not tell this user.
	LogIndex(ctx context.Context) (uint64, error)
	// Reconnects changes whenever a network connection to a member begins or ends, and before
	// any answer arrives over a new one. While it stays the same, no member has restarted.
	Reconnects() uint64
	// Close ends the connections.
	Close()
}

// transactions lets etcd's own client library build the requests.
type transactions struct {
	pb.KVClient // nil: the registry sends only transactions
	etcd        Etcd
}

func (t transactions) Txn(ctx context.Context, request *pb.TxnRequest, _ ...grpc.CallOption) (*pb.TxnResponse, error) {
	return t.etcd.Txn(ctx, request)
}
