package registry

import (
	"context"
	"slices"

	"snowflaked/api"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// MaxSlotsRead leaves room in a read for the cluster's records.
const MaxSlotsRead = 48

// ReadSlots reads the given slots, at most MaxSlotsRead, in the given order.
func (r *Registry) ReadSlots(ctx context.Context, layout api.Layout, slots []api.Slot) (record.Snapshot, error) {
	var gets []kv.Op
	for _, slot := range slots {
		holder, mark := record.SlotPaths(layout, slot)
		gets = append(gets, r.get(holder), r.get(mark))
	}
	cluster, found, err := r.readWithCluster(ctx, gets...)
	if err != nil {
		return record.Snapshot{}, err
	}
	snapshot := record.Snapshot{Cluster: cluster}
	for i, slot := range slots {
		snapshot.Slots = append(snapshot.Slots, record.SlotOf(slot, found.One(2*i), found.One(2*i+1)))
	}
	return snapshot, nil
}

// ListSlots reads every slot that has a key, in order.
func (r *Registry) ListSlots(ctx context.Context) (record.Snapshot, error) {
	cluster, found, err := r.readWithCluster(ctx, r.getAll(record.SlotsFolder), r.getAll(record.MarksFolder))
	if err != nil {
		return record.Snapshot{}, err
	}
	return record.Snapshot{Cluster: cluster, Slots: record.SlotsOf(found[0], found[1])}, nil
}

// WriteSlot reports whether the write was applied. After an error it may still be, at any later time.
func (r *Registry) WriteSlot(ctx context.Context, write record.SlotWrite) (bool, error) {
	holder, mark := record.SlotPaths(write.Cluster.Layout, write.Seen.Slot)
	puts := r.putMark(mark, write)
	if write.Holder != nil {
		puts = append(puts, r.putLeased(holder, record.Encode(*write.Holder), write.Lease))
	}
	return r.changeSlot(ctx, write.Cluster, write.Seen, nil, puts...)
}

// changeSlot is the only way in which a slot's keys are written (claim's rule 3).
func (r *Registry) changeSlot(ctx context.Context, cluster record.ClusterView, seen record.SlotView, further []kv.Cmp, changes ...kv.Op) (bool, error) {
	holder, mark := record.SlotPaths(cluster.Layout, seen.Slot)
	guards := slices.Concat(r.Unchanged(mark, seen.MarkVersion), r.Unchanged(holder, seen.HolderVersion), r.Unchanged(record.ClusterKey, cluster.Version), further)
	result, err := r.Write(ctx, Txn{Self: &cluster.Self, When: guards, Then: changes})
	return err == nil && result.Applied, err
}
