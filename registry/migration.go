package registry

import (
	"context"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// The way from format 1 to format 2. Every record of the first is one of the second, so nothing is
// rewritten: the cluster record's format only permits shared counters and fences.

const upgradeInterval = 5 * time.Second

// OnFirstFormat reports whether the slot's daemon may be one that reads only format 1.
func (s SlotView) OnFirstFormat(nowMs int64) bool { return s.InUse(nowMs) && s.Mark.Format < Format }

// upgradeIfPossible moves the cluster to format 2, unless a daemon in it would exit on reading that.
// It waits for the first race between hosts, so that one which is away during an upgrade can come back.
func (r *Registry) upgradeIfPossible(ctx context.Context, cluster ClusterView) {
	due := r.upgradeAt.Load()
	if cluster.Format >= Format || r.backend.Embedded || due != nil && time.Now().Before(*due) ||
		!r.upgradeAt.CompareAndSwap(due, new(time.Now().Add(upgradeInterval))) {
		return
	}
	listing, err := r.ListSlots(ctx)
	nowMs := time.Now().UnixMilli()
	if err != nil || !listing.Cluster.Examined || listing.Cluster.Format >= Format ||
		slices.ContainsFunc(listing.Slots, func(view SlotView) bool { return view.OnFirstFormat(nowMs) }) {
		return
	}
	record := listing.Cluster.Cluster
	record.Format = Format
	nobodyJoined := clientv3.Compare(clientv3.CreateRevision(r.prefix+"slots/"), "<", listing.Cluster.Revision+1).WithPrefix()
	guards := append(unchanged(r.clusterKey(), listing.Cluster.Version), nobodyJoined)
	puts := []clientv3.Op{clientv3.OpPut(r.clusterKey(), encode(record)), clientv3.OpDelete(r.turnsFolder(), clientv3.WithPrefix())}
	if _, err := r.txn(ctx, guards, puts, nil); err == nil {
		r.upgradeAt.Store(nil)
	}
	r.witness.distrust()
}
