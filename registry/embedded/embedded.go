// Package embedded runs a one-member etcd inside the daemon, with no network port.
package embedded

import (
	"context"
	"fmt"
	"math"
	"net/url"
	"time"

	"github.com/hashicorp/go-hclog"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"

	"snowflaked/registry"
	"snowflaked/registry/internal/zaplog"
)

// etcd sets aside two log files at start, which at its own size would take 128 MB.
func init() { wal.SegmentSizeBytes = 16 << 20 }

// Server is an embedded etcd. The caller must hold a lock on its directory:
// a second etcd on the same data hangs.
type Server struct {
	config     *embed.Config
	quotaBytes int64
	log        hclog.Logger
	calls      *calls
}

// New prepares a server. Nothing happens until Run.
func New(dir string, quotaBytes int64, log hclog.Logger) *Server {
	config := embed.NewConfig()
	// Counters stop short of quotaBytes. etcd's own limit also counts free pages and would stop IDs, so it lies well beyond.
	config.Dir, config.QuotaBackendBytes = dir, 2*min(quotaBytes, math.MaxInt64/2)
	config.ListenClientUrls, config.ListenPeerUrls, config.AdvertiseClientUrls = nil, nil, nil
	// A member must have a peer URL, though nothing listens on it or dials it.
	config.AdvertisePeerUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	config.TickMs, config.ElectionMs = 10, 50 // slower ticks save idle CPU, but measurably slow concurrent counters
	config.SnapshotCount, config.SnapshotCatchUpEntries = 2000, 10
	config.MaxSnapFiles, config.MaxWalFiles = 2, 2
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zaplog.New(log).WithOptions(zap.WithFatalHook(lastWords{log, dir})))
	return &Server{config: config, quotaBytes: quotaBytes, log: log, calls: newCalls()}
}

// Backend connects to the server once it is ready.
func (s *Server) Backend() registry.Backend {
	return registry.Backend{Name: "the embedded etcd", Embedded: true, QuotaBytes: s.quotaBytes, CheckDisk: s.checkDisk, Local: s.calls}
}

// Run serves and compacts until ctx ends.
func (s *Server) Run(ctx context.Context) error {
	defer s.calls.shut()
	etcd, err := s.start()
	if err != nil {
		return fmt.Errorf("cannot start the embedded etcd in %s: %w; free its disk or restore that directory, which holds the counters", s.config.Dir, err)
	}
	defer etcd.Close()
	server := etcd.Server
	select {
	case <-server.ReadyNotify():
	case <-ctx.Done():
		server.HardStop() // Close waits for a server that never became ready
		return nil
	}
	s.disarmQuotaAlarm(ctx, server)
	s.calls.open(server)
	defer s.calls.shut()
	return s.keepCompact(ctx, server)
}

func (s *Server) start() (etcd *embed.Etcd, err error) {
	defer func() {
		if cause := recover(); cause != nil { // etcd panics on damaged data
			err = fmt.Errorf("%v", cause)
		}
	}()
	return embed.StartEtcd(s.config)
}

// disarmQuotaAlarm lets a raised quota take effect, since etcdctl cannot reach this etcd.
// If it is still full, the next write raises the alarm again.
func (s *Server) disarmQuotaAlarm(ctx context.Context, server *etcdserver.EtcdServer) {
	for _, alarm := range server.Alarms() {
		if alarm.Alarm != pb.AlarmType_NOSPACE {
			continue
		}
		if _, err := server.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm}); err != nil {
			s.log.Warn("could not clear the embedded etcd's quota alarm", "cause", err.Error())
		}
	}
}

// keepCompact drops history by volume, which etcd's own compactors cannot: nothing here reads it.
func (s *Server) keepCompact(ctx context.Context, server *etcdserver.EtcdServer) error {
	const maxRevisions, maxGrowthBytes = 1000, 4 << 20
	ticker := time.NewTicker(500 * time.Millisecond)
	defer ticker.Stop()
	var coveredBytes int64
	for smallest := server.Backend().SizeInUse(); ; {
		if size := server.Backend().Size(); size > coveredBytes {
			coveredBytes = size + setAsideBytes/2
			s.setRoomAside(size)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-server.StopNotify():
			return fmt.Errorf("the embedded etcd in %s stopped; see the log above", s.config.Dir)
		case <-ticker.C:
		}
		revision, size := server.KV().Rev(), server.Backend().SizeInUse()
		smallest = min(smallest, size)
		// Near the quota writes are refused, so waiting for more of them would be waiting for ever.
		wantsRoom := size-smallest >= maxGrowthBytes || size >= s.quotaBytes/3
		if history := revision - server.KV().FirstRev(); history >= maxRevisions || history > 0 && wantsRoom {
			if _, err := server.Compact(ctx, &pb.CompactionRequest{Revision: revision, Physical: true}); err != nil && ctx.Err() == nil {
				s.log.Debug("compaction failed and will be tried again", "error", err)
			}
			smallest = size
		}
	}
}
