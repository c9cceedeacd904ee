// Package quota compacts etcd where it may, and stops counters before they can fill it and take IDs down.
package quota

import (
	"context"
	"fmt"
	"sync"
	"time"

	"snowflaked/api"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/retry"
)

// Shares of etcd's quota, in percent. The rest is kept for the slots' marks.
const (
	compactPercent = 40
	WarnPercent    = 50
	// Room is short from here on, and compaction waits for nobody.
	shortPercent  = 60
	RefusePercent = 70
	// Deletions and the blocks of existing sequences go on for a while longer.
	hardLimitPercent = 85
	// unmeasuredPercent is the most that one host writes while it gets no new figures.
	unmeasuredPercent = 5
)

// bytesPerWrite is what a small write costs etcd until it is compacted, besides its name.
const bytesPerWrite = 230

// etcd's size shows a write up to 100 ms late. Spending at most a hundredth of the quota
// in this time keeps what it does not show yet to a few hundredths.
const minHundredthTime = 25 * time.Millisecond

const (
	// checkPatience leaves a write its own time, within the 4 s in which a command is answered.
	checkPatience = etcdconn.CallTimeout - 100*time.Millisecond
	// measurePatience applies while the old figures are good enough to go on with.
	measurePatience = etcdconn.CallTimeout / 4
)

// Guard follows how full etcd is, so that counters can never fill it and take IDs down.
// It is safe for concurrent use: callers share one measurement and one compaction at a time.
type Guard struct {
	registry *registry.Registry
	life     context.Context
	end      context.CancelFunc
	workers  sync.WaitGroup

	mu         sync.Mutex
	usage      *api.EtcdStatus
	askedAt    time.Time
	spent      int64         // since the figures in usage
	largest    int64         // the most that one of this host's transactions has cost
	measuring  chan struct{} // closed when the measurement under way ends; nil if there is none
	makingRoom chan struct{} // likewise, for a compaction that is likely to help
	schedule   schedule

	meter     meter     // only for the measurement under way
	compactor compactor // only for the compaction under way
}

// New returns a Guard that has not asked yet.
func New(registry *registry.Registry) *Guard {
	q := &Guard{registry: registry, meter: meter{registry: registry}, compactor: compactor{registry: registry}}
	q.life, q.end = context.WithCancel(context.Background())
	return q
}

// Usage returns what etcd last said, or nil.
func (q *Guard) Usage() *api.EtcdStatus {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.usage == nil {
		return nil
	}
	usage := *q.usage
	usage.Members = q.registry.Members()
	return &usage
}

// Refresh asks etcd, and starts a compaction if one is due. On failure the earlier figures stay.
func (q *Guard) Refresh(ctx context.Context) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.awaitUnlocked(ctx, q.startMeasuring(), time.Now().Add(time.Minute))
}

// start runs work in the background, unless the guard has stopped. The caller holds the lock.
func (q *Guard) start(work func()) chan struct{} {
	if q.life.Err() != nil {
		return nil
	}
	done := make(chan struct{})
	q.workers.Go(func() {
		defer close(done)
		work()
	})
	return done
}

func (q *Guard) startMeasuring() <-chan struct{} {
	if q.measuring == nil {
		pause, spent, largest := minHundredthTime-time.Since(q.askedAt), q.spent, q.largest
		q.measuring = q.start(func() {
			retry.Sleep(q.life, pause)
			usage, err := q.meter.measure(q.life, largest)
			q.mu.Lock()
			defer q.mu.Unlock()
			q.measuring, q.askedAt = nil, time.Now()
			if err != nil {
				q.noteFailure(usage.EtcdStatus, err)
				return
			}
			q.usage, q.spent = &usage.EtcdStatus, q.spent-spent
			q.compactIfDue(usage)
		})
	}
	return q.measuring
}

func (q *Guard) noteFailure(usage api.EtcdStatus, err error) {
	if q.usage != nil {
		usage = *q.usage
	}
	usage.Error = err.Error()
	q.usage = &usage
}

