// Package quota stops counters before they can fill etcd and take IDs down.
package quota

import (
	"context"
	"fmt"
	"sync"
	"time"

	"snowflaked/api"
	"snowflaked/registry"
)

// Shares of etcd's quota, in percent. The rest is kept for the slots' marks.
const (
	WarnPercent   = 50
	RefusePercent = 70
	// Deletions and the blocks of existing sequences go on for a while longer.
	hardLimitPercent = 85
)

// bytesPerWrite is what a small write costs etcd until it is compacted, besides its name.
const bytesPerWrite = 230

// etcd's size shows a write up to 100 ms late. Spending at most a hundredth of the quota
// in this time keeps what it does not show yet to a few hundredths.
const minHundredthTime = 25 * time.Millisecond

// Guard follows how full etcd is, so that counters can never fill it and take IDs down.
type Guard struct {
	registry   *registry.Registry
	refreshing sync.WaitGroup

	mu      sync.Mutex
	usage   *api.EtcdStatus
	askedAt time.Time
	spent   int64 // since then
}

// New returns a Guard that has not asked yet.
func New(registry *registry.Registry) *Guard { return &Guard{registry: registry} }

// Usage returns what etcd last said, or nil.
func (q *Guard) Usage() *api.EtcdStatus {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.usage
}

// Refresh asks etcd. On failure the earlier figures stay.
func (q *Guard) Refresh(ctx context.Context) {
	usage, err := q.registry.Usage(ctx)
	q.mu.Lock()
	defer q.mu.Unlock()
	if err != nil {
		if q.usage != nil {
			usage = *q.usage
		}
		usage.Error = err.Error()
	}
	q.usage, q.askedAt, q.spent = &usage, time.Now(), 0
}

// Warning says what to do about a filling etcd, or "" if it has room.
func Warning(usage *api.EtcdStatus) string {
	if !over(usage, WarnPercent) {
		return ""
	}
	remedy := "set etcd's --auto-compaction-retention and compact it now, or raise its --quota-backend-bytes (and --etcd-quota here, for etcd before 3.6)"
	if usage.Embedded {
		remedy = "delete counters, or raise --etcd-quota"
	}
	return fmt.Sprintf("etcd uses %d%% of its quota of %d MiB, and counter writes stop at %d%%; %s",
		usage.UsedBytes*100/usage.QuotaBytes, usage.QuotaBytes>>20, RefusePercent, remedy)
}

func over(usage *api.EtcdStatus, percent int64) bool {
	return usage != nil && usage.QuotaBytes > 0 && usage.UsedBytes >= usage.QuotaBytes/100*percent
}

// Check returns the refusal for writes if etcd is too full. It asks again
// every second, and sooner if this host alone has written a hundredth of the quota.
func (q *Guard) Check(ctx context.Context) (full *api.Refusal, overHardLimit bool) {
	if err := q.registry.CheckDisk(); err != nil {
		return api.Refuse(api.Unavailable, "nothing was applied: %v", err), true
	}
	q.mu.Lock()
	age := time.Since(q.askedAt)
	old := age > time.Second
	stale := q.usage == nil || old && over(q.usage, WarnPercent) || q.usage.QuotaBytes > 0 && q.spent > q.usage.QuotaBytes/100
	if old && !stale {
		// With room to spare, an occasional command need not wait two more round trips.
		q.askedAt = time.Now()
		q.refreshing.Go(func() { q.Refresh(ctx) })
	}
	q.mu.Unlock()
	if stale {
		time.Sleep(minHundredthTime - age)
		ctx, cancel := context.WithTimeout(ctx, registry.CallTimeout/4)
		defer cancel()
		if q.Refresh(ctx); over(q.Usage(), RefusePercent) {
			q.registry.Remeasure(ctx)
		}
	}
	if usage := q.Usage(); over(usage, RefusePercent) {
		return api.Refuse(api.Unavailable, "nothing was applied: %s", Warning(usage)), over(usage, hardLimitPercent)
	}
	return nil, false
}

// Spend notes that keys were written, with so many bytes in their names together.
func (q *Guard) Spend(keys, nameBytes int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.spent += int64(keys*bytesPerWrite + nameBytes)
}

// Wait returns once no call to etcd is under way in the background.
func (q *Guard) Wait() { q.refreshing.Wait() }
