package clustertest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"google.golang.org/grpc"

	"snowflaked/api"
	"snowflaked/daemon"
	"snowflaked/daemon/daemontest"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
)

// logins counts the daemon's logins, and makes each take as long as it would on a busy etcd.
type logins struct {
	count atomic.Int64
	delay time.Duration
}

func (l *logins) watch(config *embed.Config) {
	intercept := func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		if login, ok := request.(*pb.AuthenticateRequest); ok && login.Name == "ids" {
			l.count.Add(1)
			time.Sleep(l.delay)
		}
		return handle(ctx, request)
	}
	config.GRPCAdditionalServerOptions = []grpc.ServerOption{grpc.ChainUnaryInterceptor(intercept)}
}

func TestLoginThatOutlastsManyCallsIsMadeOnceForThemAndTheRenewals(t *testing.T) {
	t.Parallel()
	seen := &logins{delay: 5 * time.Second}
	host, _ := hostWithPassword(t, guardedSite(t, seen.watch).URLs()[0], secret)
	awaitRefusal(t, launch(t, host), api.NoSlot, "the login has not been answered")
	host.AwaitState(api.Serving)
	expect(t, host.Dial(), ":1", "INCR", "orders")
	time.Sleep(host.Config.LeaseTTL / 2)
	awaitExtension(t, host)
	if count := seen.count.Load(); count != 1 {
		t.Errorf("the daemon logged in %d times", count)
	}
}

func TestWrongPasswordIsNotTriedAtEveryCall(t *testing.T) {
	t.Parallel()
	seen := &logins{}
	host, _ := hostWithPassword(t, guardedSite(t, seen.watch).URLs()[0], "mistyped secret")
	awaitRefusal(t, launch(t, host), api.NoSlot, "denies access")
	conn := host.Dial()
	for range 100 {
		expectRefusal(t, conn, api.Unavailable, "SLOTS")
	}
	if count := seen.count.Load(); count > 10 { // the pauses between that many add up to over a minute
		t.Errorf("the daemon logged in %d times", count)
	}
}

// guardedSiteWithALongLog gives tokens that a restored log is slow to catch up with.
func guardedSiteWithALongLog(t *testing.T) *site {
	t.Helper()
	etcd := guard(settledSite(t, 1))
	for range 300 {
		etcd.do(clientv3.OpPut(prefix+"ballast", ""))
	}
	return etcd
}

// A token names a place in the log, and an etcd that has not got there waits instead of refusing it.
func TestTokenFromBeforeARestoreIsReplaced(t *testing.T) {
	t.Parallel()
	etcd := guardedSiteWithALongLog(t)
	host, _ := hostWithPassword(t, etcd.URLs()[0], secret)
	conn := host.Start().Dial()
	etcd.Restore(etcd.Save(), 0)
	daemontest.Eventually(t, "an answer", func() error { return conn.Do("SLOTS").Err() })
}

// etcd 3.4 answers some calls without looking at the token.
func TestTokenFromBeforeARestoreIsReplacedAfterACallThatIgnoredIt(t *testing.T) {
	t.Parallel()
	etcd := guardedSiteWithALongLog(t)
	host, _ := hostWithPassword(t, etcd.URLs()[0], secret)
	store := registry.New(*host.Config.Etcd, registry.DefaultPrefix)
	defer store.Close()
	read := func() error {
		_, err := store.ReadCluster(t.Context())
		return err
	}
	daemontest.Eventually(t, "a first read", read)
	etcd.Restore(etcd.Save(), 0)
	daemontest.Eventually(t, "an answer to a renewal", func() error {
		return mentions(fmt.Sprint(store.Renew(t.Context(), 1)), etcdconn.ErrLeaseLost.Error())
	})
	unanswered := 0
	daemontest.Eventually(t, "a read after it", func() error {
		err := read()
		if errors.Is(err, context.DeadlineExceeded) {
			if unanswered++; unanswered > 10 {
				t.Fatal("the old token is still in use:", err)
			}
		}
		return err
	})
}

// fleetWithPasswords runs on an etcd that hashes at its default cost.
func fleetWithPasswords(t testing.TB, members, count int) (etcd *site, hosts []*daemontest.Host) {
	t.Helper()
	etcd = guard(settledSite(t, members))
	for range count {
		host, _ := hostWithPassword(t, strings.Join(etcd.URLs(), ","), secret)
		host.Config.Log.SetLevel(hclog.Info)
		host.Config.LeaseTTL = daemon.DefaultLeaseTTL
		hosts = append(hosts, host.Start())
	}
	return etcd, hosts
}

// awaitEveryHost returns once each has had an answer from etcd and serves with no complaint.
func awaitEveryHost(t testing.TB, hosts []*daemontest.Host) {
	t.Helper()
	for _, host := range hosts {
		conn := host.Dial()
		daemontest.Eventually(t, "an answer", func() error { return conn.Do("GET", "orders").Err() })
		host.AwaitState(api.Serving)
	}
}

func TestHostsWithPasswordsAtTheDefaultCostRideOutAFailoverAndAnOutage(t *testing.T) {
	t.Parallel()
	etcd, hosts := fleetWithPasswords(t, 3, 3)
	finish := demandIDs(t, hosts...)
	etcd.Leader().Stop()
	awaitEveryHost(t, hosts)
	etcd.Stop()
	etcd.Start()
	awaitEveryHost(t, hosts)
	finish()
}

// An operation is the time from etcd's return until all 150 hosts serve again. The goal is 60 s.
func BenchmarkFleetWithPasswordsAfterAnOutage(b *testing.B) {
	count := 150
	if testing.Short() {
		count = 5
	}
	etcd, hosts := fleetWithPasswords(b, 1, count)
	for b.Loop() {
		b.StopTimer()
		etcd.Stop()
		time.Sleep(5 * time.Second)
		b.StartTimer()
		etcd.Start()
		awaitEveryHost(b, hosts)
	}
}
