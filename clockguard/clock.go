// Package clockguard keeps a daemon's IDs in order whatever its clock does. It judges
// readings of the clock, and owns the state directory where the last issued time is kept.
package clockguard

import "time"

// Reading is both clocks at one moment.
type Reading struct {
	WallNs int64         // Unix time, which can be stepped
	Mono   time.Duration // time since an arbitrary start, which cannot
}

// WallMs is the wall clock in Unix milliseconds.
func (r Reading) WallMs() int64 { return r.WallNs / int64(time.Millisecond) }

// Until returns how long the wall clock has to run to reach a Unix millisecond.
func (r Reading) Until(unixMs int64) time.Duration {
	// Sub saturates, where arithmetic on nanoseconds would overflow after 292 years.
	return time.UnixMilli(unixMs).Sub(time.Unix(0, r.WallNs))
}

// offset is constant until the wall clock is stepped or the host is suspended.
func (r Reading) offset() time.Duration { return time.Duration(r.WallNs) - r.Mono }

// Clock is the source of readings.
type Clock interface{ Read() Reading }

// SystemClock returns the host's clock.
func SystemClock() Clock { return systemClock{start: time.Now()} }

type systemClock struct{ start time.Time }

func (c systemClock) Read() Reading {
	now := time.Now()
	return Reading{WallNs: now.UnixNano(), Mono: now.Sub(c.start)}
}
