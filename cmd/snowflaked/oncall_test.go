package main_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
	"snowflaked/registry"
	"snowflaked/registry/etcdtest"
	"snowflaked/registry/record"
)

func namedHost(t *testing.T, etcd *etcdtest.Cluster, name string, worker int) *daemontest.Host {
	t.Helper()
	host := daemontest.New(t, etcd.URLs()...)
	host.Config.HostName = name
	host.Config.Datacenters, host.Config.Workers = record.Ranges{{}}, record.Ranges{{Low: worker, High: worker}}
	return host
}

func TestWhoisNamesEachHolderOfASlot(t *testing.T) {
	t.Parallel()
	etcd, u := etcdtest.Start(t, 1), newUser(t)
	direct := "whois --etcd " + etcd.URLs()[0]
	u.run(direct+" 1").complains(1, "there is no cluster")
	u.run("serve --standalone --host-name", "two\nlines").complains(2, "--host-name")

	stopped, crashed, running := namedHost(t, etcd, " stopped ", 7), namedHost(t, etcd, "crashed", 7), namedHost(t, etcd, "running", 7)
	crashed.Config.Reserve = 3 * time.Second
	ids := []api.ID{stopped.Start().AwaitID()}
	stopped.Stop()
	ids = append(ids, crashed.Start().AwaitID())
	crashed.Kill()
	ids = append(ids, crashed.Start().AwaitID())
	crashed.Kill()
	ids = append(ids, running.Start().AwaitID())
	layout := api.DefaultLayout()
	ids = append(ids, layout.Compose(layout.TickAt(time.Now().Add(-time.Hour).UnixMilli()), api.Slot{Worker: 7}, 0))

	var log, want strings.Builder
	for n, host := range []string{`"stopped"`, `"crashed"`, `"crashed"`, `"running"`, "null"} {
		fmt.Fprintf(&log, "ts=1777629600000 order=%d state=paid\n", ids[n])
		decoded := u.run(fmt.Sprint("decode --json --layout twitter ", ids[n])).stdout
		fmt.Fprintf(&want, "%s,\"host\":%s}\n", strings.TrimSuffix(decoded, "}\n"), host)
	}
	for _, command := range []string{direct, "whois --socket " + running.Socket()} {
		u.typing(log.String()).run(command+" --json").prints(0, want.String())
		u.run(fmt.Sprint(command, " ", ids[0], " ", ids[4])).prints(0, "host=stopped\n", "worker=7 sequence=0  host=unknown\n")
	}
	if reply := running.Dial().Do("WHOIS", ids[1].String()).Text; !strings.HasSuffix(reply, `"host":"crashed"}`) {
		t.Errorf("WHOIS answers %s", reply)
	}
	etcd.Stop()
	u.run(fmt.Sprint(direct, " ", ids[0])).complains(1, "etcd")
}

func TestWhoisDoesNotGuessWhatARestoreLost(t *testing.T) {
	t.Parallel()
	etcd, u := etcdtest.Start(t, 1), newUser(t)
	brief := func(name string, worker int) *daemontest.Host {
		host := namedHost(t, etcd, name, worker)
		host.Config.Reserve = 8 * time.Second // the thaw keeps the snapshot's slot for that long
		return host
	}
	survivor, before := brief("survivor", 1), brief("before", 7)
	survivor.Config.NoBackup = true // or it would put the history back
	survivor.Start()
	before.Start()
	snapshot := etcd.Save()
	before.Stop()
	forgotten := brief("forgotten", 7).Start()
	whois := fmt.Sprint("whois --socket ", survivor.Socket(), " ", forgotten.AwaitID())
	forgotten.Stop()
	u.run(whois).prints(0, "host=forgotten")

	etcd.Restore(snapshot, 0)
	daemontest.Eventually(t, "the freeze", func() error {
		if survivor.Status().Frozen == nil {
			return errors.New("not frozen")
		}
		return nil
	})
	u.run(whois).prints(0, "host=unknown")

	_, err := survivor.Client().Thaw(t.Context(), 0, "*")
	must(t, err)
	next := brief("next", 7)
	next.Clock.Skew(3 * time.Minute) // past the restored reservation
	next.Start()
	u.run(whois).prints(0, "host=unknown")
}

