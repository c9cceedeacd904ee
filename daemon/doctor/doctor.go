// Package doctor checks a host's set-up, and says what to do about each finding.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/registry"
	"snowflaked/registry/embedded/peers"
	"snowflaked/registry/etcdconn"
)

// Level is how serious a finding is.
type Level string

// The levels.
const (
	OK   Level = "ok"
	Warn Level = "warn" // IDs flow, but something will stop them or could not be checked
	Fail Level = "fail"
)

// Finding is the outcome of one check.
type Finding struct {
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
}

// Host says where to look. What it leaves out is learned from the daemon.
type Host struct {
	Daemon        client.Options
	StateDir      string
	StateDirGiven bool
	Etcd          *registry.Registry
	// Members is set if Etcd is the built-in cluster.
	Members   *peers.Directory
	Layout    api.Layout
	ClusterID string
}

type examination struct {
	Host
	now      time.Time
	status   *api.Status // nil if the daemon did not answer
	findings []Finding
}

func (e *examination) ok(check, format string, args ...any) {
	e.note(check, OK, fmt.Sprintf(format, args...), "")
}

func (e *examination) note(check string, level Level, detail, remedy string) {
	e.findings = append(e.findings, Finding{Check: check, Level: level, Detail: detail, Remedy: remedy})
}

// noteMessage takes one of the daemon's own messages, which hold the cause and then the remedy.
func (e *examination) noteMessage(check string, level Level, message string) {
	detail, remedy, _ := strings.Cut(message, "; ")
	e.note(check, level, detail, cmp.Or(remedy, "see the daemon's log: journalctl -u snowflaked"))
}

// Examine runs every check that it can. It changes nothing.
func Examine(ctx context.Context, host Host) []Finding {
	ctx, cancel := context.WithTimeout(ctx, 5*etcdconn.CallTimeout)
	defer cancel()
	daemon := client.New(host.Daemon)
	defer daemon.Close()
	e := &examination{Host: host, now: time.Now()}
	e.checkDaemon(ctx, daemon)
	if host.Daemon.Address == "" { // else the daemon may be on another host
		e.checkStateDir()
		e.checkTimeSync()
	}
	fleet := e.checkEtcd(ctx, daemon)
	e.checkBuiltIn(ctx, daemon)
	e.checkLayout(fleet.Layout)
	if !fleet.Layout.IsZero() {
		e.checkFreeSlots(fleet)
		e.checkBackups(fleet)
	}
	e.checkOutage()
	return e.findings
}
