// Package etcdtest runs real etcd members on loopback: inside the test's process,
// or as child processes of the binary that the environment variable TEST_ETCD_BINARY names.
package etcdtest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
)

const readyLimit = time.Minute

// Cluster is a running etcd, which stops when the test ends.
type Cluster struct {
	t       testing.TB
	Members []*Member
	// RootPassword must be set once authentication is on. Client and the operations then log in as root.
	RootPassword string

	dir       string
	configure []func(*embed.Config)
	peers     peerNetwork
}

// Start runs a cluster and waits for it. Each configure function sees every member's settings first.
func Start(t testing.TB, members int, configure ...func(*embed.Config)) *Cluster {
	t.Helper()
	timing := func(config *embed.Config) {
		if config.TickMs, config.ElectionMs = 20, 300; members == 1 {
			config.TickMs, config.ElectionMs = 10, 50
		}
	}
	c := &Cluster{t: t, dir: t.TempDir(), configure: append([]func(*embed.Config){timing}, configure...)}
	for range members {
		c.addMember()
	}
	c.setMembership(embed.ClusterStateFlagNew, c.Members...)
	t.Cleanup(c.Stop)
	c.Start()
	return c
}

func (c *Cluster) addMember() *Member {
	c.t.Helper()
	config := embed.NewConfig()
	config.Name = fmt.Sprint("member", len(c.Members))
	config.Dir = filepath.Join(c.dir, config.Name)
	config.ListenClientUrls, config.ListenPeerUrls = freeURL(c.t), freeURL(c.t)
	config.EnableGRPCGateway, config.StrictReconfigCheck = false, false
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	for _, change := range c.configure {
		change(config)
	}
	config.AdvertiseClientUrls = config.ListenClientUrls
	config.AdvertisePeerUrls = []url.URL{c.peers.relayTo(c.t, config.ListenPeerUrls[0])}
	member := &Member{t: c.t, Config: config, peers: &c.peers}
	if len(config.GRPCAdditionalServerOptions) == 0 { // a test's interceptors need the server in its process
		member.binary = Binary()
	}
	config.GRPCAdditionalServerOptions = append(config.GRPCAdditionalServerOptions,
		grpc.ChainUnaryInterceptor(member.gate.pass), grpc.ChainStreamInterceptor(member.gate.passStream))
	c.Members = append(c.Members, member)
	return member
}

// setMembership tells members that start with no data who the others are.
func (c *Cluster) setMembership(state string, members ...*Member) {
	var peers []string
	for _, member := range c.Members {
		peers = append(peers, member.Config.Name+"="+member.peerURL())
	}
	for _, member := range members {
		member.Config.InitialCluster, member.Config.ClusterState = strings.Join(peers, ","), state
	}
}

// freeURL picks a port below the range that the kernel hands out by itself,
// so that nothing else takes it while a member is stopped.
func freeURL(t testing.TB) []url.URL {
	t.Helper()
	for range 100 {
		port := 10_000 + rand.IntN(20_000)
		// The UDP port of the same number keeps tests in other processes away too.
		reservation, err := net.ListenPacket("udp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = reservation.Close() })
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil && listener.Close() == nil {
			return []url.URL{{Scheme: "http", Host: listener.Addr().String()}}
		}
	}
	t.Fatal("no free port")
	return nil
}

// Start starts the members that are stopped, and waits until all are ready.
func (c *Cluster) Start() {
	c.t.Helper()
	for _, member := range c.Members {
		member.Launch()
	}
	for _, member := range c.Members {
		member.awaitReady()
	}
}

// Stop stops every member.
func (c *Cluster) Stop() {
	for _, member := range c.Members {
		member.Stop()
	}
}

// URLs lists every member's URL.
func (c *Cluster) URLs() (urls []string) {
	for _, member := range c.Members {
		urls = append(urls, member.URL())
	}
	return urls
}

// Client returns a plain etcd client, for doing what an operator would.
func (c *Cluster) Client() *clientv3.Client {
	c.t.Helper()
	client, err := c.connect(c.URLs()...)
	must(c.t, err)
	c.t.Cleanup(func() { _ = client.Close() })
	return client
}

func (c *Cluster) connect(urls ...string) (*clientv3.Client, error) {
	config := clientv3.Config{Endpoints: urls, Logger: zap.NewNop()}
	if c.RootPassword != "" {
		config.Username, config.Password, config.DialTimeout = "root", c.RootPassword, readyLimit
	}
	return clientv3.New(config)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Backend returns the way to an etcd at the given URLs.
func Backend(t testing.TB, urls ...string) *etcdconn.Backend {
	t.Helper()
	backend, err := etcdconn.External{Endpoints: urls, QuotaBytes: etcdconn.DefaultQuotaBytes, Compact: true}.Backend(hclog.New(&hclog.LoggerOptions{Level: hclog.Off}))
	if err != nil {
		t.Fatal(err)
	}
	return &backend
}

// Registry returns a registry on the cluster, under the default prefix.
func (c *Cluster) Registry() *registry.Registry {
	c.t.Helper()
	opened := registry.New(*Backend(c.t, c.URLs()...), registry.DefaultPrefix)
	c.t.Cleanup(opened.Close)
	return opened
}
