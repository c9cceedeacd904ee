package api

import "time"

// Freeze says why counters and new blocks of sequences are refused.
type Freeze struct {
	Since time.Time `json:"since"`
	Cause string    `json:"cause"`
	// LostHistory tells a freeze on evidence from one made by hand.
	LostHistory bool `json:"lost_history"`
	// Reported names the hosts that have put back what they knew.
	Reported []string `json:"reported"`
}
