package clustertest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/daemontest"
)

// ask repeats a command for as long as the daemon says that nothing was applied.
func ask(t testing.TB, conn *daemontest.Conn, words ...string) (reply resp.Reply) {
	t.Helper()
	daemontest.Eventually(t, "an answer to "+words[0], func() error {
		if reply = conn.Do(words...); errors.Is(reply.Err(), api.Unavailable) {
			return reply.Err()
		}
		return nil
	})
	return reply
}

func expect(t testing.TB, conn *daemontest.Conn, want string, words ...string) {
	t.Helper()
	if got := daemontest.Show(ask(t, conn, words...)); got != want {
		t.Fatalf("%.80q = %s, want %s", words, got, want)
	}
}

func expectRefusal(t testing.TB, conn *daemontest.Conn, code api.Code, words ...string) {
	t.Helper()
	if reply := conn.Do(words...); !errors.Is(reply.Err(), code) {
		t.Fatalf("%.80q = %s, want %s", words, daemontest.Show(reply), code)
	}
}

func (s *site) awaitValue(key, want string) {
	s.t.Helper()
	daemontest.Eventually(s.t, want, func() error {
		if found := s.entries(key); len(found) == 0 || string(found[0].Value) != want {
			return fmt.Errorf("etcd has %v", found)
		}
		return nil
	})
}

func TestCountersAreUnavailableWhileEtcdIsDownAndNothingIsApplied(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	host := etcd.host("").Start()
	conn := host.Dial()
	expect(t, conn, ":1", "INCR", "orders")
	etcd.Stop()
	awaitDegraded(t, host, "connection refused")
	for range 3 {
		expectRefusal(t, conn, api.Unavailable, "INCR", "orders")
		expectRefusal(t, conn, api.Unavailable, "GET", "orders")
	}
	etcd.Start()
	expect(t, conn, ":2", "INCR", "orders")
}

func TestLostReplyIsUncertainAndNeverAppliedTwice(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	host, link := etcd.linkedHost("")
	conn := host.Start().Dial()
	expect(t, conn, ":1", "INCR", "orders")
	link.CutRepliesAt(`{"value":2}`)
	expectRefusal(t, conn, api.Uncertain, "INCR", "orders")
	etcd.awaitValue(prefix+"counters/orders", `{"value":2}`)
	expectRefusal(t, conn, api.Unavailable, "INCR", "orders")
	link.Heal()
	expect(t, conn, ":3", "INCR", "orders")
}

func TestWriteThatArrivesLateTakesNoIncrementBack(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	host, link := etcd.linkedHost("")
	late, other := host.Start().Dial(), etcd.host("").Start().Dial()
	expect(t, late, ":1", "INCR", "orders")
	link.CutAt(`{"value":2}`)
	expectRefusal(t, late, api.Uncertain, "INCR", "orders")
	expect(t, other, ":11", "INCRBY", "orders", "10")
	link.Heal()
	expect(t, late, ":12", "INCR", "orders")
}

func TestSlowEtcdNeverDelaysAnotherConnectionsNextID(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	host, link := etcd.linkedHost("")
	counting, drawing := host.Start().Dial(), host.Dial()
	// An INCR that succeeds after the link is healed was still waiting when NEXTID was answered.
	daemontest.Eventually(t, "an INCR that outlasts a NEXTID", func() error {
		next := fmt.Sprintf(`{"value":%d}`, ask(t, counting, "INCR", "orders").Int+1)
		link.CutRepliesAt(next)
		counting.Send("INCR orders\r\n")
		etcd.awaitValue(prefix+"counters/orders", next)
		check(t, drawing.Do("NEXTID").Err())
		link.Heal()
		return counting.Reply().Err()
	})
}

func TestBusyNearHostsDoNotStarveADistantOne(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	distant, link := etcd.linkedHost("")
	link.SetRoundTrip(20 * time.Millisecond)
	distant.Start()
	var nearWins, distantWins atomic.Int64
	contend := func(host *daemontest.Host, wins *atomic.Int64) {
		client := host.Client()
		repeat(t, 0, func() {
			if _, err := client.Incr(t.Context(), "hot"); err == nil {
				wins.Add(1)
			}
		})
	}
	for _, near := range etcd.startHosts(2) {
		contend(near, &nearWins)
		contend(near, &nearWins)
	}
	awaitCount(t, "the near hosts to get busy", &nearWins, 20)
	contend(distant, &distantWins)
	awaitCount(t, "the distant host's increments", &distantWins, 30)
	awaitCount(t, "the near hosts to go on", &nearWins, nearWins.Load()+20)
}

