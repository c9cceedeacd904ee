package embedded

import (
	"context"
	"fmt"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver"
)

const (
	checkInterval = 500 * time.Millisecond
	// loneHistory is there to settle a write that timed out.
	loneHistory    = 3 * time.Second
	maxRevisions   = 1000
	maxGrowthBytes = 4 << 20
)

// KeepHistoryFor names the folder whose keys ask the server not to compact itself.
func (s *Server) KeepHistoryFor(folder string) { s.exporting.Store(&folder) }

// KeepCompact drops what is older than history by volume, which etcd's own compactors cannot. Only a leader does.
// It returns when ctx ends or the server stops.
func (s *Server) KeepCompact(ctx context.Context, server *etcdserver.EtcdServer, history time.Duration) error {
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	var coveredBytes int64
	recent := slices.Repeat([]int64{server.KV().Rev()}, int(history/checkInterval))
	for smallest := server.Backend().SizeInUse(); ; {
		if size := server.Backend().Size(); size > coveredBytes {
			coveredBytes = size + setAsideBytes/2
			s.setRoomAside(size)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-server.StopNotify():
			return fmt.Errorf("the embedded etcd in %s stopped; see the log above", s.dir)
		case <-ticker.C:
		}
		revision, oldest, size := server.KV().Rev(), server.KV().FirstRev(), server.Backend().SizeInUse()
		target := recent[0]
		recent, smallest = append(recent[1:], revision), min(smallest, size)

		// Near the quota writes are refused, so waiting for more of them would be waiting for ever.
		filling, short := size >= s.quotaBytes/3, size >= s.quotaBytes/5*3
		if short || filling && s.quotaBytes < largeQuotaBytes {
			target = revision
		}
		due := target-oldest >= maxRevisions || target > oldest && (filling || size-smallest >= maxGrowthBytes)
		if !due || server.Leader() != server.MemberID() || !short && s.isExporting(ctx, server) {
			continue
		}
		if _, err := server.Compact(ctx, &pb.CompactionRequest{Revision: target, Physical: true}); err != nil && ctx.Err() == nil {
			s.log.Debug("compaction failed and will be tried again", "error", err)
		}
		smallest = size
	}
}

// isExporting reports whether an export is reading one revision, or that cannot be told.
func (s *Server) isExporting(ctx context.Context, server *etcdserver.EtcdServer) bool {
	folder := s.exporting.Load()
	if folder == nil {
		return false
	}
	found, err := server.Range(ctx, &pb.RangeRequest{Key: []byte(*folder), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(*folder)), CountOnly: true, Serializable: true})
	return err != nil || found.Count > 0
}
