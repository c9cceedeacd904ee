package clockguard

import (
	"context"
	"errors"
	"time"
)

const flushInterval = 500 * time.Millisecond

func (s *State) markDirty() {
	select {
	case s.dirty <- struct{}{}:
	default:
	}
}

// KeepFlushed flushes every write within a second, and does nothing while there are none.
func (s *State) KeepFlushed(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.dirty:
		}
		if s.Flush() != nil {
			s.markDirty()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(flushInterval):
		}
	}
}

// Flush makes the state durable. After a failure it writes the record again first,
// because the kernel may have dropped the pages that it could not flush.
func (s *State) Flush() error {
	s.mu.Lock()
	var err error
	if s.writeErr != nil || s.flushErr != nil {
		err = s.write(s.lastIssuedMs)
	}
	s.mu.Unlock()
	if err != nil {
		return err
	}
	err = s.disk.FlushState()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flushErr = err
	return err
}

// Health returns the failure that prevents issuing, if any, and whether flushes are lagging.
func (s *State) Health() (flushStalled bool, failure error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if errors.Is(s.flushErr, ErrStalled) {
		return true, s.writeErr
	}
	if s.writeErr != nil {
		return false, s.writeErr
	}
	return false, s.flushErr
}
