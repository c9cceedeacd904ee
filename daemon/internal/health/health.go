// Package health names what can be wrong with a daemon, and is the one place that puts it into words
// for refusals, status and the log.
//
// To add a condition, declare a type with its arguments and give it a String method that names the
// cause and the remedy. Give it a Code method too if it refuses requests.
package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"snowflaked/api"
)

// Condition is something wrong. Its type is its cause, and its fields are the details.
type Condition interface{ String() string }

// Refusal is a condition in which requests are refused.
type Refusal interface {
	Condition
	Code() api.Code
}

// Refuse returns what a client is told, or nil for nil.
func Refuse(condition Refusal) *api.Refusal {
	if condition == nil {
		return nil
	}
	refusal := &api.Refusal{Code: condition.Code(), Message: condition.String()}
	if passing, ok := condition.(interface{ lasts() time.Duration }); ok {
		return refusal.Lasting(passing.lasts())
	}
	return refusal
}

// cause stays the same while only a condition's details change.
func cause(condition Condition) string {
	if detailed, ok := condition.(interface{ subCause() string }); ok {
		return fmt.Sprintf("%T %s", condition, detailed.subCause())
	}
	return fmt.Sprintf("%T", condition)
}

// Note is a condition that another package has put into words. Notes of one topic have one cause.
type Note struct{ Topic, Text string }

func (c Note) String() string   { return c.Text }
func (c Note) subCause() string { return c.Topic }

// Report is all that is wrong with a daemon.
type Report struct {
	Refusal  Refusal   // why no ID is issued
	Trouble  Condition // why IDs will not be issued for ever, or not at full capacity
	Warnings []Condition
}

// Warn adds a warning, unless it is nil or has no words.
func (r *Report) Warn(condition Condition) {
	if condition != nil && condition.String() != "" {
		r.Warnings = append(r.Warnings, condition)
	}
}

// Describe fills in a status's state, reason and warnings.
func (r Report) Describe(status *api.Status) {
	switch {
	case r.Refusal != nil:
		status.State, status.Reason = api.Refusing, Refuse(r.Refusal).Error()
	case r.Trouble != nil:
		status.State, status.Reason = api.Degraded, r.Trouble.String()
	default:
		status.State, status.Reason = api.Serving, ""
	}
	status.Warnings = make([]string, len(r.Warnings))
	for n, warning := range r.Warnings {
		status.Warnings[n] = warning.String()
	}
}

// ChangeLog logs each change of state, and each new warning, once.
type ChangeLog struct {
	Log      hclog.Logger
	state    string
	warnings []string
}

// Note takes the latest report, and the status that was made from it.
func (l *ChangeLog) Note(report Report, status api.Status) {
	state := string(status.State) + cause(report.Trouble)
	if report.Refusal != nil {
		state = cause(report.Refusal)
	}
	switch {
	case state == l.state:
	case status.State == api.Serving:
		l.Log.Info("serving", "slots", status.SlotList())
	default:
		l.Log.Warn(string(status.State), "reason", status.Reason)
	}
	var current []string
	for _, warning := range report.Warnings {
		current = append(current, cause(warning))
		if !slices.Contains(l.warnings, cause(warning)) {
			l.Log.Warn(warning.String())
		}
	}
	l.state, l.warnings = state, current
}

func formatMs(unixMs int64) string { return api.FormatTime(time.UnixMilli(unixMs)) }
