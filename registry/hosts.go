package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
	"snowflaked/registry/record"
)

// HostReport is what a daemon tells the fleet about itself.
//
// A daemon with slots stores it under each of them with no lease, and it counts for as long as that
// daemon's slot key lives. A daemon without a slot stores it under a lease of its own.
type HostReport struct {
	Host    string `json:"host"`
	PID     int    `json:"pid"`
	Version string `json:"version"`
	Process string `json:"process"` // random: ties a daemon's reports together
	api.Health
}

func (r *Registry) hostsFolder() string { return r.prefix + "hosts/" }

func (h HostReport) encode() string {
	text, _ := json.Marshal(h) // never fails for strings and numbers
	return string(text)
}

// ReportWithSlots stores a report under each of the host's slots, unless it is there already.
func (r *Registry) ReportWithSlots(ctx context.Context, report HostReport, slots []api.Slot) error {
	var stored []clientv3.Cmp
	var puts []clientv3.Op
	text := report.encode()
	for _, slot := range slots {
		key := fmt.Sprintf("%s%d/%d", r.hostsFolder(), slot.Datacenter, slot.Worker)
		stored = append(stored, clientv3.Compare(clientv3.Value(key), "=", text))
		puts = append(puts, clientv3.OpPut(key, text))
	}
	_, err := r.Write(ctx, Txn{When: stored, Otherwise: puts})
	return err
}

// ReportSlotless stores the report of a host without a slot. It fails with ErrLeaseLost if the lease is gone.
func (r *Registry) ReportSlotless(ctx context.Context, report HostReport, lease record.Lease) error {
	put := clientv3.OpPut(r.hostsFolder()+"slotless/"+report.Process, report.encode(), clientv3.WithLease(clientv3.LeaseID(lease)))
	_, err := r.change(ctx, put)
	return err
}

// hostReports holds the reports that could be read.
type hostReports struct {
	bySlot   map[api.Slot]HostReport
	slotless map[string]HostReport // by process
}

func (r *Registry) readHostReports(ctx context.Context) (hostReports, error) {
	reports := hostReports{bySlot: map[api.Slot]HostReport{}, slotless: map[string]HostReport{}}
	found, err := r.Read(ctx, clientv3.OpGet(r.hostsFolder(), clientv3.WithPrefix()))
	if err != nil {
		return reports, err
	}
	for _, kv := range found[0] {
		var report HostReport
		if json.Unmarshal([]byte(kv.Value), &report) != nil {
			continue
		}
		if slot, ok := record.ParseSlot(nameIn("hosts/", kv)); ok {
			reports.bySlot[slot] = report
		} else if kv.Lease != 0 { // a mirror copies keys without their leases
			reports.slotless[report.Process] = report
		}
	}
	return reports, nil
}

// ReadFleet reads the slots in use, and what their holders and the hosts without a slot report.
func (r *Registry) ReadFleet(ctx context.Context, now time.Time) (api.Fleet, error) {
	snapshot, err := r.ListSlots(ctx)
	if err != nil {
		return api.Fleet{}, err
	}
	reports, err := r.readHostReports(ctx)
	if err != nil {
		return api.Fleet{}, err
	}
	fleet, listed := snapshot.Fleet(now), map[string]bool{}
	for n := range fleet.Slots {
		info := &fleet.Slots[n]
		report := reports.bySlot[info.Slot]
		// A host that cannot use its slot, as after a jump of its clock, reports as one that has none.
		latest, slotless := reports.slotless[report.Process]
		switch {
		case !info.Live:
			info.Silent = !info.Held && snapshot.View(info.Slot).Mark.Token != ""
		case report.Host != info.Host || report.PID != info.PID || report.Version != info.Version: // an earlier holder's
		case slotless:
			info.Health, listed[report.Process] = latest.Health, true
		default:
			info.Health = report.Health
		}
		if info.Until != nil {
			info.ReserveLeftMs = reserveLeftMs(*info, now)
		}
	}
	for report := range maps.Values(reports.slotless) {
		if !listed[report.Process] {
			fleet.Slotless = append(fleet.Slotless, api.SlotlessHost{Host: report.Host, PID: report.PID, Version: report.Version, Health: report.Health})
		}
	}
	slices.SortFunc(fleet.Slotless, func(a, b api.SlotlessHost) int { return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.PID, b.PID)) })
	return fleet, nil
}

// reserveLeftMs goes by the holder's clock, since that is what runs into the end of the reservation.
func reserveLeftMs(info api.SlotInfo, now time.Time) int64 {
	leftMs := info.Until.UnixMilli() - now.UnixMilli()
	if info.ClockOffsetMs != nil {
		leftMs -= *info.ClockOffsetMs
	}
	return max(leftMs, 0)
}
