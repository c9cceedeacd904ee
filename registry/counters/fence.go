package counters

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
	"snowflaked/registry/retry"
)

const (
	// fenceLasts is how long a fence may stand before its writer is taken for dead.
	fenceLasts = time.Second
	// After so many lost races an update fences what it compares, and after twice as many everything.
	conflictsBeforeFencing = 2
)

// resetsConflictCount reports whether a counter has just become shared, or been fenced by a host that only added to it.
// Earlier races then count for nothing. Otherwise every host that lost them would queue for the fence.
func resetsConflictCount(old, now record.StoredCounter) bool {
	return now.Shared && (!old.Shared || old.Fence != 0 && now.Fence != old.Fence && now.Revision == old.Revision)
}

func (u *update) holdsFence() bool {
	return u.token != "" && slices.ContainsFunc(u.seen.Counters, func(c record.Counter) bool { return c.Stored.FencedBy == u.token })
}

func (u *update) unfenced(i int) bool { return u.seen.Counters[i].Stored.Fence == 0 }

// mustWait pauses and returns true while another host's fence comes first. Waiting is only
// for fairness: behind a fence nothing changes, so any host may write what it has read there.
func (u *update) mustWait(ctx context.Context) bool {
	if u.holdsFence() {
		return false
	}
	var ahead int64
	for i := range u.seen.Counters {
		ahead = max(ahead, u.seen.Counters[i].Stored.Fence)
	}
	if ahead != u.awaitedFence {
		u.awaitedFence, u.awaitedSince = ahead, time.Now()
	}
	waited := time.Since(u.awaitedSince)
	if ahead == 0 || waited > fenceLasts {
		return false
	}
	retry.Sleep(ctx, waited/8+time.Millisecond/2)
	return true
}

// toFence lists the counters that the decision can only write, or rely on, by comparing them.
func (u *update) toFence(after []record.Counter) (indexes []int) {
	for i := range after {
		if !u.isAddition(i, after) || u.conflicts >= 2*conflictsBeforeFencing {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// needsFence reports whether a comparison would miss a change, or has kept failing.
func (u *update) needsFence(after []record.Counter) bool {
	return slices.ContainsFunc(u.toFence(after), func(i int) bool {
		stored := &u.seen.Counters[i].Stored
		return stored.Shared || stored.HasParts || u.conflicts >= conflictsBeforeFencing
	})
}

// fence stops other hosts' changes to the counters, all or none, and reads them.
// With allAnew it does not settle for a fence that is already there.
func (u *update) fence(ctx context.Context, after []record.Counter, allAnew bool) error {
	if u.token == "" {
		u.token = rand.Text()
	}
	guards := u.Registry.EraGuards(u.cluster)
	var puts []kv.Op
	for _, i := range u.toFence(after) {
		if key := u.keys[i] + fencePart; allAnew || u.unfenced(i) {
			guards = append(guards, kv.One(key).Revision(kv.Is, 0))
			puts = append(puts, kv.Put(key, u.token, 0))
		}
	}
	reads := u.reads()
	result, err := etcdconn.RetryTransient(ctx, func() (registry.Result, error) {
		return u.Registry.Write(ctx, registry.Txn{When: guards, Then: append(puts, reads...), Otherwise: reads})
	})
	if err == nil {
		u.learn(result.Found)
	}
	return err
}
