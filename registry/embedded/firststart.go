package embedded

import (
	"os"

	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.uber.org/zap"
)

// dropEmptyLog undoes a first start that was cut short. etcd creates its log before it adds itself
// as a member there, and a restart in between waits for a leader for ever. Nothing was committed, so nothing is lost.
func (s *Server) dropEmptyLog() error {
	dir := datadir.ToWALDir(s.dir)
	// This fails for a log whose beginning has been purged. Any other error is etcd's to repair or report.
	if state, err := wal.Verify(zap.NewNop(), dir, &walpb.Snapshot{}); err == nil && state.GetCommit() == 0 {
		return os.RemoveAll(dir)
	}
	return nil
}
