package clustertest

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"

	"snowflaked/daemon/daemontest"
	"snowflaked/registry"
	"snowflaked/registry/etcdtest"
)

const smallQuota = 8 << 20

func (s *site) everCompacted() bool {
	s.t.Helper()
	_, err := s.operator.Get(s.t.Context(), prefix, clientv3.WithRev(1))
	if err != nil {
		check(s.t, mentions(err.Error(), rpctypes.ErrCompacted.Error()))
	}
	return err != nil
}

func TestHostsCompactAnEtcdOfTheirOwnAndRefuseNothing(t *testing.T) {
	etcd := settledSite(t, 1, withQuota(smallQuota))
	hosts := etcd.startHosts(2)
	conns := []*daemontest.Conn{hosts[0].Dial(), hosts[1].Dial()}
	const writes = 2 * smallQuota / (wideKeys * wideNameBytes)
	for n := range writes {
		check(t, writeWide(conns[n%2], 0))
	}
	expect(t, conns[0], fmt.Sprintf(`"%d"`, writes), "GET", wideNames(0)[0])
	newest := etcd.do(clientv3.OpGet(prefix)).Get().Header.Revision
	etcd.do(clientv3.OpGet(prefix, clientv3.WithRev(newest-2))) // recent history is kept
}

func TestEtcdIsNotCompactedUnlessItIsKnownToBeOurs(t *testing.T) {
	t.Parallel()
	const quota = 2 << 20
	withKey := func(key string) func(*testing.T) (*site, *daemontest.Host) {
		return func(t *testing.T) (*site, *daemontest.Host) {
			etcd := settledSite(t, 1, withQuota(quota))
			host := etcd.host("").Start()
			etcd.do(clientv3.OpPut(key, "")) // after the daemon has first looked
			return etcd, host
		}
	}
	for name, test := range map[string]struct {
		prepare func(*testing.T) (*site, *daemontest.Host)
		reason  string
	}{
		"a key before ours": {withKey("/snowflaked-other/cluster"), registry.CompactionShared},
		"a key after ours":  {withKey("/snowflaked0"), registry.CompactionShared},
		"turned off": {func(t *testing.T) (*site, *daemontest.Host) {
			etcd := settledSite(t, 1, withQuota(quota))
			host := etcd.host("")
			host.Config.Etcd.Compact = false
			return etcd, host.Start()
		}, registry.CompactionOff},
		"a role limited to the prefix": {func(t *testing.T) (*site, *daemontest.Host) {
			etcd := guardedSite(t, withQuota(quota))
			host, _ := hostWithPassword(t, etcd.URLs()[0], secret)
			return etcd, host.Start()
		}, registry.CompactionUnseen},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			etcd, host := test.prepare(t)
			conn := host.Dial()
			awaitQuotaRefusal(t, func() error { return writeWide(conn, 0) }, test.reason)
			if etcd.everCompacted() {
				t.Error("it was compacted")
			}
		})
	}
}

// proxyHiding relays to a member. It denies Status as etcd 3.6.0 to 3.6.11 do, and may hide /metrics.
func proxyHiding(t *testing.T, member *etcdtest.Member, metrics bool) string {
	t.Helper()
	target, err := url.Parse(member.URL())
	check(t, err)
	var onlyHTTP2, both http.Protocols
	onlyHTTP2.SetUnencryptedHTTP2(true)
	both.SetUnencryptedHTTP2(true)
	both.SetHTTP1(true)
	pages, calls := httputil.NewSingleHostReverseProxy(target), httputil.NewSingleHostReverseProxy(target)
	calls.Transport, calls.FlushInterval = &http.Transport{Protocols: &onlyHTTP2}, -1
	calls.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == pb.Maintenance_Status_FullMethodName:
			w.Header().Set("Content-Type", "application/grpc")
			w.Header().Set("Grpc-Status", strconv.Itoa(int(codes.PermissionDenied)))
			w.Header().Set("Grpc-Message", rpctypes.ErrPermissionDenied.Error())
		case r.ProtoMajor == 2:
			calls.ServeHTTP(w, r)
		case metrics:
			http.NotFound(w, r)
		default:
			pages.ServeHTTP(w, r)
		}
	}))
	proxy.Config.Protocols = &both
	proxy.Start()
	t.Cleanup(func() { _ = proxy.Config.Close() })
	return proxy.URL
}

func TestCountersStopInTimeWhereEtcdHidesItsStatus(t *testing.T) {
	t.Parallel()
	const quota = 4 << 20
	for name, hideMetrics := range map[string]bool{"by its metrics": false, "by an estimate": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if !hideMetrics && etcdtest.Binary() == "" {
				t.Skip("members in one process share their metrics; set TEST_ETCD_BINARY")
			}
			etcd := settledSite(t, 1, withQuota(quota))
			proxy := proxyHiding(t, etcd.Members[0], hideMetrics)
			host := daemontest.New(t, proxy)
			if host.Config.Etcd.Compact = false; hideMetrics {
				host.Config.Etcd.QuotaBytes = quota
			}
			conn := host.Start().Dial()
			awaitQuotaRefusal(t, func() error { return writeWide(conn, 0) }, "of its quota of 4 MiB")
			etcd.commit()
			status := etcd.Status(etcd.Members[0])
			if usage := host.Status().Etcd; status.DbSize > quota*9/10 || usage.Estimated != hideMetrics {
				t.Errorf("etcd has grown to %d of %d bytes, and the daemon says %+v", status.DbSize, quota, usage)
			}

			store := registry.New(*etcdtest.Backend(t, proxy), prefix)
			defer store.Close()
			etcd.must("the log's index", func(ctx context.Context) error {
				index, err := store.LogIndex(ctx)
				if err == nil && (hideMetrics && index != 0 || !hideMetrics && index < status.RaftIndex) {
					t.Errorf("the index is %d after it was %d", index, status.RaftIndex)
				}
				return err
			})
			etcd.Compact()
			daemontest.Eventually(t, "room", func() error { return conn.Do("INCR", "orders").Err() })
		})
	}
}
