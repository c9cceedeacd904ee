package registry

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// logStamp says how far Raft's log had got. A restore keeps the stamp and starts the log again.
type logStamp struct {
	Index uint64 `json:"index"`
	// Etcd is etcd's own cluster id, which changes when the keys are copied to another etcd.
	Etcd      string `json:"etcd"`
	ReserveMs int64  `json:"reserve_ms"`
}

// reading is one read of the cluster's records, with what the host knew when it asked.
type reading struct {
	view       ClusterView
	header     *pb.ResponseHeader
	before     Seen
	reconnects uint64
	lastWrite  lastWrite
	receipts   keySets // what lastWrite.gets found
}

// beginReading notes what the host knows. It must be called before the read is sent.
func (r *Registry) beginReading() reading {
	reconnects := r.Reconnects()
	r.witness.mu.Lock()
	defer r.witness.mu.Unlock()
	return reading{before: r.witness.memory.Seen, lastWrite: r.witness.lastWrite, reconnects: reconnects}
}

// examine decides whether a reading can be trusted. If not, it has changed etcd or the host's era,
// and the caller reads again.
func (r *Registry) examine(ctx context.Context, read *reading) (trusted bool, err error) {
	w, view := &r.witness, &read.view
	w.mu.Lock()
	memory, evidence := w.memory, w.evidence
	w.reads++
	mustLook := w.trusted == nil || w.trusted.Era != view.Era || w.reads%readsPerLook == 0 || r.Reconnects() != w.lastLook.reconnects
	ours := w.guarded && view.Version.Exists() && view.ID == memory.ClusterID
	if !ours {
		w.trusted = nil
	}
	w.mu.Unlock()
	switch {
	case !ours:
		return true, nil
	case memory.Seen.Era != read.before.Era:
		return false, nil
	case memory.Seen.Era != "" && slices.Contains(view.era.Earlier, memory.Seen.Era):
		return false, r.followLoss(ctx, *view, memory)
	}
	var logIndex uint64
	if mustLook && !r.backend.Embedded {
		if logIndex, err = r.LogIndex(ctx); err != nil {
			return false, err
		}
	}
	if evidence == "" {
		evidence = read.evidence(logIndex)
	} else if memory.Seen.Era == "" && view.Freeze != nil && view.Freeze.LostHistory {
		w.enter("", view.Era) // hosts that know no era all report the same loss
		return false, nil
	}
	stamp := logStamp{
		Index: logIndex, Etcd: strconv.FormatUint(read.header.ClusterId, 16),
		ReserveMs: max(view.stamp.ReserveMs, memory.Seen.ReserveMs, memory.Reserve.Milliseconds()),
	}
	switch {
	case evidence != "":
		return false, r.recordLoss(ctx, *view, memory, stamp, evidence)
	case view.Era == "":
		// A full etcd cannot take the record. IDs do not need it, so the read goes on unexamined.
		return r.beginFirstEra(ctx, *view, stamp) != nil, nil
	case mustLook:
		r.restamp(ctx, *view, stamp)
	}
	return w.trust(read, mustLook, stamp), nil
}

// evidence says what in a reading shows that etcd has lost history. logIndex is 0 if it is not known.
func (read *reading) evidence(logIndex uint64) string {
	stamp := read.view.stamp
	switch {
	case read.before.Era != "" && read.before.Era != read.view.Era:
		return "etcd's data is older than what it had acknowledged, or was replaced"
	case stamp.Etcd != "" && stamp.Etcd != strconv.FormatUint(read.header.ClusterId, 16):
		return "the keys were restored or copied from another etcd"
	case logIndex != 0 && logIndex < max(stamp.Index, read.before.LogIndex):
		return fmt.Sprintf("etcd's log is at index %d, but had reached %d, so it was restored", logIndex, max(stamp.Index, read.before.LogIndex))
	}
	return read.lastWrite.evidence(read.receipts)
}

// restamp keeps the stamp near the log's end with few writes. If it fails, the older stamp is still true.
func (r *Registry) restamp(ctx context.Context, view ClusterView, stamp logStamp) {
	const leastStep = 4
	longerReserve := stamp.ReserveMs > view.stamp.ReserveMs
	if !longerReserve && stamp.Index < view.stamp.Index+max(view.stamp.Index/8, leastStep) {
		return
	}
	stamp.Index = max(stamp.Index, view.stamp.Index)
	puts := []clientv3.Op{clientv3.OpPut(r.stampKey(), encode(stamp))}
	if longerReserve && view.Settling && view.Freeze != nil && view.Freeze.LostHistory && !view.moving() {
		wait, err := r.waitForSlots(ctx, stamp)
		if err != nil {
			return
		}
		puts = append(puts, wait)
	}
	_, _ = r.txn(ctx, slices.Concat(unchanged(r.eraKey(), view.eraVersion), unchanged(r.stampKey(), view.stampVersion)), puts, nil)
}
