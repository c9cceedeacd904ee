package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/daemon/internal/quota"
)

func (e *examination) checkEtcd(ctx context.Context, daemon *client.Client) (fleet api.Fleet) {
	var usage *api.EtcdStatus
	var err error
	switch {
	case e.Etcd != nil:
		fleet, usage, err = e.askEtcd(ctx)
	case e.status != nil:
		fleet, err = daemon.Fleet(ctx)
		usage = e.status.Etcd
	default:
		e.note("etcd", Warn, "not checked, as there is no daemon to ask", "start the daemon, or give doctor --etcd")
		return fleet
	}
	switch {
	case err != nil:
		e.noteMessage("etcd", Fail, err.Error())
	case usage == nil:
		e.note("etcd", Warn, "reachable, but the daemon has not read its version and size yet", "run doctor again in a moment")
	case usage.Version == "":
		e.note("etcd", Warn, "reachable, but its version and size are unknown, so counters could fill it: "+usage.Error, "let the daemon's etcd user call Status, and watch etcd's own size metrics")
	default:
		e.checkUsage(usage)
	}
	return fleet
}

func (e *examination) askEtcd(ctx context.Context) (api.Fleet, *api.EtcdStatus, error) {
	snapshot, err := e.Etcd.ListSlots(ctx)
	if err == nil {
		err = snapshot.Cluster.CheckID(e.ClusterID, e.Etcd.Name())
	}
	if err == nil && e.status != nil && e.status.ClusterID != "" && e.status.ClusterID != snapshot.Cluster.ID {
		err = fmt.Errorf("the local daemon is not in the cluster in %s, so their IDs can collide; give both the same --etcd and --etcd-prefix", e.Etcd.Name())
	}
	if err != nil {
		return api.Fleet{}, nil, err
	}
	guard := quota.New(e.Etcd)
	guard.Refresh(ctx)
	return snapshot.Fleet(e.now), guard.Usage(), nil
}

func (e *examination) checkUsage(usage *api.EtcdStatus) {
	if slices.ContainsFunc([]string{"2.", "3.0.", "3.1.", "3.2.", "3.3."}, func(old string) bool { return strings.HasPrefix(usage.Version, old) }) {
		e.note("etcd", Warn, "reachable, but version "+usage.Version+" is older than any that snowflaked is tested on", "upgrade etcd to 3.4 or later")
	} else {
		e.ok("etcd", "reachable, version %s", usage.Version)
	}
	if warning := quota.Warning(usage); warning != "" {
		e.noteMessage("etcd quota", Warn, warning)
	} else {
		e.ok("etcd quota", "%.1f of %d MiB in use", float64(usage.UsedBytes)/(1<<20), usage.QuotaBytes>>20)
	}
	switch {
	case usage.Embedded:
		e.ok("etcd compaction", "the embedded etcd compacts itself")
	case usage.Compacted:
		e.ok("etcd compaction", "its history has been compacted")
	default:
		e.note("etcd compaction", Warn, "its history has never been compacted, and without compaction it fills up",
			"start etcd with --auto-compaction-retention=5m; if it has that already, check again once that time has passed")
	}
}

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
