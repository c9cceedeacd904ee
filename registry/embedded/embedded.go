// Package embedded runs etcd's server: alone inside a standalone daemon, with no network port, or as a member of the built-in cluster.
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

// Settings are those of a lone server. They are given to the server directly, since the embed package insists on
// five ticks for an election: that is a slow start with long ticks, or idle work with short ones.
func (s *Server) Settings() config.ServerConfig {
	defaults := embed.NewConfig()
	// A member must have a peer URL, though nothing listens on it or dials it.
	peer := types.URLs{{Scheme: "http", Host: "127.0.0.1:0"}}
	settings := config.ServerConfig{
		Name: defaults.Name, DataDir: s.dir, PeerURLs: peer, NewCluster: true,
		InitialPeerURLsMap: types.URLsMap{defaults.Name: peer}, InitialClusterToken: defaults.InitialClusterToken,
		TickMs: 100, ElectionTicks: 2, PreVote: defaults.PreVote,
		SnapshotCount: 2000, SnapshotCatchUpEntries: 10, MaxSnapFiles: 2, MaxWALFiles: 2,
		QuotaBackendBytes:   etcdconn.QuotaHeadroom * min(s.quotaBytes, math.MaxInt64/etcdconn.QuotaHeadroom),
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
		Name: "the embedded etcd", Embedded: true, QuotaBytes: s.quotaBytes, CheckDisk: s.CheckDisk, Local: s.calls,
		KeepHistoryFor: s.KeepHistoryFor,
	}
}

// Run serves and compacts until ctx ends.
func (s *Server) Run(ctx context.Context) error {
	defer s.calls.shut()
	server, err := s.startAlone()
	if err != nil {
		return fmt.Errorf("cannot start the embedded etcd in %s: %w; free its disk or restore that directory, which holds the counters", s.dir, err)
	}
	defer server.HardStop() // a lone member has nobody to hand over to
	select {
	case <-server.ReadyNotify():
	case <-ctx.Done():
		return nil
	}
	s.DisarmQuotaAlarm(ctx, server)
	s.calls.open(server)
	defer s.calls.shut()
	return s.KeepCompact(ctx, server, loneHistory)
}

func (s *Server) startAlone() (*etcdserver.EtcdServer, error) {
	if err := s.dropEmptyLog(); err != nil {
		return nil, err
	}
	return Start(s.Settings(), 0)
}

// Start loads a server's data and starts it. If memberID is not 0, the server must turn out to have that id.
func Start(settings config.ServerConfig, memberID uint64) (server *etcdserver.EtcdServer, err error) {
	defer func() {
		if cause := recover(); cause != nil { // etcd panics on damaged data
			err = fmt.Errorf("%v", cause)
		}
	}()
	if server, err = etcdserver.NewServer(settings); err != nil {
		return nil, err
	}
	if memberID != 0 && uint64(server.MemberID()) != memberID {
		return nil, fmt.Errorf("it would run as member %s, and not as %x", server.MemberID(), memberID)
	}
	server.Start()
	return server, nil
}

// DisarmQuotaAlarm lets a raised quota take effect, with no etcdctl.
// If it is still full, the next write raises the alarm again.
func (s *Server) DisarmQuotaAlarm(ctx context.Context, server *etcdserver.EtcdServer) {
	for _, alarm := range server.Alarms() {
		if alarm.Alarm != pb.AlarmType_NOSPACE {
			continue
		}
		if _, err := server.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm}); err != nil {
			s.log.Warn("could not clear the embedded etcd's quota alarm", "cause", err.Error())
		}
	}
}
