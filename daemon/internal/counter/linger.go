package counter

import "time"

const (
	minCrowd    = 4
	lingerLimit = 2 * time.Millisecond
	// After lingering in vain, this many crowded commits go without.
	lingerPause = 8
)

// expectBack prepares to linger for the clients about to be answered, if that is likely to pay.
func (e *Engine) expectBack() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	crowd := len(e.batch.jobs) + len(e.waiting)
	if crowd < minCrowd || len(e.batch.keys) > MaxKeys/2 {
		return false
	}
	if e.impatience > 0 {
		e.impatience--
		return false
	}
	e.wakeFor = crowd
	select {
	case <-e.arrived:
	default:
	}
	return true
}

// linger gives busy clients a moment to send their next command. Without it they
// fall into two groups that take turns, and each waits for two commits.
func (e *Engine) linger() {
	select {
	case <-e.arrived:
	case <-time.After(lingerLimit):
		e.impatience = lingerPause
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.wakeFor = 0
}
