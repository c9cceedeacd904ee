package member

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/config"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"snowflaked/registry/embedded"
	"snowflaked/registry/embedded/clusterkey"
	"snowflaked/registry/embedded/peers"
	"snowflaked/registry/retry"
)

const (
	// history lets a backup that is a little behind follow on, where it would otherwise read everything again.
	history = 30 * time.Second
	// probeTime is how long a healthy member may take to read through its leader.
	probeTime = 2 * time.Second
	// drainTime lets the calls under way end before a stop.
	drainTime = 300 * time.Millisecond
	// minFragmentedBytes is the smallest file that is worth a member's pause.
	minFragmentedBytes = 64 << 20
	defragmentInterval = 10 * time.Minute
)

// running is etcd's server, and its handler for other members.
type running struct {
	server *etcdserver.EtcdServer
	raft   http.Handler
}

func urlsOf(text string) types.URLs {
	parsed, _ := url.Parse(text) // an Address always makes a URL
	return types.URLs{*parsed}
}

// settings differ from a lone server's only in what other members need. members matters only where there is no data.
func (p *process) settings(members []peers.Member) config.ServerConfig {
	s, dir := p.etcd.Settings(), p.folders.certificates()
	s.Name, s.PeerURLs, s.ClientURLs = string(p.Address), urlsOf(p.Address.PeerURL()), urlsOf(p.Address.ClientURL())
	s.NewCluster, s.InitialPeerURLsMap = false, types.URLsMap{}
	for _, member := range members {
		s.InitialPeerURLsMap[string(member.Address)] = urlsOf(member.Address.PeerURL())
	}
	s.InitialClusterToken = rand.Text() // it makes the id, which must tell this etcd from any before it
	s.ElectionTicks, s.InitialElectionTickAdvance = 10, true
	s.SnapshotCount, s.SnapshotCatchUpEntries = 10_000, 5000
	s.MaxLearners = 8 // so that members can join at once, and one that is stuck holds up no other
	s.PeerTLSInfo = transport.TLSInfo{
		CertFile: filepath.Join(dir, clusterkey.CertificateFile), KeyFile: filepath.Join(dir, clusterkey.KeyFile),
		TrustedCAFile: filepath.Join(dir, clusterkey.AuthorityFile), ServerName: clusterkey.ServerName,
	}
	return s
}

// serve runs etcd's server until ctx ends, or until the member has to decide anew what to do.
func (p *process) serve(ctx context.Context, settings config.ServerConfig) error {
	memberID := cmp.Or(p.stored().Data.MemberID, p.chosenID) // a member that lags may list an earlier id at this address
	if settings.NewCluster {
		memberID = 0
	}
	server, err := embedded.Start(settings, memberID)
	if err != nil {
		return fmt.Errorf("cannot start etcd in %s: %w", p.folders.data(), err)
	}
	defer server.HardStop()
	p.running.Store(&running{server, etcdhttp.NewPeerHandler(settings.Logger, server)})
	api := v3rpc.Server(server, p.secure, nil,
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute}),
		grpc.StaticStreamWindowSize(windowBytes), grpc.StaticConnWindowSize(windowBytes))
	defer p.stop(server, api)
	for serving := false; ; {
		if !serving && isClosed(server.ReadyNotify()) {
			if serving, err = p.beginServing(ctx, server, api); err != nil {
				return err
			}
		}
		if goesOn, err := p.look(ctx, server, serving); !goesOn || err != nil {
			return err
		}
		pause := waitInterval
		if hello, _ := p.hello(""); hello.Healthy {
			pause = greetInterval
		}
		if !retry.SleepOrWake(ctx, pause, server.StopNotify()) {
			return nil
		} else if isClosed(server.StopNotify()) {
			return fmt.Errorf("etcd in %s has stopped, as it does when its member is removed", p.folders.data())
		}
	}
}

// windowBytes is fixed, since gRPC would otherwise size it with a ping after nearly every request.
const windowBytes = 4 << 20

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

