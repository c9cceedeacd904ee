package etcdconn

import (
	"context"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"snowflaked/api"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// Etcd is every call that the daemon makes. A simulation supplies its own.
type Etcd interface {
	// Txn runs a linearizable transaction. One that writes is applied at most once.
	// After an error it may have been applied, or may still be, unless NotApplied says otherwise.
	Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error)
	// Watch delivers the events in the ranges, of which there is at least one, from a revision on, until deliver is done.
	// A delivery holds whole revisions of a range, in order. One range may be ahead of another.
	// It fails if the revision is compacted, if its connection breaks, and if its member goes out of use. It never resumes.
	Watch(ctx context.Context, from int64, ranges []kv.Watched, deliver func(events []*mvccpb.Event) (done bool)) error
	// Grant takes a new lease.
	Grant(ctx context.Context, ttl time.Duration) (record.Lease, error)
	// Renew restarts a lease's time to live. It fails with ErrLeaseLost if the lease is gone.
	Renew(ctx context.Context, lease record.Lease) error
	// Revoke ends a lease and removes its keys.
	Revoke(ctx context.Context, lease record.Lease) error
	// LogIndex returns an index of the Raft log that is at least that of every write
	// acknowledged before the call, or 0 if etcd will not tell this user.
	LogIndex(ctx context.Context) (uint64, error)
	// Reconnects changes whenever a network connection to a member begins or ends, and before
	// any answer arrives over a new one. While it stays the same, no member has restarted.
	Reconnects() uint64
	// Expect tells which etcd the host knows, by the cluster id in a response's header. 0 is none.
	Expect(etcdID uint64)
	// Vouch fails unless most of the URLs answer as this etcd, and none as an expected one that differs.
	// It waits up to CallTimeout for a silent URL. It never fails where there is one URL, or none.
	Vouch(ctx context.Context, etcdID uint64) error
	Maintenance
	// Close ends the connections.
	Close()
}

// Maintenance is the calls about etcd itself, on which uniqueness does not depend.
type Maintenance interface {
	// Usage asks a member for its version, its alarms and how full it is.
	Usage(ctx context.Context) (Usage, error)
	// DropHistory compacts etcd up to a revision.
	DropHistory(ctx context.Context, revision int64) error
	// HoldsRevision reports whether a revision can still be read.
	HoldsRevision(ctx context.Context, revision int64) (bool, error)
	// Members returns what is known of each member of an external etcd. A working daemon learns it anew within two minutes.
	Members() []api.EtcdMember
	// ProbeMembers asks every member now, and waits for them all.
	ProbeMembers(ctx context.Context) []api.EtcdMember
	// MemberClocks reads the clock of each member that answers within CallTimeout. It needs no login and no quorum.
	// The list is empty for an embedded etcd, and behind a proxy that hides the Date header.
	MemberClocks(ctx context.Context) ([]MemberClock, error)
}
