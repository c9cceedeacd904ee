package registry

import (
	"cmp"
	"context"
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"snowflaked/api"
)

// Usage asks a member for its version and how full it is.
func (r *Registry) Usage(ctx context.Context) (api.EtcdStatus, error) {
	usage := api.EtcdStatus{Embedded: r.backend.Embedded}
	status, err := call(ctx, r.connection, repeatable, func(ctx context.Context, server Server) (*pb.StatusResponse, error) {
		return server.Status(ctx, &pb.StatusRequest{})
	})
	if err != nil {
		return usage, err
	}
	usage.Version, usage.QuotaBytes = status.Version, cmp.Or(max(status.DbSizeQuota, 0), r.backend.QuotaBytes)
	if r.backend.Embedded {
		usage.QuotaBytes = r.backend.QuotaBytes // the server's own is only a backstop
	}
	// Pages freed by compaction are reused, so it is the part in use that leads to the quota.
	usage.UsedBytes, usage.FileBytes = cmp.Or(status.DbSizeInUse, status.DbSize), status.DbSize
	usage.Compacted, err = r.compacted(ctx)
	return usage, err
}

// CheckDisk returns an error if etcd's disk is known to be nearly full.
func (r *Registry) CheckDisk() error {
	if r.backend.CheckDisk == nil {
		return nil
	}
	return r.backend.CheckDisk()
}

// Remeasure makes a later Usage show the room that a compaction has freed. etcd counts freed pages
// only after further commits, and a short lease causes two that add nothing to its history.
func (r *Registry) Remeasure(ctx context.Context) {
	_, _ = r.Grant(ctx, time.Second) // failing that, the marks' writes do the same within minutes
}

// compacted reports whether etcd's history has ever been compacted.
func (r *Registry) compacted(ctx context.Context) (bool, error) {
	return call(ctx, r.connection, repeatable, func(ctx context.Context, server Server) (bool, error) {
		_, err := server.Txn(ctx, countAt(r.clusterKey(), 1))
		if errors.Is(rpctypes.Error(err), rpctypes.ErrCompacted) {
			return true, nil
		}
		return false, err
	})
}
