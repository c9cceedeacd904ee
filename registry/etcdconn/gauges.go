package etcdconn

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// gauges is what a member's /metrics says. A figure that it lacks is zero.
type gauges struct {
	memberID                         uint64
	version                          string
	quotaBytes, fileBytes, usedBytes int64
	commitIndex                      uint64
}

func (m *member) readGauges(ctx context.Context) (gauges, error) {
	const maxPageBytes = 16 << 20
	ctx, cancel := context.WithTimeout(ctx, CallTimeout/2)
	defer cancel()
	response, err := m.dialer.get(ctx, m.url, "/metrics")
	if err != nil {
		return gauges{}, err
	}
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(io.LimitReader(response.Body, maxPageBytes))
	if err != nil {
		return gauges{}, err
	}
	// Several servers in one process share their gauges.
	if len(families["etcd_server_id"].GetMetric()) != 1 {
		return gauges{}, fmt.Errorf("%s/metrics is not that of one etcd member", m.url)
	}
	value := func(name string) int64 {
		for _, metric := range families[name].GetMetric() {
			return int64(metric.GetGauge().GetValue())
		}
		return 0
	}
	label := func(name, key string) string {
		for _, metric := range families[name].GetMetric() {
			for _, pair := range metric.GetLabel() {
				if pair.GetName() == key {
					return pair.GetValue()
				}
			}
		}
		return ""
	}
	id, err := strconv.ParseUint(label("etcd_server_id", "server_id"), 16, 64)
	return gauges{
		memberID: id, version: label("etcd_server_version", "server_version"),
		quotaBytes: value("etcd_server_quota_backend_bytes"), commitIndex: uint64(value("etcd_server_proposals_committed_total")),
		fileBytes: value("etcd_mvcc_db_total_size_in_bytes"), usedBytes: value("etcd_mvcc_db_total_size_in_use_in_bytes"),
	}, err
}

// gaugeCache spares etcd the work of writing out its metrics for every question.
type gaugeCache struct {
	mu       sync.Mutex
	gauges   gauges
	err      error
	readAt   time.Time
	revision int64
	member   *member
	changes  uint64
}

// read returns the member's gauges. They are fetched anew after a reconnection,
// after some minutes, and once etcd has passed the revision that the caller calls stale.
func (c *gaugeCache) read(ctx context.Context, member *member, revision int64, stale func(cached gauges, revisionsSince int64) bool) (gauges, error) {
	const lasts, failureLasts = 10 * time.Minute, 10 * time.Second
	c.mu.Lock()
	defer c.mu.Unlock()
	age, changes := time.Since(c.readAt), member.changes.count.Load()
	if c.member != member || c.changes != changes || age > lasts || c.err != nil && age > failureLasts || c.err == nil && stale(c.gauges, revision-c.revision) {
		gauges, err := member.readGauges(ctx)
		if ctx.Err() != nil {
			return gauges, context.Cause(ctx)
		}
		c.gauges, c.err, c.readAt, c.revision, c.member, c.changes = gauges, err, time.Now(), revision, member, changes
	}
	return c.gauges, c.err
}
