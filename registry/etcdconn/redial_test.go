package etcdconn_test

import (
	"testing"
	"time"

	"snowflaked/registry/etcdtest"
)

func TestSickMemberBehindOneAddressIsLeft(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*etcdtest.Member){"hung": (*etcdtest.Member).Hang, "cut off": (*etcdtest.Member).Isolate} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			etcd := startTrio(t)
			sick := etcd.Follower()
			// The first new connection reaches the sick member again.
			store := open(t, etcd.Gateway(sick, sick, etcd.Leader()))
			eventually(t, func() error { return put(t, store, "a") })
			keys, ended := follow(t.Context(), store, 1)
			<-keys

			fault(sick)
			before := store.Reconnects()
			// A connection's own pings would take ten such calls to end it.
			for failures := 0; get(t, store) != nil; failures++ {
				if failures == 3 {
					t.Fatal(get(t, store))
				}
			}
			check(t, put(t, store, "a"))
			if <-ended == nil || store.Reconnects() == before {
				t.Error("the change of connection went unnoticed")
			}
		})
	}
}

func TestSlowConnectionIsKept(t *testing.T) {
	t.Parallel()
	etcd, _ := etcdtest.StartWithRecord(t)
	link := etcd.Members[0].Link()
	store := open(t, link.URL())
	check(t, get(t, store))
	before := store.Reconnects()
	link.SetRoundTrip(900 * time.Millisecond)
	for range 3 {
		check(t, put(t, store, "a"))
	}
	if store.Reconnects() != before {
		t.Error("the connection was replaced")
	}
}

func TestRenewalsAndWatchesPassThroughGRPCProxy(t *testing.T) {
	t.Parallel()
	etcd, _ := etcdtest.StartWithRecord(t)
	store := open(t, etcd.Proxy(etcd.Members...))
	lease, err := store.Grant(t.Context(), time.Hour)
	check(t, err)
	keys, _ := follow(t.Context(), store, 1)
	for range 3 {
		check(t, store.Renew(t.Context(), lease))
		check(t, put(t, store, "a"))
		if key := <-keys; key != "a" {
			t.Fatalf("the watch gave %q", key)
		}
	}
}
