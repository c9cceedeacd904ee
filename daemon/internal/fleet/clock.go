// Package fleet is a host's housekeeping: it compares clocks, reports the host's state and counts free slots.
// Its subpackage quota follows etcd's size. No ID's uniqueness depends on any of it.
package fleet

import (
	"context"
	"sync"
	"sync/atomic"

	"snowflaked/clockguard"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/record"
)

// Store is the part of etcd that a Clock uses; *registry.Registry documents it.
type Store interface {
	MemberClocks(ctx context.Context) ([]etcdconn.MemberClock, error)
	Identity() string
	ReadClockReplies(ctx context.Context) (registry.ClockReplies, error)
	FollowClockReplies(ctx context.Context, replies registry.ClockReplies, deliver func(registry.ClockReplies) (done bool)) error
	AskTime(ctx context.Context) (question int64, err error)
	AnswerTime(ctx context.Context, seen registry.ResponderKey, reply record.ClockReply) (applied bool, err error)
	ClearResponderKey(ctx context.Context, seen registry.ResponderKey) error
	ListSlots(ctx context.Context) (record.Snapshot, error)
}

// Clock compares a host's clock with those of etcd's members and of its peers, so that
// one wrong clock, wherever it is, makes no counter expire early. It is safe for concurrent use.
//
// The members' clocks are read from their HTTP replies. Up to five hosts have a responder's key in etcd,
// and write the time there when another host asks. While the clocks agree, almost nothing is written.
type Clock struct {
	local clockguard.Clock
	store Store // nil in a standalone daemon

	estimate atomic.Pointer[estimate]
	known    chan struct{}
}

// NewClock returns a clock that knows nothing until Run has surveyed the others.
func NewClock(local clockguard.Clock, store Store) *Clock {
	return &Clock{local: local, store: store, known: make(chan struct{})}
}

// StandaloneClock returns a clock for which this host's is the only one, and is always right.
func StandaloneClock(local clockguard.Clock) *Clock {
	c := NewClock(local, nil)
	close(c.known)
	return c
}

// Bounds returns two Unix times between which the true time lies, to within a second, if at most one clock is wrong.
// When the other clocks confirm this host's, both are exactly what it reads. Bounds never blocks.
// known is false until the first survey has ended, and true from then on.
func (c *Clock) Bounds() (earliestMs, latestMs int64, known bool) {
	// The estimate is loaded first, so that it is never newer than the reading.
	estimate := c.estimate.Load()
	now := c.local.Read()
	if estimate == nil {
		return now.WallMs(), now.WallMs(), c.store == nil
	}
	earliestMs, latestMs = estimate.bounds(now)
	return earliestMs, latestMs, true
}

// Await returns nil once the bounds are known.
func (c *Clock) Await(ctx context.Context) error {
	select {
	case <-c.known:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Offset is how far a host's clock is ahead of the fleet's, in which etcd's members count.
type Offset struct {
	Ms int64
	// Witnesses is how many other clocks were seen. With none, Ms is how far the clock has been stepped.
	Witnesses int
}

// Offset returns false until the first survey has ended.
func (c *Clock) Offset() (offset Offset, known bool) {
	estimate := c.estimate.Load()
	if estimate == nil {
		return Offset{}, c.store == nil
	}
	offset.Ms = estimate.offsetMs(c.local.Read())
	if !estimate.alone() {
		offset.Witnesses = len(estimate.samples)
	}
	return offset, true
}

// Run compares clocks until ctx ends. It writes to etcd, so the daemon must have joined its cluster.
// view returns the keeper's latest.
func (c *Clock) Run(ctx context.Context, view func() record.ClusterView) {
	if c.store == nil {
		return
	}
	responder, ready := &clockResponder{Clock: c, wake: make(chan struct{}, 1)}, make(chan struct{})
	var responding sync.WaitGroup
	defer responding.Wait()
	responding.Go(func() { responder.run(ctx, sync.OnceFunc(func() { close(ready) })) })
	// The key is taken before the first question, so that of two hosts that start together, one hears the other.
	select {
	case <-ready:
		(&surveyor{Clock: c, responder: responder, view: view}).run(ctx)
	case <-ctx.Done():
	}
}

func (c *Clock) publish(e *estimate) {
	if c.estimate.Swap(e) == nil {
		close(c.known)
	}
}