func TestWatchSeesAnotherHostsWrite(t *testing.T) {
	t.Parallel()
	hosts := settledSite(t, 1).startHosts(2)
	watcher, other := hosts[0].Dial(), hosts[1].Dial()
	for _, step := range []struct{ meanwhile, exec, after string }{
		{"GET stock", "[:4]", `"4"`},
		{"INCR unrelated", "[:4]", `"4"`},
		{"INCR stock", "nil", `"6"`},
		{"SET stock 5", "nil", `"5"`},
		{"PEXPIRE stock 3600000", "nil", `"5"`},
		{"DEL stock", "nil", "nil"},
	} {
		expect(t, watcher, "+OK", "SET", "stock", "5")
		expect(t, watcher, "+OK", "WATCH", "stock")
		check(t, ask(t, other, strings.Fields(step.meanwhile)...).Err())
		expect(t, watcher, "+OK", "MULTI")
		expect(t, watcher, "+QUEUED", "DECR", "stock")
		expect(t, watcher, step.exec, "EXEC")
		expect(t, other, step.after, "GET", "stock")
	}
}

func TestWatchOfAMissingCounterBreaksOnceItsConnectionHasSeenItExist(t *testing.T) {
	t.Parallel()
	hosts := settledSite(t, 1).startHosts(2)
	watcher, other := hosts[0].Dial(), hosts[1].Dial()
	expect(t, other, ":1", "INCR", "unrelated")
	expect(t, watcher, ":1", "NEXTSEQ", "stock")
	for _, step := range []struct{ look, exec string }{
		{"GET stock", "nil"},
		{"MGET unrelated stock", "nil"},
		{"EXISTS stock", "nil"},
		{"TTL stock", "nil"},
		{"SETNX stock 9", "nil"},
		{"WATCH stock", "nil"},
		{"GET unrelated", "[:1]"},
		{"SEQFLOOR stock 5", "[:1]"},
	} {
		expect(t, watcher, "+OK", "WATCH", "stock")
		expect(t, watcher, "nil", "GET", "stock")
		expect(t, other, "+OK", "SET", "stock", "5")
		check(t, ask(t, watcher, strings.Fields(step.look)...).Err())
		expect(t, other, ":1", "DEL", "stock")
		expect(t, watcher, "+OK", "MULTI")
		expect(t, watcher, "+QUEUED", "INCR", "stock")
		if got := daemontest.Show(watcher.Do("EXEC")); got != step.exec {
			t.Errorf("after %s, EXEC = %s, want %s", step.look, got, step.exec)
		}
		check(t, ask(t, other, "DEL", "stock").Err())
	}
}

func TestOddNamesStayApartAndUnderTheCountersPrefix(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	host := etcd.host("").Start()
	conn := host.Dial()
	names := []string{
		"", "/", "..", "../cluster", "../sequences/a", "/snowflaked/cluster", "a\x00b", "a\r\nb", "\x1b[2J", "\xff\xfe", "\ufffd",
		"%", "%0A", "\n", "a b", "a+b", "注文", strings.Repeat("\x00", 512),
	}
	for n, name := range names {
		expect(t, conn, fmt.Sprint(":", n+1), "INCRBY", name, fmt.Sprint(n+1))
	}
	for _, entry := range etcd.entries("") {
		key, isCounter := string(entry.Key), strings.HasPrefix(string(entry.Value), `{"value":`)
		if isCounter != strings.HasPrefix(key, prefix+"counters/") || api.Printable(key) != key {
			t.Errorf("etcd has the key %q", key)
		}
	}
	var listed []string
	for entry, err := range host.Client().Counters(t.Context(), "*") {
		check(t, err)
		listed = append(listed, entry.Name)
	}
	slices.Sort(listed)
	if slices.Sort(names); !slices.Equal(listed, names) {
		t.Errorf("the counters are listed as %q", listed)
	}
}

// Each of these names takes 1,536 bytes in a key, and an addition repeats it for every bit of its amount.
func TestLargestTransactionFitsEtcdSharedOrNot(t *testing.T) {
	t.Parallel()
	const names, amount = 100, 1<<20 - 1
	hosts := settledSite(t, 1).startHosts(2)
	conns := []*daemontest.Conn{hosts[0].Dial(), hosts[1].Dial()}
	expect(t, conns[0], ":1", "INCR", "orders")
	expect(t, conns[1], ":2", "INCR", "orders")
	for round, command := range []string{"INCRBY", "INCRBY", "INCRBY", "INCRBY", "INCRBY", "EXPIRE", "PEXPIRE"} {
		conn, want := conns[round%2], ":1"
		if command == "INCRBY" {
			want = fmt.Sprint(":", (round+1)*amount)
		}
		expect(t, conn, "+OK", "MULTI")
		for n := range names {
			expect(t, conn, "+QUEUED", command, strings.Repeat("\x00", 511)+string([]byte{byte(0x80 + n)}), fmt.Sprint(amount))
		}
		expect(t, conn, fmt.Sprint(slices.Repeat([]string{want}, names)), "EXEC")
	}
}
