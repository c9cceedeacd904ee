package record

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"snowflaked/api"
)

// Mark says which time of a slot is taken. It outlives every lease.
type Mark struct {
	Until time.Time `json:"until"`           // all time up to here is taken
	Token string    `json:"token,omitempty"` // the claim that holds it; empty once released
	Host  string    `json:"host"`
	Clock time.Time `json:"clock"` // the host's clock at the write
	// Format is the latest that its writer reads, or 0 for format 1. WriteSlot sets it.
	Format int `json:"format,omitempty"`
	// From is the start of its holder's tenure, and Era the cluster's at the write. WriteSlot sets them.
	From time.Time `json:"from,omitzero"`
	Era  string    `json:"era,omitempty"`
	// Process is its writer's identity on the list of hosts. It is empty for a daemon that is on no list.
	Process string `json:"process,omitempty"`
}

// Holder says who is alive in a slot, or why an operator holds it.
type Holder struct {
	Host    string    `json:"host"`
	PID     int       `json:"pid,omitempty"`
	Version string    `json:"version,omitempty"`
	Since   time.Time `json:"since"`
	Process string    `json:"process,omitempty"` // random: tells apart hosts with one name
	Note    string    `json:"note,omitempty"`
	// Unheard is set if a refill has put the key for a host that it has not heard from.
	Unheard bool `json:"unheard,omitempty"`
}

// SlotView is a slot's two keys as they were read.
type SlotView struct {
	Slot          api.Slot
	Mark          Mark
	MarkVersion   Version
	Holder        Holder
	HolderVersion Version
	Lease         Lease
	// Unreadable is set for a mark that cannot be parsed. Nobody knows what it covers.
	Unreadable bool
}

// Live reports whether a daemon's lease holds the slot key.
func (s SlotView) Live() bool { return s.Lease != 0 && !s.Holder.Unheard }

// Held reports whether an operator has fenced the slot off.
func (s SlotView) Held() bool { return s.HolderVersion.Exists() && s.Lease == 0 }

// UntilMs is the mark in Unix milliseconds, or 0 if there is none.
func (s SlotView) UntilMs() int64 { return max(s.Mark.Until.UnixMilli(), 0) }

// Free reports whether the slot can be acquired at that time.
func (s SlotView) Free(nowMs int64) bool {
	return !s.HolderVersion.Exists() && !s.Unreadable && s.UntilMs() <= nowMs
}

// InUse reports whether a daemon is alive in the slot, or may be issuing in it while cut off.
func (s SlotView) InUse(nowMs int64) bool {
	return s.Live() || s.Holder.Unheard || s.Mark.Token != "" && s.UntilMs() > nowMs
}

// Snapshot is the cluster record and some slots at one revision.
type Snapshot struct {
	Cluster ClusterView
	Slots   []SlotView
}

// SlotWrite changes a slot, provided that it and the cluster record are still as they were seen.
type SlotWrite struct {
	Cluster ClusterView
	Seen    SlotView
	Mark    Mark
	// Holder, if set, is put under Lease in the same transaction.
	Holder *Holder
	Lease  Lease
}

// View looks a slot up in what ListSlots returned. One that has no keys gets an empty view.
func (s Snapshot) View(slot api.Slot) SlotView {
	if n, found := slices.BinarySearchFunc(s.Slots, slot, func(v SlotView, slot api.Slot) int { return v.Slot.Compare(slot) }); found {
		return s.Slots[n]
	}
	return SlotView{Slot: slot}
}

// ParseSlot reads the name of a slot in a key.
func ParseSlot(name string) (api.Slot, bool) {
	left, right, _ := strings.Cut(name, "/")
	datacenter, leftErr := strconv.ParseUint(left, 10, 31)
	worker, rightErr := strconv.ParseUint(right, 10, 31)
	return api.Slot{Datacenter: int(datacenter), Worker: int(worker)}, leftErr == nil && rightErr == nil
}

// Fleet lists the slots that are live, held, or reserved beyond now.
func (s Snapshot) Fleet(now time.Time) api.Fleet {
	fleet := api.Fleet{Layout: s.Cluster.Layout, Slots: []api.SlotInfo{}, Frozen: s.Cluster.Era.Frozen.Public(), Backups: s.Cluster.PublicBackups()}
	for _, view := range s.Slots {
		if view.Free(now.UnixMilli()) {
			continue
		}
		info := api.SlotInfo{
			Slot: view.Slot, Host: cmp.Or(view.Holder.Host, view.Mark.Host), Live: view.Live(), Held: view.Held(),
			PID: view.Holder.PID, Version: view.Holder.Version, Note: view.Holder.Note,
		}
		if !view.Holder.Since.IsZero() {
			info.Since = &view.Holder.Since
		}
		if view.Unreadable {
			info.Note = "its mark is unreadable"
		} else if view.MarkVersion.Exists() && !view.Held() {
			info.Until = &view.Mark.Until
		}
		fleet.Slots = append(fleet.Slots, info)
	}
	return fleet
}

// FreeSlots counts the slots of a pool that a daemon could take now.
func (s Snapshot) FreeSlots(pool Pool, nowMs int64) int {
	free := pool.Size()
	for _, view := range s.Slots {
		if pool.Has(view.Slot) && !view.Free(nowMs) {
			free--
		}
	}
	return free
}

// SlotPaths returns the paths of a slot's two keys.
func SlotPaths(layout api.Layout, slot api.Slot) (holder, mark string) {
	digits := func(count int) int { return len(strconv.Itoa(count - 1)) }
	name := fmt.Sprintf("%0*d/%0*d", digits(layout.Datacenters()), slot.Datacenter, digits(layout.Workers()), slot.Worker)
	return SlotsFolder + name, MarksFolder + name
}

// SlotOf reads a slot from its two keys, either of which may be absent.
func SlotOf(slot api.Slot, holder, mark Entry) SlotView {
	view := SlotView{Slot: slot, HolderVersion: holder.Version(), MarkVersion: mark.Version(), Lease: holder.Lease}
	view.Holder, _ = Decode[Holder](view.HolderVersion) // a key put by hand still fences the slot
	var readable bool
	view.Mark, readable = Decode[Mark](view.MarkVersion)
	view.Unreadable = !readable || view.MarkVersion.Exists() && view.Mark.Until.IsZero()
	return view
}

// SlotsOf reads every slot that has a key, in order.
func SlotsOf(holders, marks []Entry) []SlotView {
	keys := make(map[api.Slot][2]Entry, len(marks))
	for kind, entries := range [2][]Entry{holders, marks} {
		for _, entry := range entries {
			_, name, _ := strings.Cut(entry.Path, "/")
			if slot, ok := ParseSlot(name); ok {
				pair := keys[slot]
				pair[kind] = entry
				keys[slot] = pair
			}
		}
	}
	views := make([]SlotView, 0, len(keys))
	for slot, pair := range keys {
		views = append(views, SlotOf(slot, pair[0], pair[1]))
	}
	slices.SortFunc(views, func(a, b SlotView) int { return a.Slot.Compare(b.Slot) })
	return views
}
