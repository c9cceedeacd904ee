package clustertest

import (
	"fmt"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
)

func TestOneWrongClockExpiresNothingEarly(t *testing.T) {
	t.Parallel()
	for _, skew := range []time.Duration{4 * time.Minute, -48 * time.Hour} {
		etcd := settledSite(t, 1)
		right, wrongHost := etcd.host("").Start().Dial(), etcd.host("")
		wrongHost.Clock.Skew(skew)
		wrong := wrongHost.Start().Dial()
		for n, conn := range []*daemontest.Conn{wrong, right, wrong, right} {
			expect(t, conn, fmt.Sprint(":", n+1), "INCR", "daily")
			expect(t, conn, `["0" ["daily"]]`, "SCAN", "0")
			expect(t, conn, ":1", "EXPIRE", "daily", "120")
		}
		expect(t, right, ":1", "PEXPIRE", "daily", "1")
		daemontest.Eventually(t, "the expiry", func() error { return mentions(daemontest.Show(right.Do("GET", "daily")), "nil") })
		etcd.awaitKeys(prefix + "counters/")
	}
}

func TestRefusedClockExpiresNothing(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	hosts := etcd.steadyHosts(3)
	ahead, right := hosts[0].Dial(), hosts[1].Dial()
	expect(t, right, "+OK", "SET", "daily", "7", "EX", "3600")
	hosts[0].Clock.Skew(year)
	expect(t, ahead, `"7"`, "GET", "daily")
	awaitRefusal(t, hosts[0], api.ClockAhead, "other hosts;")
	expect(t, ahead, ":8", "INCR", "daily")
	expect(t, ahead, `["0" ["daily"]]`, "SCAN", "0")
	expectRefusal(t, ahead, api.ClockAhead, "EXPIRE", "daily", "60")
	expect(t, right, `"8"`, "GET", "daily")
}

func TestSweepRemovesCountersOfTheFirstFormatThatHaveExpired(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	counting := etcd.host("").Start()
	expect(t, counting.Dial(), ":1", "INCR", "lasting")
	counting.Stop()
	for name, age := range map[string]time.Duration{"fresh": -time.Hour, "stale": 65 * time.Minute} {
		etcd.do(clientv3.OpPut(prefix+"counters/"+name, fmt.Sprintf(`{"value":1,"expires":%q}`, api.FormatTime(time.Now().Add(-age)))))
	}
	etcd.do(clientv3.OpDelete(prefix + "sweep")) // it says that the index is whole
	etcd.host("").Start()                        // it only issues IDs, and must not use the turn up
	counting.Start()
	etcd.awaitKeys(prefix+"counters/", prefix+"counters/fresh", prefix+"counters/lasting")
}
