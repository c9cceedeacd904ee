package core

import (
	"context"
	"time"

	"snowflaked/api"
	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/health"
	"snowflaked/daemon/internal/operator"
	"snowflaked/daemon/internal/sequence"
	"snowflaked/registry"
)

// wireNumbers sets up counters, sequences, and what an operator does to them.
func (c *Core) wireNumbers(self registry.Holder) {
	store := c.config.Registry
	c.Counters = counter.New(counter.Config{Registry: store, Quota: c.quota, Ready: c.ready, Closed: func() *api.Refusal { return health.Refuse(c.importing()) }, Now: c.moment})
	c.Sequences = sequence.NewSet(sequence.Config{
		Registry: store, Submit: c.Counters.Submit, Ready: c.ready, Host: self.Host, Process: self.Process,
		Reserve:     func() time.Duration { return c.keeper.Report().Reserve },
		Predecessor: c.state.Memo().Process,
		Registering: func() { c.state.Update(func(memo *statedir.Memo) { memo.Process = self.Process }) },
	})
	parts := operator.Config{Registry: store, Counters: c.Counters, Sequences: c.Sequences, Ready: c.ready, Now: c.now}
	c.Operator = operator.New(parts)
	c.reporter = &operator.Reporter{Config: parts, Host: self.Host, Process: self.Process, Log: c.config.Log}
}

func (c *Core) now() time.Time { return time.Unix(0, c.config.Clock.Read().WallNs) }

// surveyPatience outlasts a first comparison of clocks that has to wait for a dead peer.
const surveyPatience = 3 * time.Second

// moment is the time by which counters expire.
func (c *Core) moment() counter.Moment {
	earliestMs, latestMs, known := c.Clock.Bounds()
	if !known {
		ctx, cancel := context.WithTimeout(c.lifetime, surveyPatience)
		defer cancel()
		_ = c.Clock.Await(ctx) // known says how it ended
		earliestMs, latestMs, known = c.Clock.Bounds()
	}
	if !known {
		return counter.Moment{EarliestMs: c.now().UnixMilli(), Refusal: health.Refuse(health.ClockNotCompared{})}
	}
	// The verdict comes second, so that it has seen any step that the reading has.
	if refusal := c.Issuer.Verdict(); refusal != nil && (refusal.Code == api.ClockBehind || refusal.Code == api.ClockAhead) {
		return counter.Moment{EarliestMs: earliestMs, Refusal: refusal}
	}
	return counter.Moment{EarliestMs: earliestMs, LatestMs: latestMs}
}
