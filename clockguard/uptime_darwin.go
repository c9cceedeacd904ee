package clockguard

import "golang.org/x/sys/unix"

// uptimeClock is the clock behind Go's monotonic readings.
const uptimeClock = unix.CLOCK_UPTIME_RAW
