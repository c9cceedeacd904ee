package api

import (
	"fmt"
	"strings"
	"time"
)

// State says whether a daemon is issuing IDs.
type State string

// The states of a daemon.
const (
	Serving  State = "serving"  // issuing, and all is well
	Degraded State = "degraded" // issuing, but not for ever or not at full capacity
	Refusing State = "refusing" // not issuing
)

// Status is a daemon's report on itself.
type Status struct {
	State         State       `json:"state"`
	Reason        string      `json:"reason"` // cause and remedy; empty while serving
	Slots         []Slot      `json:"slots"`
	ReservedUntil *time.Time  `json:"reserved_until"`
	LastIssued    *time.Time  `json:"last_issued"`
	Layout        Layout      `json:"layout"`
	Warnings      []string    `json:"warnings"`
	Version       string      `json:"version"`
	ClusterID     string      `json:"cluster_id"`
	StateDir      string      `json:"state_dir"`
	ReserveMs     int64       `json:"reserve_ms"` // the longest reservation that the daemon takes
	Etcd          *EtcdStatus `json:"etcd"`       // nil until etcd has been asked
	Frozen        *Freeze     `json:"frozen,omitempty"`
	// Backups lists the hosts that keep one. A standalone host has none.
	Backups []Backup `json:"backups,omitempty"`
	// Members is nil unless the cluster is the built-in one.
	Members *MemberCount `json:"members,omitempty"`
	// ClockOffsetMs is how far the host's clock is ahead of the fleet's, or nil until they have been compared.
	ClockOffsetMs *int64 `json:"clock_offset_ms,omitempty"`
}

// SlotList returns the slots as text, such as "0/3 0/7".
func (s Status) SlotList() string { return strings.Trim(fmt.Sprint(s.Slots), "[]") }

// Verdict is the status in one line: the state, and its cause and remedy unless all is well.
func (s Status) Verdict() string {
	switch s.State {
	case Serving:
		return "serving: issuing IDs in slot " + s.SlotList()
	case Degraded:
		return "degraded: still issuing IDs, but " + Printable(s.Reason)
	default:
		return Printable(string(s.State) + ": " + s.Reason)
	}
}
