package embedded

import (
	"errors"
	"fmt"
	"os"

	"github.com/hashicorp/go-hclog"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sys/unix"
)

// etcd ends the process when a write fails. So on a full disk the marks are written
// into room set aside beforehand, and counters, which would use that up, are refused.
const (
	setAsideBytes = 8 << 20
	// minFreeBytes is a log file and a little more.
	minFreeBytes = 20 << 20
)

// setRoomAside allocates blocks beyond the end of the database, as etcd does for its log.
func (s *Server) setRoomAside(databaseBytes int64) {
	file, err := os.OpenFile(datadir.ToBackendFileName(s.dir), os.O_WRONLY, 0)
	if err == nil {
		err = errors.Join(fileutil.Preallocate(file, databaseBytes+setAsideBytes, false), file.Close())
	}
	if err != nil {
		s.log.Debug("cannot set room aside for the embedded etcd", "error", err)
	}
}

// CheckDisk returns an error while the server's disk is nearly full.
func (s *Server) CheckDisk() error {
	var volume unix.Statfs_t
	if err := unix.Statfs(s.dir, &volume); err == nil && volume.Blocks > 0 && volume.Bavail*uint64(volume.Bsize) < minFreeBytes {
		return fmt.Errorf("the disk of %s has under %d MiB free; free some, and writes resume", s.dir, minFreeBytes>>20)
	}
	return nil
}

// lastWords adds the next step to what etcd says as it ends the process.
type lastWords struct {
	log hclog.Logger
	dir string
}

func (w lastWords) OnWrite(*zapcore.CheckedEntry, []zapcore.Field) {
	w.log.Error("the embedded etcd cannot go on; free or repair its disk and start again", "dir", w.dir)
	os.Exit(1)
}
