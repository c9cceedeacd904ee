package main_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/cmd/internal/pgsql/pgtest"
	"snowflaked/registry/etcdtest"
)

func TestSQLGivesASlotToOneDatabase(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	first := u.serve("--standalone --datacenter 0 --worker 0")
	last, err := api.DefaultLayout().Decode(u.awaitID())
	must(t, err)
	u.run("sql").complains(2, "name the slots")
	u.run("sql --worker 1").complains(2, "32 slots; name one")
	u.run("sql --datacenter 0 --worker 0").complains(1, "in use")

	const shop = "sql --datacenter 1 --worker 1 --note shop"
	sql := u.run(shop).prints(0, "slot 1/1 of layout twitter").stdout
	u.run(shop).complains(1, "--again")
	u.run(shop+" --again").prints(0, sql)
	u.run(shop+"2 --again").complains(1, `held for "PostgreSQL: shop"`)
	u.run(shop+" --again --backfill").complains(1, `held for "PostgreSQL: shop"`)
	u.run("hold --datacenter 2 --worker 2").prints(0)
	u.run("sql --datacenter 2 --worker 2 --again").complains(1, "held by an operator")
	u.run("unhold --datacenter 2 --worker 2").prints(0)
	u.run("sql --datacenter 2 --worker 2").complains(1, "reserved")

	first.end(syscall.SIGTERM)
	u.serve("--standalone --datacenter 0 --worker 1")
	u.run("sql --datacenter 0 --worker 0 --backfill").complains(1, "has been used")
	var start int64
	_, rest, _ := strings.Cut(u.run("sql --datacenter 0 --worker 0").prints(0).stdout, " START ")
	if _, err := fmt.Sscanf(rest, "%d", &start); err != nil || start <= int64(last.ID) {
		t.Errorf("the sequence starts at %d (%v), and the daemon had made %d", start, err, last.ID)
	}
}

func TestSQLWaitsUntilDaemonsMayTakeSlots(t *testing.T) {
	t.Parallel()
	url := etcdtest.Start(t, 1).URLs()[0]
	u := newUser(t).with("SNOWFLAKED_ETCD=" + url)
	u.run("sql --datacenter 1 --worker 1").complains(1, "no cluster")

	member := newUser(t)
	member.serve("--datacenter 0 --lease-ttl 2s --etcd " + url)
	u.run("sql --datacenter 1 --worker 1").prints(0, "slot 1/1")
	member.run("sql --datacenter 1 --worker 1").complains(1, "held")
	u.run("freeze --moving").prints(0)
	u.run("sql --datacenter 1 --worker 2").complains(1, "no slot can be taken")
	member.run("sql --datacenter 1 --worker 2").complains(1, "no slot can be taken")
}

func TestThePostgreSQLPageWorksAsWritten(t *testing.T) {
	t.Parallel()
	db, u := pgtest.Start(t).NewDatabase(t), newUser(t)
	u.serve("--standalone --datacenter 0")
	// Half of the rows came in one bulk load, and so have one time.
	db.Run(`CREATE TABLE orders (id serial PRIMARY KEY, created_at timestamptz DEFAULT now());
		INSERT INTO orders (created_at) SELECT timestamptz '2024-01-01Z' + least(n, 10000) * interval '1 min' FROM generate_series(20000, 1, -1) n`)
	blocks := captures("(?s)```sh\n(.*?)```", readFile(t, "docs/postgresql.md"))
	shell := exec.Command("sh", "-ec", "PATH="+filepath.Dir(binary)+":$PATH\n"+strings.Join(blocks, ""))
	shell.Dir, shell.Env = u.home, append(db.Env(), u.env...)
	if output, err := shell.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	db.Gives(`SELECT count(*), bool_and(snowflake_time(new_id) - created_at BETWEEN '0' AND '3 ms'), bool_and(new_id > previous) FROM
		(SELECT *, lag(new_id) OVER (ORDER BY created_at, id) AS previous FROM orders) ordered`, "20000|t|t")
	u.run("decode", db.Run("SELECT min(new_id) FROM orders")).prints(0, "2024-01-01T00:01:00.000Z  datacenter=31 worker=30")

	began := time.Now().Add(-time.Millisecond)
	u.typing(db.Run("INSERT INTO events DEFAULT VALUES RETURNING id")).run("decode").prints(0, "datacenter=31 worker=31")
	db.Gives(fmt.Sprintf("INSERT INTO orders DEFAULT VALUES; SELECT count(*) FROM orders WHERE new_id >= snowflake_first('%s')", api.FormatTime(began)), "1")
}
