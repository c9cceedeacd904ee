package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"snowflaked/api"
)

func (e *examination) checkLayout(clusters api.Layout) {
	const check, year = "layout", 365.25 * 24 * 3600
	var daemons api.Layout
	if e.status != nil {
		daemons = e.status.Layout
	}
	layout := cmp.Or(clusters, daemons, e.Layout)
	for _, other := range []api.Layout{daemons, e.Layout} {
		if !other.IsZero() && other != layout {
			e.note(check, Fail, fmt.Sprintf("this host is set to layout %s, but %s is in use", other, layout), "drop the layout flags, so that the cluster's is adopted")
			return
		}
	}
	if layout.IsZero() {
		return
	}
	e.ok(check, "%s", layout)
	left := float64(layout.End().Unix()-e.now.Unix()) / year
	if err := layout.UsableAt(e.now); err != nil {
		e.noteMessage("years left", Fail, err.Error())
	} else if detail := fmt.Sprintf("%.1f, until %s", left, layout.End().Format(time.DateOnly)); left < 1 {
		e.note("years left", Warn, detail, "plan the move to a new layout")
	} else {
		e.ok("years left", "%s", detail)
	}
}

// checkFreeSlots allows for a power cut, after which every host needs a slot besides its reserved one.
func (e *examination) checkFreeSlots(fleet api.Fleet) {
	const check = "free slots"
	live, used := map[int]int{}, map[int]int{}
	for _, slot := range fleet.Slots {
		if used[slot.Datacenter]++; slot.Live {
			live[slot.Datacenter]++
		}
	}
	var crowded []int
	var allLive int
	for datacenter, count := range live {
		if allLive += count; count > fleet.Layout.Workers()-used[datacenter] {
			crowded = append(crowded, datacenter)
		}
	}
	slices.Sort(crowded)
	detail := fmt.Sprintf("%d free, %d live", fleet.Free(), allLive)
	switch {
	case fleet.Free() < allLive:
		e.note(check, Warn, detail+", so after a site-wide power cut some hosts would wait out their reservation",
			"keep twice as many slots as hosts: unhold slots, lower --slots, or shorten the wait with a lower --reserve")
	case len(crowded) > 0:
		e.note(check, Warn, fmt.Sprintf("%s, but datacenters %v are over half full, so after a power cut hosts limited to them would wait", detail, crowded),
			"give each site a range of --datacenter numbers with twice as many slots as hosts")
	default:
		e.ok(check, "%s", detail)
	}
}

func (e *examination) checkOutage() {
	const check = "etcd outage"
	if e.status == nil || e.status.ReservedUntil == nil {
		return
	}
	// A reservation is extended when a quarter of it is used.
	assured := (time.Duration(e.status.ReserveMs) * time.Millisecond * 3 / 4).Round(time.Second)
	detail := fmt.Sprintf("can be ridden out for %s now, and for at least %s once the reservation has grown", e.status.ReservedUntil.Sub(e.now).Round(time.Second), assured)
	if assured < time.Minute {
		e.note(check, Warn, detail, "raise --reserve above the time that it takes to repair etcd")
	} else {
		e.ok(check, "%s", detail)
	}
}

// checkLogin is for an etcd that was replaced: the fleet refills its keys, but not its users.
func (e *examination) checkLogin(usage *api.EtcdStatus) {
	if usage.LoginOff {
		e.note("etcd login", Fail, "a user is configured, but etcd asks for no login, so anyone who reaches it can change the counters",
			"a new etcd has no users: add them and their roles again, then run etcdctl auth enable")
	}
}

func (e *examination) checkBackups(fleet api.Fleet) {
	// An idle backup confirms once a minute.
	const check, oldest = "backups", 3 * time.Minute
	if e.Etcd == nil && e.status.Etcd != nil && e.status.Etcd.Embedded {
		return
	}
	newest, confirmed := api.NewestBackup(fleet.Backups)
	switch kept := "kept by " + api.DescribeBackups(fleet.Backups, e.now); {
	case len(fleet.Backups) == 0:
		e.note(check, Warn, "no host keeps one, so the fleet could not refill a lost etcd", "run at least one daemon on a lasting disk, without --no-backup")
	case !confirmed:
		e.note(check, Warn, kept+", but none is complete yet", "run doctor again in a moment")
	case e.now.Sub(newest) > oldest:
		e.note(check, Warn, kept, "see snowflaked status on those hosts, and check their disks and clocks")
	default:
		e.ok(check, "%s", kept)
	}
}
