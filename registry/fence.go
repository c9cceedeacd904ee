package registry

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"snowflaked/registry/etcdconn"
	"snowflaked/registry/retry"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// fenceLasts is how long a fence may stand before its writer is taken for dead.
	fenceLasts = time.Second
	// After so many lost races an update fences what it compares, and after twice as many everything.
	conflictsBeforeFencing = 2
)

// isCalmer reports whether a counter has just become shared, or been fenced by a host that only added to it.
// Earlier races then count for nothing. Otherwise every host that lost them would queue for the fence.
func isCalmer(old, now stored) bool {
	return now.shared && (!old.shared || old.fence != 0 && now.fence != old.fence && now.revision == old.revision)
}

func (u *update) holdsFence() bool {
	return u.token != "" && slices.ContainsFunc(u.seen.Counters, func(c Counter) bool { return c.stored.fencedBy == u.token })
}

func (u *update) unfenced(i int) bool { return u.seen.Counters[i].stored.fence == 0 }

// mustWait pauses and returns true while another host's fence or turn comes first. Waiting is only
// for fairness: behind a fence nothing changes, so any host may write what it has read there.
func (u *update) mustWait(ctx context.Context) bool {
	if u.holdsFence() {
		return false
	}
	var ahead int64
	if u.takesTurns() {
		ahead = u.turn.ahead
	}
	for i := range u.seen.Counters {
		ahead = max(ahead, u.seen.Counters[i].stored.fence)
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
func (u *update) toFence(after []Counter) (indexes []int) {
	for i := range after {
		if !isAddition(&u.seen.Counters[i], &after[i]) || u.conflicts >= 2*conflictsBeforeFencing {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// needsFence reports whether a comparison would miss a change, or has kept failing.
func (u *update) needsFence(after []Counter) bool {
	return slices.ContainsFunc(u.toFence(after), func(i int) bool {
		stored := &u.seen.Counters[i].stored
		return stored.shared || stored.hasParts || u.conflicts >= conflictsBeforeFencing && u.cluster.Format > firstFormat
	})
}

// fence stops other hosts' changes to the counters, all or none, and reads them.
// With allAnew it does not settle for a fence that is already there.
func (u *update) fence(ctx context.Context, after []Counter, allAnew bool) error {
	if u.token == "" {
		u.token = rand.Text()
	}
	guards := u.eraGuards()
	var puts []clientv3.Op
	for _, i := range u.toFence(after) {
		if key := u.keys[i] + fencePart; allAnew || u.unfenced(i) {
			guards = append(guards, clientv3.Compare(clientv3.ModRevision(key), "=", 0))
			puts = append(puts, clientv3.OpPut(key, u.token))
		}
	}
	reads := u.appendReads(nil)
	response, err := etcdconn.RetryTransient(ctx, func() (*clientv3.TxnResponse, error) {
		return u.registry.txn(ctx, guards, append(puts, reads...), reads)
	})
	if err == nil {
		u.learn(rangesOf(response))
	}
	return err
}
