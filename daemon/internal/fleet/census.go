package fleet

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"snowflaked/clockguard"
	"snowflaked/registry"
	"snowflaked/registry/record"
	"snowflaked/registry/retry"
)

const (
	// countSpacing is the average time between two hosts' counts. A count lists every slot, so a fleet takes turns.
	countSpacing = 20 * time.Second
	// startSpacing spreads out the first counts of a fleet that starts at once.
	startSpacing = 50 * time.Millisecond
)

// Count is how many slots of a host's pool were free.
type Count struct {
	Pool record.Pool
	Free int
	At   time.Time // by the system clock
}

// Census counts the free slots of a host's pool: soon after the start, which is when one fewer is free, and then rarely.
type Census struct {
	latest atomic.Pointer[Count]
}

// Latest returns nil before the first count.
func (c *Census) Latest() *Count { return c.latest.Load() }

// Run counts until ctx ends.
func (c *Census) Run(ctx context.Context, store *registry.Registry, clock clockguard.Clock, pool record.Pool) {
	replies, _ := store.ReadClockReplies(ctx) // its count only spreads the load
	holders := replies.Holders
	for wait := rand.N(time.Duration(holders+1) * startSpacing); retry.Sleep(ctx, wait); {
		snapshot, err := store.ListSlots(ctx)
		if err != nil {
			wait = retryInterval + rand.N(time.Duration(holders+1)*time.Second)
			continue
		}
		c.latest.Store(&Count{Pool: pool, Free: snapshot.FreeSlots(pool, clock.Read().WallMs()), At: time.Now()})
		holders = 0
		for _, view := range snapshot.Slots {
			if view.Live() {
				holders++
			}
		}
		turn := max(time.Duration(holders)*countSpacing, 2*time.Minute)
		wait = turn/2 + rand.N(turn)
	}
}
