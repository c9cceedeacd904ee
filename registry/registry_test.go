package registry_test

import (
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
	"snowflaked/registry"
	"snowflaked/registry/etcdtest"
	"snowflaked/registry/record"
)

const prefix = registry.DefaultPrefix + "/"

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

func list(t *testing.T, store *registry.Registry) record.Snapshot {
	t.Helper()
	snapshot, err := store.ListSlots(t.Context())
	check(t, err)
	return snapshot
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

func TestFirstClusterRecordStandsAndSettles(t *testing.T) {
	t.Parallel()
	_, store := etcdtest.StartWithRecord(t)
	check(t, store.CreateCluster(t.Context(), "second", api.DefaultLayout(), time.Hour))
	if cluster := list(t, store).Cluster; cluster.ID != "first" || !cluster.Settling {
		t.Errorf("the cluster is %+v", cluster)
	}
}

func TestPrefixesThatBeginAlikeAreSeparateClusters(t *testing.T) {
	t.Parallel()
	etcd, _ := etcdtest.StartWithRecord(t)
	other := registry.New(*etcdtest.Backend(t, etcd.URLs()...), "/snow")
	defer other.Close()
	if cluster := list(t, other).Cluster; cluster.Version.Exists() {
		t.Errorf("the other prefix has the cluster %+v", cluster)
	}
}

func TestDamagedClusterRecordIsReportedWithItsKey(t *testing.T) {
	t.Parallel()
	etcd, store := etcdtest.StartWithRecord(t)
	for _, damaged := range []string{"", "{", "{}", "null", `{"format":1,"id":"x","layout":{"fields":"time:99"}}`} {
		etcd.Do(clientv3.OpPut(prefix+"cluster", damaged))
		_, err := store.ListSlots(t.Context())
		expectError(t, err, `unreadable record in etcd at "/snowflaked/cluster"`)
	}
}
