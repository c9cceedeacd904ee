package statedir

import (
	"os"

	"golang.org/x/sys/unix"
)

// DefaultMemoryDir is empty, as macOS mounts no memory-backed storage.
const DefaultMemoryDir = ""

func bootID() (string, error) { return unix.Sysctl("kern.bootsessionuuid") }

func birthNs(_ *os.File, stat *unix.Stat_t) int64 { return stat.Btim.Nano() }
