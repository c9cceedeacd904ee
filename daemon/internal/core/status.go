package core

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/hashicorp/go-hclog"

	"snowflaked/api"
	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/quota"
)

const lastYear = 365 * 24 * time.Hour

// Status reports on the daemon without asking etcd.
func (c *Core) Status() api.Status {
	status := api.Status{State: api.Refusing, Slots: []api.Slot{}, Warnings: []string{}, Version: c.Version}
	if c.Fault != nil {
		status.Reason = c.Fault.Error()
		return status
	}
	issuing, keeping := c.Issuer.Report(), c.keeper.Report()
	status.Layout, status.ClusterID, status.ReserveMs = issuing.Layout, keeping.ClusterID, keeping.Reserve.Milliseconds()
	status.StateDir, status.Etcd = c.state.Path(), c.quota.Usage()
	switch {
	case issuing.Refusal != nil:
		status.Reason = issuing.Refusal.Error()
	case keeping.Trouble != "":
		status.State, status.Reason = api.Degraded, keeping.Trouble
	default:
		status.State = api.Serving
	}
	var reservedMs int64
	for _, span := range issuing.Spans {
		status.Slots, reservedMs = append(status.Slots, span.Slot), max(reservedMs, span.CeilingMs)
	}
	status.ReservedUntil, status.LastIssued = timeOrNil(reservedMs), timeOrNil(issuing.LastIssuedMs)

	var clockWarning string
	status.ClockOffsetMs, clockWarning = c.clockStatus()
	warnings := []string{keeping.Warning, clockWarning, quota.Warning(status.Etcd)}
	if status.Frozen = c.reporter.Frozen(); status.Frozen != nil {
		warnings = append(warnings, counter.FrozenRefusal(status.Frozen).Error())
	}
	if stalled, _ := c.state.Health(); stalled {
		warnings = append(warnings, "flushes of the state file are stalled, so a power cut could lose the order of IDs; check its disk")
	}
	if end := status.Layout.End; !status.Layout.IsZero() && c.config.Clock.Read().Until(end().UnixMilli()) < lastYear {
		warnings = append(warnings, fmt.Sprintf("the layout's time runs out on %s; plan the move to a new layout", api.FormatTime(end())))
	}
	status.Warnings = slices.DeleteFunc(warnings, func(warning string) bool { return warning == "" })
	return status
}

func timeOrNil(unixMs int64) *time.Time {
	if unixMs == 0 {
		return nil
	}
	return new(time.UnixMilli(unixMs).UTC())
}

// changeLog logs each change of state, and each new warning, once.
type changeLog struct {
	log      hclog.Logger
	state    string
	warnings []string
}

// gist is the part of a message that stays the same while its cause does: no figures and no details.
func gist(message string) string {
	if end := strings.IndexFunc(message, func(r rune) bool { return r == '(' || unicode.IsDigit(r) }); end >= 0 {
		return message[:end]
	}
	return message
}

func (l *changeLog) note(status api.Status) {
	if state := string(status.State) + gist(status.Reason); state != l.state {
		if l.state = state; status.State == api.Serving {
			l.log.Info("serving", "slots", status.SlotList())
		} else {
			l.log.Warn(string(status.State), "reason", status.Reason)
		}
	}
	var current []string
	for _, warning := range status.Warnings {
		if current = append(current, gist(warning)); !slices.Contains(l.warnings, gist(warning)) {
			l.log.Warn(warning)
		}
	}
	l.warnings = current
}
