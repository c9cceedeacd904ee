package quota

import (
	"context"
	"sync/atomic"
	"time"

	"snowflaked/api"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
)

// Measure asks etcd once, and changes nothing.
func Measure(ctx context.Context, etcd *registry.Registry) (api.EtcdStatus, error) {
	usage, err := (&meter{registry: etcd}).read(ctx, 0)
	return usage.EtcdStatus, err
}

// meter reads etcd's size, or estimates it where etcd will not tell.
type meter struct {
	registry *registry.Registry

	noCompaction string
	reviewedAt   time.Time
	barred       atomic.Pointer[string] // what a compaction has run into since then

	oldest, keys int64 // the first revision held, and the number of keys when that was found
}

func (m *meter) measure(ctx context.Context, largestWrite int64) (etcdconn.Usage, error) {
	usage, err := m.read(ctx, largestWrite)
	if over(&usage.EtcdStatus, RefusePercent) {
		m.registry.Remeasure(ctx)
	}
	return usage, err
}

func (m *meter) read(ctx context.Context, largestWrite int64) (etcdconn.Usage, error) {
	usage, err := m.registry.Usage(ctx)
	if err == nil && usage.Estimated {
		usage.UsedBytes, err = m.estimate(ctx, usage.Revision, largestWrite)
	}
	if err == nil && !usage.Embedded {
		usage.NoCompaction = m.whyNotCompact(ctx, &usage.EtcdStatus)
	}
	return usage, err
}

// estimate errs on the high side: it takes every revision to be as large as this host's largest.
// A host that writes larger ones counts likewise, and so stops first.
func (m *meter) estimate(ctx context.Context, revision, largestWrite int64) (int64, error) {
	const bytesPerKey = 1 << 10 // covers the longest name
	oldest, err := m.registry.OldestRevision(ctx, m.oldest, revision)
	if err != nil {
		return 0, err
	}
	if oldest != m.oldest {
		if m.keys, err = m.registry.CountKeys(ctx); err != nil {
			return 0, err
		}
		m.oldest = oldest
	}
	return m.keys*bytesPerKey + (revision-oldest)*max(largestWrite, bytesPerKey), nil
}

// whyNotCompact is asked seldom, since it walks over other people's keys. Each compaction asks again for itself.
func (m *meter) whyNotCompact(ctx context.Context, usage *api.EtcdStatus) string {
	interval := time.Hour
	if over(usage, compactPercent) {
		interval = time.Minute
	}
	if m.reviewedAt.IsZero() || time.Since(m.reviewedAt) > interval {
		if reason, err := m.registry.WhyNotCompact(ctx); err == nil {
			m.noCompaction, m.reviewedAt = reason, time.Now()
			m.barred.Store(nil)
		}
	}
	if reason := m.barred.Load(); reason != nil {
		return *reason
	}
	return m.noCompaction
}
