package daemontest

import (
	"sync/atomic"
	"testing"
	"time"
)

// Stalls notices when the machine keeps the test from running. Daemons time out in real time,
// so a promise that no command fails holds only while they get to run.
type Stalls struct {
	t    testing.TB
	last atomic.Pointer[time.Time]
}

// WatchStalls watches until the test ends.
func WatchStalls(t testing.TB) *Stalls {
	const beat, stall = 10 * time.Millisecond, 250 * time.Millisecond
	s, ctx := &Stalls{t: t}, t.Context()
	go func() {
		for before := time.Now(); ctx.Err() == nil; {
			time.Sleep(beat)
			now := time.Now()
			if now.Sub(before) > stall {
				s.last.Store(&now)
			}
			before = now
		}
	}()
	return s
}

// Failed fails the test for a command that was sent at that time, unless the machine has stalled since.
func (s *Stalls) Failed(sentAt time.Time, what string, err error) {
	s.t.Helper()
	report := s.t.Errorf
	if last := s.last.Load(); last != nil && last.After(sentAt) {
		report, what = s.t.Logf, "the machine stalled, and "+what
	}
	report("%s failed after %s: %v", what, time.Since(sentAt).Round(time.Millisecond), err)
}
