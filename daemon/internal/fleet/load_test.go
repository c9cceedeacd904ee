package fleet_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/daemon/internal/fleet"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdtest"
	"snowflaked/registry/record"
)

// countingStore counts the readings of the members' clocks, which are not calls of the registry's.
type countingStore struct {
	*registry.Registry
	calls *atomic.Int64
}

func (s countingStore) MemberClocks(ctx context.Context) ([]etcdconn.MemberClock, error) {
	clocks, err := s.Registry.MemberClocks(ctx)
	s.calls.Add(int64(len(clocks)))
	return clocks, err
}

// BenchmarkAddedLoad counts what a healthy fleet's clocks, reports and counts of free slots ask of a three-member etcd.
// It runs in real time, a second to an iteration, once the hosts have started. 1,024 hosts need -benchtime 600x.
func BenchmarkAddedLoad(b *testing.B) {
	for _, hosts := range []int{4, 1024} {
		b.Run(fmt.Sprint("hosts=", hosts), func(b *testing.B) {
			must := func(err error) {
				if err != nil {
					b.Fatal(err)
				}
			}
			etcd, layout := etcdtest.Start(b, 3), api.DefaultLayout()
			client, store := etcd.Client(), countingStore{Registry: etcd.Registry(), calls: &atomic.Int64{}}
			store.Observe = func(time.Duration, error) { store.calls.Add(1) }
			pool, err := record.NewPool(layout, nil, nil)
			must(err)
			lease, err := client.Grant(b.Context(), 24*3600)
			must(err)
			for n := range hosts {
				key := fmt.Sprintf("%s/slots/%02d/%02d", registry.DefaultPrefix, pool.At(n).Datacenter, pool.At(n).Worker)
				_, err := client.Put(b.Context(), key, "{}", clientv3.WithLease(lease.ID))
				must(err)
			}

			var running sync.WaitGroup
			ctx, stop := context.WithCancel(b.Context())
			defer running.Wait()
			defer stop()
			for n := range hosts {
				local := clockguard.SystemClock()
				clock, census := fleet.NewClock(local, store), &fleet.Census{}
				status := func() api.Status {
					offset, _ := clock.Offset()
					return api.Status{State: api.Serving, Slots: []api.Slot{pool.At(n)}, ClockOffsetMs: &offset.Ms}
				}
				running.Go(func() { clock.Run(ctx) })
				running.Go(func() { fleet.Report(ctx, fleet.ReportConfig{Registry: store.Registry, Status: status}) })
				running.Go(func() { census.Run(ctx, store.Registry, local, pool) })
			}
			time.Sleep(3*time.Second + time.Duration(hosts)*100*time.Millisecond)

			revision := func() int64 {
				response, err := client.Get(ctx, "any")
				must(err)
				return response.Header.Revision
			}
			calls, writes := store.calls.Load(), revision()
			for b.Loop() {
				time.Sleep(time.Second)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(store.calls.Load()-calls)/float64(b.N), "calls/s")
			b.ReportMetric(float64(revision()-writes)/float64(b.N), "writes/s")
		})
	}
}
