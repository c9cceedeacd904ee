package main_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/registry/etcdtest"
)

func TestCountersAreSetDeletedFrozenAndThawed(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.serve("--standalone")
	u.run("counter set orders 41").prints(0, "41")
	u.run("counter set old 1").prints(0)
	u.run("counter del old").prints(0)
	u.run("counter del old").complains(1, "no counter")
	u.run("sequence floor tickets 5000").prints(0, "5001\n")
	u.run("sequence floor tickets 10").prints(0, "5001\n").complains(0, "changed nothing")

	u.run("thaw --skip 1").complains(1, "not frozen")
	u.run("freeze --note", "planned move").prints(0, "planned move")
	u.run("counter incr orders").complains(1, "FROZEN", "planned move", "snowflaked thaw")
	u.run("status --json").prints(0, `"frozen":{"since"`)
	u.run("counter list").prints(0, "orders\t41")
	u.run("next").prints(0)
	u.run("thaw --match orders").complains(2, "--skip")
	u.run("thaw --skip 1e6").complains(2, "digits")
	u.run("thaw --skip 100").prints(0, "added 100 to 1 counter(s) and 1 sequence(s)")
	u.run("counter incr orders").prints(0, "142")
	u.run("sequence next tickets").prints(0, "5101")
}

func TestExportIsImportedIntoANewClusterWithItsSlotsFencedOff(t *testing.T) {
	t.Parallel()
	old := newUser(t)
	old.serve("--standalone --layout js53 --worker 7")
	old.run("counter set orders 41").prints(0)
	old.run("sequence next tickets").prints(0)
	old.run("freeze").prints(0)
	file := old.run("export").prints(0, `"type":"end"`).stdout

	direct := newUser(t).with("SNOWFLAKED_ETCD=" + etcdtest.Start(t, 1).URLs()[0])
	direct.run("export").complains(1, "no cluster")
	direct.typing(file).run("import --cluster-id other").complains(1, "forbids creating")
	direct.typing(file).run("import").prints(0, "raised 1 counter(s), 1 sequence(s) and 1 mark(s), and added 1 hold(s)", "unhold --imported").
		complains(0, "creating one with layout js53")
	direct.typing(file).run("import").prints(0, "raised 0 counter(s)", "3 line(s) changed nothing")
	direct.run("hold --worker 1").prints(0)
	direct.run("unhold --imported").prints(0, "gave back 1 slot")
	direct.run("export").prints(0, `"name":"orders","value":"41"`, `"name":"tickets","value":"100"`, `{"type":"hold","slot":{"datacenter":0,"worker":1}`)

	other := newUser(t)
	other.serve("--standalone")
	other.run("sequence next tickets").prints(0, "1\n")
	other.typing(strings.Replace(file, `"41"`, `"4x"`, 1)).run("import").prints(1, "left out 1 mark(s)", "layout").complains(1, "line 3: ", "64-bit")
	other.run("counter get orders").complains(1, "no counter")
	other.run("sequence next tickets").prints(0, "101\n") // not from the block that it held
}

func TestUnholdKeepsSlotsTakenUntilAfterTheOldGeneratorsHighestID(t *testing.T) {
	t.Parallel()
	u := newUser(t).with("SNOWFLAKED_ETCD=" + etcdtest.Start(t, 1).URLs()[0])
	last := time.Now().Add(8 * time.Hour).Truncate(time.Second)
	highest, _, err := api.DefaultLayout().Bounds(last, last)
	must(t, err)
	u.run("hold --datacenter 0 --worker 0").prints(0)
	u.run("unhold --datacenter 0 --worker 0 --above 1.2e18").complains(2, "--above")
	u.run(fmt.Sprint("unhold --datacenter 0 --worker 0 --above ", highest)).prints(0, "stay taken until "+api.FormatTime(last.Add(time.Minute)))
}
