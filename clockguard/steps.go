package clockguard

import (
	"sync"
	"time"
)

const (
	// FarAhead is how far a clock may jump forward, or lead its peers, without suspicion.
	FarAhead = 5 * time.Minute
	// minStep is above the time that a busy host can lose between reading its two clocks.
	minStep = 100 * time.Millisecond
)

// Watch reads a clock and notices when it is stepped. It is safe for concurrent use.
type Watch struct {
	clock Clock

	mu      sync.Mutex
	offset  time.Duration // at the latest reading
	trusted time.Duration // the lowest offset since the last Trust
	steps   Steps
}

// Steps counts the steps of the wall clock.
type Steps struct {
	Forward, Backward uint64
	Latest            time.Duration
}

// Observation is a reading and what the watch makes of it.
type Observation struct {
	Reading
	Steps Steps
	// Leap is how far the clock has jumped ahead since it was last trusted, if that is over FarAhead.
	Leap time.Duration
}

// NewWatch starts watching a clock.
func NewWatch(clock Clock) *Watch {
	offset := clock.Read().Offset()
	return &Watch{clock: clock, offset: offset, trusted: offset}
}

// Observe reads the clock.
func (w *Watch) Observe() Observation {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := w.clock.Read()
	offset := now.Offset()
	switch step := offset - w.offset; {
	case step >= minStep:
		w.steps = Steps{Forward: w.steps.Forward + 1, Backward: w.steps.Backward, Latest: step}
	case step <= -minStep:
		w.steps = Steps{Forward: w.steps.Forward, Backward: w.steps.Backward + 1, Latest: step}
	}
	w.offset, w.trusted = offset, min(w.trusted, offset)
	seen := Observation{Reading: now, Steps: w.steps}
	if leap := offset - w.trusted; leap > FarAhead {
		seen.Leap = leap
	}
	return seen
}

// Trust accepts the clock as it was set at that reading. A later jump is a new leap.
func (w *Watch) Trust(r Reading) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trusted = r.Offset()
}
