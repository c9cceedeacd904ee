package registry

import (
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	turnQueues = 24
	// turnLasts is how long a ticket may stay at the head before its host is taken for dead.
	turnLasts = time.Second
)

// turn is an update's place in line.
//
// Under plain compare-and-swap the host that has just won knows the new value first and wins
// again, so a distant host starves. A host that loses therefore leaves a ticket, and nobody writes
// while an older ticket is in the queue that the counter's name hashes to. Tickets give
// fairness only: the compare-and-swap keeps the counters right, whatever happens to them.
//
// The zero turn never waits, which suits an etcd with one client.
type turn struct {
	folder   string
	queues   []string
	name     string
	revision int64 // of our tickets, all put in one transaction; 0 if we have none
	ahead    []int64
	tickets  []*mvccpb.KeyValue
}

func newTurn(prefix string, keys []string) turn {
	t := turn{folder: prefix + "turns/", name: rand.Text()}
	var used [turnQueues]bool
	for _, key := range keys {
		if n := crc32.ChecksumIEEE([]byte(key)) % turnQueues; !used[n] {
			used[n], t.queues = true, append(t.queues, fmt.Sprintf("%s%02d/", t.folder, n))
		}
	}
	return t
}

func (t *turn) held() bool { return t.revision != 0 }

func (t *turn) guards() (guards []clientv3.Cmp) {
	for _, queue := range t.queues {
		if oldest := clientv3.CreateRevision(queue); t.held() {
			guards = append(guards, clientv3.Compare(oldest, ">", t.revision-1).WithPrefix())
		} else {
			guards = append(guards, clientv3.Compare(oldest, "=", 0).WithPrefix())
		}
	}
	return guards
}

func (t *turn) join() (puts []clientv3.Op) {
	for _, queue := range t.queues {
		if !t.held() {
			puts = append(puts, clientv3.OpPut(queue+t.name, "{}"))
		}
	}
	return puts
}

// clear empties every queue. An outage leaves a ticket of each host that was waiting,
// and they would hold things up one after another. Hosts that are alive join again.
func (t *turn) clear() []clientv3.Op {
	return []clientv3.Op{clientv3.OpDelete(t.folder, clientv3.WithPrefix())}
}

func (t *turn) leave() (deletes []clientv3.Op) {
	for _, ticket := range t.tickets {
		if ticket.CreateRevision == t.revision {
			deletes = append(deletes, clientv3.OpDelete(string(ticket.Key)))
		}
	}
	return deletes
}

func (t *turn) look() []clientv3.Op {
	if len(t.queues) == 0 {
		return nil
	}
	return []clientv3.Op{clientv3.OpGet(t.folder, clientv3.WithPrefix())}
}

// learn takes what look found.
func (t *turn) learn(found keySets) {
	t.tickets, t.revision, t.ahead = slices.Concat(found...), 0, nil
	for _, ticket := range t.tickets {
		if strings.HasSuffix(string(ticket.Key), t.name) {
			t.revision = ticket.CreateRevision
		}
	}
	for _, ticket := range t.tickets {
		inOurQueue := slices.ContainsFunc(t.queues, func(queue string) bool { return strings.HasPrefix(string(ticket.Key), queue) })
		if inOurQueue && ticket.CreateRevision < t.revision {
			t.ahead = append(t.ahead, ticket.CreateRevision)
		}
	}
	slices.Sort(t.ahead)
	t.ahead = slices.Compact(t.ahead)
}
