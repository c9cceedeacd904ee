package statedir

import (
	"context"
	"reflect"
	"time"
)

const flushInterval = 500 * time.Millisecond

// KeepFlushed writes every change to the disk within a second, and does nothing while there are none.
// It can outlast ctx for as long as the disk hangs.
func (s *State) KeepFlushed(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.urgent:
		case <-s.dirty:
			select {
			case <-ctx.Done():
				return
			case <-s.urgent:
			case <-time.After(flushInterval):
			}
		}
		_ = s.Flush() // Health reports a failure, and the state stays dirty
	}
}

// FlushDue reports whether there is something to flush, and whether that should be done at once.
// It is for a caller that stands in for KeepFlushed.
func (s *State) FlushDue() (due, urgent bool) {
	return len(s.dirty)+len(s.urgent) > 0, len(s.urgent) > 0
}

// FlushWithin is Flush, but fails with ErrStalled rather than wait longer than limit.
func (s *State) FlushWithin(limit time.Duration) error {
	done := make(chan error, 1)
	go func() { done <- s.Flush() }()
	select {
	case err := <-done:
		return err
	case <-time.After(limit):
		return ErrStalled
	}
}

// Flush makes the state durable.
func (s *State) Flush() error {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	next, needed := s.nextRecord()
	if !needed {
		return nil
	}
	err := s.write(next)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flushErr = err; err != nil {
		signal(s.dirty)
		return err
	}
	s.written, s.flushed, s.writing = next, next.Generation, moment{}
	// The offset may have been lowered meanwhile, for a write that is still to come.
	s.coveredOffset = min(next.MaxOffset, s.record.MaxOffset)
	if s.coveredOffset == s.record.MaxOffset {
		s.raised = moment{}
	}
	s.writeLive(true)
	return nil
}

func (s *State) nextRecord() (next record, needed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, wake := range []chan struct{}{s.dirty, s.urgent} {
		select {
		case <-wake:
		default:
		}
	}
	if s.flushErr == nil && s.liveErr == nil && s.coveredOffset == s.record.MaxOffset && reflect.DeepEqual(s.record, s.written) {
		s.unflushed = moment{}
		return record{}, false
	}
	if s.unflushed.set {
		s.writing.start(s.unflushed.at)
	}
	s.unflushed = moment{}
	s.record.Generation++
	return s.record, true
}

// write replaces the state file. A full disk has no room for a new one, and must not stop IDs.
func (s *State) write(next record) error {
	err := s.disk.Replace(next.encodeInto)
	if err != nil && s.disk.Overwrite(next.encodeInto) == nil {
		return nil
	}
	return err
}
