package record

import (
	"time"

	"snowflaked/api"
)

// ClockReply is a reading of a responder's clock.
type ClockReply struct {
	Process string    `json:"process"`
	Clock   time.Time `json:"clock"`
	// After is the revision of a question that the host had seen before it read its clock.
	After int64 `json:"after"`
}

// HostReport is what a daemon tells the fleet about itself.
//
// A daemon with slots stores it under each of them with no lease, and it counts for as long as that
// daemon's slot key lives. A daemon without a slot stores it under its lease.
type HostReport struct {
	Host    string `json:"host"`
	PID     int    `json:"pid"`
	Version string `json:"version"`
	Process string `json:"process"` // its identity, which ties a daemon's reports together
	api.Health
	// Listed is set by a daemon that has no slot, and an entry on the list. A restore can bring this key back without that entry.
	Listed bool `json:"listed,omitempty"`
}
