package registry

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/registry/etcdconn"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// A host that holds blocks of sequences has a leased key in blocksFolder, which says up to which
// revision it has applied the floors.
const blocksFolder = "blocks/"

// PutBlockHolder registers a process, or records how far it has applied the floors.
func (r *Registry) PutBlockHolder(ctx context.Context, holder record.BlockHolder, lease record.Lease) error {
	_, err := r.change(ctx, r.putLeased(blocksFolder+holder.Process, record.Encode(holder), lease))
	return err
}

// BlockHolders lists the processes that may hold blocks. It fails with ErrHistoryLost
// if the era has ended, since etcd may then have forgotten some.
func (r *Registry) BlockHolders(ctx context.Context, era string) ([]record.BlockHolder, error) {
	found, err := r.ReadTested(ctx, r.getAll(blocksFolder), r.get(record.EraKey))
	if err != nil {
		return nil, err
	}
	if now, _ := record.Decode[record.Era](found.One(1).Version()); now.ID != era {
		return nil, ErrHistoryLost
	}
	holders := make([]record.BlockHolder, len(found[0]))
	for n, entry := range found[0] {
		holders[n], _ = record.Decode[record.BlockHolder](entry.Version()) // an unreadable one has applied no floor
		holders[n].Process = nameIn(blocksFolder, entry)
	}
	return holders, nil
}

// LastFloor returns the revision of the latest floor, and whether the process is registered under that lease.
func (r *Registry) LastFloor(ctx context.Context, process string, lease record.Lease) (revision int64, registered bool, err error) {
	found, err := r.ReadTested(ctx, r.get(record.LastFloorKey), r.get(blocksFolder+process))
	if err != nil {
		return 0, false, err
	}
	return found.One(0).Revision, found.One(1).Lease == lease, nil
}

// Floors returns the floors that were raised after a revision, by name.
func (r *Registry) Floors(ctx context.Context, after int64) (map[string]int64, error) {
	found, err := r.Read(ctx, kv.Prefix(r.Key(record.FloorsFolder)).GetWith(&pb.RangeRequest{MinModRevision: after + 1}))
	if err != nil {
		return nil, err
	}
	return FloorsOf(found[0]), nil
}

// FloorsOf reads the keys of floors.
func FloorsOf(entries []record.Entry) map[string]int64 {
	floors := make(map[string]int64, len(entries))
	for _, entry := range entries {
		name, badName := url.PathUnescape(nameIn(record.FloorsFolder, entry))
		if floor, err := strconv.ParseInt(entry.Value, 10, 64); err == nil && badName == nil {
			floors[name] = floor
		}
	}
	return floors
}

// PublishFloors raises floors that are not negative, and returns the revision that holders must reach.
func (r *Registry) PublishFloors(ctx context.Context, floors map[string]int64) (revision int64, err error) {
	for names := range slices.Chunk(slices.Sorted(maps.Keys(floors)), MaxCompares) {
		ops := []kv.Op{r.put(record.LastFloorKey, "")}
		for _, name := range names {
			// Padding makes etcd's comparison of text one of numbers.
			path, floor := record.FloorsFolder+record.Escape(name), fmt.Sprintf("%019d", floors[name])
			higher := []kv.Cmp{kv.One(r.Key(path)).Value(kv.Above, floor)}
			ops = append(ops, kv.If(higher, nil, []kv.Op{r.put(path, floor)}))
		}
		write, err := etcdconn.RetryTransient(ctx, func() (record.Write, error) { return r.change(ctx, ops...) })
		if err != nil {
			return 0, err
		}
		revision = write.Revision
	}
	return revision, nil
}

// RemoveBlockHolders removes registrations that a restore has brought back.
func (r *Registry) RemoveBlockHolders(ctx context.Context, view record.ClusterView, holders []record.BlockHolder) error {
	var changes []kv.Op
	for _, holder := range holders {
		changes = append(changes, r.remove(blocksFolder+holder.Process))
	}
	return r.writeEachInEra(ctx, view, changes)
}
