package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"snowflaked/api"
	"snowflaked/registry"
)

// join reads the cluster record and this host's slots, and creates the record if there is none.
func (k *Keeper) join(ctx context.Context) (registry.Snapshot, error) {
	snapshot, err := k.readSeats(ctx)
	if err != nil {
		return snapshot, err
	}
	if err := snapshot.Cluster.CheckID(k.ClusterID, k.Store.Name()); err != nil && !k.joined {
		return snapshot, fatalError{err}
	}
	if !snapshot.Cluster.Version.Exists() {
		if err = k.createCluster(ctx); err == nil {
			snapshot, err = k.readSeats(ctx)
		}
	}
	switch {
	case err != nil:
		return snapshot, err
	case !snapshot.Cluster.Version.Exists():
		return snapshot, errors.New("the cluster record vanished as it was written; stop whatever deletes keys in etcd")
	}
	if err := k.adopt(snapshot.Cluster); err != nil {
		return snapshot, fatalError{err}
	}
	return snapshot, nil
}

func (k *Keeper) readSeats(ctx context.Context) (registry.Snapshot, error) {
	slots := make([]api.Slot, len(k.seats))
	for n, seat := range k.seats {
		slots[n] = seat.Slot
	}
	return k.Store.ReadSlots(ctx, k.plan.layout, slots)
}

func (k *Keeper) createCluster(ctx context.Context) error {
	layout, id := cmp.Or(k.plan.layout, api.DefaultLayout()), k.newToken()
	if _, err := k.planFor(layout); err != nil {
		return fatalError{err}
	}
	if k.joined || len(k.spans()) > 0 {
		k.Log.Error("etcd has lost the cluster record; putting it back", "cluster_id", k.clusterID)
		id = k.clusterID
	}
	return k.Store.CreateCluster(ctx, id, layout, k.LeaseTTL)
}

func (k *Keeper) adopt(cluster registry.ClusterView) (err error) {
	switch {
	case k.plan.layout.IsZero():
		if k.plan, err = k.planFor(cluster.Layout); err != nil {
			return err
		}
	case k.plan.layout != cluster.Layout:
		return fmt.Errorf("this host has layout %s, but the cluster in %s has layout %s; IDs of two layouts can collide, "+
			"so drop the layout flags and use a new --state-dir, or correct --etcd-prefix", k.plan.layout, k.Store.Name(), cluster.Layout)
	}
	switch {
	case k.clusterID != "" && k.clusterID != cluster.ID:
		k.Log.Warn("this is not the cluster that this host was in: it was moved, or etcd lost its data", "was", k.clusterID, "now", cluster.ID)
	case !k.joined:
		k.Log.Info("joined the cluster", "cluster_id", cluster.ID, "layout", cluster.Layout.Name())
	}
	k.joined, k.clusterID, k.warning = true, cluster.ID, ""
	if cluster.CheckID(k.ClusterID, k.Store.Name()) != nil {
		k.warning = fmt.Sprintf("the cluster's id changed to %q, so the next start will exit; find out how etcd lost its data, then update --cluster-id", cluster.ID)
	}
	return nil
}
