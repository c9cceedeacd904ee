package clustertest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"snowflaked/daemon/daemontest"
	"snowflaked/registry/etcdconn"
)

// share makes hosts race for a counter, and leaves it shared and at 0.
func (s *site) share(name string, a, b *daemontest.Conn) {
	s.t.Helper()
	for _, conn := range []*daemontest.Conn{a, b, a, b} {
		check(s.t, ask(s.t, conn, "INCR", name).Err())
	}
	expect(s.t, a, "+OK", "SET", name, "0")
	s.awaitValue(prefix+"counters/"+name, `{"base":0}`)
}

// A standalone daemon has no shared counters, and other tests hold it to Redis.
func TestSharedCountersReplyAsPlainOnesDo(t *testing.T) {
	etcd := settledSite(t, 1)
	var fleet []*daemontest.Conn
	for _, host := range etcd.startHosts(3) {
		fleet = append(fleet, host.Dial())
	}
	model, random := daemontest.New(t).Start().Dial(), rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	hours := func() string {
		return fmt.Sprint(time.Now().Truncate(24*time.Hour).Unix() + int64(48+random.IntN(5))*3600)
	}
	for step := range 1500 {
		key, other := pick("a", "b"), pick("a", "b")
		amount := pick("0", "1", "-1", "7", "-300", "1073741824", "1073741825", fmt.Sprint(int64(1)<<62), fmt.Sprint(math.MaxInt64), fmt.Sprint(-math.MaxInt64))
		words := []string{pick("INCR", "INCR", "DECR", "GET"), key}
		if random.IntN(2) == 0 {
			words = [][]string{
				{"INCRBY", key, amount}, {"DECRBY", key, amount}, {"INCRBY", key, pick("5", "-9", "1000")}, {"GETSET", key, pick("3", amount)},
				{"EXPIREAT", key, hours()}, {"EXPIREAT", key, hours(), pick("NX", "XX", "GT", "LT")}, {"PERSIST", key}, {"COUNTERS", "0"},
				{pick("RENAME", "DEL", "MGET", "EXISTS"), key, other}, {"SET", key, "2", pick("NX", "XX", "KEEPTTL")},
			}[random.IntN(10)]
		}
		got, want := daemontest.Show(ask(t, fleet[random.IntN(len(fleet))], words...)), daemontest.Show(model.Do(words...))
		if got != want {
			t.Fatalf("step %d, %q: %s, want %s", step, words, got, want)
		}
	}
	if etcd.snapshot().Cluster.Format != 2 {
		t.Error("no counter was ever shared")
	}
}

func TestWatchSeesEveryWriteToASharedCounter(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	hosts := etcd.startHosts(2)
	watcher, other := hosts[0].Dial(), hosts[1].Dial()
	etcd.share("stock", watcher, other)
	for meanwhile, exec := range map[string]string{"GET stock": "[:4]", "INCR stock": "nil", "INCRBY stock 0": "nil", "EXPIRE stock 9000": "nil"} {
		expect(t, watcher, "+OK", "SET", "stock", "5", "EX", "5000")
		expect(t, watcher, "+OK", "WATCH", "stock")
		check(t, ask(t, other, strings.Fields(meanwhile)...).Err())
		expect(t, watcher, "+OK", "MULTI")
		expect(t, watcher, "+QUEUED", "DECR", "stock")
		expect(t, watcher, exec, "EXEC")
	}
}

func TestSharedCounterExpiresForAHostThatKnewALaterExpiry(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	hosts := etcd.startHosts(2)
	a, b := hosts[0].Dial(), hosts[1].Dial()
	etcd.share("daily", a, b)
	expect(t, a, ":1", "EXPIRE", "daily", "3")
	expect(t, a, ":1", "EXPIRE", "daily", "9000")
	expect(t, a, ":1", "INCR", "daily")
	expect(t, b, ":1", "EXPIRE", "daily", "3")
	expect(t, b, "+OK", "SET", "timer", "1", "EX", "3") // reading the counter itself would tell a of its expiry
	daemontest.Eventually(t, "the expiry", func() error { return mentions(daemontest.Show(a.Do("GET", "timer")), "nil") })
	expect(t, a, ":1", "INCR", "daily")
}

func TestCounterThatEveryHostIncrementsCanStillBeRenamedWithNothingLost(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	hosts := etcd.startHosts(4)
	var added atomic.Int64
	var stops []func()
	for _, host := range hosts[1:] {
		client := host.Client()
		stops = append(stops, repeat(t, 0, func() {
			if _, err := client.Incr(t.Context(), "hot"); err != nil {
				t.Error(err)
			}
			added.Add(1)
		}))
	}
	conn, total := hosts[0].Dial(), int64(0)
	take := func() {
		expect(t, conn, "+OK", "RENAME", "hot", "taken")
		total += ask(t, conn, "INCRBY", "taken", "0").Int
	}
	for range 5 {
		awaitCount(t, "more increments", &added, added.Load()+50)
		take()
	}
	for _, stop := range stops {
		stop()
	}
	check(t, ask(t, conn, "INCRBY", "hot", "0").Err())
	if take(); total != added.Load() {
		t.Errorf("%d increments add up to %d", added.Load(), total)
	}
}

func TestWriteWhoseAnswerIsLostIsSettledAndAppliedOnce(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	host, link := etcd.linkedHost("")
	doubting, other := host.Start().Dial(), etcd.host("").Start().Dial()
	etcd.share("orders", doubting, other)
	var numbers []int64
	for _, cut := range []func(string){link.CutRepliesAt, link.CutAt} {
		numbers = append(numbers, ask(t, doubting, "INCR", "orders").Int)
		cut("counters/orders\t+1")
		doubting.Send("INCR orders\r\n")
		time.Sleep(etcdconn.CallTimeout + 200*time.Millisecond)
		link.Heal()
		numbers = append(numbers, ask(t, other, "INCR", "orders").Int)
		reply := doubting.Reply()
		check(t, reply.Err())
		numbers = append(numbers, reply.Int)
	}
	slices.Sort(numbers)
	numbers = append(numbers, ask(t, other, "INCR", "orders").Int)
	for n, number := range numbers {
		if number != int64(n+1) {
			t.Fatalf("the increments gave %v", numbers)
		}
	}
}
