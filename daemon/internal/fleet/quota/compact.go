package quota

import (
	"context"
	"errors"
	"time"

	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/record"
	"snowflaked/registry/retry"
)

const (
	// growthPercent of the quota must be written between compactions: live data cannot be compacted away.
	growthPercent = 3
	// keptTime of history is needed to settle a write whose answer was lost.
	keptTime = 10 * time.Second
	// fullInterval is how often a full etcd is compacted, for the sake of deletions.
	fullInterval = 2 * time.Second
)

// schedule decides when to compact, from the figures that this host has seen.
type schedule struct {
	running     bool
	triedAt     time.Time
	lowestBytes int64    // since then
	samples     []sample // the first is the newest that is keptTime old, if any is
}

type sample struct {
	at       time.Time
	revision int64
}

// note takes in new figures, and returns a revision that etcd had reached keptTime ago, or 0.
func (s *schedule) note(usage etcdconn.Usage, now time.Time) (settled int64) {
	s.lowestBytes = min(s.lowestBytes, usage.UsedBytes)
	if len(s.samples) == 0 || now.Sub(s.samples[len(s.samples)-1].at) >= time.Second {
		s.samples = append(s.samples, sample{now, usage.Revision})
	}
	for len(s.samples) > 1 && now.Sub(s.samples[1].at) >= keptTime {
		s.samples = s.samples[1:]
	}
	if now.Sub(s.samples[0].at) < keptTime {
		return 0
	}
	return min(s.samples[0].revision, usage.Revision)
}

// compactIfDue starts a compaction in the background. The caller holds the lock.
func (q *Guard) compactIfDue(usage etcdconn.Usage) {
	now, schedule, status := time.Now(), &q.schedule, &usage.EtcdStatus
	settled := schedule.note(usage, now)
	grown := usage.UsedBytes-schedule.lowestBytes >= usage.QuotaBytes/100*growthPercent
	due := grown && over(status, compactPercent) || over(status, RefusePercent) && now.Sub(schedule.triedAt) >= fullInterval
	if !due || schedule.running || usage.Embedded || usage.NoCompaction != "" {
		return
	}
	schedule.running, schedule.triedAt, schedule.lowestBytes = true, now, usage.UsedBytes
	done := q.start(func() {
		barred, err := q.compactor.compact(q.life, usage, settled)
		if barred != "" {
			q.meter.barred.Store(&barred)
		} else if err == nil && over(status, shortPercent) {
			q.awaitRoom()
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		schedule.running, q.makingRoom = false, nil
	})
	if grown {
		q.makingRoom = done
	}
}

// awaitRoom follows etcd's size for a while after a compaction, as the room comes free late.
func (q *Guard) awaitRoom() {
	const commitInterval, commits = 110 * time.Millisecond, 12
	for range commits {
		q.registry.Remeasure(q.life)
		if !retry.Sleep(q.life, commitInterval) {
			return
		}
		if q.Refresh(q.life); !over(q.Usage(), shortPercent) {
			return
		}
	}
}

// compactor does one host's part in compacting an external etcd.
type compactor struct {
	registry *registry.Registry
	seen     record.Version // the record of the last compaction, as of this host's last try
}

// compact drops some history, unless another daemon just has. It returns the reason if it may not.
func (c *compactor) compact(ctx context.Context, usage etcdconn.Usage, settled int64) (barred string, err error) {
	known, err := c.registry.Compactions(ctx)
	if err != nil {
		return "", err
	}
	seen := c.seen
	if c.seen = known.Record; seen != known.Record { // the figures may not show that compaction yet
		return "", nil
	}
	oldest, err := c.registry.OldestRevision(ctx, known.Last, usage.Revision)
	if err != nil {
		return "", err
	}
	target := compactionTarget(usage, known, oldest, settled)
	if target <= oldest {
		return "", nil
	}
	if barred, err := c.registry.WhyNotCompact(ctx); barred != "" || err != nil {
		return barred, err
	}
	written, err := c.registry.Compact(ctx, known.Record, target)
	if written.Exists() {
		c.seen = written
	}
	if errors.Is(err, registry.ErrCompactionRefused) {
		return registry.CompactionRefused, nil
	}
	return "", err
}

// compactionTarget returns the oldest revision to keep: half of the history goes.
// While there is room, an export, the last seconds and somebody else's compactor come first.
func compactionTarget(usage etcdconn.Usage, known registry.Compactions, oldest, settled int64) int64 {
	half := oldest + (usage.Revision-oldest+1)/2
	othersCompact := oldest > max(known.Last, 1)
	switch {
	case over(&usage.EtcdStatus, RefusePercent):
		return max(half, settled)
	case over(&usage.EtcdStatus, shortPercent):
		return half
	case known.Exporting || othersCompact:
		return oldest
	}
	return min(half, settled)
}
