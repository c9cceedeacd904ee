package registry

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
	"snowflaked/registry/record"
)

// Mark says which time of a slot is taken. It outlives every lease.
type Mark struct {
	Until time.Time `json:"until"`           // all time up to here is taken
	Token string    `json:"token,omitempty"` // the claim that holds it; empty once released
	Host  string    `json:"host"`
	Clock time.Time `json:"clock"` // the host's clock at the write
	// Format is the latest that its writer reads, or 0 for format 1. WriteSlot sets it.
	Format int `json:"format,omitempty"`
}

// Holder says who is alive in a slot, or why an operator holds it.
type Holder struct {
	Host    string    `json:"host"`
	PID     int       `json:"pid,omitempty"`
	Version string    `json:"version,omitempty"`
	Since   time.Time `json:"since"`
	Process string    `json:"process,omitempty"` // random: tells apart hosts with one name
	Note    string    `json:"note,omitempty"`
}

// SlotView is a slot's two keys as they were read.
type SlotView struct {
	Slot          api.Slot
	Mark          Mark
	MarkVersion   Version
	Holder        Holder
	HolderVersion Version
	Lease         record.Lease
	// Unreadable is set for a mark that cannot be parsed. Nobody knows what it covers.
	Unreadable bool
}

// Live reports whether a daemon's lease holds the slot key.
func (s SlotView) Live() bool { return s.Lease != 0 }

// Held reports whether an operator has fenced the slot off.
func (s SlotView) Held() bool { return s.HolderVersion.Exists() && s.Lease == 0 }

// UntilMs is the mark in Unix milliseconds, or 0 if there is none.
func (s SlotView) UntilMs() int64 { return max(s.Mark.Until.UnixMilli(), 0) }

// Free reports whether the slot can be acquired at that time.
func (s SlotView) Free(nowMs int64) bool {
	return !s.HolderVersion.Exists() && !s.Unreadable && s.UntilMs() <= nowMs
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
	Lease  record.Lease
}

func (r *Registry) slotKeys(layout api.Layout, slot api.Slot) (holder, mark string) {
	digits := func(count int) int { return len(strconv.Itoa(count - 1)) }
	name := fmt.Sprintf("%0*d/%0*d", digits(layout.Datacenters()), slot.Datacenter, digits(layout.Workers()), slot.Worker)
	return r.prefix + "slots/" + name, r.prefix + "marks/" + name
}

func viewOf(slot api.Slot, holder, mark []*mvccpb.KeyValue) SlotView {
	view := SlotView{Slot: slot, HolderVersion: versionOf(holder), MarkVersion: versionOf(mark)}
	if len(holder) > 0 {
		view.Lease = record.Lease(holder[0].Lease)
		view.Holder, _ = decode[Holder]("", view.HolderVersion) // a key put by hand still fences the slot
	}
	var err error
	view.Mark, err = decode[Mark]("", view.MarkVersion)
	view.Unreadable = err != nil || len(mark) > 0 && view.Mark.Until.IsZero()
	return view
}

// ReadSlots reads the given slots, at most 60, in the given order.
func (r *Registry) ReadSlots(ctx context.Context, layout api.Layout, slots []api.Slot) (Snapshot, error) {
	var gets []clientv3.Op
	for _, slot := range slots {
		holder, mark := r.slotKeys(layout, slot)
		gets = append(gets, clientv3.OpGet(holder), clientv3.OpGet(mark))
	}
	cluster, found, err := r.readWithCluster(ctx, gets...)
	if err != nil {
		return Snapshot{}, err
	}
	snapshot := Snapshot{Cluster: cluster}
	for i, slot := range slots {
		snapshot.Slots = append(snapshot.Slots, viewOf(slot, found[2*i], found[2*i+1]))
	}
	return snapshot, nil
}

// ListSlots reads every slot that has a key, in order.
func (r *Registry) ListSlots(ctx context.Context) (Snapshot, error) {
	folders := [2]string{r.prefix + "slots/", r.prefix + "marks/"}
	cluster, found, err := r.readWithCluster(ctx,
		clientv3.OpGet(folders[0], clientv3.WithPrefix()), clientv3.OpGet(folders[1], clientv3.WithPrefix()))
	if err != nil {
		return Snapshot{}, err
	}
	keys := make(map[api.Slot][2][]*mvccpb.KeyValue, len(found[1]))
	for kind, folder := range folders {
		for i, kv := range found[kind] {
			if slot, ok := parseSlot(string(kv.Key[len(folder):])); ok {
				pair := keys[slot]
				pair[kind] = found[kind][i : i+1]
				keys[slot] = pair
			}
		}
	}
	snapshot := Snapshot{Cluster: cluster, Slots: make([]SlotView, 0, len(keys))}
	for slot, pair := range keys {
		snapshot.Slots = append(snapshot.Slots, viewOf(slot, pair[0], pair[1]))
	}
	slices.SortFunc(snapshot.Slots, func(a, b SlotView) int { return a.Slot.Compare(b.Slot) })
	return snapshot, nil
}

// View looks a slot up in what ListSlots returned. One that has no keys gets an empty view.
func (s Snapshot) View(slot api.Slot) SlotView {
	if n, found := slices.BinarySearchFunc(s.Slots, slot, func(v SlotView, slot api.Slot) int { return v.Slot.Compare(slot) }); found {
		return s.Slots[n]
	}
	return SlotView{Slot: slot}
}

func parseSlot(name string) (api.Slot, bool) {
	left, right, _ := strings.Cut(name, "/")
	datacenter, leftErr := strconv.ParseUint(left, 10, 31)
	worker, rightErr := strconv.ParseUint(right, 10, 31)
	return api.Slot{Datacenter: int(datacenter), Worker: int(worker)}, leftErr == nil && rightErr == nil
}

// WriteSlot reports whether the write was applied. After an error it may still be, at any later time.
func (r *Registry) WriteSlot(ctx context.Context, write SlotWrite) (bool, error) {
	holder, mark := r.slotKeys(write.Cluster.Layout, write.Seen.Slot)
	write.Mark.Format = Format
	puts := r.putMark(mark, write)
	if write.Holder != nil {
		puts = append(puts, clientv3.OpPut(holder, encode(*write.Holder), clientv3.WithLease(clientv3.LeaseID(write.Lease))))
	}
	return r.changeSlot(ctx, write.Cluster, write.Seen, puts...)
}

// changeSlot is the only way in which a slot's keys are written (rule 3).
func (r *Registry) changeSlot(ctx context.Context, cluster ClusterView, seen SlotView, changes ...clientv3.Op) (bool, error) {
	holder, mark := r.slotKeys(cluster.Layout, seen.Slot)
	guards := slices.Concat(unchanged(mark, seen.MarkVersion), unchanged(holder, seen.HolderVersion), unchanged(r.clusterKey(), cluster.Version))
	response, err := r.txn(ctx, guards, changes, nil)
	return err == nil && response.Succeeded, err
}

// Fleet lists the slots that are live, held, or reserved beyond now.
func (s Snapshot) Fleet(now time.Time) api.Fleet {
	fleet := api.Fleet{Layout: s.Cluster.Layout, Slots: []api.SlotInfo{}}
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
