package registry

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// While a cluster is in format 1, a daemon that loses a race leaves a ticket, and expects the others to let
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
	u.turn.name = cmp.Or(u.turn.name, rand.Text()) // an unanswered attempt may have left a ticket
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
