package clustertest

import (
	"fmt"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
)

const year = 365 * 24 * time.Hour

func expectNoMarkFarAhead(t *testing.T, etcd *site) {
	t.Helper()
	for _, view := range etcd.snapshot().Slots {
		if time.Until(view.Mark.Until) > time.Hour {
			t.Errorf("slot %s is reserved until %s", view.Slot, view.Mark.Until)
		}
	}
}

// steadyHosts have leases that a busy machine cannot make lapse, since only live peers' clocks count.
func (s *site) steadyHosts(count int) (hosts []*daemontest.Host) {
	s.t.Helper()
	for range count {
		host := s.host("")
		host.Config.LeaseTTL = 30 * time.Second
		hosts = append(hosts, host.Start())
	}
	return hosts
}

func TestClockThatJumpsAYearAheadIsRefusedAndUnharmedAfterwards(t *testing.T) {
	t.Parallel()
	etcd, issued := settledSite(t, 1), newLedger(t)
	host := etcd.steadyHosts(3)[0]
	before := issued.draw(host)
	host.Clock.Skew(year)
	if id, err := host.Next(); err == nil {
		t.Fatalf("issued %+v before comparing clocks", decode(t, id))
	}
	awaitRefusal(t, host, api.ClockAhead, "ahead of 2 of the 2 other hosts")
	expectNoMarkFarAhead(t, etcd)

	host.Clock.Skew(0)
	if after := issued.draw(host); after.Slot != before.Slot || after.Time().After(time.Now()) {
		t.Errorf("%+v follows %+v", after, before)
	}
	host.Stop()
	issued.draw(launch(t, host))
	expectNoMarkFarAhead(t, etcd)
}

func TestHostThatStartsAYearAheadReservesNothing(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	etcd.steadyHosts(2)
	host := etcd.host("")
	host.Clock.Skew(year)
	awaitRefusal(t, launch(t, host), api.ClockAhead, "ahead of 2 of the 2 other hosts")
	if marks := etcd.keys(prefix + "marks/"); len(marks) != 2 {
		t.Errorf("the marks are %v", marks)
	}
	host.Clock.Skew(0)
	host.AwaitID()
	expectNoMarkFarAhead(t, etcd)
}

func TestFleetThatStepsTogetherRecoversUnaided(t *testing.T) {
	t.Parallel()
	etcd, issued := settledSite(t, 1), newLedger(t)
	hosts := etcd.steadyHosts(4)
	for _, host := range hosts {
		issued.draw(host)
	}
	for _, host := range hosts {
		host.Clock.Skew(time.Hour)
	}
	for _, host := range hosts {
		if got := issued.draw(host).Time(); time.Until(got) < 55*time.Minute {
			t.Errorf("an ID carries %s, not the new time", got)
		}
	}
}

func TestHostThatStartsHoursBehindIssuesNothing(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	etcd.steadyHosts(2)
	host := etcd.host("")
	host.Clock.Skew(-8 * time.Hour)
	awaitRefusal(t, launch(t, host), api.ClockBehind, "behind 2 of the 2 other hosts")
	if status := host.Status(); status.LastIssued != nil || len(status.Slots) > 0 {
		t.Errorf("its status is %+v", status)
	}
	host.Clock.Skew(0)
	host.AwaitID()
}

func TestRunningHostThatThePeersLeaveBehindRefusesUntilItFollows(t *testing.T) {
	t.Parallel()
	etcd := settledSite(t, 1)
	peers, host := etcd.steadyHosts(2), etcd.host("").Start()
	for _, peer := range peers {
		peer.Clock.Skew(time.Hour)
	}
	for _, peer := range peers {
		daemontest.Eventually(t, "an ID at the new time", func() error {
			if made := decode(t, peer.AwaitID()).Time(); time.Until(made) < time.Minute {
				return fmt.Errorf("it is from %s", made)
			}
			return nil
		})
	}
	host.Clock.Skew(2 * time.Second) // a step brings the next comparison forward, which is otherwise a minute away
	awaitRefusal(t, host, api.ClockBehind, "behind 2 of the 2 other hosts")
	host.Clock.Skew(time.Hour)
	host.AwaitID()
}
