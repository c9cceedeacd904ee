package core

import "time"

// How the front ends treat their clients when the daemon stops.
const (
	// LastCall is how long a client that has just connected gets to send its request.
	LastCall = 50 * time.Millisecond
	// DrainLimit is how long a stop waits for requests in flight.
	DrainLimit = 3 * time.Second
)
