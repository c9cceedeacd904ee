package simulation

import (
	"time"

	"snowflaked/clockguard"
)

// fakeClock is a host's clock. Its monotonic reading is the true time.
type fakeClock struct {
	world    *world
	setAt    time.Duration
	setToNs  int64
	driftPPM int64
}

func (c *fakeClock) Read() clockguard.Reading {
	elapsed := c.world.now - c.setAt
	return clockguard.Reading{WallNs: c.setToNs + elapsed.Nanoseconds() + elapsed.Milliseconds()*c.driftPPM, Mono: c.world.now}
}

func (c *fakeClock) set(wallNs int64) { c.setAt, c.setToNs = c.world.now, wallNs }

func (c *fakeClock) step(by time.Duration) { c.set(c.Read().WallNs + by.Nanoseconds()) }

func (c *fakeClock) drift(ppm int64) {
	c.step(0)
	c.driftPPM = ppm
}

func (c *fakeClock) correct() {
	c.driftPPM = 0
	c.set(origin.Add(c.world.now).UnixNano())
}
