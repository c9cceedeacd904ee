package registry

import (
	"context"
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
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

// Until then a daemon of format 1 that loses a race leaves a ticket, and expects the others to let
// older tickets go first. Without that, its commands or ours could fail during a rolling upgrade.

const turnQueues = 24

// turn is an update's place among those tickets.
type turn struct {
	name     string
	tickets  []string
	revision int64 // of our tickets; 0 if we have none
	ahead    int64 // of the oldest ticket, unless that is ours
}

func (r *Registry) turnsFolder() string { return r.prefix + "turns/" }

func (u *update) takesTurns() bool { return u.cluster.Format < Format && !u.registry.backend.Embedded }

func (t *turn) held() bool { return len(t.tickets) > 0 }

func (t *turn) learn(tickets []*mvccpb.KeyValue) {
	*t = turn{name: t.name}
	for _, ticket := range tickets {
		if t.name != "" && strings.HasSuffix(string(ticket.Key), t.name) {
			t.tickets, t.revision = append(t.tickets, string(ticket.Key)), ticket.CreateRevision
		}
	}
	for _, ticket := range tickets {
		if ticket.CreateRevision < t.revision && (t.ahead == 0 || ticket.CreateRevision < t.ahead) {
			t.ahead = ticket.CreateRevision
		}
	}
}

// takeTurn makes a write wait for older tickets, and returns otherwise with a ticket of its own in front.
func (u *update) takeTurn(w *write, otherwise []clientv3.Op) []clientv3.Op {
	folder := u.registry.turnsFolder()
	if u.turn.ahead != 0 {
		// Its host has had its time. An outage leaves many such tickets, and hosts that are alive queue again.
		w.changes = append(w.changes, clientv3.OpDelete(folder, clientv3.WithPrefix()))
		return otherwise
	}
	for _, ticket := range u.turn.tickets {
		w.changes = append(w.changes, clientv3.OpDelete(ticket))
	}
	if !u.takesTurns() || u.turn.held() {
		return otherwise
	}
	w.guards = append(w.guards, clientv3.Compare(clientv3.CreateRevision(folder), "=", 0).WithPrefix())
	if !u.fresh { // a first failure is usually a stale guess
		return otherwise
	}
	u.turn.name = rand.Text()
	var joins []clientv3.Op
	var joined [turnQueues]bool
	for _, key := range u.keys {
		if queue := crc32.ChecksumIEEE([]byte(key)) % turnQueues; !joined[queue] {
			joined[queue] = true
			joins = append(joins, clientv3.OpPut(fmt.Sprintf("%s%02d/%s", folder, queue, u.turn.name), "{}"))
		}
	}
	return append(joins, otherwise...)
}
