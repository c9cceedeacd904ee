package clustertest

import (
	"os"
	"testing"
	"time"

	"snowflaked/api"
)

func TestCrashLoopBurnsNoSlots(t *testing.T) {
	t.Parallel()
	etcd, issued := settledSite(t, 1), newLedger(t)
	host := etcd.host("").Start()
	host.AwaitState(api.Serving)
	for crash := range 20 {
		host.Kill()
		if issued.draw(launch(t, host)); crash%2 == 0 { // every other one dies before it hears from etcd
			host.AwaitState(api.Serving)
		}
	}
	if marks := etcd.keys(prefix + "marks/"); len(marks) != 1 {
		t.Errorf("the marks are %v", marks)
	}
}

func TestRebootAcquiresAfresh(t *testing.T) {
	t.Parallel()
	etcd, issued := settledSite(t, 1), newLedger(t)
	host := etcd.host("").Start()
	before := issued.draw(host)
	host.Kill()
	host.Reboot()
	etcd.Stop()
	awaitRefusal(t, launch(t, host), api.NoSlot, "no slot", "unreachable")
	etcd.Start()
	if after := issued.draw(host); after.Slot == before.Slot && after.Time().Sub(before.Time()) < 20*time.Second {
		t.Errorf("slot %s was taken again within its reservation", after.Slot)
	}
}

func TestOutageIsOutlivedAcrossARestartUntilTheReservationEnds(t *testing.T) {
	t.Parallel()
	etcd, issued := settledSite(t, 1), newLedger(t)
	host := etcd.host("").Start()
	awaitExtension(t, host)
	slot := issued.draw(host).Slot
	etcd.Stop()
	awaitDegraded(t, host, "unreachable")
	issued.draw(host)

	host.Kill()
	if got := issued.draw(launch(t, host)).Slot; got != slot {
		t.Errorf("the daemon resumed in %s, not %s", got, slot)
	}
	end := *host.Status().ReservedUntil
	setClock(host, end)
	awaitRefusal(t, host, api.NoSlot, "the reservation ran out at "+api.FormatTime(end), "unreachable")

	etcd.Start()
	if got := issued.draw(host).Slot; got != slot {
		t.Errorf("the daemon recovered in %s, not %s", got, slot)
	}
}

func TestStopWhileEtcdIsDownKeepsTheClaim(t *testing.T) {
	t.Parallel()
	etcd, issued := settledSite(t, 1), newLedger(t)
	host := etcd.host("").Start()
	status := awaitExtension(t, host)
	issued.draw(host)
	etcd.Stop()
	host.Stop()
	check(t, mentions(host.Log.String(), "keeping the slot for the next start"))
	if got := issued.draw(launch(t, host)).Slot; got != status.Slots[0] {
		t.Errorf("the daemon resumed in %s, not %s", got, status.Slots[0])
	}
	etcd.Start()
	etcd.awaitRegistered(status)
}

func TestKilledAndRestartedASecondBackWithEtcdDownIssuesNothingEarlier(t *testing.T) {
	t.Parallel()
	etcd, issued := settledSite(t, 1), newLedger(t)
	host := etcd.host("").Start()
	awaitExtension(t, host) // leaves room below the last ID, so that the claim's floor is no help
	etcd.Stop()
	last := issued.draw(host)
	host.Kill()
	setClock(host, last.Time().Add(-time.Second))
	if first := issued.draw(launch(t, host)); first.UnixMs <= last.UnixMs {
		t.Errorf("%+v follows %+v", first, last)
	}
}

// Both daemons are in this process, so they also share their host name, address, pid and boot.
func TestHostsWithTheSameNameAndCopiedStateGetDifferentSlots(t *testing.T) {
	t.Parallel()
	etcd, issued := settledSite(t, 1), newLedger(t)
	original := etcd.host("").Start()
	slot := original.AwaitState(api.Serving).Slots[0]
	original.Kill()
	twin, link := etcd.linkedHost("")
	original.Config.Etcd = twin.Config.Etcd
	launch(t, original).AwaitState(api.Serving)
	check(t, os.CopyFS(twin.Config.StateDir, os.DirFS(original.Config.StateDir)))

	link.Cut()
	awaitRefusal(t, launch(t, twin), api.NoSlot, "no slot", "unreachable")
	link.Heal()
	if ours, theirs := issued.draw(original).Slot, issued.draw(twin).Slot; ours != slot || theirs == slot {
		t.Errorf("the original moved from %s to %s, and its twin has %s", slot, ours, theirs)
	}
}
