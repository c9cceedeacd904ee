package main_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/registry/etcdtest"
)

func TestHoldsGoThroughAStandaloneDaemonAndOutlastIt(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	first := u.serve("--standalone --datacenter 0 --worker 0")
	u.run("hold --datacenter 0 --worker 0-3").complains(1, "slot 0/0 is in use")
	u.run("hold --datacenter 0 --worker 32").complains(2, "outside")
	u.run("hold --datacenter 1 --layout discord").complains(1, "the cluster has layout twitter")
	u.run("hold --datacenter 1 --worker 0-2 --note", "old fleet").prints(0, "holding 3 slot(s)")
	u.run("unhold --datacenter 0").complains(1, "none of these slots is held")
	u.run("unhold --datacenter 1 --worker 2").prints(0, "gave back 1 slot(s)")
	first.end(syscall.SIGTERM)

	u.serve("--standalone --datacenter 1 --worker 0-3")
	u.run("status --json").prints(0, `"datacenter":1,"worker":3`)
	u.run("slots --json").prints(0, "old fleet")
}

func TestAStandaloneHostBringsItsHoldsToACluster(t *testing.T) {
	t.Parallel()
	joining := " --lease-ttl 2s --etcd " + etcdtest.Start(t, 1).URLs()[0]
	u, member := newUser(t), newUser(t)
	rival := member.serve("--datacenter 1 --worker 1" + joining)
	alone := u.serve("--standalone --datacenter 0")
	tomorrow := time.Now().Add(24 * time.Hour).Truncate(time.Second)
	highest, _, err := api.DefaultLayout().Bounds(tomorrow, tomorrow)
	must(t, err)
	u.run("hold --datacenter 1 --worker 1-2 --note shop").prints(0)
	u.run(fmt.Sprint("unhold --datacenter 1 --worker 2 --above ", highest)).prints(0)
	alone.end(syscall.SIGTERM)

	u.serve("--datacenter 0" + joining)
	awaitOutput := func(command, text string) {
		for deadline := time.Now().Add(time.Minute); !strings.Contains(u.run(command).stdout, text); time.Sleep(50 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("%s never said %q", command, text)
			}
		}
	}
	awaitOutput("status", `slot 1/1 was held for "shop", but a daemon of this cluster uses it`)
	rival.end(syscall.SIGTERM)
	awaitOutput("slots --json", `"note":"shop"`)
	u.run("hold --datacenter 1 --worker 2").complains(1, "until "+api.FormatTime(tomorrow.Add(time.Minute)))
}

func TestOnlyAnOperatorMayHoldSlots(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	users := "user default on nopass ~* +nextid +nextruns\nuser orders on >pw ~orders:* +@all\nuser ops on >pw ~* +@all\n"
	must(t, os.WriteFile(filepath.Join(u.home, "users"), []byte(users), 0o600))
	must(t, os.WriteFile(filepath.Join(u.home, "pw"), []byte("pw"), 0o600))
	u.serve("--standalone --datacenter 0 --users-file " + filepath.Join(u.home, "users"))
	for _, command := range []string{"hold --datacenter 1", "unhold --datacenter 1"} {
		u.run(command+" --user default --password-file ~/pw").complains(1, "NOPERM")
		u.run(command+" --user orders --password-file ~/pw").complains(1, "NOPERM")
		u.run(command+" --user ops --password-file ~/pw").prints(0, "32 slot(s)")
	}
}

func TestUnholdMovedTakesAWholeFleetThroughTheDaemon(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.serve("--standalone --datacenter 0")
	layout, err := api.DefaultLayout().MarshalJSON()
	must(t, err)
	export := func(inUse func(n int) bool, step int) string {
		var text strings.Builder
		fmt.Fprintf(&text, `{"type":"export","format":1,"cluster_id":"old","layout":%s,"final":true,"moving":true}`+"\n", layout)
		for n := 63; n < 1024; n += step {
			fmt.Fprintf(&text, `{"type":"mark","slot":{"datacenter":%d,"worker":%d},"host":"h%d","until":"2026-01-01T00:00:00.123Z","in_use":%t}`+"\n", n/32, n%32, n, inUse(n))
		}
		return text.String() + `{"type":"end"}` + "\n"
	}
	u.typing(export(func(int) bool { return true }, 32)).run("import").prints(0, "added 31 hold(s)")
	u.typing(export(func(n int) bool { return n == 95 }, 1)).run("unhold --moved").prints(0, "gave back 30 slot(s); 1 still held", "2/31\th95")
}
