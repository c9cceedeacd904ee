package clustertest

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
)

func layoutNamed(t *testing.T, name string) api.Layout {
	t.Helper()
	layout, err := api.ParseLayout(name, "", "")
	check(t, err)
	return layout
}

func TestOperatorsSeeTheKeysAndValuesOfASlot(t *testing.T) {
	t.Parallel()
	etcd := emptySite(t, 1)
	host := etcd.host("7")
	host.Config.Datacenters = ranges(t, "3")
	status := host.Start().Status()
	hostname, err := os.Hostname()
	check(t, err)
	placeholders := strings.NewReplacer("TIME", `\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,3})?Z`, "NAME", "[A-Z0-9]{26}")
	expect := func(key, value string, leased bool) {
		t.Helper()
		entry := etcd.entries(key)[0]
		if pattern := "^" + placeholders.Replace(regexp.QuoteMeta(value)) + "$"; !regexp.MustCompile(pattern).Match(entry.Value) || (entry.Lease != 0) != leased {
			t.Errorf("%s holds %s under lease %d, want %s", key, entry.Value, entry.Lease, value)
		}
	}

	etcd.awaitKeys("/snowflaked/slots/", "/snowflaked/slots/03/07")
	expect("/snowflaked/cluster", `{"format":2,"id":"`+status.ClusterID+`","layout":{"name":"twitter",`+
		`"fields":"time:41,datacenter:5,worker:5,sequence:12","epoch":"2010-11-04T01:42:54.657Z","tick":"1ms"}}`, false)
	expect("/snowflaked/marks/03/07", fmt.Sprintf(`{"until":"TIME","token":"NAME","host":%q,"clock":"TIME","format":2,"from":"TIME","era":"NAME","process":"NAME"}`, hostname), false)
	expect("/snowflaked/slots/03/07", fmt.Sprintf(`{"host":%q,"pid":%d,"version":"test","since":"TIME","process":"NAME"}`, hostname, os.Getpid()), true)

	host.Stop()
	etcd.awaitKeys("/snowflaked/slots/")
	expect("/snowflaked/marks/03/07", fmt.Sprintf(`{"until":"TIME","host":%q,"clock":"TIME","format":2,"era":"NAME","process":"NAME"}`, hostname), false)
}

func TestLaterHostAdoptsTheClustersLayout(t *testing.T) {
	t.Parallel()
	etcd := emptySite(t, 1)
	first := etcd.host("")
	first.Config.Layout = layoutNamed(t, "sonyflake")
	first.Start()
	if got := etcd.host("").Start().Status(); got.Layout != first.Config.Layout || got.ClusterID != first.Status().ClusterID {
		t.Errorf("the second host has layout %s in cluster %s", got.Layout, got.ClusterID)
	}
}

func TestHostWithAnotherLayoutExitsNamingBoth(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	host := etcd.host("")
	host.Config.Layout = layoutNamed(t, "discord")
	awaitExit(t, launch(t, host), "discord", "twitter")
	etcd.awaitKeys("", prefix+"cluster", prefix+"sweep")
}

func TestWrongClusterIDExitsAndCreatesNothing(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	host := etcd.host("")
	host.Config.ClusterID = "feed"
	awaitExit(t, launch(t, host), clusterID, "feed")

	host.Config.ClusterID, host.Config.EtcdPrefix = clusterID, "/snowflakd"
	awaitExit(t, launch(t, host), "no cluster", "--etcd-prefix")
	etcd.awaitKeys("", prefix+"cluster", prefix+"sweep")

	host.Config.EtcdPrefix = prefix
	host.Start()
}

func TestNewerFormatInEtcdEndsTheDaemonAndIsLeftAlone(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	running := etcd.host("").Start()
	const newer = `{"format":3,"layout":["unknown"]}`
	etcd.do(clientv3.OpPut(prefix+"cluster", newer))
	awaitExit(t, running, "format 3", "upgrade")
	awaitExit(t, launch(t, etcd.host("")), "format 3", "upgrade")
	if got := string(etcd.entries(prefix + "cluster")[0].Value); got != newer {
		t.Errorf("the record became %s", got)
	}
}

func TestUnreachableEtcdIsNamedAndTheDaemonJoinsWhenItComes(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	etcd.Stop()
	host := launch(t, etcd.host(""))
	awaitRefusal(t, host, api.NoSlot, etcd.URLs()[0], "unreachable", "connection refused", "check")
	etcd.Start()
	host.AwaitID()
}
