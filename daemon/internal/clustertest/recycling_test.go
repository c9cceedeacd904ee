package clustertest

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/daemontest"
	"snowflaked/registry/etcdconn"
)

const (
	manyStarts = 1100
	poolSize   = 8
)

// churn starts one host after another on a few slots, each with a new name and an empty state.
type churn struct {
	*site
	root   string
	clock  *pacedClock
	starts int
	last   map[api.Slot]api.ID
}

func newChurn(t *testing.T) *churn {
	c := &churn{site: settledSite(t, 1), root: t.TempDir(), clock: newPacedClock(), last: map[api.Slot]api.ID{}}
	c.clock.advance(0)
	return c
}

// start returns a host that has etcd's answer, be it a slot or not.
func (c *churn) start() *bareHost {
	c.starts++
	host := newBareHost(c.t, c.root, c.starts, direct(c.registry), c.clock, ranges(c.t, "0"), ranges(c.t, "0-7"))
	c.awaitAnswer(host)
	return host
}

func (c *churn) awaitAnswer(host *bareHost) {
	daemontest.Eventually(c.t, "a slot, or word that none is free", func() error {
		wait, err := host.Step(c.t.Context())
		check(c.t, err)
		if trouble := host.Report().Trouble; trouble != nil && mentions(trouble.String(), "are taken") != nil {
			c.clock.advance(wait)
			return errors.New(trouble.String())
		}
		return nil
	})
}

func (c *churn) drawFrom(host *bareHost) {
	id := host.draw(c.t)
	if id.ID <= c.last[id.Slot] {
		c.t.Fatalf("start %d issued %d in a slot that had issued %d", c.starts, id.ID, c.last[id.Slot])
	}
	c.last[id.Slot] = id.ID
}

func TestElevenHundredCleanStartsRecycleSlotsAtOnce(t *testing.T) {
	fleet := newChurn(t)
	for fleet.starts < manyStarts {
		host := fleet.start()
		fleet.drawFrom(host)
		if err := host.Release(t.Context()); err != nil {
			t.Log(err) // a timeout on a busy machine costs one slot
		}
		check(t, host.dir.Close())
	}
}

func TestElevenHundredKilledStartsRecycleSlotsWhenTheReservationEnds(t *testing.T) {
	fleet, waits := newChurn(t), 0
	for fleet.starts < manyStarts {
		host := fleet.start()
		if _, held := host.span(); !held {
			waits++
			fleet.waitOutTheDead(host)
		}
		fleet.drawFrom(host)
		check(t, host.dir.Close())
	}
	if want := (manyStarts - 1) / poolSize; waits != want {
		t.Errorf("the pool was full %d times, want %d", waits, want)
	}
}

// waitOutTheDead shows that the end of the leases frees nothing, and the end of the marks everything.
func (c *churn) waitOutTheDead(host *bareHost) {
	var end time.Time
	for _, view := range c.snapshot().Slots {
		if view.Mark.Until.After(end) {
			end = view.Mark.Until
		}
		if view.Live() { // etcd's own clock cannot be advanced
			if err := c.registry.Revoke(c.t.Context(), view.Lease); !errors.Is(err, etcdconn.ErrLeaseLost) {
				check(c.t, err)
			}
		}
	}
	c.clock.advance(time.Second)
	c.awaitAnswer(host)
	check(c.t, mentions(fmt.Sprint(host.Report().Trouble), "0 live, 8 reserved", "wait until"))
	c.clock.advance(c.clock.Read().Until(end.UnixMilli()))
	c.awaitAnswer(host)
}
