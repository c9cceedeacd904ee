package registry

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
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

// logStamp says how far Raft's log had got. A restore keeps the stamp and starts the log again.
type logStamp struct {
	Index uint64 `json:"index"`
	// Etcd is etcd's own cluster id, which changes when the keys are copied to another etcd.
	Etcd      string `json:"etcd"`
	ReserveMs int64  `json:"reserve_ms"`
}

const (
	// A restore ends every connection, unless a proxy hides that. These bound the time to the next look.
	readsPerLook     = 30
	revisionsPerLook = 10_000
)

// witness compares etcd's answers with its earlier ones.
type witness struct {
	mu       sync.Mutex
	memory   Memory
	guarded  bool
	evidence string // of a loss that etcd has no record of yet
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

// reading is one read of the cluster's records, with what the host knew when it asked.
type reading struct {
	view       ClusterView
	header     *pb.ResponseHeader
	before     Seen
	reconnects uint64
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
		w.enter(memory.Seen.Era, view.Era) // another host has recorded this loss
		return false, nil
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
	return ""
}

// enter moves the host to a later era, in which it has seen nothing yet.
func (w *witness) enter(from, to string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if seen := &w.memory.Seen; seen.Era == from {
		*seen = Seen{Era: to, ReserveMs: seen.ReserveMs}
		w.evidence, w.trusted = "", nil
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

// restamp keeps the stamp near the log's end with few writes. If it fails, the older stamp is still true.
func (r *Registry) restamp(ctx context.Context, view ClusterView, stamp logStamp) {
	const leastStep = 4
	longerReserve := stamp.ReserveMs > view.stamp.ReserveMs
	if !longerReserve && stamp.Index < view.stamp.Index+max(view.stamp.Index/8, leastStep) {
		return
	}
	stamp.Index = max(stamp.Index, view.stamp.Index)
	puts := []clientv3.Op{clientv3.OpPut(r.stampKey(), encode(stamp))}
	if longerReserve && view.Settling && view.Freeze != nil && view.Freeze.LostHistory {
		wait, err := r.waitForSlots(ctx, stamp)
		if err != nil {
			return
		}
		puts = append(puts, wait)
	}
	_, _ = r.txn(ctx, slices.Concat(unchanged(r.eraKey(), view.eraVersion), unchanged(r.stampKey(), view.stampVersion)), puts, nil)
}
