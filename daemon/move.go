package daemon

import (
	"context"
	"time"

	"snowflaked/daemon/exportfile"
	"snowflaked/registry"
)

// FillCluster runs an import within Operate. A cluster that was created for it stays frozen until it has
// all of a final export, in this run or a later one. FillCluster reports whether that freeze remains.
func FillCluster(ctx context.Context, store *registry.Registry, source exportfile.Record, created bool, runImport func() error) (frozen bool, err error) {
	cause := "it is being filled from an export of cluster " + source.ClusterID
	if !source.Final {
		cause = "it was made from an export of cluster " + source.ClusterID + ", which may have handed out more numbers since"
	}
	cluster, err := store.ReadCluster(ctx)
	if err == nil && created {
		if err = store.Freeze(ctx, cluster, time.Now(), cause, false); err == nil {
			cluster, err = store.ReadCluster(ctx)
		}
	}
	if err != nil {
		return created, err
	}
	frozen = cluster.Freeze != nil && cluster.Freeze.Cause == cause && !cluster.Freeze.Moving
	if err := runImport(); err != nil || !frozen || !source.Final {
		return frozen, err
	}
	err = store.Thaw(ctx, cluster)
	return err != nil, err
}
