package etcdconn_test

import (
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"go.etcd.io/etcd/server/v3/embed"

	"snowflaked/api"
	"snowflaked/registry"
	"snowflaked/registry/etcdtest"
)

const prefix = registry.DefaultPrefix + "/"

// start returns an etcd that has a cluster record, and a registry on it.
func start(t *testing.T) (*etcdtest.Cluster, *registry.Registry) {
	t.Helper()
	etcd := etcdtest.Start(t, 1, func(config *embed.Config) { config.UnsafeNoFsync = true })
	store := etcd.Registry()
	check(t, store.CreateCluster(t.Context(), "first", api.DefaultLayout(), time.Hour))
	return etcd, store
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want an error with %q", err, phrase)
	}
}

// awaitReconnection waits until the registry has found a restarted etcd.
func awaitReconnection(t *testing.T, store *registry.Registry) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if _, err := store.ListSlots(t.Context()); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func byHand(t *testing.T, etcd *etcdtest.Cluster, op clientv3.Op) clientv3.OpResponse {
	t.Helper()
	response, err := etcd.Client().Do(t.Context(), op)
	check(t, err)
	return response
}
