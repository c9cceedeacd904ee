package counters_test

import (
	"context"
	"math/bits"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/registry"
	"snowflaked/registry/counters"
	"snowflaked/registry/etcdtest"
	"snowflaked/registry/record"
)

const prefix = registry.DefaultPrefix + "/"

// rules stands in for the daemon's, which this package cannot import.
var rules = counters.Rules{
	IsAddition: func(before, after *record.Counter) bool {
		amount := after.Value - before.Value
		return before.Stored.Shared && !after.Exact && bits.OnesCount64(uint64(max(amount, -amount))) <= 20
	},
	WasApplied: func(doubted, taken string) bool { return doubted == taken },
}

// settled returns an etcd whose cluster is open for work, and a store on it.
func settled(t *testing.T) (*etcdtest.Cluster, *counters.Store) {
	t.Helper()
	etcd, _ := etcdtest.StartWithRecord(t)
	etcd.Do(clientv3.OpPut(prefix+record.EraKey, record.Encode(record.Era{ID: "first"})))
	etcd.Do(clientv3.OpDelete(prefix + "settling"))
	return etcd, storeOn(t, etcd)
}

// storeOn returns the store of another host, for which the cluster never changes.
func storeOn(t *testing.T, etcd *etcdtest.Cluster) *counters.Store {
	t.Helper()
	opened := etcd.Registry()
	view, err := opened.ReadCluster(t.Context())
	check(t, err)
	return &counters.Store{Registry: opened, Rules: rules, Cluster: func(context.Context) (record.ClusterView, error) { return view, nil }}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
