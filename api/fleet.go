package api

import (
	"time"
)

// ClockWarningOffset is how far a host's clock is from the fleet's when the host begins to warn.
const ClockWarningOffset = 2 * time.Second

// Health is what a host last told the fleet about itself. Older daemons tell nothing.
type Health struct {
	State    State    `json:"state,omitempty"`
	Reason   string   `json:"reason,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	Frozen   bool     `json:"frozen,omitempty"`
	// ClockOffsetMs is how far the host's clock is ahead of the fleet's, or nil if that is not known.
	ClockOffsetMs *int64 `json:"clock_offset_ms,omitempty"`
}

// SlotInfo describes a slot that is in use: live, held by an operator, or only reserved.
type SlotInfo struct {
	Slot
	Host    string     `json:"host"`
	Live    bool       `json:"live"` // a daemon holds its lease
	Held    bool       `json:"held"` // fenced off with the hold command
	Until   *time.Time `json:"until"`
	Since   *time.Time `json:"since,omitempty"`
	PID     int        `json:"pid,omitempty"`
	Version string     `json:"version,omitempty"`
	Note    string     `json:"note,omitempty"`
	// Silent means that the holder neither released the slot nor keeps its lease: it is down, or cut off from etcd.
	Silent bool `json:"silent,omitempty"`
	// ReserveLeftMs is how long the slot stays reserved if nobody extends it.
	ReserveLeftMs int64 `json:"reserve_left_ms,omitempty"`
	Health
}

// SlotlessHost is a running daemon that has no slot.
type SlotlessHost struct {
	Host    string `json:"host"`
	PID     int    `json:"pid,omitempty"`
	Version string `json:"version,omitempty"`
	Health
}

// Fleet is a cluster's slot allocation, and the health of its hosts.
type Fleet struct {
	Layout   Layout         `json:"layout"`
	Slots    []SlotInfo     `json:"slots"`
	Slotless []SlotlessHost `json:"slotless,omitempty"`
	Frozen   *Freeze        `json:"frozen,omitempty"`
	Backups  []Backup       `json:"backups,omitempty"`
}

// Free is the number of slots that a daemon could take now.
func (f Fleet) Free() int { return f.Layout.Datacenters()*f.Layout.Workers() - len(f.Slots) }

// FleetRow is a slot in use, or a host without one. The numbers of the latter are nil.
type FleetRow struct {
	Datacenter *int `json:"datacenter"`
	Worker     *int `json:"worker"`
	SlotInfo
}

// Rows lists the slots in order, and then the hosts without one.
func (f Fleet) Rows() []FleetRow {
	rows := make([]FleetRow, 0, len(f.Slots)+len(f.Slotless))
	for _, slot := range f.Slots {
		rows = append(rows, FleetRow{Datacenter: &slot.Datacenter, Worker: &slot.Worker, SlotInfo: slot})
	}
	for _, host := range f.Slotless {
		rows = append(rows, FleetRow{SlotInfo: SlotInfo{Host: host.Host, PID: host.PID, Version: host.Version, Health: host.Health}})
	}
	return rows
}