func TestSlotsShowsWhoIsInTrouble(t *testing.T) {
	t.Parallel()
	etcd, u := etcdtest.Start(t, 1), newUser(t)
	good := namedHost(t, etcd, "good", 1).Start()
	namedHost(t, etcd, "fine", 2).Start()
	awaitSlots := func(command, start string, texts ...string) {
		t.Helper()
		daemontest.Eventually(t, start, func() error {
			shown := strings.Join(strings.Fields(u.run(command).stdout), " ")
			for _, text := range texts {
				if !strings.Contains(shown, text) {
					return fmt.Errorf("%q is not in %s", text, shown)
				}
			}
			if !strings.HasPrefix(shown, start) {
				return errors.New(shown)
			}
			return nil
		})
	}
	direct := "slots --etcd " + etcd.URLs()[0]
	awaitSlots(direct, "healthy: 2 hosts serving")

	slow, crowded := namedHost(t, etcd, "slow", 3), namedHost(t, etcd, "crowded", 1)
	slow.Clock.Skew(-20 * time.Second)
	slow.Start()
	must(t, crowded.Launch())
	awaitSlots("slots --socket "+good.Socket(), "needs attention: 1 refusing, 1 with the clock off, 2 serving (4 hosts in all)",
		"NOTE - - refusing crowded test", `taken by "good"`, "behind the fleet's")

	var rows []api.FleetRow
	must(t, json.Unmarshal([]byte(u.run(direct+" --json").stdout), &rows))
	if len(rows) != 4 || *rows[2].Worker != 3 || rows[2].ClockOffsetMs == nil || *rows[2].ClockOffsetMs > -18_000 || rows[3].Worker != nil || rows[3].Live {
		t.Errorf("the rows are %+v", rows)
	}

	crowded.Stop()
	slow.Clock.Skew(0)
	awaitSlots(direct, "healthy: 3 hosts serving")
	slow.Kill()
	awaitSlots(direct, "needs attention: 1 silent, 2 serving")
}

// storedFleet fills etcd as a fleet would in a year in which every slot changed hands daily.
// The slot 0/0 is left to a real daemon, whose user it returns with an ID from half a year ago.
func storedFleet(b *testing.B, hosts int) (u *user, etcdURL string, id api.ID) {
	b.Helper()
	const day = 24 * time.Hour
	etcd, layout, now := etcdtest.Start(b, 1), api.DefaultLayout(), time.Now().UTC()
	u, etcdURL = newUser(b), etcd.URLs()[0]
	u.serve("--lease-ttl 2s --datacenter 0 --worker 0 --etcd " + etcdURL)
	client := etcd.Client()
	lease, err := client.Grant(b.Context(), 3600)
	must(b, err)
	for n := 1; n < hosts; n++ {
		datacenter, worker, host := n/layout.Workers(), n%layout.Workers(), fmt.Sprintf("orders-7d9f8c6b5d-%05d", n)
		var tenures []string
		for ago := 365 * day; ago > 0; ago -= day {
			tenures = append(tenures, fmt.Sprintf(`{"host":%q,"from":%d,"until":%d}`, host, now.Add(-ago).UnixMilli(), now.Add(day-ago).UnixMilli()-1))
		}
		put := func(key, value string, options ...clientv3.OpOption) clientv3.Op {
			return clientv3.OpPut(registry.DefaultPrefix+fmt.Sprintf(key, datacenter, worker), value, options...)
		}
		self, moment := fmt.Sprintf(`"host":%q,"pid":1,"version":"v1"`, host), api.FormatTime(now)
		_, err := client.Txn(b.Context()).Then(
			put("/slots/%02d/%02d", fmt.Sprintf(`{%s,"since":%q,"process":"%032d"}`, self, moment, n), clientv3.WithLease(lease.ID)),
			put("/marks/%02d/%02d", fmt.Sprintf(`{"until":%q,"token":"%032d","host":%q,"clock":%q,"from":%[4]q}`, api.FormatTime(now.Add(time.Hour)), n, host, moment)),
			put("/hosts/%d/%d", fmt.Sprintf(`{%s,"process":"%026d","state":"serving","clock_offset_ms":0}`, self, n)),
			put("/history/%d/%d/packed", "["+strings.Join(tenures, ",")+"]"),
		).Commit()
		must(b, err)
	}
	return u, etcdURL, layout.Compose(layout.TickAt(now.Add(-180*day).UnixMilli()), api.Slot{Worker: 1}, 0)
}

// BenchmarkOnCall times whole commands, the start of the program included.
func BenchmarkOnCall(b *testing.B) {
	for _, hosts := range []int{4, 1024} {
		b.Run(fmt.Sprint("hosts=", hosts), func(b *testing.B) {
			u, etcdURL, id := storedFleet(b, hosts)
			for _, test := range []struct{ name, command, want string }{
				{"whois", fmt.Sprint("whois ", id), "host=orders"},
				{"whois-etcd", fmt.Sprint("whois --etcd ", etcdURL, " ", id), "host=orders"},
				{"slots", "slots", fmt.Sprint(hosts, " live (#)")},
				{"slots-etcd", "slots --etcd " + etcdURL, fmt.Sprint(hosts, " live (#)")},
			} {
				b.Run(test.name, func(b *testing.B) {
					for b.Loop() {
						u.run(test.command).prints(0, test.want)
					}
				})
			}
		})
	}
}
