package core

import (
	"cmp"
	"context"
	"os"
	"strings"
	"sync"
	"time"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/daemon/internal/fleet"
	"snowflaked/daemon/internal/health"
	"snowflaked/registry/record"
)

// self is how the daemon is shown to people. Nothing depends on its being unique.
func (c Config) self() record.Holder {
	system, _ := os.Hostname()
	return record.Holder{Host: cmp.Or(strings.TrimSpace(c.HostName), system), PID: os.Getpid(), Version: c.Version}
}

func newFleetClock(config Config) *fleet.Clock {
	if config.Registry.Embedded() {
		return fleet.StandaloneClock(config.Clock)
	}
	return fleet.NewClock(config.Clock, config.Registry)
}

// runFleetReporting runs what the host does for the fleet, beside the keeper.
// It waits for the join, so that a daemon that is in the wrong cluster writes nothing there.
func (c *Core) runFleetReporting(ctx context.Context) {
	if !pollUntil(ctx, func() bool { return c.keeper.Report().Joined }) {
		return
	}
	var workers sync.WaitGroup
	workers.Go(func() { c.Clock.Run(ctx, c.views.Latest) })
	workers.Go(func() {
		fleet.Report(ctx, fleet.ReportConfig{Registry: c.config.Registry, Self: c.config.self(), Status: c.Status, View: c.views.Latest, Wake: c.examined})
	})
	workers.Go(func() { c.countFreeSlots(ctx) })
	workers.Wait()
}

// noteStatus follows each step of the keeper, so that the metrics and the fleet's report need no timers of their own.
func (c *Core) noteStatus(status api.Status) {
	c.Metrics.timers.inState(status)
	c.Metrics.timers.reservation(status, c.config.Clock.Read())
	select {
	case c.examined <- struct{}{}:
	default:
	}
}

// countFreeSlots first gives the host time to take its own.
func (c *Core) countFreeSlots(ctx context.Context) {
	const slotPatience = 2 * time.Second
	start := time.Now()
	if pollUntil(ctx, func() bool { return len(c.Issuer.Report().Spans) > 0 || time.Since(start) > slotPatience }) {
		c.Metrics.census.Run(ctx, c.config.Registry, c.config.Clock, c.keeper.Report().Pool)
	}
}

// pollUntil returns false if ctx ends first.
func pollUntil(ctx context.Context, done func() bool) bool {
	const interval = 20 * time.Millisecond
	for !done() {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(interval):
		}
	}
	return true
}

// clockStatus returns the clock's offset from the fleet and the warning that it calls for. Either may be nil.
func (c *Core) clockStatus() (offsetMs *int64, warning health.Condition) {
	offset, known := c.Clock.Offset()
	if !known {
		return nil, nil
	}
	if ahead := time.Duration(offset.Ms) * time.Millisecond; ahead.Abs() >= api.ClockWarningOffset {
		warning = health.ClockOff{Ahead: ahead, Witnesses: offset.Witnesses}
	}
	return &offset.Ms, warning
}

// seemsBehind tells the keeper of a clock that has fallen behind since it took its slot.
func (c *Core) seemsBehind() bool {
	offset, _ := c.Clock.Offset()
	return -offset.Ms > clockguard.FarAhead.Milliseconds()
}
