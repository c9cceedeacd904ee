package etcdconn_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/hashicorp/go-hclog"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"snowflaked/registry"
	"snowflaked/registry/embedded"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdtest"
	"snowflaked/registry/kv"
)

// follow watches the keys a and b/*. The channel has each key as it changes, and ended has the outcome.
func follow(ctx context.Context, store *registry.Registry, from int64) (keys <-chan string, ended <-chan error) {
	changed, outcome := make(chan string, 100), make(chan error, 1)
	ranges := []kv.Watched{{Keys: kv.Keys{Key: prefix + "a"}}, {Keys: kv.Keys{Key: prefix + "b/", End: prefix + "b0"}}}
	go func() {
		defer close(changed)
		outcome <- store.Watch(ctx, from, ranges, func(events []*mvccpb.Event) (done bool) {
			for _, event := range events {
				key := string(event.Kv.Key[len(prefix):])
				changed <- key
				done = key == "b/last"
			}
			return done
		})
	}()
	return changed, outcome
}

func TestWatchDeliversItsRangesUntilItIsDoneOrCannotGoOn(t *testing.T) {
	t.Parallel()
	for name, begin := range map[string]func(*testing.T) (store *registry.Registry, stop func()){
		"external": func(t *testing.T) (*registry.Registry, func()) {
			etcd, store := etcdtest.StartWithRecord(t)
			return store, etcd.Stop
		},
		"embedded": func(t *testing.T) (*registry.Registry, func()) {
			server, stopped := embedded.New(t.TempDir(), etcdconn.DefaultQuotaBytes, hclog.NewNullLogger()), make(chan error)
			ctx, stop := context.WithCancel(t.Context())
			go func() { stopped <- server.Run(ctx) }()
			t.Cleanup(func() { check(t, <-stopped) })
			return registry.New(server.Backend(), prefix), stop
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store, stop := begin(t)
			eventually(t, func() error { return get(t, store) })
			check(t, put(t, store, "a"))
			keys, ended := follow(t.Context(), store, 1)
			got := <-keys
			for _, key := range []string{"aa", "b/1", "c", "b/last"} {
				check(t, put(t, store, key))
			}
			if got = fmt.Sprint(got, " ", <-keys, " ", <-keys, " ", <-ended); got != "a b/1 b/last <nil>" {
				t.Errorf("got %s", got)
			}

			check(t, store.DropHistory(t.Context(), 5))
			if _, ended = follow(t.Context(), store, 4); !etcdconn.IsCompacted(<-ended) {
				t.Error("a watch from a compacted revision did not say so")
			}

			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			canceled, endedByContext := follow(ctx, store, 8)
			stopped, endedByEtcd := follow(t.Context(), store, 8)
			check(t, errors.Join(put(t, store, "a"), put(t, store, "a")))
			<-canceled
			<-stopped
			cancel()
			if err := <-endedByContext; !errors.Is(err, context.Canceled) {
				t.Errorf("the end of the context gave %v", err)
			}
			stop()
			if <-endedByEtcd == nil {
				t.Error("the end of etcd gave no error")
			}
		})
	}
}

func TestWatchEndsWhenOtherCallsLeaveItsMember(t *testing.T) {
	t.Parallel()
	etcd, _ := etcdtest.StartWithRecord(t)
	inUse, spare := etcd.Members[0].Link(), etcd.Members[0].Link()
	store := open(t, inUse.URL(), spare.URL())
	spare.Cut()
	eventually(t, func() error { return put(t, store, "a") })
	spare.Heal()
	keys, ended := follow(t.Context(), store, 1)
	<-keys
	inUse.Cut()
	check(t, get(t, store))
	expectError(t, <-ended, "stopped answering while another answers")
}
