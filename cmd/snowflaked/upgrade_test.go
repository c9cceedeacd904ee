package main_test

import (
	"slices"
	"testing"
	"time"

	"snowflaked/daemon/daemontest"
)

// It runs alone, so that the other tests' daemons do not starve these.
func TestRollingUpgradeFromTheReleaseFailsNoRequestAndLosesNoCount(t *testing.T) {
	released := daemontest.ReleasedBinary(t)
	etcd, fleet, page := startEtcd(t), newLoadedFleet(t), readProcedure(t, "Rolling upgrade")
	fleet.pause = time.Millisecond
	fleet.strict.Store(daemontest.WatchStalls(t))
	url, distant := etcd.URLs()[0], etcd.Members[0].Link()
	distant.SetRoundTrip(40 * time.Millisecond)
	hosts := []*loadedHost{fleet.host("first", "ETCD="+url), fleet.host("distant", "ETCD="+distant.URL()), fleet.host("last", "ETCD="+url)}
	for _, h := range hosts {
		h.program = released
		h.start()
	}
	awaitWork(hosts...)

	page.each(hosts, func(h *loadedHost) {
		slots := h.status().SlotList()
		h.program = binary
		page.restart(h)
		awaitWork(slices.Repeat(hosts, 2)...)
		page.run(h, "slots").prints(0)
		if now := h.status().SlotList(); now != slots {
			t.Errorf("%s went from slot %s to %s", h.name, slots, now)
		}
	})

	// Once every host is new, the fleet needs no operator after a loss.
	fleet.strict.Store(nil)
	hosts[0].awaitOutput("doctor", "ok    backups")
	hosts[0].run("hold --datacenter 1 --worker 0").prints(0) // it waits for a backup, which then knows of no released daemon
	etcd.Wipe()
	hosts[0].awaitOutput("thaw", "ended by itself")
	awaitWork(hosts...)
	fleet.expectNoGap(hosts[0])
}
