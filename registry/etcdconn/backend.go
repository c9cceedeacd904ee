package etcdconn

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/registry/kv"
)

// Backend is an etcd: external or embedded.
type Backend struct {
	// Name identifies it in messages and in stored claims.
	Name     string
	Embedded bool
	// QuotaBytes is assumed for a server that does not report its own.
	QuotaBytes int64
	// Compact lets the daemon compact an external etcd that holds only its keys.
	Compact bool
	// CheckDisk, if set, returns an error while the server's disk has no room for counters.
	CheckDisk func() error
	// KeepHistoryFor, if set, is told the folder whose keys ask the server not to compact itself.
	KeepHistoryFor func(folder string)
	// Local is the server, if it runs in this process.
	Local Server

	remote  *dialer
	builtIn *BuiltIn
}

// Server is one etcd server. Each method sends its request once.
type Server interface {
	Txn(context.Context, *pb.TxnRequest) (*pb.TxnResponse, error)
	Compact(context.Context, *pb.CompactionRequest) (*pb.CompactionResponse, error)
	LeaseGrant(context.Context, *pb.LeaseGrantRequest) (*pb.LeaseGrantResponse, error)
	LeaseRenew(context.Context, *pb.LeaseKeepAliveRequest) (*pb.LeaseKeepAliveResponse, error)
	LeaseRevoke(context.Context, *pb.LeaseRevokeRequest) (*pb.LeaseRevokeResponse, error)
	Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error)
	// Watch opens a watch within ctx. It stays open until life ends.
	Watch(ctx, life context.Context, from int64, ranges []kv.Watched) (NextEvents, error)
}

// ExportingFolder, under the prefix, has a leased key while an export reads one revision.
const ExportingFolder = "exporting/"

// QuotaHeadroom is how many times --etcd-quota an embedded server's own limit is.
// Counters stop short of the first. The second also counts free pages, and would stop IDs.
const QuotaHeadroom = 2
