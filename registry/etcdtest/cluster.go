// Package etcdtest runs real etcd members on loopback, inside a test's process.
package etcdtest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"snowflaked/registry"
)

const readyLimit = 30 * time.Second

// Cluster is a running etcd, which stops when the test ends.
type Cluster struct {
	t       testing.TB
	Members []*Member
}

// Member is one etcd server. It keeps its ports and its data from one start to the next.
type Member struct {
	t      testing.TB
	Config *embed.Config
	// Etcd is nil while the member is stopped.
	Etcd *embed.Etcd
	gate gate
}

// Start runs a cluster and waits for it. Each configure function sees every member's settings first.
func Start(t testing.TB, members int, configure ...func(*embed.Config)) *Cluster {
	t.Helper()
	c, dir := &Cluster{t: t}, t.TempDir()
	var peers []string
	for n := range members {
		config := embed.NewConfig()
		config.Name, config.Dir = fmt.Sprint("member", n), filepath.Join(dir, fmt.Sprint(n))
		config.ListenClientUrls, config.ListenPeerUrls = freeURL(t), freeURL(t)
		config.TickMs, config.ElectionMs, config.EnableGRPCGateway = 20, 300, false
		if members == 1 {
			config.TickMs, config.ElectionMs = 10, 50
		}
		config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
		for _, change := range configure {
			change(config)
		}
		config.AdvertiseClientUrls, config.AdvertisePeerUrls = config.ListenClientUrls, config.ListenPeerUrls
		peers = append(peers, config.Name+"="+config.ListenPeerUrls[0].String())
		member := &Member{t: t, Config: config}
		config.GRPCAdditionalServerOptions = append(config.GRPCAdditionalServerOptions, grpc.ChainUnaryInterceptor(member.gate.pass))
		c.Members = append(c.Members, member)
	}
	for _, member := range c.Members {
		member.Config.InitialCluster = strings.Join(peers, ",")
	}
	t.Cleanup(c.Stop)
	c.Start()
	return c
}

// freeURL picks a port below the range that the kernel hands out by itself,
// so that nothing else takes it while a member is stopped.
func freeURL(t testing.TB) []url.URL {
	t.Helper()
	for range 100 {
		port := 10_000 + rand.IntN(20_000)
		if _, used := usedPorts.LoadOrStore(port, true); used {
			continue
		}
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil && listener.Close() == nil {
			return []url.URL{{Scheme: "http", Host: listener.Addr().String()}}
		}
	}
	t.Fatal("no free port")
	return nil
}

var usedPorts sync.Map

// Start starts the members that are stopped, and waits until all are ready.
func (c *Cluster) Start() {
	c.t.Helper()
	for _, member := range c.Members {
		member.Launch()
	}
	for _, member := range c.Members {
		select {
		case <-member.Etcd.Server.ReadyNotify():
		case <-time.After(readyLimit):
			c.t.Fatalf("%s did not become ready", member.Config.Name)
		}
	}
}

// Stop stops every member.
func (c *Cluster) Stop() {
	for _, member := range c.Members {
		member.Stop()
	}
}

// Wipe restarts the cluster with no data.
func (c *Cluster) Wipe() {
	c.t.Helper()
	c.Stop()
	for _, member := range c.Members {
		if err := os.RemoveAll(member.Config.Dir); err != nil {
			c.t.Fatal(err)
		}
	}
	c.Start()
}

// Launch starts the member if it is stopped, without waiting for a quorum.
func (m *Member) Launch() {
	m.t.Helper()
	if m.Etcd != nil {
		return
	}
	m.gate.open()
	var err error
	if m.Etcd, err = embed.StartEtcd(m.Config); err != nil {
		m.t.Fatal(err)
	}
}

// Stop stops the member abruptly: a leader does not hand over first.
func (m *Member) Stop() {
	if m.Etcd != nil {
		m.gate.shut()
		m.Etcd.Server.HardStop()
		m.Etcd.Close()
		m.Etcd = nil
	}
}

// URL is where the member serves clients.
func (m *Member) URL() string { return m.Config.ListenClientUrls[0].String() }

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
	client, err := clientv3.New(clientv3.Config{Endpoints: c.URLs(), Logger: zap.NewNop()})
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Backend returns the way to an etcd at the given URLs.
func Backend(t testing.TB, urls ...string) *registry.Backend {
	t.Helper()
	backend, err := registry.External{Endpoints: urls, QuotaBytes: registry.DefaultQuotaBytes}.Backend(hclog.New(&hclog.LoggerOptions{Level: hclog.Off}))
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
