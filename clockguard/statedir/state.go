// Package statedir keeps a daemon's memory from one process to the next, with no disk on an ID's path.
//
// The state file is written in the background. Each version is a new file that names its own inode and
// birth time, so a copy or a restored backup shows itself. The live record, in memory-backed storage,
// has the exact last issued time, and shows a snapshot that was rolled back.
package statedir

import (
	"errors"
	"reflect"
	"sync"
	"time"

	"snowflaked/clockguard"
)

const (
	// offsetSlack lets the two clocks drift apart a little between writes. A restart that finds
	// no live record has to wait it out, so it is below the default --max-clock-wait.
	offsetSlack = 8 * time.Millisecond
	// offsetExcess is how far the stored offset may be too high. Readings err low on a busy host.
	offsetExcess = 100 * time.Millisecond
	// stallAfter is how long a write may be outstanding before the disk counts as stalled.
	stallAfter = 2 * time.Second
)

// ErrNotYet means that the clock has moved forward, and the state file is about to say so.
var ErrNotYet = errors.New("the state file does not cover this clock yet")

// State is safe for concurrent use. Only Begin and the flushes touch the disk.
type State struct {
	disk   Disk
	clock  clockguard.Clock
	origin Origin
	noLive error
	// Signals to KeepFlushed.
	dirty, urgent chan struct{}

	flushing sync.Mutex // held across a write of the state file

	mu      sync.Mutex
	record  record // what the next flush writes
	written record // what the last flush wrote
	live    Live   // nil if there is none
	buffer  []byte
	// flushed is the generation that the state file is known to have reached.
	flushed uint64
	// coveredOffset is at most the MaxOffset of the state file, whichever write has landed.
	coveredOffset time.Duration
	// When the oldest unflushed tick was issued, and when the offset was raised.
	unflushed, writing, raised moment
	liveErr, flushErr          error
}

// moment is a monotonic reading, or none.
type moment struct {
	at  time.Duration
	set bool
}

func (m *moment) start(now time.Duration) {
	if !m.set {
		*m = moment{at: now, set: true}
	}
}

func (m *moment) overdue(now time.Duration) bool { return m.set && now-m.at > stallAfter }

// Path names the state directory.
func (s *State) Path() string { return s.disk.Path() }

// Origin says how the state came to this process.
func (s *State) Origin() Origin { return s.origin }

// NoLive says why there is no live record, or is nil.
func (s *State) NoLive() error { return s.noLive }

// Begin makes the directory this process's own, and proves that it can be written. It erases the
// signs of the state's origin, so memo must hold whatever follows from them.
func (s *State) Begin(memo Memo) error {
	s.mu.Lock()
	s.record.Memo = memo
	s.mu.Unlock()
	if err := s.Flush(); err != nil {
		return unwritable(s.Path(), err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.liveErr != nil { // its storage is full
		s.live, s.noLive, s.liveErr = nil, s.liveErr, nil
	}
	return nil
}

// Memo returns what was last remembered. Its slices must not be changed.
func (s *State) Memo() Memo {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record.Memo
}

// Update changes the memo, and reports whether it now differs. It is durable after the next flush.
func (s *State) Update(change func(*Memo)) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.record.Memo
	change(&s.record.Memo)
	if changed = !reflect.DeepEqual(old, s.record.Memo); changed {
		signal(s.urgent)
	}
	return changed
}

// Seen returns what etcd has acknowledged to this directory's processes.
func (s *State) Seen() Seen {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record.Seen
}

// RecordSeen stores what etcd has acknowledged. It does not block.
func (s *State) RecordSeen(seen Seen) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.record.Seen = seen
	s.writeLive(true)
	signal(s.dirty)
}

// Journal returns the serial number that the journal should have reached.
func (s *State) Journal() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record.Journal
}

// RecordJournal raises that number. If the journal's file is known to have it, the live record need not be told at once.
func (s *State) RecordJournal(serial int64, inFile bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.record.Journal = max(s.record.Journal, serial); !inFile {
		s.writeLive(true)
	}
	signal(s.dirty)
}

// LastIssuedMs returns a time that no issued ID is later than, or 0.
func (s *State) LastIssuedMs() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record.LastIssuedMs
}

// RecordIssued raises the last issued time to a tick that the clock reads now. No ID of that tick may
// leave until it has returned nil. From then on, any later process of this boot starts above the tick.
func (s *State) RecordIssued(tickStartMs int64, now clockguard.Reading) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.raiseOffset(now)
	if err := s.failure(now); err != nil {
		return err
	}
	if !s.covers(now) {
		return ErrNotYet
	}
	s.record.LastIssuedMs = tickStartMs
	s.writeLive(false)
	s.unflushed.start(now.Mono)
	signal(s.dirty)
	return s.liveErr
}

// FollowClock keeps the state file ready for IDs at this setting of the clock, so that none has to wait
// for the disk. If none is expected, a wrong clock leaves no trace. It reports whether a flush is needed.
func (s *State) FollowClock(now clockguard.Reading, expectIDs bool) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.record.MaxOffset
	switch {
	case !expectIDs:
		s.setOffset(0)
	case now.Offset()+offsetExcess < old:
		s.setOffset(now.Offset() + offsetSlack)
	default:
		s.raiseOffset(now)
	}
	return s.record.MaxOffset != old
}

func (s *State) raiseOffset(now clockguard.Reading) {
	if now.Offset()+offsetSlack/2 > s.record.MaxOffset {
		s.setOffset(now.Offset() + offsetSlack)
		s.raised.start(now.Mono)
	}
}

func (s *State) setOffset(offset time.Duration) {
	if offset == s.record.MaxOffset {
		return
	}
	s.record.MaxOffset = offset
	if offset <= s.coveredOffset {
		s.coveredOffset, s.raised = offset, moment{}
	}
	signal(s.urgent)
}

func (s *State) covers(now clockguard.Reading) bool { return now.Offset() <= s.coveredOffset }

// Stop notes that this process has issued its last ID.
func (s *State) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.record.Stopped = true
}

func (s *State) writeLive(withTail bool) {
	if s.live == nil || s.flushed == 0 {
		return // until the first flush, the old live record is the only evidence of a rollback
	}
	live := liveRecord{Run: s.record.Run, Flushed: s.flushed, LastIssuedMs: s.record.LastIssuedMs, Seen: s.record.Seen, Journal: s.record.Journal}
	if s.buffer = live.appendHead(s.buffer); withTail {
		s.buffer = live.appendTail(s.buffer)
	}
	s.liveErr = s.live.Write(s.buffer)
}

// Health returns whether flushes are lagging, and the failure that prevents issuing, if any.
func (s *State) Health() (stalled bool, failure error) {
	now := s.clock.Read()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writing.overdue(now.Mono) || s.unflushed.overdue(now.Mono), errors.Join(s.failure(now), s.liveErr)
}

func (s *State) failure(now clockguard.Reading) error {
	if s.flushErr == nil && !s.covers(now) && s.raised.overdue(now.Mono) {
		return ErrStalled
	}
	return s.flushErr
}

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
