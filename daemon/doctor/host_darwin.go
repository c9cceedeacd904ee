package doctor

import "golang.org/x/sys/unix"

func inMemory(volume *unix.Statfs_t) bool {
	return unix.ByteSliceToString(volume.Fstypename[:]) == "tmpfs"
}

func (e *examination) checkTimeSync() {
	e.note("time sync", Warn, "not checked on macOS", "turn on setting the time automatically, in Date & Time")
}
