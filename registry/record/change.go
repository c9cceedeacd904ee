package record

// Change is what a write left of one counter or sequence.
type Change struct {
	Path      string `json:"path"`
	Deleted   bool   `json:"deleted,omitempty"`
	Value     int64  `json:"value,omitempty"`
	ExpiresMs int64  `json:"expires_ms,omitempty"`
	// LoweredAt is the revision at which the same host last took the name back or brought its expiry closer, or 0.
	LoweredAt int64 `json:"lowered_at,omitempty"`
	// Decreased is set if it was not only the expiry.
	Decreased bool `json:"decreased,omitempty"`
}

// Written is a change and the write that made it.
type Written struct {
	Change
	Write Write `json:"write"`
}

// IsAttempt reports whether the change got no answer, and so may not have been made.
func (w Written) IsAttempt() bool { return w.Write == Write{} }
