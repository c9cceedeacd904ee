package registry

import (
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/registry/record"
)

// Memory is what a host brings to the search for lost history.
type Memory struct {
	Seen record.Seen
	// EtcdID is that of the etcd which Seen is about, or 0.
	EtcdID uint64
	// Remember is called after every answer that adds to Seen. It must not block.
	Remember func(record.Seen)
	// Doubt is called when an answer shows that the cluster must be read again. It must not block.
	Doubt func()
}

// session is a process's identity, and what etcd has acknowledged to it.
type session struct {
	turns chan struct{} // one for each lane in use

	mu       sync.Mutex
	memory   Memory
	identity string
	lanes    []*Lane
	// shown has the numbers for the identity's next receipt.
	shown record.Receipt
	// accepted is set once a read has shown that this is the etcd which the memory is about.
	accepted bool
	// entering is set from a change of era until then, on a host that stores its memory.
	// It leaves no receipt meanwhile, as it would not know the identity after a crash.
	entering bool
	// backupWrite is the entry of Seen.Writes that is another host's.
	backupWrite record.Write
}

// Guard makes every later write depend on what the host remembers.
func (r *Registry) Guard(memory Memory) {
	r.Expect(memory.EtcdID)
	s := &r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	s.memory, s.accepted = memory, false
}

// Identity is this process's random name in etcd. It changes with the era, and when the process finds that it has a twin.
func (r *Registry) Identity() string {
	r.session.mu.Lock()
	defer r.session.mu.Unlock()
	return r.session.identity
}

// NewIdentity fails the writes that are under way, whatever etcd answers.
func (r *Registry) NewIdentity() {
	r.session.mu.Lock()
	defer r.session.mu.Unlock()
	r.session.rename()
}

// rename begins the identity with the time, so that one which began after receipts were pruned is not taken for one of those.
func (s *session) rename() {
	s.identity = fmt.Sprintf("%09X%s", max(time.Now().Unix(), 0), rand.Text()[:17])
	s.lanes, s.shown = nil, record.Receipt{}
}

// ShowUpdates makes an identity's later receipts say that it has handed out so many updates.
func (r *Registry) ShowUpdates(identity string, updates int64) {
	s := &r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if identity == s.identity {
		s.shown.HandedOut = max(s.shown.HandedOut, updates)
	}
}

// Seen returns what etcd has acknowledged so far. Its slice is never changed.
func (r *Registry) Seen() record.Seen {
	r.session.mu.Lock()
	defer r.session.mu.Unlock()
	return r.session.memory.Seen
}

// EnterEra moves the host to a later era, in which it has a new identity and has seen nothing yet.
func (r *Registry) EnterEra(era string) {
	s := &r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rename()
	s.memory.Seen, s.accepted, s.entering = record.Seen{Era: era, ReserveMs: s.memory.Seen.ReserveMs}, false, s.memory.Remember != nil
	s.remember()
}

// Accept adds a view that shows no loss to what the host remembers. It returns false if the cluster must be read again:
// another call has found a loss meanwhile, or the process has had to take a new identity.
func (r *Registry) Accept(view record.ClusterView, stamp record.LogStamp) bool {
	r.Expect(view.EtcdID)
	s := &r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := &s.memory.Seen
	if seen.WentBack {
		return false
	}
	// The receipts of a process that was struck off are pruned in time, and its lanes cannot go on without them.
	pruned := func(l *Lane) bool {
		return l.last.Puts > 0 && l.last.Revision <= view.Pruned.Revision && view.Receipts[l.last.Lane].Puts == 0
	}
	if view.Self.Identity == s.identity && view.Pruned.Era == view.Era.ID && slices.ContainsFunc(s.lanes, pruned) {
		s.rename()
		return false
	}
	s.accepted, s.entering, s.memory.EtcdID = true, false, view.EtcdID
	seen.Era, seen.ReserveMs = view.Era.ID, stamp.ReserveMs
	seen.Revision, seen.LogIndex = max(seen.Revision, view.Revision), max(seen.LogIndex, stamp.Index)

	// A receipt that was pruned would fail every write.
	writes := slices.DeleteFunc(slices.Clone(seen.Writes), func(w record.Write) bool {
		return slices.Contains(view.Remembered.Writes, w) && view.Receipts[w.Lane].Puts == 0
	})
	for _, backup := range view.Backups {
		newest := backup.Confirmed
		if newest.Lane != "" && !slices.ContainsFunc(writes, func(w record.Write) bool { return w.Revision >= newest.Revision }) {
			writes = append(slices.DeleteFunc(writes, func(w record.Write) bool { return w == s.backupWrite }), newest)
			s.backupWrite = newest
		}
	}
	seen.Writes = writes
	s.remember()
	return true
}

// noteRevision takes an answer to a request that was sent when the host had seen before. It reports whether Seen must be stored.
func (s *session) noteRevision(before record.Seen, header *pb.ResponseHeader) (news bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := &s.memory.Seen
	switch {
	case seen.Era != before.Era:
	case s.memory.EtcdID != 0 && s.memory.EtcdID != header.ClusterId:
		s.doubt()
	case header.Revision < before.Revision:
		seen.WentBack = true
		s.doubt()
	case s.accepted && header.Revision > seen.Revision:
		seen.Revision, news = header.Revision, true
	}
	return news
}

func (s *session) store() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remember()
}

func (s *session) remember() {
	if s.memory.Remember != nil {
		s.memory.Remember(s.memory.Seen)
	}
}

func (s *session) doubt() {
	if s.memory.Doubt != nil {
		s.memory.Doubt()
	}
}

// Doubt asks for the cluster to be read again before anything more is decided.
func (r *Registry) Doubt() {
	r.session.mu.Lock()
	defer r.session.mu.Unlock()
	r.session.doubt()
}
