package etcdconn_test

import (
	"fmt"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/registry"
	"snowflaked/registry/etcdtest"
)

func logIndex(t *testing.T, store *registry.Registry) (index uint64) {
	t.Helper()
	eventually(t, func() (err error) {
		index, err = store.LogIndex(t.Context())
		return err
	})
	return index
}

func TestLogIndexStartsAgainAfterARestore(t *testing.T) {
	t.Parallel()
	for _, bump := range []uint64{0, 1_000_000} {
		t.Run(fmt.Sprint("bump ", bump), func(t *testing.T) {
			t.Parallel()
			etcd, store := etcdtest.StartWithRecord(t)
			for range 30 {
				check(t, put(t, store, "a"))
			}
			before, reconnects := logIndex(t, store), store.Reconnects()
			etcd.Restore(etcd.Save(), bump)
			if after := logIndex(t, store); after == 0 || after >= before || store.Reconnects() == reconnects {
				t.Errorf("the index went from %d to %d, and the reconnects from %d to %d", before, after, reconnects, store.Reconnects())
			}
			if found := etcd.Do(clientv3.OpGet(prefix + "a")).Get(); found.Count != 1 || uint64(found.Header.Revision) < bump {
				t.Errorf("the restored etcd has %v", found)
			}
		})
	}
}

func TestLogIndexNeverFallsThroughMaintenanceOrALaggingMember(t *testing.T) {
	t.Parallel()
	etcd := startTrio(t)
	lagging := etcd.Follower()
	store, writer := using(t, etcd, lagging), open(t, etcd.Leader().URL())
	for _, change := range []func(){
		lagging.Isolate,
		func() { lagging.Heal(); etcd.Replace(lagging) },
		func() { etcd.Compact(); etcd.Defragment() },
	} {
		change()
		for range 10 {
			eventually(t, func() error { return put(t, writer, "a") })
		}
		if least, got := logIndex(t, writer), logIndex(t, store); least == 0 || got < least {
			t.Errorf("the index is %d after it was %d", got, least)
		}
	}
}
