package clienttest

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/daemon/daemontest"
	"snowflaked/registry/etcdtest"
)

func TestNoUniqueNumberFailsOrRepeatsThroughCrashes(t *testing.T) {
	t.Parallel()
	host := daemontest.New(t).Start()
	c, numbers := open(t, host.Socket(), 0), make(chan int64)
	var over atomic.Bool
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for !over.Load() {
				number, err := c.NextUnique(t.Context(), "orders")
				if err != nil {
					t.Error(err)
				}
				numbers <- number
			}
		})
	}
	var all []int64
	for range 3 {
		for range 50 {
			all = append(all, <-numbers)
		}
		host.Kill()
		host.Start()
	}
	over.Store(true)
	go func() {
		callers.Wait()
		close(numbers)
	}()
	for number := range numbers {
		all = append(all, number)
	}
	if slices.Sort(all); len(all) != len(slices.Compact(all)) {
		t.Errorf("duplicates among %d numbers", len(all))
	}
}

func TestADailyNumberCountsTheDayOfItsZone(t *testing.T) {
	t.Parallel()
	c := open(t, daemontest.New(t).Start().Socket(), 0)
	// A whole day apart, so each has a date of its own.
	for name, zone := range map[string]*time.Location{"utc": nil, "east": time.FixedZone("", 12*3600), "west": time.FixedZone("", -12*3600)} {
		var offset int
		if zone != nil {
			_, offset = time.Now().In(zone).Zone()
		}
		today := func() string { return time.Now().UTC().Add(time.Duration(offset) * time.Second).Format("20060102") }
		day := today()
		err := c.Set(t.Context(), name+":"+day, 122, time.Time{})
		if got, _ := c.NextDaily(t.Context(), name, zone); err != nil || got != day+"-000123" && today() == day {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestANeighbourServesWhileTheLocalDaemonIsAway(t *testing.T) {
	t.Parallel()
	etcd, ctx := etcdtest.Start(t, 1), t.Context()
	local, neighbour := daemontest.New(t, etcd.URLs()...), daemontest.New(t, etcd.URLs()...)
	users := filepath.Join(t.TempDir(), "users.acl")
	if err := os.WriteFile(users, []byte("user default on nopass ~* +@all\nuser orders on >secret ~* +nextruns +incr\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	local.Config.Sockets.UsersFile = users
	neighbour.Config.Sockets.UsersFile, neighbour.Config.Sockets.Listen = users, "127.0.0.1:0"
	local.Start().AwaitID()
	neighbour.Start().AwaitID()
	c := client.New(client.Options{
		Socket: local.Socket(), FallbackAddresses: []string{neighbour.Log.TCPAddress(t)}, User: "orders", Password: "secret", Patience: time.Minute,
	})
	defer c.Close()
	for n, host := range []*daemontest.Host{local, neighbour} {
		id, idErr := c.Next(ctx)
		count, err := c.Incr(ctx, "orders")
		if parts, _ := api.DefaultLayout().Decode(id); parts.Slot != host.Status().Slots[0] || count != int64(n+1) {
			t.Errorf("got slot %s, %v and count %d, %v", parts.Slot, idErr, count, err)
		}
		host.Stop()
	}
}
