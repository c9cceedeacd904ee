package api

import "time"

// SlotRanges names slots by lists such as "0-3,7". An empty list is every number.
type SlotRanges struct {
	Datacenters string `json:"datacenters,omitempty"`
	Workers     string `json:"workers,omitempty"`
}

// HoldRequest asks that daemons be kept out of some slots.
type HoldRequest struct {
	SlotRanges
	// Layout, if set, must be the cluster's.
	Layout Layout `json:"layout,omitzero"`
	Host   string `json:"host,omitempty"`
	Note   string `json:"note,omitempty"`
	// Exclusive is for a generator that has yet to start. It gets one slot, which must be free as for a daemon.
	Exclusive bool `json:"exclusive,omitempty"`
	// Again lets an exclusive request find the slot held already, under the same note.
	Again bool `json:"again,omitempty"`
	// NeverUsed refuses a slot that has a mark, for a generator that dates its IDs in the past.
	NeverUsed bool `json:"never_used,omitempty"`
}

// Held says what a hold covers.
type Held struct {
	// Unconfirmed is set if no backup has confirmed the hold.
	Unconfirmed bool   `json:"unconfirmed,omitempty"`
	Layout      Layout `json:"layout"`
	Count       int    `json:"count"`
	// First is the lowest of the slots, and UsedUntilMs is its mark or 0.
	First       Slot  `json:"first"`
	UsedUntilMs int64 `json:"used_until_ms"`
}

// UnholdRequest asks that held slots be given back.
type UnholdRequest struct {
	SlotRanges
	// Above is the highest ID that the slots' generator made.
	Above ID `json:"above,omitempty"`
	// Imported leaves out the holds that no import made.
	Imported bool `json:"imported,omitempty"`
	// MovedFrom is the id of a cluster that is frozen for a move. Only its hosts' slots in Left are given back.
	MovedFrom string     `json:"moved_from,omitempty"`
	Left      []LeftSlot `json:"left,omitempty"`
}

// LeftSlot is a slot that a host has stopped using.
type LeftSlot struct {
	Slot
	Until time.Time `json:"until"`
}

// Unheld says which holds have ended.
type Unheld struct {
	Count int `json:"count"`
	// FreeAt is when daemons can take the last of the slots.
	FreeAt time.Time `json:"free_at,omitzero"`
	// Staying has the slots that are still held for the cluster of MovedFrom.
	Staying []SlotInfo `json:"staying,omitempty"`
}
