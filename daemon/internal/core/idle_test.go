package core_test

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/clockguard/statedir"
	"snowflaked/daemon"
	"snowflaked/daemon/internal/core"
	"snowflaked/daemon/internal/keeper"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdfake"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// sharedEtcd is a fake etcd for many goroutines.
type sharedEtcd struct {
	mu   sync.Mutex
	fake *etcdfake.Etcd
	// changed is closed and replaced with each new revision.
	changed      chan struct{}
	members      int
	hidesItsDate bool
}

// countingLink counts what one host sends, as a real connection would send it.
type countingLink struct {
	etcdconn.Etcd
	*sharedEtcd
	all, housekeeping atomic.Int64
}

func (l *countingLink) count(calls int) {
	l.all.Add(int64(calls))
	if strings.Contains(string(debug.Stack()), "daemon/internal/fleet") {
		l.housekeeping.Add(int64(calls))
	}
}

// call counts a call and locks etcd, until the function that it returns is called.
func (l *countingLink) call() (end func()) {
	l.count(1)
	l.mu.Lock()
	before := l.fake.Revision()
	return func() {
		if l.fake.Revision() != before {
			close(l.changed)
			l.changed = make(chan struct{})
		}
		l.mu.Unlock()
	}
}

func (l *countingLink) Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	defer l.call()()
	return l.fake.Txn(ctx, request)
}

func (l *countingLink) Grant(ctx context.Context, ttl time.Duration) (record.Lease, error) {
	defer l.call()()
	return l.fake.Grant(ctx, ttl)
}

func (l *countingLink) Renew(ctx context.Context, lease record.Lease) error {
	defer l.call()()
	return l.fake.Renew(ctx, lease)
}

func (l *countingLink) Revoke(ctx context.Context, lease record.Lease) error {
	defer l.call()()
	return l.fake.Revoke(ctx, lease)
}

func (l *countingLink) LogIndex(ctx context.Context) (uint64, error) {
	l.count(1) // the read that goes before it
	defer l.call()()
	return l.fake.LogIndex(ctx)
}

func (l *countingLink) Usage(ctx context.Context) (etcdconn.Usage, error) {
	l.count(2)
	return l.fake.Usage(ctx)
}

func (l *countingLink) MemberClocks(ctx context.Context) (clocks []etcdconn.MemberClock, err error) {
	l.count(l.members)
	for n := 0; n < l.members && !l.hidesItsDate; n++ {
		now := time.Now()
		clocks = append(clocks, etcdconn.MemberClock{URL: fmt.Sprint(n), Date: now.Truncate(time.Second), Sent: now, Received: now})
	}
	return clocks, ctx.Err()
}

func (l *countingLink) Watch(ctx context.Context, from int64, ranges []kv.Watched, deliver func([]*mvccpb.Event) bool) error {
	for l.count(1); ; {
		l.mu.Lock()
		events, err := l.fake.Events(from, ranges)
		from = max(from, l.fake.Revision()+1)
		changed := l.changed
		l.mu.Unlock()
		if err != nil || len(events) > 0 && deliver(events) {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func startHost(t *testing.T, etcd *sharedEtcd) (*core.Core, *countingLink) {
	t.Helper()
	dir, err := statedir.OpenDir(t.TempDir(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	link := &countingLink{Etcd: etcd.fake, sharedEtcd: etcd}
	host, err := core.New(core.Config{
		Settings: keeper.Settings{Slots: 1, LeaseTTL: daemon.DefaultLeaseTTL},
		Registry: registry.On(link, etcdconn.Backend{Name: "the fake etcd"}, registry.DefaultPrefix),
		Disk:     dir, Clock: clockguard.SystemClock(), Log: hclog.NewNullLogger(),
		WithStandaloneEtcd: func(context.Context, func(context.Context, *registry.Registry) error) error { return nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- host.Run(t.Context()) }()
	t.Cleanup(func() {
		if err := errors.Join(<-ended, dir.Close()); err != nil {
			t.Error(err)
		}
	})
	return host, link
}

func TestIdleHostMakesUnderOneCallASecond(t *testing.T) {
	const window = 10 * time.Minute
	for name, test := range map[string]struct {
		hosts, members int
		hidesItsDate   bool
	}{
		"alone":                            {hosts: 1, members: 1},
		"alone on five members":            {hosts: 1, members: 5},
		"a fleet on three members":         {hosts: 4, members: 3},
		"a fleet that asks its own clocks": {hosts: 8, members: 1, hidesItsDate: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)))
				start := time.Now()
				fake := etcdfake.New(func() time.Duration { return time.Since(start) })
				etcd := &sharedEtcd{fake: fake, changed: make(chan struct{}), members: test.members, hidesItsDate: test.hidesItsDate}
				links := map[*core.Core]*countingLink{}
				for range test.hosts {
					host, link := startHost(t, etcd)
					links[host] = link
				}
				time.Sleep(time.Minute)
				for _, link := range links {
					link.all.Store(0)
					link.housekeeping.Store(0)
				}
				time.Sleep(window)

				var standby float64 // a real connection probes each of several members, about every 90 s
				if test.members > 1 {
					standby = float64(test.members) / 90
				}
				for host, link := range links {
					all, housekeeping := float64(link.all.Load())/window.Seconds()+standby, float64(link.housekeeping.Load())/window.Seconds()+standby
					t.Logf("%.2f calls a second, %.2f of them for housekeeping", all, housekeeping)
					offset, _ := host.Clock.Offset()
					if status := host.Status(); status.State != api.Serving || offset.Witnesses == 0 || link.housekeeping.Load() == 0 {
						t.Errorf("the host is not at work: %+v, %+v", status, offset)
					}
					if all >= 1 || housekeeping >= 0.25 {
						t.Error("that is too many")
					}
				}
			})
		})
	}
}
