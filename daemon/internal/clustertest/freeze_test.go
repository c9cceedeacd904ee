package clustertest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
)

// namedHost prepares a host that tests can tell from the others in messages.
func (s *site) namedHost(name string) *daemontest.Host {
	host := s.host("")
	host.Config.HostName = name
	return host
}

// awaitFrozen fails if a counter command is served before the host refuses with FROZEN.
func awaitFrozen(t *testing.T, host *daemontest.Host) {
	t.Helper()
	conn := host.Dial()
	daemontest.Eventually(t, "FROZEN", func() error {
		reply := conn.Do("INCR", "orders")
		if reply.Err() == nil {
			t.Fatalf("INCR gave %d from an etcd that has lost writes", reply.Int)
		}
		return mentions(reply.Text, "FROZEN", "snowflaked thaw")
	})
}

func thaw(t *testing.T, host *daemontest.Host, skip int64, pattern string) api.Thawed {
	t.Helper()
	thawed, err := host.Client().Thaw(t.Context(), skip, pattern)
	check(t, err)
	return thawed
}

func TestLossBreaksOnlyTheWatchesFromBeforeIt(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	host := etcd.host("").Start()
	watcher, other := host.Dial(), host.Dial()
	expect(t, watcher, "+OK", "SET", "stock", "5")
	expect(t, watcher, "+OK", "WATCH", "stock")
	etcd.awaitBackup()
	snapshot := etcd.Save()
	expect(t, other, ":1", "INCR", "orders")
	etcd.Restore(snapshot, 0)
	expectOnceHealed(t, other, ":2", "INCR", "orders")
	for _, want := range []string{"nil", "[:4]"} {
		expect(t, watcher, "+OK", "WATCH", "stock")
		expect(t, watcher, "+OK", "MULTI")
		expect(t, watcher, "+QUEUED", "DECR", "stock")
		expect(t, watcher, want, "EXEC")
	}
}

func TestOrdinaryEventsInEtcdFreezeNothing(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 3)
	hosts := etcd.startHosts(2)
	var numbers []int64
	count := func() {
		for _, host := range slices.Concat(hosts, hosts) {
			conn := host.Dial()
			daemontest.Eventually(t, "an increment", func() error {
				reply := conn.Do("INCR", "orders")
				if strings.HasPrefix(reply.Text, "FROZEN") {
					t.Fatal(reply.Text)
				} else if reply.Err() == nil {
					numbers = append(numbers, reply.Int)
				}
				return reply.Err()
			})
		}
	}
	lagging := func() {
		follower := etcd.Follower()
		follower.Isolate()
		for range 10 {
			count()
		}
		hosts = append(hosts, etcd.host("").Start()) // one that knows only the stamp
		follower.Heal()
	}
	for _, event := range []func(){
		func() { etcd.Leader().Stop(); count(); etcd.Start() },
		lagging,
		func() { etcd.Replace(etcd.Follower()) },
		func() { etcd.Compact(); etcd.Defragment() },
		func() { etcd.Stop(); etcd.Start() },
		func() { hosts[0].Kill(); hosts[0].Start(); hosts[1].Stop(); hosts[1].Start() },
	} {
		count()
		event()
	}
	count()
	if !slices.IsSorted(numbers) || len(slices.Compact(slices.Clone(numbers))) != len(numbers) || etcd.snapshot().Cluster.Era.Frozen != nil {
		t.Errorf("the counter gave %v, and the freeze is %+v", numbers, etcd.snapshot().Cluster.Era.Frozen)
	}
}

func TestFreezeByHandStopsCountersOnEveryHostAtOnceAndNotIDs(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	hosts := etcd.startHosts(2)
	other := hosts[1].Dial()
	expect(t, other, ":1", "INCR", "orders")
	if _, err := hosts[0].Client().Thaw(t.Context(), 5, "*"); mentions(fmt.Sprint(err), "not frozen") != nil {
		t.Errorf("a thaw with no freeze gives %v", err)
	}
	_, err := hosts[0].Client().Freeze(t.Context(), "moving\r\n+OK", false)
	check(t, err)
	check(t, mentions(other.Do("INCR", "orders").Text, "FROZEN", "moving"))
	expect(t, other, `["0" ["orders"]]`, "SCAN", "0")
	etcd.host("").Start()

	_, err = hosts[0].Client().Freeze(t.Context(), "", true)
	check(t, err)
	late := launch(t, etcd.host(""))
	late.AwaitRefusal(api.NoSlot)
	_, err = hosts[0].Client().EndFreeze(t.Context(), api.ThawRequest{CancelMove: true})
	check(t, err)
	expect(t, other, ":2", "INCR", "orders")
	late.AwaitID()
}

func TestStandaloneHostBringsItsNumbersBeforeItServesAny(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	member := etcd.host("").Start().Dial()
	expect(t, member, ":1", "NEXTSEQ", "tickets")
	host := daemontest.New(t)
	host.Config.EtcdPrefix = "/alone"
	conn := host.Start().Dial()
	expect(t, conn, "+OK", "SET", "orders", "50", "EX", "5000")
	expect(t, conn, "+OK", "SEQFLOOR", "tickets", "500")
	host.Stop()

	host.Config.Etcd, host.Config.EtcdPrefix = etcd.host("").Config.Etcd, prefix
	conn = launch(t, host).Dial()
	expect(t, conn, ":51", "INCR", "orders")
	if ttl, ticket := conn.Do("TTL", "orders").Int, ask(t, member, "NEXTSEQ", "tickets").Int; ttl < 4000 || ticket <= 500 {
		t.Errorf("the expiry is in %d s, and another host gives ticket %d", ttl, ticket)
	}
	expect(t, conn, "+OK", "SET", "orders", "5")
	host.Kill()
	expect(t, host.Start().Dial(), ":6", "INCR", "orders") // it imports only once
}

func TestStandaloneImportIsNotDoneUntilABackupHasIt(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	keeping, link := etcd.linkedHost("")
	keeping.Config.LeaseTTL = time.Minute
	keeping.Start()
	etcd.awaitBackup()
	host := daemontest.New(t)
	expect(t, host.Start().Dial(), "+OK", "SET", "orders", "50")
	host.Stop()

	link.Cut()
	host.Config.Etcd, host.Config.EtcdPrefix = etcd.host("").Config.Etcd, prefix
	conn := launch(t, host).Dial()
	daemontest.Eventually(t, "the refusal", func() error {
		refusal := fmt.Sprint(conn.Do("INCR", "orders").Err())
		if mentions(refusal, "to list this one") == nil {
			t.Fatal("the import has ended with no backup")
		}
		return mentions(refusal, "time alone", "no backup has confirmed it")
	})
	link.Heal()
	expectOnceHealed(t, conn, ":51", "INCR", "orders")
}
