package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/registry"
	"snowflaked/registry/record"
	"snowflaked/registry/retry"
)

const (
	lookInterval  = 3 * time.Second
	retryInterval = 2 * time.Second
	// startGrace lets a starting host take its slot and compare its clock, so that it reports once.
	startGrace = 2 * time.Second
	// A reason's figures change all the time. Such a change is reported after a pause that doubles.
	firstRewordPause = time.Second
	maxRewordPause   = 10 * time.Minute
	// minOffsetChangeMs is above the noise in the measurement of a clock's offset.
	minOffsetChangeMs = 500
	leavePatience     = 500 * time.Millisecond
)

// ReportConfig is what Report needs.
type ReportConfig struct {
	Registry *registry.Registry
	// Self is the host, pid and version, as in the daemon's slot keys.
	Self   record.Holder
	Status func() api.Status
	// View returns the keeper's latest, which has the process's identity and lease.
	View func() record.ClusterView
	// Wake, if set, says that the status may have changed.
	Wake <-chan struct{}
}

// published is a report and where it was stored.
type published struct {
	health api.Health
	slots  []api.Slot
	// A host with no slot reports under its lease.
	identity string
	lease    record.Lease
	// reconnects changes when etcd may have restarted, and lost the report.
	reconnects uint64
}

type reporter struct {
	ReportConfig
	started time.Time

	last        *published // nil if etcd may hold anything
	lastAt      time.Time
	rewordPause time.Duration

	packed []api.Slot
}

// Report tells the fleet how this host is until ctx ends, and keeps the history of its slots in bounds.
// It writes to etcd, so the daemon must have joined its cluster. A healthy host writes only when it takes a slot.
func Report(ctx context.Context, config ReportConfig) {
	r := &reporter{ReportConfig: config, started: time.Now()}
	for ctx.Err() == nil {
		wait, wake := lookInterval, r.Wake
		if status := r.Status(); errors.Join(r.keepHistory(ctx, status), r.report(ctx, status)) != nil {
			wait, wake = retryInterval, nil // the status already says what is wrong with etcd
		}
		retry.SleepOrWake(ctx, wait, wake)
	}
	// A daemon that is restarted in a tight loop may never have come round to its history.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leavePatience)
	defer cancel()
	_ = r.keepHistory(ctx, r.Status()) // failing that, the next holder packs
}

func (r *reporter) keepHistory(ctx context.Context, status api.Status) error {
	for _, slot := range status.Slots {
		if !slices.Contains(r.packed, slot) {
			if err := r.Registry.PackHistory(ctx, slot); err != nil {
				return err
			}
		}
	}
	r.packed = status.Slots
	return nil
}

func (r *reporter) report(ctx context.Context, status api.Status) error {
	next := published{slots: status.Slots, reconnects: r.Registry.Reconnects(), health: api.Health{
		State: status.State, Reason: status.Reason, Warnings: status.Warnings, Frozen: status.Frozen != nil, ClockOffsetMs: status.ClockOffsetMs,
	}}
	if starting := len(next.slots) == 0 || next.health.ClockOffsetMs == nil; starting && time.Since(r.started) < startGrace {
		return nil
	}
	self := r.View().Self
	if next.identity = self.Identity; len(next.slots) == 0 {
		if next.lease = self.Lease; next.lease == 0 && !r.Registry.Embedded() {
			return nil
		}
	}
	switch {
	case r.last == nil || next.differs(*r.last):
		r.rewordPause = firstRewordPause
	case next.reworded(*r.last) && time.Since(r.lastAt) >= r.rewordPause:
		r.rewordPause = min(2*r.rewordPause, maxRewordPause)
	case next.reconnects != r.last.reconnects:
		next.health = r.last.health // the same text costs no write if it is still there
	default:
		return nil
	}
	r.last = nil
	if err := r.store(ctx, next); err != nil {
		return err
	}
	r.last, r.lastAt = &next, time.Now()
	return nil
}

// differs reports a change that must be told at once.
func (p published) differs(last published) bool {
	now, was := p.health, last.health
	switch {
	case !slices.Equal(p.slots, last.slots), p.identity != last.identity, p.lease != last.lease:
		return true
	case now.State != was.State, now.Frozen != was.Frozen, len(now.Warnings) != len(was.Warnings):
		return true
	case now.State == api.Refusing && api.ParseRefusal(now.Reason).Code != api.ParseRefusal(was.Reason).Code:
		return true
	case now.ClockOffsetMs == nil || was.ClockOffsetMs == nil:
		return now.ClockOffsetMs != was.ClockOffsetMs
	}
	change := *now.ClockOffsetMs - *was.ClockOffsetMs
	return max(change, -change) >= minOffsetChangeMs
}

func (p published) reworded(last published) bool {
	return p.health.Reason != last.health.Reason || !slices.Equal(p.health.Warnings, last.health.Warnings)
}

func (r *reporter) store(ctx context.Context, next published) error {
	report := record.HostReport{Host: r.Self.Host, PID: r.Self.PID, Version: r.Self.Version, Process: next.identity, Health: next.health}
	if len(next.slots) == 0 {
		return r.Registry.ReportSlotless(ctx, report, next.lease)
	}
	return r.Registry.ReportWithSlots(ctx, report, next.slots)
}
