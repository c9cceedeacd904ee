package main_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/cmd/internal/pgsql/pgtest"
)

// The procedures mostly wait for leases, so they all run at once, however few cores there are.
// No other test runs beside them, since so many daemons would starve it.
func TestProcedures(t *testing.T) {
	var running sync.WaitGroup
	for name, test := range map[string]func(*testing.T){
		"bring etcd back":              testBringingEtcdBack,
		"floors and a skip":            testTakingFloorsAndSkipping,
		"restore an export":            testRestoringAnExport,
		"move":                         testMoving,
		"standalone to cluster":        testJoiningACluster,
		"standalone founds a cluster":  testFoundingACluster,
		"retire a host, clean or dead": testRetiring,
	} {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

// startFleet starts two hosts and waits until both work.
func startFleet(t *testing.T, etcdURL string) (fleet *loadedFleet, a, b *loadedHost) {
	fleet = newLoadedFleet(t)
	a, b = fleet.host("a", "ETCD="+etcdURL).start(), fleet.host("b", "ETCD="+etcdURL).start()
	awaitWork(a, b)
	return fleet, a, b
}

// A snapshot comes back first, and then an empty etcd, for which the daemons were stopped.
func testBringingEtcdBack(t *testing.T) {
	etcd, page := startEtcd(t), readProcedure(t, "Restoring etcd")
	url := etcd.URLs()[0]
	fleet, a, b := startFleet(t, url)
	snapshot := etcd.Save()
	forgotten := fleet.host("forgotten", "ETCD="+url).start()
	awaitWork(a, b, forgotten)
	a.run("hold --datacenter 1 --worker 0 --note", "old fleet").prints(0)
	b.run("counter incr today").prints(0, "1\n")

	var rival *loadedHost
	page.each([]*loadedHost{a, b}, func(h *loadedHost) {
		if h == a {
			etcd.Restore(snapshot, 1_000_000_000)
			// It may have only the slot that the snapshot lacks.
			rival = fleet.host("rival", "ETCD="+url, "WORKER="+workerOf(forgotten)).start()
		} else {
			etcd.Stop()
			for _, h := range []*loadedHost{a, b, forgotten} {
				h.awaitOutput("status", "degraded")
				h.stop(syscall.SIGTERM)
			}
			etcd.Wipe()
			a.start()
			b.start()
			forgotten.start()
			h.awaitID()
		}
		page.run(h, "thaw").prints(0, "ended by itself")
		h.awaitOutput("slots", "the newest is")
		page.run(h, "doctor").prints(0, "ok    backups")
		awaitWork(a, b, forgotten)
	})
	rival.run("next").complains(1, "NOSLOT")
	a.run("counter incr today").prints(0, "2\n")
	a.run("slots").prints(0, "old fleet")
	fleet.expectNoGap(a)
}

func testTakingFloorsAndSkipping(t *testing.T) {
	shop := pgtest.Start(t).NewDatabase(t)
	etcd, floors, skipping := startEtcd(t), readProcedure(t, "Taking floors from your database"), readProcedure(t, "Skipping what is missing")
	url := etcd.URLs()[0]
	fleet, a, b := startFleet(t, url)
	dead := fleet.host("dead", "ETCD="+url, "NO_BACKUP=true").start()
	a.run("counter incr refunds 120").prints(0)
	awaitWork(a, b, dead)
	dead.stop(syscall.SIGKILL)
	etcd.Wipe()
	a.awaitOutput("status", "frozen")
	a.run("slots").prints(0, "frozen")
	a.run("thaw").prints(1, "nothing was changed", "complete up to", "missing: dead", `counter "orders" gained`)
	joining := fleet.host("joining", "ETCD="+url).start()

	highest := slices.Max(slices.Collect(maps.Keys(fleet.counts()))) + 500 // as if only the database knew of these
	shop.Run(fmt.Sprint("CREATE TABLE orders AS SELECT generate_series(1, ", highest, ") AS number"))
	floors.environment = shop.Env()
	floors.run(a, "psql").prints(0, "raised 1 counter(s)")
	floors.run(a, "--skip 0").prints(0, "still frozen")
	skipping.run(a, "--match").prints(0, "still frozen", "0 counter(s) and 1 sequence(s)")
	skipping.run(a, "thaw").prints(0, "thawed: added 10000 to 1 counter(s) and 0 sequence(s)")
	awaitWork(a, b, joining)
	if _, found := fleet.counts()[highest+1]; !found {
		t.Errorf("the orders did not go on from %d", highest)
	}
	a.run("counter get refunds").prints(0, "10120")
}

func testRestoringAnExport(t *testing.T) {
	page, url := readProcedure(t, "Restoring from an export"), startEtcd(t).URLs()[0]
	page.variables["NEW"] = url
	_, a, b := startFleet(t, startEtcd(t).URLs()[0])
	a.run("freeze").prints(0) // the export has every number so far, and is still out of date when it is imported
	readProcedure(t, "Backing up").run(a, "export").prints(0)
	a.run("thaw").prints(0, "nothing was missing")
	awaitWork(a, b)
	a.stop(syscall.SIGTERM)
	b.stop(syscall.SIGKILL)

	imported := page.run(a, "import").prints(0, "lacks any numbers that were handed out after it was made, at 2")
	imported.complains(0, "frozen", "thaw --skip N", "no host's backup has confirmed")
	a.run("thaw --etcd "+url).prints(1, "still frozen")
	a.run("thaw --skip 1000000 --etcd " + url).prints(0)
	page.run(a, "unhold").prints(0, "gave back 2 slot(s)")
	for _, h := range []*loadedHost{a, b} {
		h.set("ETCD="+url, "CLUSTER_ID="+imported.createdCluster())
		h.start()
	}
	awaitWork(a, b)
}

func workerOf(h *loadedHost) string {
	_, worker, _ := strings.Cut(h.status().SlotList(), "/")
	return worker
}

var createdCluster = regexp.MustCompile(`creating one with .* id (\w+)`)

func (o outcome) createdCluster() string {
	o.t.Helper()
	match := createdCluster.FindStringSubmatch(o.stderr)
	if match == nil {
		o.t.Fatalf("%s named no new cluster: %s", o.args, o.stderr)
	}
	return match[1]
}

func testMoving(t *testing.T) {
	page, oldURL, newURL := readProcedure(t, "Moving to another etcd"), startEtcd(t).URLs()[0], startEtcd(t).URLs()[0]
	page.variables["OLD"], page.variables["NEW"] = oldURL, newURL
	fleet, a, b := startFleet(t, oldURL)
	pinned := fleet.host("pinned", "ETCD="+oldURL, "WORKER=20").start()
	const reserve = 6 * time.Second
	last := fleet.host("last", "ETCD="+oldURL, "WORKER=21", "RESERVE="+reserve.String()).start()
	awaitWork(pinned, last)

	page.run(a, "freeze --moving").prints(0)
	page.variables["NEW_ID"] = page.run(a, "import").prints(0, "added 4 hold(s)", "unhold --moved").createdCluster()
	exportedAt := time.Now()
	misdirected := fleet.host("misdirected", "ETCD="+oldURL).start()
	joining := fleet.host("joining", "ETCD="+newURL).start()
	rival := fleet.host("rival", "ETCD="+newURL, "WORKER=21").start()
	misdirected.awaitOutput("status", "moving to another cluster")
	b.run("counter incr orders").complains(1, "FROZEN", "restart this daemon")
	b.run("thaw").complains(1, "frozen for a move")
	b.run("thaw --skip 0 --etcd "+oldURL).complains(1, "frozen for a move")
	awaitWork(joining)

	page.each([]*loadedHost{a, pinned, b, last}, func(h *loadedHost) {
		if h == last { // the move outlasts its reserve
			time.Sleep(time.Until(exportedAt.Add(reserve + time.Second)))
			awaitIDs(last)
			rival.run("next").complains(1, "NOSLOT")
			last.set("WORKER=22")
		}
		page.restart(h)
		given := page.run(h, "unhold --moved").prints(0, "gave back 1 slot(s)")
		if listed := strings.Contains(given.stdout, "0/21\tlast"); listed == (h == last) {
			t.Errorf("after %s moved, unhold printed: %s", h.name, given.stdout)
		}
		awaitWork(h)
	})
	awaitWork(a, b, pinned, joining, rival)
	if misdirected.ids.Load() > 0 {
		t.Error("the old cluster gave a slot to a new host")
	}
}

func testJoiningACluster(t *testing.T) {
	page, url := readProcedure(t, "From standalone to a cluster"), startEtcd(t).URLs()[0]
	page.variables["NEW"] = url
	fleet := newLoadedFleet(t)
	alone := fleet.host("alone", "STANDALONE=true").start()
	awaitWork(alone)

	page.run(alone, "freeze").prints(0)
	page.run(alone, "import").prints(0, "added 1 hold(s)", "unhold --imported")
	joining := fleet.host("joining", "ETCD="+url).start()
	rival := fleet.host("rival", "ETCD="+url, "WORKER="+workerOf(alone)).start()
	awaitWork(joining)
	awaitIDs(alone)
	rival.run("next").complains(1, "NOSLOT")
	page.restart(alone)
	page.run(alone, "unhold").prints(0, "gave back 1 slot(s)")
	awaitWork(alone, joining)
}

func testFoundingACluster(t *testing.T) {
	fleet, url := newLoadedFleet(t), startEtcd(t).URLs()[0]
	alone := fleet.host("alone", "STANDALONE=true", "WORKER=20").start()
	awaitWork(alone)
	alone.set("STANDALONE=false", "ETCD="+url)
	alone.restart()
	alone.awaitOutput("counter list", "orders")
	awaitWork(fleet.host("joining", "ETCD="+url).start(), alone)
}

func testRetiring(t *testing.T) {
	page, url := readProcedure(t, "Retiring a host"), startEtcd(t).URLs()[0]
	page.variables["ETCD"] = url
	fleet := newLoadedFleet(t)
	leaving := fleet.host("leaving", "ETCD="+url, "WORKER=1").start()
	dying := fleet.host("dying", "ETCD="+url, "WORKER=2", "RESERVE=6s").start()
	awaitWork(leaving, dying)
	heirs := []*loadedHost{fleet.host("first-heir", "ETCD="+url, "WORKER=1").start(), fleet.host("second-heir", "ETCD="+url, "WORKER=2")}

	page.take("systemctl disable --now")
	leaving.stop(syscall.SIGTERM)
	if listing := page.run(leaving, "slots").prints(0, "dying").stdout; regexp.MustCompile(`(?m)^\S*/1\s.*leaving`).MatchString(listing) {
		t.Errorf("the retired host is still listed:\n%s", listing)
	}
	awaitWork(heirs[0])

	reservedUntil := *dying.status().ReservedUntil
	dying.stop(syscall.SIGKILL)
	first, err := api.DefaultLayout().Decode(heirs[1].start().awaitID())
	must(t, err)
	if first.Time().Before(reservedUntil) {
		t.Errorf("the dead host's slot was used at %s, but was reserved until %s", first.Time(), reservedUntil)
	}
	awaitWork(heirs...)
	heirs[0].awaitOutput("sequence floor tickets 5000000", "5000001")
}
