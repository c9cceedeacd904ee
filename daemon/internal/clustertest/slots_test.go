package clustertest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
	"snowflaked/registry/record"
)

func TestHostsThatStartTogetherGetDistinctSlotsWithinTheirRanges(t *testing.T) {
	t.Parallel()
	etcd := emptySite(t, 1)
	var hosts []*daemontest.Host
	for range 6 {
		host := etcd.host("8-9,20")
		host.Config.Datacenters = ranges(t, "1,30")
		hosts = append(hosts, launch(t, host))
	}
	var got []string
	for _, host := range hosts {
		got = append(got, fmt.Sprint(decode(t, host.AwaitID()).Slot))
	}
	slices.Sort(got)
	if want := []string{"1/20", "1/8", "1/9", "30/20", "30/8", "30/9"}; !slices.Equal(got, want) {
		t.Errorf("the slots are %v, want %v", got, want)
	}
}

func TestFullDatacenterIsExplainedAndAFreedSlotIsTakenOver(t *testing.T) {
	t.Parallel()
	etcd, issued := settledSite(t, 1), newLedger(t)
	leaver := etcd.host("0-1").Start()
	etcd.host("0-1").Start()
	waiter := launch(t, etcd.host("0-1"))
	awaitRefusal(t, waiter, api.NoSlot, "all 2 slots of datacenter 0, worker 0-1 are taken (2 live", "--worker")

	last := issued.draw(leaver)
	leaver.Stop()
	if first := issued.draw(waiter); first.Slot != last.Slot || first.UnixMs <= last.UnixMs {
		t.Errorf("%+v follows %+v", first, last)
	}
}

func TestHeldSlotIsPassedOverUntilAMinuteAfterUnhold(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	selected := func(workers string) (record.ClusterView, []record.SlotView) {
		snapshot := etcd.snapshot()
		views, err := snapshot.Select(ranges(t, "0"), ranges(t, workers))
		check(t, err)
		return snapshot.Cluster, views
	}
	cluster, views := selected("0")
	check(t, etcd.registry.Hold(t.Context(), cluster, views, record.Holder{Host: "legacy", Since: time.Now()}))
	if got := decode(t, etcd.host("0-1").Start().AwaitID()).Worker; got != 1 {
		t.Errorf("the daemon took worker %d", got)
	}
	waiter := launch(t, etcd.host("0-1"))
	awaitRefusal(t, waiter, api.NoSlot, "1 live, 0 reserved, 1 held")

	cluster, views = selected("0-1")
	now := time.Now().Truncate(time.Millisecond)
	count, freeAt, err := etcd.registry.Unhold(t.Context(), cluster, views, now, time.Time{})
	if err != nil || count != 1 || freeAt.Sub(now) != time.Minute {
		t.Fatalf("Unhold = %d, %s, %v", count, freeAt, err)
	}
	awaitRefusal(t, waiter, api.NoSlot, "wait until "+api.FormatTime(freeAt))
	setClock(waiter, freeAt)
	if first := decode(t, waiter.AwaitID()); first.Worker != 0 || !first.Time().After(freeAt) {
		t.Errorf("the first ID is %+v", first)
	}
}

func TestHostWithFourSlotsReplacesALostOneWithoutARefusal(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	host := etcd.host("0-3")
	host.Config.Slots = 4
	launch(t, host).AwaitState(api.Serving)
	finish := demandIDs(t, host)

	taken := time.Now().Add(2 * time.Minute).Truncate(time.Millisecond)
	etcd.do(clientv3.OpPut(prefix+"marks/00/02", `{"until":"`+api.FormatTime(taken)+`","token":"rival","host":"rival"}`))
	if got := awaitDegraded(t, host, "only 3 of 4 slots").SlotList(); got != "0/0 0/1 0/3" {
		t.Errorf("the slots are %s", got)
	}
	batch, err := host.Client().NextN(t.Context(), api.MaxBatch)
	check(t, err)
	if slices.ContainsFunc(batch, func(id api.ID) bool { return decode(t, id).Worker == 2 }) {
		t.Error("the lost slot is still used")
	}

	etcd.do(clientv3.OpPut(prefix+"marks/00/02", `{"until":"`+api.FormatTime(time.Now())+`","host":"rival"}`))
	if got := host.AwaitState(api.Serving).SlotList(); got != "0/0 0/1 0/2 0/3" {
		t.Errorf("after the rival's release the slots are %s", got)
	}
	finish()
}

func TestSlotPassesToASlowerHostOnlyOnceItsClockCatchesUp(t *testing.T) {
	t.Parallel()
	etcd, issued := settledSite(t, 1), newLedger(t)
	fast, slow := etcd.host("4"), etcd.host("4")
	slow.Clock.Skew(-5 * time.Second)
	last := issued.draw(fast.Start())
	fast.Stop()
	if first := issued.draw(launch(t, slow)); first.UnixMs <= last.UnixMs {
		t.Errorf("the slow host issued %+v after %+v", first, last)
	}
}

func TestSlowerHostTakesAnotherSlotRatherThanWait(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	etcd.host("4").Start().Stop()
	slow := etcd.host("4-5")
	slow.Clock.Skew(-2 * time.Minute)
	if got := decode(t, slow.Start().AwaitID()).Worker; got != 5 {
		t.Errorf("the slow host took worker %d", got)
	}
}

func TestALostSlotIsGivenUpBeforeTheDiskIsWaitedFor(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	host := newBareHost(t, t.TempDir(), 0, direct(etcd.Registry()), newPacedClock(), ranges(t, "0"), ranges(t, "0"))
	defer host.dir.Close()
	check(t, host.stepUntilSeated(t.Context()))
	etcd.do(clientv3.OpPut(prefix+"slots/00/00", "held by hand"))
	host.Flush = func() error {
		if span, held := host.span(); held {
			t.Errorf("slot %s is still in use, for as long as the disk takes", span.Slot)
		}
		return host.State.Flush()
	}
	check(t, host.stepFor(t.Context(), host.LeaseTTL))
	if span, held := host.span(); held {
		t.Errorf("slot %s was not given up", span.Slot)
	}
}
