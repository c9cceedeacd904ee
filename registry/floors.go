package registry

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"

	"snowflaked/registry/etcdconn"
	"snowflaked/registry/record"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// A host that holds blocks of sequences has a leased key under blocks/, which says up to which revision
// it has applied the floors under floors/. The key "floor" is put with every floor, so it is cheap to poll.

// BlockHolder is a process that may hold blocks.
type BlockHolder struct {
	Process string `json:"-"`
	Host    string `json:"host"`
	// Floors is the revision up to which it has dropped the numbers below every floor.
	Floors int64  `json:"floors"`
	Era    string `json:"era"` // of that revision
}

func (r *Registry) blocksFolder() string { return r.prefix + "blocks/" }
func (r *Registry) floorsFolder() string { return r.prefix + "floors/" }
func (r *Registry) lastFloorKey() string { return r.prefix + "floor" }

// PutBlockHolder registers a process, or records how far it has applied the floors.
func (r *Registry) PutBlockHolder(ctx context.Context, holder BlockHolder, lease record.Lease) error {
	put := clientv3.OpPut(r.blocksFolder()+holder.Process, encode(holder), clientv3.WithLease(clientv3.LeaseID(lease)))
	_, err := r.txn(ctx, nil, []clientv3.Op{put}, nil)
	return err
}

// RemoveBlockHolder is for a process that is known to have ended.
func (r *Registry) RemoveBlockHolder(ctx context.Context, process string) error {
	_, err := r.txn(ctx, nil, []clientv3.Op{clientv3.OpDelete(r.blocksFolder() + process)}, nil)
	return err
}

// BlockHolders lists the processes that may hold blocks. It fails with ErrHistoryLost
// if the era has ended, since etcd may then have forgotten some.
func (r *Registry) BlockHolders(ctx context.Context, era string) ([]BlockHolder, error) {
	cluster, found, err := r.readWithCluster(ctx, clientv3.OpGet(r.blocksFolder(), clientv3.WithPrefix()))
	switch {
	case err != nil:
		return nil, err
	case !cluster.Examined:
		return nil, errNotExamined
	case cluster.Era != era:
		return nil, ErrHistoryLost
	}
	holders := make([]BlockHolder, len(found[0]))
	for n, kv := range found[0] {
		holders[n], _ = decode[BlockHolder]("", versionOf(found[0][n:])) // an unreadable one has applied no floor
		holders[n].Process = string(kv.Key[len(r.blocksFolder()):])
	}
	return holders, nil
}

// LastFloor returns the revision of the latest floor, and whether the process is registered under that lease.
func (r *Registry) LastFloor(ctx context.Context, process string, lease record.Lease) (revision int64, registered bool, err error) {
	found, err := r.read(ctx, clientv3.OpGet(r.lastFloorKey()), clientv3.OpGet(r.blocksFolder()+process))
	if err != nil {
		return 0, false, err
	}
	return versionOf(found[0]).Revision, len(found[1]) > 0 && record.Lease(found[1][0].Lease) == lease, nil
}

// Floors returns the floors that were raised after a revision, by name.
func (r *Registry) Floors(ctx context.Context, after int64) (map[string]int64, error) {
	found, err := r.read(ctx, clientv3.OpGet(r.floorsFolder(), clientv3.WithPrefix(), clientv3.WithMinModRev(after+1)))
	if err != nil {
		return nil, err
	}
	floors := make(map[string]int64, len(found[0]))
	for _, kv := range found[0] {
		name, badName := url.PathUnescape(string(kv.Key[len(r.floorsFolder()):]))
		if floor, err := strconv.ParseInt(string(kv.Value), 10, 64); err == nil && badName == nil {
			floors[name] = floor
		}
	}
	return floors, nil
}

// PublishFloors raises floors that are not negative, and returns the revision that holders must reach.
func (r *Registry) PublishFloors(ctx context.Context, floors map[string]int64) (revision int64, err error) {
	for names := range slices.Chunk(slices.Sorted(maps.Keys(floors)), MaxUpdateKeys) {
		ops := []clientv3.Op{clientv3.OpPut(r.lastFloorKey(), "")}
		for _, name := range names {
			// Padding makes etcd's comparison of text one of numbers.
			key, floor := r.floorsFolder()+escape(name), fmt.Sprintf("%019d", floors[name])
			higher := []clientv3.Cmp{clientv3.Compare(clientv3.Value(key), ">", floor)}
			ops = append(ops, clientv3.OpTxn(higher, nil, []clientv3.Op{clientv3.OpPut(key, floor)}))
		}
		response, err := etcdconn.RetryTransient(ctx, func() (*clientv3.TxnResponse, error) { return r.txn(ctx, nil, ops, nil) })
		if err != nil {
			return 0, err
		}
		revision = response.Header.Revision
	}
	return revision, nil
}
