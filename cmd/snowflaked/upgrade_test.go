package main_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"snowflaked/daemon/daemontest"
)

// It runs alone, so that the other tests' daemons do not starve these.
func TestRollingUpgradeFromTheReleaseFailsNoRequestAndLosesNoCount(t *testing.T) {
	released := daemontest.ReleasedBinary(t)
	etcd, fleet, page := startEtcd(t), newLoadedFleet(t), readProcedure(t, "Rolling upgrade")
	fleet.strict, fleet.pause = daemontest.WatchStalls(t), time.Millisecond
	url, distant := etcd.URLs()[0], etcd.Members[0].Link()
	distant.SetRoundTrip(40 * time.Millisecond)
	hosts := []*loadedHost{fleet.host("first", "ETCD="+url), fleet.host("distant", "ETCD="+distant.URL()), fleet.host("last", "ETCD="+url)}
	for _, h := range hosts {
		h.program = released
		h.start()
	}
	awaitWork(hosts...)
	format := func() int {
		cluster, err := etcd.Registry().ReadCluster(t.Context())
		must(t, err)
		return cluster.Format
	}

	page.each(hosts, func(h *loadedHost) {
		if format() != 1 {
			t.Fatalf("the format changed while %s ran the release", h.name)
		}
		slots := h.status().SlotList()
		h.program = binary
		page.restart(h)
		awaitWork(slices.Repeat(hosts, 2)...)
		page.run(h, "slots").prints(0)
		if now := h.status().SlotList(); now != slots {
			t.Errorf("%s went from slot %s to %s", h.name, slots, now)
		}
	})
	daemontest.Eventually(t, "format 2", func() error {
		if awaitWork(hosts[0]); format() != 2 {
			return fmt.Errorf("the format is %d", format())
		}
		return nil
	})

	late := fleet.host("late", "ETCD="+url)
	late.program = released
	late.start()
	daemontest.Eventually(t, "the late daemon's refusal", func() error {
		if log := late.daemon.log.String(); !strings.Contains(log, "newer snowflaked") {
			return fmt.Errorf("its log is %q", log)
		}
		return nil
	})
	if _ = late.daemon.Wait(); late.daemon.ProcessState.ExitCode() != 1 || late.ids.Load() > 0 {
		t.Errorf("the late daemon gave %d IDs and ended with %s", late.ids.Load(), late.daemon.ProcessState)
	}
	late.run("counter incr orders").complains(1)
	awaitWork(hosts...)

	for _, h := range hosts {
		h.stopLoad()
	}
	stored, err := strconv.ParseInt(strings.TrimSpace(hosts[0].run("counter get orders").stdout), 10, 64)
	must(t, err)
	if answered := int64(len(fleet.counts())); stored < answered || stored > answered+fleet.uncertain.Load() {
		t.Errorf("%d increments were answered and %d were uncertain, but the counter is %d", answered, fleet.uncertain.Load(), stored)
	}
}
