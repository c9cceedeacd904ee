package clustertest

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"snowflaked/registry/etcdtest"
)

// durableSite flushes its writes, as a real etcd does.
func durableSite(b *testing.B) *site { return siteOn(b, etcdtest.Start(b, 1)).settle() }

// BenchmarkFleetRegistration times 1,024 hosts from their common start, connecting included,
// until the last has a slot. The hosts and etcd share this process's cores.
func BenchmarkFleetRegistration(b *testing.B) {
	var took time.Duration
	var listings, writes, failures int64
	for b.Loop() {
		hosts := newFleet(durableSite(b), fleetSize)
		hosts.add(fleetSize)
		start := time.Now()
		hosts.startAtOnce()
		took += time.Since(start)
		listings, writes, failures = listings+hosts.listings.Load(), writes+hosts.writes.Load(), failures+hosts.failures.Load()
		hosts.expectDistinctSlots()
		hosts.Stop()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took.Seconds()/float64(b.N), "s/fleet")
	b.ReportMetric(float64(listings)/float64(b.N), "listings/fleet")
	b.ReportMetric(float64(writes)/float64(b.N), "writes/fleet")
	b.ReportMetric(float64(failures)/float64(b.N), "failed-calls/fleet")
}

// BenchmarkFleetSteadyState counts what 1,024 hosts with default settings ask of etcd.
//
// Each keeper runs on a clock that skips its waits. Once every lead has grown to the full reserve,
// calls are counted over 150 s of that clock, the time between extensions, and divided by 150.
// Growth is the change in the part of etcd's database in use over the same window, with no
// compaction, scaled to a day. A daemon also asks for etcd's size twice a minute, which is not counted.
func BenchmarkFleetSteadyState(b *testing.B) {
	const window = 150 * time.Second
	hosts := newFleet(durableSite(b), 64)
	hosts.minLease = time.Hour
	for _, host := range hosts.add(fleetSize) {
		host.clock.advance(0)
	}
	hosts.each(func(ctx context.Context, host *bareHost) error {
		if err := host.stepUntilSeated(ctx); err != nil {
			return err
		}
		// Each jump makes an extension due, and so doubles the lead.
		for lead := time.Duration(0); lead < host.Report().Reserve-time.Second && ctx.Err() == nil; {
			host.clock.advance(lead/4 + time.Second)
			if _, err := host.Step(ctx); err != nil {
				return err
			}
			span, _ := host.span()
			lead = max(host.clock.Read().Until(span.CeilingMs), 0)
		}
		return host.stepFor(ctx, 5*time.Second) // keeps the window's ends off an extension
	})

	database := hosts.Members[0].Etcd.Server.Backend()
	database.ForceCommit()
	sizeBefore := database.SizeInUse()
	renewals, reads, writes, failures := hosts.renewals.Load(), hosts.reads.Load()+hosts.listings.Load(), hosts.writes.Load()+hosts.grants.Load(), hosts.failures.Load()
	for b.Loop() {
		hosts.each(func(ctx context.Context, host *bareHost) error { return host.stepFor(ctx, window) })
	}
	database.ForceCommit()
	seconds := float64(b.N) * window.Seconds()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(hosts.renewals.Load()-renewals)/seconds, "renewals/s")
	b.ReportMetric(float64(hosts.reads.Load()+hosts.listings.Load()-reads)/seconds, "reads/s")
	b.ReportMetric(float64(hosts.writes.Load()+hosts.grants.Load()-writes)/seconds, "writes/s")
	b.ReportMetric(float64(database.SizeInUse()-sizeBefore)/seconds*(24*time.Hour).Seconds()/1e6, "MB/day")
	b.ReportMetric(float64(hosts.failures.Load()-failures), "failed-calls")
}

// startAtOnce runs the hosts in real time, as daemons would, until each has had a slot.
func (f *fleet) startAtOnce() {
	f.t.Helper()
	var seated atomic.Int64
	finished, finish := context.WithCancel(f.t.Context())
	defer finish()
	f.each(func(ctx context.Context, host *bareHost) error {
		for counted := false; ; {
			wait, err := host.Step(finished)
			if err != nil {
				return err
			}
			if _, held := host.span(); held && !counted {
				if counted = true; seated.Add(1) == int64(len(f.hosts)) {
					finish()
				}
			}
			select {
			case <-finished.Done():
				return nil
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(wait):
			}
		}
	})
}
