package doctor

import (
	"time"

	"golang.org/x/sys/unix"
)

func inMemory(volume *unix.Statfs_t) bool { return volume.Type == unix.TMPFS_MAGIC }

func (e *examination) checkTimeSync() {
	const check = "time sync"
	var clock unix.Timex // with no modes set, adjtimex only reads
	switch state, err := unix.Adjtimex(&clock); {
	case err != nil:
		e.note(check, Warn, "cannot ask the kernel: "+err.Error(), "run doctor outside the sandbox, or look at timedatectl")
	case state == unix.TIME_ERROR:
		e.note(check, Warn, "the clock is not synchronised", "run chrony or systemd-timesyncd, set to slew rather than step once the host is up")
	default:
		e.ok(check, "the clock is synchronised, to within %s", (time.Duration(clock.Maxerror) * time.Microsecond).Round(time.Millisecond))
	}
}
