package counter

import "time"

// Busy clients send their next command just after an answer. Unless the engine waits a moment
// for them, they fall into two groups that take turns, and each command waits for two commits.
const (
	minCrowd    = 4
	returnLimit = 2 * time.Millisecond
	// After waiting in vain, this many crowded commits go without.
	commitsWithoutWaiting = 8
)

// expectBack prepares to wait for the clients about to be answered, if that is likely to pay.
func (e *Engine) expectBack(answered *batch) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	expected := len(answered.jobs) + len(e.arrivals)
	if expected+e.schedule.length() < minCrowd || len(answered.keys) > MaxKeys/2 {
		return false
	}
	if e.commitsBeforeWaiting > 0 {
		e.commitsBeforeWaiting--
		return false
	}
	e.wakeFor = expected
	select {
	case <-e.arrived:
	default:
	}
	return true
}

func (e *Engine) awaitReturns() {
	select {
	case <-e.arrived:
	case <-time.After(returnLimit):
		e.commitsBeforeWaiting = commitsWithoutWaiting
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.wakeFor = 0
}
