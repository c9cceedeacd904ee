package clustertest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
	"snowflaked/registry"
	"snowflaked/registry/etcdtest"
	"snowflaked/registry/record"
)

const (
	prefix    = registry.DefaultPrefix + "/"
	clusterID = "0123456789abcdef0123456789abcdef"
)

// site is an etcd and an operator's ways into it. Its methods repeat a call that a busy machine made time out.
type site struct {
	*etcdtest.Cluster
	t        testing.TB
	operator *clientv3.Client
	registry *registry.Registry
}

// forBusyMachines keeps a shared disk or a starved member from causing faults that no test asked for.
func forBusyMachines(members int) func(*embed.Config) {
	return func(config *embed.Config) {
		if config.UnsafeNoFsync = true; members > 1 {
			config.TickMs, config.ElectionMs = 100, 1000
		}
	}
}

func siteOn(t testing.TB, cluster *etcdtest.Cluster) *site {
	return &site{Cluster: cluster, t: t, operator: cluster.Client(), registry: cluster.Registry()}
}

// emptySite has no keys.
func emptySite(t testing.TB, members int, configure ...func(*embed.Config)) *site {
	t.Helper()
	return siteOn(t, etcdtest.Start(t, members, append(configure, forBusyMachines(members))...))
}

// settledSite has a cluster record and admits daemons at once.
func settledSite(t testing.TB, members int, configure ...func(*embed.Config)) *site {
	t.Helper()
	return emptySite(t, members, configure...).settle()
}

func (s *site) settle() *site {
	s.t.Helper()
	s.must("the cluster record", func(ctx context.Context) error {
		return s.registry.CreateCluster(ctx, clusterID, api.DefaultLayout(), time.Hour)
	})
	s.do(clientv3.OpDelete(prefix + "settling"))
	return s
}

func withQuota(bytes int64) func(*embed.Config) {
	return func(config *embed.Config) { config.QuotaBackendBytes = bytes }
}

func (s *site) must(what string, call func(context.Context) error) {
	s.t.Helper()
	daemontest.Eventually(s.t, what, func() error {
		ctx, cancel := context.WithTimeout(s.t.Context(), 10*time.Second)
		defer cancel()
		err := call(ctx)
		if err != nil && s.RootPassword != "" { // etcd's own client cannot replace an expired token on 3.4
			s.operator = s.Client()
		}
		return err
	})
}

func (s *site) do(op clientv3.Op) (response clientv3.OpResponse) {
	s.t.Helper()
	s.must("etcd's answer", func(ctx context.Context) (err error) {
		response, err = s.operator.Do(ctx, op)
		return err
	})
	return response
}

// entries returns every key that begins with start.
func (s *site) entries(start string) []*mvccpb.KeyValue {
	s.t.Helper()
	return s.do(clientv3.OpGet(start, clientv3.WithPrefix())).Get().Kvs
}

func (s *site) keys(start string) (keys []string) {
	s.t.Helper()
	for _, entry := range s.entries(start) {
		keys = append(keys, string(entry.Key))
	}
	return keys
}

func (s *site) awaitKeys(start string, want ...string) {
	s.t.Helper()
	daemontest.Eventually(s.t, fmt.Sprintf("the keys %q", want), func() error {
		if got := s.keys(start); strings.Join(got, "\n") != strings.Join(want, "\n") {
			return fmt.Errorf("there are %q", got)
		}
		return nil
	})
}

func (s *site) snapshot() (snapshot record.Snapshot) {
	s.t.Helper()
	s.must("the list of slots", func(ctx context.Context) (err error) {
		snapshot, err = s.registry.ListSlots(ctx)
		return err
	})
	return snapshot
}

func (s *site) awaitView(slot api.Slot, what string, holds func(record.SlotView) bool) (view record.SlotView) {
	s.t.Helper()
	daemontest.Eventually(s.t, what, func() error {
		if view = s.snapshot().View(slot); !holds(view) {
			return fmt.Errorf("slot %s has mark %s and holder %s", slot, view.MarkVersion.Value, view.HolderVersion.Value)
		}
		return nil
	})
	return view
}

// awaitRegistered waits until etcd shows the slot live, and its mark covers all that the daemon may use.
func (s *site) awaitRegistered(status api.Status) record.SlotView {
	s.t.Helper()
	return s.awaitView(status.Slots[0], "the claim", func(view record.SlotView) bool {
		return view.Live() && !view.Mark.Until.Before(*status.ReservedUntil)
	})
}

func (s *site) awaitLeaseEnd(slot api.Slot) {
	s.t.Helper()
	s.awaitView(slot, "the lease's end", func(view record.SlotView) bool { return !view.Live() })
}

// host prepares a host that may take the given workers of datacenter 0, or any slot if none are given.
func (s *site) host(workers string) *daemontest.Host {
	s.t.Helper()
	return s.hostAt(workers, s.URLs()...)
}

// hostAt prepares a host whose reserve is so short that stepping its clock through it is no leap.
func (s *site) hostAt(workers string, urls ...string) *daemontest.Host {
	s.t.Helper()
	host := daemontest.New(s.t, urls...)
	host.Config.Reserve = time.Minute
	return confine(s.t, host, workers)
}

// linkedHost prepares a host whose way to etcd can be cut.
func (s *site) linkedHost(workers string) (*daemontest.Host, *etcdtest.Link) {
	s.t.Helper()
	link := s.Members[0].Link()
	return s.hostAt(workers, link.URL()), link
}

func (s *site) startHosts(count int) (hosts []*daemontest.Host) {
	s.t.Helper()
	for range count {
		hosts = append(hosts, launch(s.t, s.host("")))
	}
	for _, host := range hosts {
		host.AwaitState(api.Serving)
	}
	return hosts
}
