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

// returns is the engine's wait for clients that it has answered.
type returns struct {
	expected int // how many arrivals end the wait, or 0 if there is none
	limit    *time.Timer
	// commitsToSkip is how many crowded commits are still to go without a wait.
	commitsToSkip int
}

// areBack ends the wait if enough jobs have arrived.
func (r *returns) areBack(arrivals int) bool {
	if r.expected > 0 && arrivals >= r.expected {
		r.expected = 0
		r.limit.Stop()
	}
	return r.expected == 0
}

// expectBack begins to wait for the clients about to be answered, if that is likely to pay. It needs the scheduling lock.
func (e *Engine) expectBack(answered *batch) {
	e.mu.Lock()
	defer e.mu.Unlock()
	r, expected := &e.returns, len(answered.jobs)+len(e.arrivals)
	switch {
	case expected+e.schedule.length() < minCrowd || len(answered.keys) > MaxKeys/2:
	case r.commitsToSkip > 0:
		r.commitsToSkip--
	default:
		r.expected, r.limit = expected, time.AfterFunc(returnLimit, e.stopExpecting)
	}
}

func (e *Engine) stopExpecting() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if r := &e.returns; r.expected > 0 {
		r.expected, r.commitsToSkip = 0, commitsWithoutWaiting
		e.wakeCommitter()
	}
}
