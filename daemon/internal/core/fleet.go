package core

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/fleetclock"
	"snowflaked/daemon/internal/fleetreport"
	"snowflaked/registry"
)

// joinCheckInterval delays the work that must wait for the keeper's first success.
const joinCheckInterval = 20 * time.Millisecond

// self is how the daemon is shown to people. Nothing depends on its being unique.
func (c Config) self() registry.Holder {
	system, _ := os.Hostname()
	return registry.Holder{Host: cmp.Or(strings.TrimSpace(c.HostName), system), PID: os.Getpid(), Version: c.Version}
}

func newFleetClock(config Config) *fleetclock.Clock {
	if config.Registry.Embedded() {
		return fleetclock.Standalone(config.Clock)
	}
	return fleetclock.New(config.Clock, config.Registry)
}

// keepInTouch runs what the host does for the fleet, beside the keeper.
// It waits for the join, so that a daemon that is in the wrong cluster writes nothing there.
func (c *Core) keepInTouch(ctx context.Context) {
	for !c.keeper.Report().Joined {
		select {
		case <-ctx.Done():
			return
		case <-time.After(joinCheckInterval):
		}
	}
	var workers sync.WaitGroup
	workers.Go(func() { c.Clock.Run(ctx) })
	workers.Go(func() {
		fleetreport.Run(ctx, fleetreport.Config{Registry: c.config.Registry, Self: c.config.self(), Status: c.Status})
	})
	workers.Wait()
}

// clockStatus returns the clock's offset from the fleet, if it is known, and a warning or "".
func (c *Core) clockStatus() (offsetMs *int64, warning string) {
	offset, known := c.Clock.Offset()
	if !known {
		return nil, ""
	}
	size, direction := time.Duration(offset.Ms)*time.Millisecond, "ahead of"
	if size < 0 {
		direction = "behind"
	}
	size = size.Abs().Round(100 * time.Millisecond)
	switch {
	case size < api.ClockWarningOffset:
	case offset.Witnesses == 0:
		warning = fmt.Sprintf("the clock is %s %s where it was before a step, and no other clock is visible, so counters expire late; "+
			"correct it, or if it is right now, restart the daemon", size, direction)
	case offset.Witnesses == 1:
		warning = fmt.Sprintf("the clock is %s %s the only other one that is visible, etcd's or a peer's, so counters expire late; "+
			"check the time service on both", size, direction)
	default:
		warning = fmt.Sprintf("the clock is %s %s the fleet's; check this host's time service", size, direction)
	}
	return &offset.Ms, warning
}
