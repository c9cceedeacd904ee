package clustertest

import (
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
)

func expectAboveTheFloor(t *testing.T, conn *daemontest.Conn) {
	t.Helper()
	const floor = 5000
	if reply := ask(t, conn, "NEXTSEQ", "invoices"); reply.Int <= floor {
		t.Fatalf("got %s after the floor %d was confirmed", daemontest.Show(reply), floor)
	}
}

func TestFloorBindsTheBlocksOfEveryHost(t *testing.T) {
	t.Parallel()
	hosts := settledSite(t, 1).startHosts(2)
	here, there := hosts[0].Dial(), hosts[1].Dial()
	expect(t, there, ":1", "NEXTSEQ", "invoices")
	expect(t, here, ":101", "NEXTSEQ", "invoices")
	expect(t, here, "+OK", "SEQFLOOR", "invoices", "20") // below what is reserved, but inside a block
	expect(t, there, ":21", "NEXTSEQ", "invoices")
	expect(t, here, "+OK", "SEQFLOOR", "invoices", "5000")
	expectAboveTheFloor(t, there)
	expectAboveTheFloor(t, here)
}

func TestFloorTakesEffectIfItsClientHangsUp(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	host, link := etcd.linkedHost("")
	drawing, hasty := host.Start().Dial(), host.Dial()
	expect(t, drawing, ":1", "NEXTSEQ", "invoices")
	link.SetRoundTrip(50 * time.Millisecond)
	hasty.Send("SEQFLOOR invoices 5000\r\n")
	check(t, hasty.Close())
	etcd.awaitKeys(prefix+"floors/", prefix+"floors/invoices")
	expectAboveTheFloor(t, drawing)
}

func TestFloorIsRefusedInTheNameOfAHostThatIsCutOffEvenOnceItsSlotsLeaseIsGone(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	cutOff, link := etcd.linkedHost("")
	cutOff.Config.HostName = "island"
	there, here := cutOff.Start().Dial(), etcd.host("").Start().Dial()
	expect(t, there, ":1", "NEXTSEQ", "invoices")
	link.Cut()
	etcd.awaitLeaseEnd(cutOff.Status().Slots[0])
	check(t, mentions(here.Do("SEQFLOOR", "invoices", "5000").Text, "UNAVAILABLE", "stored", "island"))
	expectAboveTheFloor(t, here)
	link.Heal()
	expect(t, here, "+OK", "SEQFLOOR", "invoices", "5000")
	expectAboveTheFloor(t, there)
}

func TestHostThatAFloorNoLongerWaitsForHasStoppedUsingItsBlocks(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	cutOff, link := etcd.linkedHost("")
	cutOff.Config.Reserve = 5 * time.Second
	there, here := cutOff.Start().Dial(), etcd.host("").Start().Dial()
	expect(t, there, ":1", "NEXTSEQ", "invoices")
	link.Cut()
	expect(t, here, "+OK", "SEQFLOOR", "invoices", "5000")
	expectRefusal(t, there, api.Unavailable, "NEXTSEQ", "invoices")
	link.Heal()
	expectAboveTheFloor(t, there)
}

func TestFloorDoesNotWaitForAHostThatHasStoppedOrRestarted(t *testing.T) {
	t.Parallel()
	hosts := settledSite(t, 1).startHosts(3)
	for _, host := range hosts {
		check(t, ask(t, host.Dial(), "NEXTSEQ", "invoices").Err())
	}
	hosts[1].Stop()
	hosts[2].Kill()
	hosts[2].Start()
	expect(t, hosts[0].Dial(), "+OK", "SEQFLOOR", "invoices", "5000")
}
