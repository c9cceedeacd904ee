package clustertest

import (
	"fmt"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
)

func TestExpirySeenByAFastHostHoldsForASlowOne(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	fastHost := etcd.host("")
	fastHost.Clock.Skew(4 * time.Minute)
	fast, slow := fastHost.Start().Dial(), etcd.host("").Start().Dial()
	for _, look := range []struct {
		words []string
		want  string
	}{
		{[]string{"GET", "daily"}, "nil"},
		{[]string{"EXISTS", "daily"}, ":0"},
		{[]string{"TTL", "daily"}, ":-2"},
		{[]string{"SCAN", "0"}, `["0" []]`},
	} {
		expect(t, slow, "+OK", "SET", "daily", "7", "EX", "120")
		expect(t, slow, `"7"`, "GET", "daily")
		expect(t, fast, look.want, look.words...)
		etcd.awaitKeys(prefix + "counters/")
		expect(t, slow, "nil", "GET", "daily")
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

func TestSweepRemovesOnlyWhatExpiredOverAnHourAgo(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	for name, age := range map[string]time.Duration{"fresh": -time.Hour, "recent": 55 * time.Minute, "stale": 65 * time.Minute} {
		etcd.do(clientv3.OpPut(prefix+"counters/"+name, fmt.Sprintf(`{"value":1,"expires":%q}`, api.FormatTime(time.Now().Add(-age)))))
	}
	etcd.do(clientv3.OpPut(prefix+"counters/lasting", `{"value":1}`))
	etcd.host("").Start()
	etcd.awaitKeys(prefix+"counters/", prefix+"counters/fresh", prefix+"counters/lasting", prefix+"counters/recent")
}
