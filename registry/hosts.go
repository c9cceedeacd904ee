package registry

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

const (
	hostsFolder    = "hosts/"
	slotlessFolder = hostsFolder + "slotless/"
)

// slotlessKey is the same for every process of a standalone host, which may have no lease to remove an old one.
func (r *Registry) slotlessKey(report record.HostReport) string {
	if r.Embedded() {
		return slotlessFolder + "standalone"
	}
	return slotlessFolder + report.Process
}

// ReportWithSlots stores a report under each of the host's slots, unless it is there already. It replaces one made with no slot.
func (r *Registry) ReportWithSlots(ctx context.Context, report record.HostReport, slots []api.Slot) error {
	stored := []kv.Cmp{r.createdAt(r.slotlessKey(report), 0)}
	changes := []kv.Op{r.remove(r.slotlessKey(report))}
	text := record.Encode(report)
	for _, slot := range slots {
		path := fmt.Sprintf("%s%d/%d", hostsFolder, slot.Datacenter, slot.Worker)
		stored = append(stored, kv.One(r.Key(path)).Value(kv.Is, text))
		changes = append(changes, r.put(path, text))
	}
	_, err := r.Write(ctx, Txn{When: stored, Otherwise: changes})
	return err
}

// ReportSlotless stores the report of a host without a slot. It fails with ErrLeaseLost if the lease is gone.
func (r *Registry) ReportSlotless(ctx context.Context, report record.HostReport, lease record.Lease) error {
	report.Listed = true
	_, err := r.change(ctx, r.putLeased(r.slotlessKey(report), record.Encode(report), lease))
	return err
}

// hostReports holds the reports that could be read.
type hostReports struct {
	bySlot   map[api.Slot]record.HostReport
	slotless map[string]record.HostReport // by process
}

func (r *Registry) readHostReports(ctx context.Context) (hostReports, error) {
	reports := hostReports{bySlot: map[api.Slot]record.HostReport{}, slotless: map[string]record.HostReport{}}
	found, err := r.Read(ctx, r.getAll(hostsFolder))
	if err != nil {
		return reports, err
	}
	for _, entry := range found[0] {
		report, readable := record.Decode[record.HostReport](entry.Version())
		if !readable {
			continue
		}
		if slot, ok := record.ParseSlot(nameIn(hostsFolder, entry)); ok {
			reports.bySlot[slot] = report
		} else if entry.Lease != 0 || r.Embedded() { // a mirror copies keys without their leases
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
