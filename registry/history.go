package registry

import (
	"fmt"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// Seen is the most that etcd has acknowledged to one host.
type Seen struct {
	// Era names etcd's history since its last loss. Revisions and indexes compare only within one.
	Era      string `json:"era"`
	Revision int64  `json:"revision"`
	LogIndex uint64 `json:"log_index"`
	// ReserveMs is the longest --reserve in the cluster, which etcd may forget too.
	ReserveMs int64 `json:"reserve_ms"`
}

// Memory is what a host brings to the search for lost history.
type Memory struct {
	// ClusterID is the only cluster that is examined, and so the only one that is written to.
	ClusterID string
	// Seen is from the last process. Only the first call of Guard uses it.
	Seen    Seen
	Reserve time.Duration
	// Now dates a freeze.
	Now func() time.Time
	// Remember, if set, is called after every answer that adds to Seen. It must not block.
	Remember func(Seen)
}

const (
	// A restore ends every connection, unless a proxy hides that. These bound the time to the next look.
	readsPerLook     = 30
	revisionsPerLook = 10_000
)

// witness compares etcd's answers with its earlier ones.
type witness struct {
	mu        sync.Mutex
	memory    Memory
	guarded   bool
	evidence  string    // of a loss that etcd has no record of yet
	lastWrite lastWrite // in the era of memory.Seen
	// trusted is the last examined view, or nil while the log index must be looked at again.
	trusted    *ClusterView
	latest     ClusterView // stays when trusted is dropped
	eraChanged chan struct{}
	lastLook   look
	reads      int
}

// look is the state of things when the log index was last asked for.
type look struct {
	reconnects, term uint64
	revision         int64
}

// Guard makes every later read of the cluster look for lost history, and freeze the cluster if it
// finds any, before it returns. Call it again if the host accepts another cluster id or reserve.
func (r *Registry) Guard(memory Memory) {
	w := &r.witness
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.guarded {
		memory.Seen = w.memory.Seen
	}
	w.memory, w.guarded, w.trusted = memory, true, nil
}

// ReportLoss adds the caller's own evidence, which the next read of the cluster turns into a freeze.
// era is the one in which etcd still had what is now missing, or "" if that is not known.
// If the host has left that era, the loss has had its freeze already.
func (r *Registry) ReportLoss(era, evidence string) {
	w := &r.witness
	w.mu.Lock()
	defer w.mu.Unlock()
	if era == "" || era == w.memory.Seen.Era {
		w.evidence, w.trusted = evidence, nil
	}
}

// Seen returns what etcd has acknowledged so far.
func (r *Registry) Seen() Seen {
	r.witness.mu.Lock()
	defer r.witness.mu.Unlock()
	return r.witness.memory.Seen
}

// compare takes an answer to a request that was sent when the host had seen before.
func (w *witness) compare(before Seen, header *pb.ResponseHeader) {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := &w.memory.Seen
	if !w.guarded || seen.Era != before.Era {
		return
	}
	if header.Revision < before.Revision && w.evidence == "" {
		w.evidence = fmt.Sprintf("etcd is at revision %d, but had acknowledged %d", header.Revision, before.Revision)
	}
	// A young log is looked at more often, so that its stamp soon outgrows a restored one.
	farOn := header.Revision-w.lastLook.revision > min(w.lastLook.revision/2, revisionsPerLook)
	if w.evidence != "" || header.RaftTerm > w.lastLook.term || farOn {
		w.trusted = nil
	}
	// Before the first look the answer may be another cluster's.
	if w.lastLook != (look{}) && header.Revision > seen.Revision {
		seen.Revision = header.Revision
		w.remember()
	}
}

func (w *witness) remember() {
	if w.memory.Remember != nil {
		w.memory.Remember(w.memory.Seen)
	}
}

// distrust makes the next update read the cluster first.
func (w *witness) distrust() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trusted = nil
}

// Latest returns the cluster as this host last examined it, without asking etcd.
func (r *Registry) Latest() ClusterView {
	r.witness.mu.Lock()
	defer r.witness.mu.Unlock()
	return r.witness.latest
}

// EraChanged has one receiver, which it tells when Latest shows a loss, a freeze or a thaw.
func (r *Registry) EraChanged() <-chan struct{} { return r.witness.eraChanged }

// trustedView returns the last examined view, unless etcd may have been restored since.
func (r *Registry) trustedView() *ClusterView {
	w := &r.witness
	w.mu.Lock()
	defer w.mu.Unlock()
	if r.Reconnects() != w.lastLook.reconnects {
		w.trusted = nil
	}
	return w.trusted
}

// enter moves the host to a later era, in which it has seen nothing yet.
func (w *witness) enter(from, to string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if seen := &w.memory.Seen; seen.Era == from {
		*seen = Seen{Era: to, ReserveMs: seen.ReserveMs}
		w.evidence, w.trusted, w.lastWrite = "", nil, lastWrite{}
		w.remember()
	}
}

// trust accepts a reading, unless another call has found something meanwhile.
func (w *witness) trust(read *reading, looked bool, stamp logStamp) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := &w.memory.Seen
	if w.evidence != "" || seen.Era != read.before.Era || !looked && w.trusted == nil {
		return false
	}
	if looked {
		w.lastLook = look{reconnects: read.reconnects, term: read.header.RaftTerm, revision: read.header.Revision}
	}
	read.view.Examined = true
	if w.latest.Era != read.view.Era || w.latest.Revision <= read.view.Revision {
		if w.latest.eraVersion != read.view.eraVersion {
			select {
			case w.eraChanged <- struct{}{}:
			default:
			}
		}
		w.latest = read.view
	}
	w.trusted = new(w.latest)
	next := Seen{Era: read.view.Era, Revision: max(seen.Revision, read.header.Revision), LogIndex: max(seen.LogIndex, stamp.Index), ReserveMs: stamp.ReserveMs}
	if next != *seen {
		*seen = next
		w.remember()
	}
	return true
}
