// Package embedded runs a one-member etcd inside the daemon, with no network port.
package embedded

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.etcd.io/bbolt"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/config"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"

	"snowflaked/registry/etcdconn"
	"snowflaked/registry/internal/zaplog"
)

// etcd sets aside two log files at start, which at its own size would take 128 MB.
func init() { wal.SegmentSizeBytes = 16 << 20 }

// largeQuotaBytes takes far more than a few seconds to fill.
const largeQuotaBytes = 1 << 30

// Server is an embedded etcd. The caller must hold a lock on its directory:
// a second etcd on the same data hangs.
type Server struct {
	dir        string
	quotaBytes int64
	log        hclog.Logger
	exporting  atomic.Pointer[string]
	calls      *calls
}

// New prepares a server. Nothing happens until Run.
func New(dir string, quotaBytes int64, log hclog.Logger) *Server {
	return &Server{dir: dir, quotaBytes: quotaBytes, log: log, calls: newCalls()}
}

// settings are given to the server directly, since the embed package insists on
// five ticks for an election: that is a slow start with long ticks, or idle work with short ones.
func (s *Server) settings() config.ServerConfig {
	defaults := embed.NewConfig()
	// A member must have a peer URL, though nothing listens on it or dials it.
	peer := types.URLs{{Scheme: "http", Host: "127.0.0.1:0"}}
	settings := config.ServerConfig{
		Name: defaults.Name, DataDir: s.dir, PeerURLs: peer, NewCluster: true,
		InitialPeerURLsMap: types.URLsMap{defaults.Name: peer}, InitialClusterToken: defaults.InitialClusterToken,
		TickMs: 100, ElectionTicks: 2, PreVote: defaults.PreVote,
		SnapshotCount: 2000, SnapshotCatchUpEntries: 10, MaxSnapFiles: 2, MaxWALFiles: 2,
		// Counters stop short of quotaBytes. etcd's own limit also counts free pages and would stop IDs, so it lies well beyond.
		QuotaBackendBytes:   2 * min(s.quotaBytes, math.MaxInt64/2),
		BackendFreelistType: bbolt.FreelistMapType,
		MaxTxnOps:           defaults.MaxTxnOps, MaxRequestBytes: defaults.MaxRequestBytes,
		AuthToken: defaults.AuthToken, BcryptCost: defaults.BcryptCost, TokenTTL: defaults.AuthTokenTTL,
		WarningApplyDuration: defaults.WarningApplyDuration, WarningUnaryRequestDuration: embed.DefaultWarningUnaryRequestDuration,
		MaxLearners: defaults.MaxLearners, V2Deprecation: defaults.V2DeprecationEffective(), ServerFeatureGate: defaults.ServerFeatureGate,
		Logger: zaplog.New(s.log).WithOptions(zap.WithFatalHook(lastWords{s.log, s.dir})),
	}
	// The log makes a write durable. Only a small quota needs the database, and so its size, to follow closely.
	if s.quotaBytes >= largeQuotaBytes {
		settings.BackendBatchInterval = 500 * time.Millisecond
	}
	return settings
}

// Backend connects to the server once it is ready.
func (s *Server) Backend() etcdconn.Backend {
	return etcdconn.Backend{
		Name: "the embedded etcd", Embedded: true, QuotaBytes: s.quotaBytes, CheckDisk: s.checkDisk, Local: s.calls,
		KeepHistoryFor: func(folder string) { s.exporting.Store(&folder) },
	}
}

// Run serves and compacts until ctx ends.
func (s *Server) Run(ctx context.Context) error {
	defer s.calls.shut()
	server, err := s.start()
	if err != nil {
		return fmt.Errorf("cannot start the embedded etcd in %s: %w; free its disk or restore that directory, which holds the counters", s.dir, err)
	}
	defer server.HardStop() // a lone member has nobody to hand over to
	select {
	case <-server.ReadyNotify():
	case <-ctx.Done():
		return nil
	}
	s.disarmQuotaAlarm(ctx, server)
	s.calls.open(server)
	defer s.calls.shut()
	return s.keepCompact(ctx, server)
}

func (s *Server) start() (server *etcdserver.EtcdServer, err error) {
	defer func() {
		if cause := recover(); cause != nil { // etcd panics on damaged data
			err = fmt.Errorf("%v", cause)
		}
	}()
	if err := s.dropEmptyLog(); err != nil {
		return nil, err
	}
	if server, err = etcdserver.NewServer(s.settings()); err == nil {
		server.Start()
	}
	return server, err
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
