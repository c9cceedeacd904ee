package clustertest

import (
	"context"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
	"snowflaked/registry"
	"snowflaked/registry/etcdtest"
)

const (
	fleetSize     = 1024
	fleetPatience = 8 * time.Minute
)

// fleet is bare hosts with a connection each.
type fleet struct {
	*site
	traffic
	root  string
	hosts []*bareHost
}

func newFleet(etcd *site, callsInFlight int) *fleet {
	return &fleet{site: etcd, root: etcd.t.TempDir(), traffic: traffic{inFlight: make(chan struct{}, callsInFlight)}}
}

func (f *fleet) add(count int) (added []*bareHost) {
	for range count {
		connection := registry.New(*etcdtest.Backend(f.t, f.URLs()...), prefix)
		connection.Observe = f.observe
		host := newBareHost(f.t, f.root, len(f.hosts), bareStore{countedStore{connection, &f.traffic}, connection}, newPacedClock(), nil, nil)
		f.t.Cleanup(func() {
			connection.Close()
			_ = host.dir.Close()
		})
		f.hosts, added = append(f.hosts, host), append(added, host)
	}
	return added
}

func (f *fleet) each(work func(context.Context, *bareHost) error) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), fleetPatience)
	defer cancel()
	var group errgroup.Group
	for _, host := range f.hosts {
		group.Go(func() error { return work(ctx, host) })
	}
	check(f.t, group.Wait())
}

func (f *fleet) expectDistinctSlots() {
	f.t.Helper()
	listing, holders := f.snapshot(), map[api.Slot]string{}
	for _, host := range f.hosts {
		span, _ := host.span()
		if mark := listing.View(span.Slot).Mark; holders[span.Slot] != "" || span.Token == "" || mark.Token != span.Token {
			f.t.Fatalf("%s has the claim %+v, whose slot is also %q's; the mark is %+v", host.Self.Host, span, holders[span.Slot], mark)
		}
		holders[span.Slot] = host.Self.Host
	}
}

// All 1,024 hosts race for slots together. So that the outcome does not depend on the speed of a machine
// that runs them all and etcd too, their calls queue before the timeout starts, and their clocks count
// only their own waits. BenchmarkFleetRegistration has neither allowance.
func TestFullFleetStartingAtOnceGetsDistinctSlotsAndOneMoreWaitsItsTurn(t *testing.T) {
	hosts := newFleet(settledSite(t, 1), 4)
	hosts.minLease = time.Hour
	for _, host := range hosts.add(fleetSize) {
		host.clock.advance(0)
	}
	hosts.each(func(ctx context.Context, host *bareHost) error { return host.stepUntilSeated(ctx) })
	hosts.expectDistinctSlots()

	leaver, extra := hosts.hosts[0], hosts.add(1)[0]
	daemontest.Eventually(t, "the reason", func() error {
		check(t, extra.stepFor(t.Context(), time.Second))
		return mentions(fmt.Sprint(extra.Issuer.Verdict()), "NOSLOT", "all 1024 slots of datacenter 0-31, worker 0-31 are taken (1024 live")
	})
	freed, _ := leaver.span()
	hosts.must("the release", leaver.Release)
	hosts.must("the freed slot", extra.stepUntilSeated)
	if got := extra.draw(t).Slot; got != freed.Slot {
		t.Errorf("the extra host took slot %s, not %s", got, freed.Slot)
	}
}
