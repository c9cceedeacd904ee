package main_test

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"snowflaked/api"
)

// The procedures mostly wait for leases, so they all run at once, however few cores there are.
// No other test runs beside them, since so many daemons would starve it.
func TestProcedures(t *testing.T) {
	var running sync.WaitGroup
	for name, test := range map[string]func(*testing.T){
		"restore a snapshot":           func(t *testing.T) { testRestoringASnapshot(t, 0) },
		"restore with a bump":          func(t *testing.T) { testRestoringASnapshot(t, 1_000_000_000) },
		"back up and restore":          testRestoringAnExport,
		"restore at other addresses":   testRestoringAnExportElsewhere,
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

// countAndDie has a new host hand out the highest numbers, which only the skip can then cover.
func countAndDie(fleet *loadedFleet, etcdURL string) {
	dead := fleet.host("dead", "ETCD="+etcdURL).start()
	awaitWork(dead)
	dead.run("counter incr known-to-the-dead 500").prints(0, "501")
	dead.stop(syscall.SIGKILL)
}

func testRestoringASnapshot(t *testing.T, bump uint64) {
	etcd, page := startEtcd(t), readProcedure(t, "Restoring etcd")
	url := etcd.URLs()[0]
	fleet, a, b := startFleet(t, url)
	a.run("counter incr known-to-the-dead").prints(0)
	snapshot := etcd.Save()
	forgotten := fleet.host("forgotten", "ETCD="+url).start()
	countAndDie(fleet, url)
	awaitWork(a, b, forgotten)

	page.take("etcdutl snapshot restore")
	etcd.Restore(snapshot, bump)
	// It may have only the slot that etcd has forgotten.
	rival := fleet.host("rival", "ETCD="+url, "WORKER="+workerOf(forgotten)).start()
	joining := fleet.host("joining", "ETCD="+url).start()
	a.awaitOutput("status", "frozen")
	page.run(a, "status").prints(0, "frozen", "thaw --skip")
	joining.awaitOutput("status", "lost history")
	a.awaitLive(a, b, forgotten)
	page.run(a, "slots").prints(0, "forgotten")
	page.run(a, "thaw").prints(0, "added 1000000 to 2 counter(s) and 1 sequence(s)")

	awaitWork(a, b, forgotten, joining)
	rival.run("next").complains(1, "NOSLOT")
	a.run("counter incr known-to-the-dead").prints(0, "1000002")
}

// awaitLive waits until the hosts have noticed a loss and put their slots back.
func (h *loadedHost) awaitLive(hosts ...*loadedHost) {
	h.t.Helper()
	for _, other := range hosts {
		other.awaitOutput("status", "frozen")
		h.awaitOutput("slots --json", fmt.Sprintf(`"host":%q,"live":true`, other.name))
	}
}

func workerOf(h *loadedHost) string {
	_, worker, _ := strings.Cut(h.status().SlotList(), "/")
	return worker
}

func backUp(t *testing.T, h *loadedHost) {
	h.run("counter incr known-to-the-dead").prints(0)
	readProcedure(t, "Backing up").run(h, "export").prints(0)
}

func testRestoringAnExport(t *testing.T) {
	etcd, page := startEtcd(t), readProcedure(t, "Restoring from an export")
	url := etcd.URLs()[0]
	fleet, a, b := startFleet(t, url)
	a.run("hold --datacenter 1 --worker 0 --etcd " + url).prints(0)
	backUp(t, a)
	countAndDie(fleet, url)

	etcd.Wipe()
	a.awaitOutput("status", "frozen")
	page.run(a, "status").prints(0, "frozen")
	joining := fleet.host("joining", "ETCD="+url).start()
	a.awaitLive(a, b)
	page.run(a, "slots").prints(0)
	page.run(a, "import").prints(0, "added 1 hold(s)")
	page.run(a, "thaw").prints(0)

	awaitWork(a, b, joining)
	a.run("counter incr known-to-the-dead").prints(0, "1000002")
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

func testRestoringAnExportElsewhere(t *testing.T) {
	_, a, b := startFleet(t, startEtcd(t).URLs()[0])
	backup := a.run("export").prints(0).stdout
	awaitWork(a, b)
	a.stop(syscall.SIGTERM)
	b.stop(syscall.SIGKILL)

	url := startEtcd(t).URLs()[0]
	direct := a.with("SNOWFLAKED_ETCD=" + url)
	imported := direct.typing(backup).run("import").prints(0, "without a freeze")
	imported.complains(0, "frozen", "thaw --skip N")
	for _, h := range []*loadedHost{a, b} {
		h.set("ETCD="+url, "CLUSTER_ID="+imported.createdCluster())
		h.start().awaitOutput("counter incr orders", "FROZEN")
	}
	direct.run("thaw --skip 1000000").prints(0)
	direct.run("unhold --imported").prints(0, "gave back 2 slot(s)")
	awaitWork(a, b)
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
	b.run("thaw --skip 0").complains(1, "frozen for a move")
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
	page.run(alone, "import").prints(0, "unhold --imported")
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
