package daemon

import (
	"context"
	"time"

	"snowflaked/api"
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

// UnholdMoved ends the holds among views whose hosts have left a cluster that is frozen for a move.
// marks are that cluster's. It returns how many it ended, and the slots that stay held for that cluster.
func UnholdMoved(ctx context.Context, store *registry.Registry, cluster registry.ClusterView, views []registry.SlotView,
	oldClusterID string, marks []exportfile.Record,
) (count int, staying []registry.SlotView, err error) {
	leftAt := map[api.Slot]time.Time{}
	for _, mark := range marks {
		if !mark.InUse {
			leftAt[*mark.Slot] = mark.Until
		}
	}
	for _, view := range views {
		if view.Hold().Cluster != oldClusterID {
			continue
		}
		until, left := leftAt[view.Slot]
		if !left || view.Unreadable {
			staying = append(staying, view)
			continue
		}
		if _, err := store.EndHold(ctx, cluster, view, time.Now(), until); err != nil {
			return count, staying, err
		}
		count++
	}
	return count, staying, nil
}
