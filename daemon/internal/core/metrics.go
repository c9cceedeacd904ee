package core

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"snowflaked/api"
	"snowflaked/daemon/internal/fleet"
)

// Metrics costs an ID nothing: the issuer's totals are read when Prometheus asks.
type Metrics struct {
	*prometheus.Registry
	Connections prometheus.Gauge

	refusals    *prometheus.CounterVec
	etcdSeconds prometheus.Histogram
	etcdErrors  prometheus.Counter
	timers      statusTimers
	census      fleet.Census
}

func newMetrics(c *Core) *Metrics {
	m := &Metrics{
		Registry:    prometheus.NewRegistry(),
		Connections: prometheus.NewGauge(prometheus.GaugeOpts{Name: "snowflaked_connections", Help: "Open connections to the ID socket."}),
		refusals:    prometheus.NewCounterVec(prometheus.CounterOpts{Name: "snowflaked_refusals_total", Help: "Requests refused, by code."}, []string{"code"}),
		etcdErrors:  prometheus.NewCounter(prometheus.CounterOpts{Name: "snowflaked_etcd_errors_total", Help: "Calls to etcd that failed."}),
		etcdSeconds: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "snowflaked_etcd_request_duration_seconds", Help: "Duration of calls to etcd.", Buckets: prometheus.ExponentialBuckets(0.00025, 4, 8),
		}),
	}
	for _, code := range api.Codes() {
		m.refusals.WithLabelValues(string(code)) // so that the first refusal is an increase
	}
	m.MustRegister(m.Connections, m.refusals, m.etcdErrors, m.etcdSeconds, prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { m.collect(c, out) }),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Refused counts requests that got a refusal.
func (m *Metrics) Refused(code api.Code, requests int) {
	m.refusals.WithLabelValues(string(code)).Add(float64(requests))
}

func (m *Metrics) observeEtcd(took time.Duration, err error) {
	if m.etcdSeconds.Observe(took.Seconds()); err != nil {
		m.etcdErrors.Inc()
	}
}

func (m *Metrics) collect(c *Core, out chan<- prometheus.Metric) {
	emit := func(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("snowflaked_"+name, help, nil, labels), kind, value)
	}
	const gauge, total = prometheus.GaugeValue, prometheus.CounterValue
	status := c.Status()
	emit(gauge, "build_info", "The daemon's version.", 1, prometheus.Labels{"version": c.Version})
	for _, state := range []api.State{api.Serving, api.Degraded, api.Refusing} {
		emit(gauge, "state", "1 for the daemon's current state.", oneIf(state == status.State), prometheus.Labels{"state": string(state)})
	}
	emit(gauge, "state_duration_seconds", "How long the daemon has been in its current state.", m.timers.inState(status).Seconds(), nil)
	if c.Fault != nil {
		return
	}
	now, issued := c.watch.Observe(), c.Issuer.Report().Totals
	reserved, overdue := m.timers.reservation(status, now.Reading)
	var usage api.EtcdStatus
	if status.Etcd != nil {
		usage = *status.Etcd
	}
	var layoutEnd int64
	if !status.Layout.IsZero() {
		layoutEnd = status.Layout.End().Unix()
	}
	emit(total, "ids_issued_total", "IDs handed out.", float64(issued.Issued), nil)
	emit(total, "full_ticks_total", "Ticks whose IDs ran out while requests waited.", float64(issued.FullTicks), nil)
	emit(total, "clock_steps_total", "Steps of the wall clock of 100 ms or more.", float64(now.Steps.Forward), prometheus.Labels{"direction": "forward"})
	emit(total, "clock_steps_total", "Steps of the wall clock of 100 ms or more.", float64(now.Steps.Backward), prometheus.Labels{"direction": "backward"})
	emit(total, "etcd_commits_total", "etcd transactions that changed counters or sequences.", float64(c.Counters.Commits()), nil)
	emit(gauge, "slots", "Slots that the daemon can issue in.", float64(len(status.Slots)), nil)
	emit(gauge, "reservation_seconds", "How long the daemon can issue without etcd.", reserved.Seconds(), nil)
	emit(gauge, "reservation_overdue_seconds", "How long ago the reservation should have been extended.", overdue.Seconds(), nil)
	emit(gauge, "frozen", "1 while counters and new blocks of sequences are frozen.", oneIf(status.Frozen != nil), nil)
	if c.recovery != nil {
		emit(gauge, "backups", "Hosts that keep a backup of etcd.", float64(len(status.Backups)), nil)
		_, keeps := c.views.Latest().OwnBackup()
		emit(gauge, "keeps_backup", "1 if this host is one of them.", oneIf(keeps), nil)
	}
	if count := status.Members; count != nil {
		emit(gauge, "members", "Members of the built-in cluster that vote.", float64(count.Voters), nil)
		emit(gauge, "members_healthy", "Those of them that answer and have a leader.", float64(count.Healthy), nil)
	}
	if at, found := api.NewestBackup(status.Backups); found {
		emit(gauge, "backup_age_seconds", "How long ago a backup last had all of etcd; up to a minute while nothing changes.", max(c.now().Sub(at), 0).Seconds(), nil)
	}
	if offset, known := c.Clock.Offset(); known {
		emit(gauge, "clock_offset_seconds", "How far the clock is ahead of the fleet's.", float64(offset.Ms)/1000, nil)
		emit(gauge, "clock_witnesses", "Other clocks that the offset is measured against.", float64(offset.Witnesses), nil)
	}
	if count := m.census.Latest(); count != nil {
		pool := prometheus.Labels{"pool": count.Pool.String()}
		emit(gauge, "pool_slots", "Slots that the daemon may choose from.", float64(count.Pool.Size()), pool)
		emit(gauge, "free_slots", "Those of them that were free at this daemon's last count.", float64(count.Free), pool)
		emit(gauge, "free_slots_age_seconds", "How long ago that count was.", time.Since(count.At).Seconds(), pool)
	}
	emit(gauge, "layout_end_timestamp_seconds", "When the layout's time runs out; 0 until the layout is known.", float64(layoutEnd), nil)
	emit(gauge, "etcd_used_bytes", "Bytes in use in etcd's database.", float64(usage.UsedBytes), nil)
	emit(gauge, "etcd_quota_bytes", "etcd's quota; 0 until etcd has answered.", float64(usage.QuotaBytes), nil)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