// Warning says what to do about a filling etcd, or "" if it has room.
func Warning(usage *api.EtcdStatus) string {
	if !over(usage, WarnPercent) {
		return ""
	}
	uses, larger := "uses", "raise its --quota-backend-bytes"
	if usage.Estimated {
		uses = "does not tell its size and may use"
	}
	if usage.QuotaAssumed {
		larger += " and --etcd-quota here"
	}
	remedy := "delete counters, or " + larger
	switch {
	case usage.Embedded:
		remedy = "delete counters, or raise --etcd-quota"
	case usage.NoCompaction != "":
		remedy = fmt.Sprintf("set etcd's --auto-compaction-retention and compact it now (the daemon does not, as %s), or %s", usage.NoCompaction, larger)
	}
	return fmt.Sprintf("etcd %s %d%% of its quota of %d MiB, and counter writes stop at %d%%; %s",
		uses, usage.UsedBytes*100/usage.QuotaBytes, usage.QuotaBytes>>20, RefusePercent, remedy)
}

func over(usage *api.EtcdStatus, percent int64) bool {
	return usage != nil && usage.QuotaBytes > 0 && usage.UsedBytes >= usage.QuotaBytes/100*percent
}

// hasSpent reports whether this host has written that share of the quota since the last figures.
func (q *Guard) hasSpent(percent int64) bool {
	const smallestQuota = 1 << 20
	quota := int64(smallestQuota)
	if q.usage != nil {
		quota = max(quota, q.usage.QuotaBytes)
	}
	return q.spent > quota/100*percent
}

// Check returns the refusal for writes if etcd is too full. It asks again every second, and sooner
// if this host alone has written a hundredth of the quota. It waits for checkPatience at most.
func (q *Guard) Check(ctx context.Context) (full *api.Refusal, overHardLimit bool) {
	if err := q.registry.CheckDisk(); err != nil {
		return api.Refuse(api.Unavailable, "nothing was applied: %v", err), true
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	start := time.Now()
	old, deadline := start.Sub(q.askedAt) > time.Second, start.Add(checkPatience)
	answered := true
	switch {
	case q.hasSpent(unmeasuredPercent):
		answered = q.awaitUnlocked(ctx, q.startMeasuring(), deadline)
	case q.usage == nil || old && over(q.usage, WarnPercent) || q.hasSpent(1) || q.needsCompaction():
		q.awaitUnlocked(ctx, q.startMeasuring(), start.Add(measurePatience))
	case old: // with room to spare, an occasional command need not wait two more round trips
		q.startMeasuring()
	}
	// A compaction may free too little, and only new figures start the next.
	for q.needsCompaction() && q.makingRoom != nil && q.awaitUnlocked(ctx, q.makingRoom, deadline) && q.needsCompaction() {
		q.awaitUnlocked(ctx, q.startMeasuring(), deadline)
	}
	const unknown = "nothing was applied: etcd may be nearly full, and its size cannot be read: %s"
	switch {
	case over(q.usage, RefusePercent):
		return api.Refuse(api.Unavailable, "nothing was applied: %s", Warning(q.usage)), over(q.usage, hardLimitPercent)
	case q.usage != nil && q.usage.Error != "" && q.hasSpent(unmeasuredPercent):
		return api.Refuse(api.Unavailable, unknown, q.usage.Error), false
	case !answered:
		return api.Refuse(api.Unavailable, unknown, "etcd has not answered yet; try again"), false
	}
	return nil, false
}

// needsCompaction reports whether writes are refused for want of room that any daemon may make at any moment.
func (q *Guard) needsCompaction() bool {
	return over(q.usage, RefusePercent) && !q.usage.Embedded && q.usage.NoCompaction == ""
}

// awaitUnlocked reports whether the work was done by the deadline. The caller holds the lock.
func (q *Guard) awaitUnlocked(ctx context.Context, done <-chan struct{}, deadline time.Time) bool {
	q.mu.Unlock()
	defer q.mu.Lock()
	return done != nil && retry.SleepOrWake(ctx, time.Until(deadline), done) && time.Now().Before(deadline)
}

// Spend notes that one transaction wrote keys, with so many bytes in their names together.
func (q *Guard) Spend(keys, nameBytes int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	cost := int64(keys*bytesPerWrite + nameBytes)
	q.spent, q.largest = q.spent+cost, max(q.largest, cost)
}

// Wait ends the work in the background, and returns once no call to etcd is under way.
func (q *Guard) Wait() {
	q.mu.Lock()
	q.end()
	q.mu.Unlock()
	q.workers.Wait()
}
