package core

import (
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/fleet"
	"snowflaked/daemon/internal/fleet/quota"
	"snowflaked/daemon/internal/health"
	"snowflaked/daemon/internal/recovery"
)

const lastYear = 365 * 24 * time.Hour

// Status reports on the daemon without asking etcd.
func (c *Core) Status() api.Status {
	_, status := c.examine()
	return status
}

// examine returns what is wrong, and the status that says so.
func (c *Core) examine() (health.Report, api.Status) {
	status := api.Status{State: api.Refusing, Slots: []api.Slot{}, Warnings: []string{}, Version: c.Version}
	if c.Fault != nil {
		status.Reason = c.Fault.Error()
		return health.Report{}, status
	}
	issuing, keeping := c.Issuer.Report(), c.keeper.Report()
	status.Layout, status.ClusterID, status.ReserveMs = issuing.Layout, keeping.ClusterID, keeping.Reserve.Milliseconds()
	status.StateDir, status.Etcd = c.state.Path(), c.quota.Usage()
	var reservedMs int64
	for _, span := range issuing.Spans {
		status.Slots, reservedMs = append(status.Slots, span.Slot), max(reservedMs, span.CeilingMs)
	}
	status.ReservedUntil, status.LastIssued = timeOrNil(reservedMs), timeOrNil(issuing.LastIssuedMs)

	report := health.Report{Refusal: issuing.Refusal, Trouble: keeping.Trouble}
	report.Warn(keeping.Warning)
	var clockWarning health.Condition
	status.ClockOffsetMs, clockWarning = c.clockStatus()
	report.Warn(clockWarning)
	report.Warn(health.Note{Topic: "quota", Text: quota.Warning(status.Etcd)})
	if c.config.BuiltIn == nil {
		report.Warn(health.Note{Topic: "members", Text: fleet.StrayWarning(status.Etcd)})
	}
	c.config.BuiltIn.examine(&report, &status)
	cluster := c.views.Latest()
	status.Backups = cluster.PublicBackups()
	c.warnOfRecovery(&report)
	if status.Frozen = recovery.Frozen(cluster, c.recovery); status.Frozen != nil {
		report.Warn(health.Frozen{Freeze: status.Frozen})
	}
	report.Warn(c.importing())
	if stalled, _ := c.state.Health(); stalled {
		report.Warn(health.FlushesStalled{})
	}
	if layout := status.Layout; !layout.IsZero() && c.config.Clock.Read().Until(layout.End().UnixMilli()) < lastYear {
		report.Warn(health.LayoutEnding{End: layout.End()})
	}
	report.Describe(&status)
	return report, status
}

func (c *Core) warnOfRecovery(report *health.Report) {
	if c.recovery == nil {
		return
	}
	if err := c.recovery.BackupFailure(); err != nil {
		report.Warn(health.BackupFailed{Err: err})
	}
	if err := c.journal.Failure(); err != nil {
		report.Warn(health.JournalFailed{Err: err})
	}
}

func timeOrNil(unixMs int64) *time.Time {
	if unixMs == 0 {
		return nil
	}
	return new(time.UnixMilli(unixMs).UTC())
}
