// Package clockguard reads the host's clock and notices when it is stepped.
package clockguard

import (
	"time"

	"golang.org/x/sys/unix"
)

// Reading is both clocks at one moment.
type Reading struct {
	WallNs int64         // Unix time, which can be stepped
	Mono   time.Duration // time since the boot, which cannot; all processes of a host agree on it
}

// WallMs is the wall clock in Unix milliseconds.
func (r Reading) WallMs() int64 { return r.WallNs / int64(time.Millisecond) }

// Until returns how long the wall clock has to run to reach a Unix millisecond.
func (r Reading) Until(unixMs int64) time.Duration {
	// Sub saturates, where arithmetic on nanoseconds would overflow after 292 years.
	return time.UnixMilli(unixMs).Sub(time.Unix(0, r.WallNs))
}

// Offset is constant until the wall clock is stepped or the host is suspended.
func (r Reading) Offset() time.Duration { return time.Duration(r.WallNs) - r.Mono }

// Clock is the source of readings.
type Clock interface{ Read() Reading }

// SystemClock returns the host's clock.
func SystemClock() Clock {
	// Go hides the kernel's monotonic reading, so it is paired with Go's own here.
	// The thread can lose the processor between the two, so the closest of a few pairs is kept.
	var best systemClock
	for n, bestGap := 0, time.Duration(0); n < 5; n++ {
		var uptime unix.Timespec
		start := time.Now()
		_ = unix.ClockGettime(uptimeClock, &uptime) // cannot fail for this clock
		if gap := time.Since(start); n == 0 || gap < bestGap {
			best, bestGap = systemClock{start: start, uptime: time.Duration(uptime.Nano())}, gap
		}
	}
	return best
}

type systemClock struct {
	start  time.Time
	uptime time.Duration // at start
}

func (c systemClock) Read() Reading {
	now := time.Now()
	return Reading{WallNs: now.UnixNano(), Mono: c.uptime + now.Sub(c.start)}
}
