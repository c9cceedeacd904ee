package core

import (
	"sync"
	"time"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/daemon/internal/claim"
)

// statusTimers measures how long things have been as they are. With that in a metric, an alert
// needs one scrape to tell an outage from a moment's trouble, however far apart the scrapes are.
type statusTimers struct {
	mu         sync.Mutex
	state      api.State
	stateSince time.Time
	// lead is what was left of the reservation when it was first seen to end at reservedUntil.
	reservedUntil time.Time
	lead          time.Duration
}

func (t *statusTimers) inState(status api.Status) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if status.State != t.state {
		t.state, t.stateSince = status.State, time.Now()
	}
	return time.Since(t.stateSince)
}

// reservation returns what is left of the reservation, and how late its extension is.
func (t *statusTimers) reservation(status api.Status, now clockguard.Reading) (left, overdue time.Duration) {
	if status.ReservedUntil == nil {
		return 0, 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	left = max(now.Until(status.ReservedUntil.UnixMilli()), 0)
	if !status.ReservedUntil.Equal(t.reservedUntil) {
		t.reservedUntil = *status.ReservedUntil
		t.lead = min(left, time.Duration(status.ReserveMs)*time.Millisecond)
	}
	return left, max(-claim.ExtendIn(left, t.lead), 0)
}
