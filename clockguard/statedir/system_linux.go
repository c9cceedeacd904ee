package statedir

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// DefaultMemoryDir is memory-backed storage that every user may write.
const DefaultMemoryDir = "/dev/shm"

func bootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
}

// birthNs returns 0 if the kernel or the file system keeps no birth time.
func birthNs(file *os.File, _ *unix.Stat_t) int64 {
	var stat unix.Statx_t
	if unix.Statx(int(file.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return stat.Btime.Sec*1e9 + int64(stat.Btime.Nsec)
}
