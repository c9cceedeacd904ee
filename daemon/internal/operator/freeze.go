package operator

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/counter"
	"snowflaked/registry"
)

const (
	maxNoteBytes = 512
	// returnTime lets a host that etcd forgot finish a round, and so be seen, at the default lease.
	returnTime = 4 * time.Second
	// reportPatience is for a live host that has very many counters to put back.
	reportPatience = 5 * time.Minute
	reportInterval = 200 * time.Millisecond
)

// Freeze stops counters and new blocks, and if moving also new claims. It returns the freeze then in force.
func (o *Operator) Freeze(ctx context.Context, note string, moving bool) (api.Freeze, error) {
	if len(note) > maxNoteBytes {
		return api.Freeze{}, api.Refuse(api.BadRequest, "a note is limited to %d bytes", maxNoteBytes)
	}
	cause := "frozen by an operator"
	if note != "" {
		cause += ": " + note
	}
	fleet, err := o.readFleet(ctx)
	if err != nil {
		return api.Freeze{}, asRefusal(err)
	}
	for _, view := range fleet.Slots {
		if view.Live() && view.OnFirstFormat(0) {
			return api.Freeze{}, api.Refuse(api.BadRequest, "%q in slot %s runs a version that would not obey a freeze; upgrade it first", view.Holder.Host, view.Slot)
		}
	}
	err = o.Registry.Freeze(ctx, fleet.Cluster, o.Now(), cause, moving && !o.Registry.Embedded())
	if err == nil {
		fleet.Cluster, err = o.Registry.ReadCluster(ctx)
	}
	if err == nil && fleet.Cluster.Freeze == nil {
		err = registry.ErrClusterChanged
	}
	if err != nil {
		return api.Freeze{}, asRefusal(err)
	}
	return *fleet.Cluster.Freeze, nil
}

// Thaw waits for the live hosts to put back what they knew, adds skip to the counters and sequences
// that match the pattern, and ends the freeze. Repeating an interrupted thaw only leaves larger gaps.
func (o *Operator) Thaw(ctx context.Context, skip int64, pattern string) (thawed api.Thawed, err error) {
	if skip < 0 {
		return thawed, api.Refuse(api.BadRequest, "the skip cannot be negative")
	}
	fleet, err := o.readFleet(ctx)
	if err != nil {
		return thawed, asRefusal(err)
	}
	if fleet.Cluster.Freeze == nil {
		return thawed, api.Refuse(api.BadRequest, "the cluster is not frozen, so nothing was changed; to skip ahead anyway, run snowflaked freeze first")
	}
	thawed.Reported, thawed.Unheard, err = o.awaitReports(ctx, fleet)
	if err == nil {
		thawed.Counters, err = o.skipAhead(ctx, registry.Counters, pattern, skip)
	}
	if err == nil {
		thawed.Sequences, err = o.skipAhead(ctx, registry.Sequences, pattern, skip)
	}
	if err == nil {
		err = o.Registry.Thaw(ctx, fleet.Cluster)
	}
	if err != nil {
		return api.Thawed{}, api.Refuse(api.Uncertain, "the thaw did not finish; run it again if snowflaked status still shows the freeze: %v", err)
	}
	_, _ = o.Registry.ReadCluster(ctx) // so that this host's status shows the thaw at once
	return thawed, nil
}

// awaitReports returns once every live host that can report has, and names those who have and have not.
func (o *Operator) awaitReports(ctx context.Context, fleet registry.Snapshot) (reported, unheard []string, err error) {
	frozen, start := fleet.Cluster, time.Now()
	for {
		reports, err := o.Registry.Reports(ctx)
		if err != nil {
			return nil, nil, err
		}
		awaited := time.Since(start) < returnTime && !o.Registry.Embedded() || len(reports) == 0 && o.Registry.Embedded()
		unheard = []string{}
		for _, view := range fleet.Slots {
			_, heard := reports[view.Holder.Process]
			if claimed := view.Live() || view.Mark.Token != "" && !view.Held(); claimed && !heard && !o.Registry.Embedded() {
				unheard = append(unheard, fmt.Sprintf("%s (slot %s)", view.Mark.Host, view.Slot))
				awaited = awaited || view.Live() && !view.OnFirstFormat(0)
			}
		}
		reported = append([]string{}, slices.Sorted(maps.Values(reports))...)
		if !frozen.Freeze.LostHistory { // nobody has anything to put back
			return reported, []string{}, nil
		}
		slotless, err := o.Registry.SlotlessHosts(ctx)
		if err != nil {
			return nil, nil, err
		}
		for _, host := range slotless {
			if !slices.Contains(reported, host) { // its two reports have only the name in common
				unheard, awaited = append(unheard, host+" (no slot)"), true
			}
		}
		if !awaited || time.Since(start) > reportPatience {
			return reported, unheard, nil
		}
		select {
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		case <-time.After(reportInterval + time.Duration(len(fleet.Slots))*time.Millisecond):
		}
		if fleet, err = o.Registry.ListSlots(ctx); err != nil {
			return nil, nil, err
		} else if !fleet.Cluster.SameFreeze(frozen) {
			return nil, nil, registry.ErrClusterChanged
		}
	}
}

func (o *Operator) skipAhead(ctx context.Context, space registry.Space, pattern string, skip int64) (count int, err error) {
	for at := (registry.Cursor{Done: skip == 0}); !at.Done; {
		var page []registry.Counter
		if page, at, err = o.Counters.List(ctx, space, pattern, at); err != nil {
			return count, err
		}
		ops := make([]counter.Op, len(page))
		for i := range page {
			ops[i] = counter.Op{Kind: counter.Skip, Key: page[i].CounterKey, Value: skip}
		}
		if err := o.Counters.DoAll(ctx, ops); err != nil {
			return count, err
		}
		for i := range ops {
			if ops[i].Result.Changed {
				count++
			}
		}
	}
	return count, nil
}