// beginServing follows the member's first write. Its data is never dropped from here on, so it may be promoted.
func (p *process) beginServing(ctx context.Context, server *etcdserver.EtcdServer, api *grpc.Server) (serving bool, _ error) {
	err := p.store(func(s *state) {
		s.Data, s.Replaces = dataState{EtcdID: uint64(server.Cluster().ID()), MemberID: uint64(server.MemberID())}, 0
		s.notePeers(server)
	})
	if err != nil {
		return false, err
	}
	p.mu.Lock()
	p.chosenID = 0
	p.mu.Unlock()
	listener, err := net.Listen("tcp", listenAddress(p.Address, 0))
	if err != nil {
		p.wait("cannot listen: %v", err)
		return false, nil
	}
	go func() { _ = api.Serve(listener) }() // it ends with the process
	go func() {
		p.etcd.DisarmQuotaAlarm(ctx, server)
		_ = p.etcd.KeepCompact(ctx, server, history) // serve sees the server stop too
	}()
	return true, nil
}

func (s *state) notePeers(server *etcdserver.EtcdServer) {
	members := membersOf(server)
	s.Peers, s.Voters = nil, len(peers.Voters(members))
	for _, member := range members {
		s.Peers = append(s.Peers, member.Address)
	}
}

// look greets the others, and finds out whether the member votes.
func (p *process) look(ctx context.Context, server *etcdserver.EtcdServer, serving bool) (goesOn bool, _ error) {
	survey, err := p.greet(ctx)
	etcdID := uint64(server.Cluster().ID())
	if err != nil || slices.Contains(p.stored().Superseded, etcdID) {
		return false, err
	}
	leader, _ := survey.Best(func(h peers.Hello) bool { return h.Leader && h.EtcdID == etcdID })
	if _, isTwin := survey.Best(func(h peers.Hello) bool {
		return h.Healthy && h.EtcdID != etcdID && slices.Contains(peers.Voters(h.Members), p.Address) && !slices.Contains(p.stored().Superseded, h.EtcdID)
	}); isTwin && len(server.Cluster().Members()) == 1 && serving {
		p.log.Error("this member has founded a second etcd, since its --join names none of the others; it gives that up")
		return false, p.store(func(s *state) { s.Data.Doubted = true })
	}
	if !p.stored().hasData() {
		// An unfinished member would wait for ever for an etcd that is gone.
		_, isThere := survey.Best(func(h peers.Hello) bool { return h.EtcdID == etcdID })
		return isThere || len(survey.Silent) > 0 || len(server.Cluster().Members()) == 1, nil
	}
	if serving && server.IsLearner() && leader.Leader && p.isDismissed(ctx, leader) {
		return false, nil
	}
	switch {
	case !serving && isClosed(server.ReadyNotify()): // beginServing has said why
	case serving && server.IsLearner():
		p.wait("is joining, and waits to be promoted")
	case serving && readsThroughLeader(ctx, server):
		err = p.store(func(s *state) { s.notePeers(server) })
		size, used := server.Backend().Size(), server.Backend().SizeInUse()
		p.mu.Lock()
		p.fragmented = size > minFragmentedBytes && used < size/3 && time.Since(p.defragmentedAt) > defragmentInterval
		p.mu.Unlock()
		if p.wait(""); isLeader(server) {
			p.defragmentOne(ctx, server, survey)
		}
	case !serving && time.Since(p.listened) < listenTime: // an election takes a moment
	case leader.Leader && leader.Address != p.Address:
		p.wait("has not caught up with the leader; if that lasts, check the network, or stop this host and delete %s", p.folders.data())
	case survey.Mismatch() != nil:
		p.wait("has no quorum: %v", survey.Mismatch())
	default:
		p.wait("has no quorum; start the other members, or %s", resetAdvice)
	}
	return true, err
}

func readsThroughLeader(ctx context.Context, server *etcdserver.EtcdServer) bool {
	if server.Lead() == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	_, err := server.Range(ctx, &pb.RangeRequest{Key: []byte{0}, CountOnly: true})
	return err == nil
}

// stop hands the leadership over first, so that the others need no election.
func (p *process) stop(server *etcdserver.EtcdServer, api *grpc.Server) {
	p.wait("is stopping")
	p.handOver(server)
	defer time.AfterFunc(drainTime, api.Stop).Stop()
	api.GracefulStop()
}
