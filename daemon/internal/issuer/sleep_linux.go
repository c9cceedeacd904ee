package issuer

import (
	"time"

	"golang.org/x/sys/unix"
)

// sleep asks the kernel directly: on Linux an idle Go process rounds its timers up to 1 ms,
// which would skip ticks at full load. Waking early on a signal is harmless.
func sleep(d time.Duration) {
	length := unix.NsecToTimespec(d.Nanoseconds())
	_ = unix.Nanosleep(&length, nil)
}
