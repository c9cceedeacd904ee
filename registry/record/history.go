package record

import (
	"fmt"
	"strconv"
	"strings"
)

// Write names an acknowledged write by the receipt that it left.
//
// A process writes in lanes, each of which has one write under way at a time and one key under receipts/.
// Every write puts its lane's key, so that key's count of puts says how many of the lane's writes etcd has.
type Write struct {
	Era string `json:"era,omitempty"`
	// Lane is the process's identity, a slash and a number. It is empty where a revision is all that is known.
	Lane     string `json:"lane,omitempty"`
	Puts     int64  `json:"puts,omitempty"`
	Revision int64  `json:"revision,omitempty"`
}

// Identity returns that of the process which made the write.
func (w Write) Identity() string {
	identity, _, _ := strings.Cut(w.Lane, "/")
	return identity
}

// Receipt is the value that a write leaves. Its numbers follow the process's updates of counters and sequences.
type Receipt struct {
	// Name tells the write from every other.
	Name string
	// Updated rises with each, this write included. UpdatedAt is the revision of the last, or 0 if that is this write.
	Updated, UpdatedAt int64
	// HandedOut counts those whose results had left before it.
	HandedOut int64
}

func (r Receipt) String() string {
	return fmt.Sprintf("%s %d %d %d", r.Name, r.Updated, r.UpdatedAt, r.HandedOut)
}

// ParseReceipt undoes String.
func ParseReceipt(value string) (r Receipt) {
	r.Name, value, _ = strings.Cut(value, " ")
	for _, number := range []*int64{&r.Updated, &r.UpdatedAt, &r.HandedOut} {
		var text string
		text, value, _ = strings.Cut(value, " ")
		*number, _ = strconv.ParseInt(text, 10, 64) // a daemon that keeps no journal shows no updates
	}
	return r
}

// History is how far etcd, or a backup of it, has got.
type History struct {
	// Era has no ID until a daemon has read the cluster.
	Era      Era
	Revision int64
	// Receipts is by lane.
	Receipts map[string]Entry
	Pruned   Pruned
}

// Pruned says up to which revision the receipts of ended processes may have been removed.
type Pruned struct {
	Era      string `json:"era"`
	Revision int64  `json:"revision"`
	// Identity is the greatest of those processes'.
	Identity string `json:"identity"`
}

// Seen is what a host remembers of etcd, as durably as its last issued time.
type Seen struct {
	// Era is the one that the rest belongs to. Revisions and indexes compare only within one.
	Era      string
	Revision int64
	LogIndex uint64
	// ReserveMs is the longest --reserve in the cluster, which etcd may forget too.
	ReserveMs int64
	// Writes is the host's latest, and the latest that it has seen of a backup's host.
	// etcd loses only a tail, so these stand for all that came before.
	Writes []Write
	// WentBack is set once etcd has answered from below Revision. It is not stored.
	WentBack bool
}
