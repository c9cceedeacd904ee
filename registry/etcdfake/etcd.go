// Package etcdfake is an etcd in memory that answers at once, on a clock that its user moves.
// It lets a simulation run the registry's real transactions. TestFakeMatchesRealEtcd holds it to a real one.
package etcdfake

import (
	"context"
	"slices"
	"time"

	"snowflaked/registry/etcdconn"
	"snowflaked/registry/record"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

const (
	clusterID = 0xfa4e
	// firstLogIndex is where the log of a new or restored member stands once it has elected itself.
	firstLogIndex = 4
)

// Etcd implements etcdconn.Etcd for one goroutine at a time.
type Etcd struct {
	Roomy
	now func() time.Duration
	data
	lastLease record.Lease // outlasts the data, as real lease ids are random
	restarts  uint64
}

// data is what etcd has on its disk.
type data struct {
	store
	leases   []lease
	logIndex uint64
}

type lease struct {
	id             record.Lease
	ttl, renewedAt time.Duration
}

// New returns an empty etcd. now is the monotonic time by which leases expire.
func New(now func() time.Duration) *Etcd {
	e := &Etcd{now: now}
	e.Wipe()
	return e
}

// Snapshot is etcd's data at one moment.
type Snapshot struct{ data data }

// Save takes a snapshot.
func (e *Etcd) Save() Snapshot {
	e.expireLeases()
	return Snapshot{e.clone()}
}

func (d data) clone() data {
	return data{store: d.store.clone(), leases: slices.Clone(d.leases), logIndex: d.logIndex}
}

// RollBack puts a whole data directory back: the log index returns with the keys.
func (e *Etcd) RollBack(to Snapshot) {
	e.data = to.data.clone()
	e.Restart()
}

// Restore is "etcdutl snapshot restore --bump-revision bump": the log starts again.
func (e *Etcd) Restore(from Snapshot, bump int64) {
	e.RollBack(from)
	e.logIndex = firstLogIndex
	if bump > 0 {
		e.revision += bump
		e.compacted = e.revision
	}
}

// Wipe starts again with no data, under the same cluster id.
func (e *Etcd) Wipe() { e.Restore(Snapshot{data{store: store{revision: 1}}}, 0) }

// Restart loses nothing. It ends every connection, and gives each lease its whole time again.
func (e *Etcd) Restart() {
	e.restarts++
	for n := range e.leases {
		e.leases[n].renewedAt = e.now()
	}
}

// Compact makes the revisions before this one unreadable.
func (e *Etcd) Compact(revision int64) { e.compacted = max(e.compacted, revision) }

// Revision returns the latest revision.
func (e *Etcd) Revision() int64 {
	e.expireLeases()
	return e.revision
}

func (e *Etcd) header() *pb.ResponseHeader {
	return &pb.ResponseHeader{ClusterId: clusterID, Revision: e.revision, RaftTerm: 2}
}

// Grant implements etcdconn.Etcd.
func (e *Etcd) Grant(_ context.Context, ttl time.Duration) (record.Lease, error) {
	e.lastLease++
	e.logIndex++
	roundedUp := (ttl + time.Second - 1).Truncate(time.Second)
	e.leases = append(e.leases, lease{id: e.lastLease, ttl: roundedUp, renewedAt: e.now()})
	return e.lastLease, nil
}

// Renew implements etcdconn.Etcd.
func (e *Etcd) Renew(_ context.Context, id record.Lease) error {
	e.expireLeases()
	n := e.findLease(id)
	if n < 0 {
		return etcdconn.ErrLeaseLost
	}
	e.leases[n].renewedAt = e.now()
	return nil
}

// Revoke implements etcdconn.Etcd.
func (e *Etcd) Revoke(_ context.Context, id record.Lease) error {
	e.expireLeases()
	n := e.findLease(id)
	if n < 0 {
		return etcdconn.ErrLeaseLost
	}
	e.endLease(n)
	return nil
}

// LogIndex implements etcdconn.Etcd.
func (e *Etcd) LogIndex(context.Context) (uint64, error) { return e.logIndex, nil }

// Reconnects implements etcdconn.Etcd.
func (e *Etcd) Reconnects() uint64 { return e.restarts }

// Close implements etcdconn.Etcd.
func (e *Etcd) Close() {}

func (e *Etcd) findLease(id record.Lease) int {
	return slices.IndexFunc(e.leases, func(l lease) bool { return l.id == id })
}

func (e *Etcd) expireLeases() {
	now := e.now()
	for n, lease := range slices.Backward(e.leases) {
		if now-lease.renewedAt > lease.ttl {
			e.endLease(n)
		}
	}
}

func (e *Etcd) endLease(n int) {
	id := e.leases[n].id
	e.leases = slices.Delete(e.leases, n, n+1)
	e.logIndex++
	for _, kv := range e.find([]byte{0}, []byte{0}, 0) {
		if kv.Lease == int64(id) {
			e.remove(kv.Key)
		}
	}
	e.commit()
}
