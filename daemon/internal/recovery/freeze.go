package recovery

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/exportfile"
	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/health"
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry"
	"snowflaked/registry/record"
	"snowflaked/registry/retry"
)

const (
	maxNoteBytes = 512
	maxNamed     = 10
	// returnTime lets a host that etcd forgot finish a round, and so be seen, at the default lease.
	returnTime = 4 * time.Second
	// reconnectTime lets a thaw follow at once on the start of etcd.
	reconnectTime = 2 * time.Second
	// refillPatience is for very many names.
	refillPatience = 10 * time.Minute
)

// Freeze stops counters and new blocks, and if moving also new claims. It returns the freeze then in force.
func (o *Operator) Freeze(ctx context.Context, note string, moving bool) (api.Freeze, error) {
	if len(note) > maxNoteBytes {
		return api.Freeze{}, api.Refuse(api.BadRequest, "a note is limited to %d bytes", maxNoteBytes)
	}
	cluster, err := o.freeze(ctx, record.ByHand, note, moving)
	if err != nil {
		return api.Freeze{}, asRefusal(err)
	}
	freeze := cluster.Era.Frozen.Public()
	freeze.Unconfirmed = o.awaitBackup(ctx)
	return *freeze, nil
}

// freeze begins a freeze, or adds its reason to the one in force, which keeps its cause. The view that it returns is frozen.
func (o *Operator) freeze(ctx context.Context, reason record.Reason, detail string, moving bool) (record.ClusterView, error) {
	const tries = 5 // a refill changes the record as it goes
	frozen := record.Frozen{ID: rand.Text(), Reason: reason, Since: o.Now().UTC().Truncate(time.Second), Cause: health.FreezeCause(reason, detail), Moving: moving}
	for range tries {
		cluster, err := o.readCluster(ctx)
		wanted := frozen
		if inForce := cluster.Era.Frozen; err == nil && inForce != nil {
			if wanted = tally.KeepFreeze(*inForce, &frozen); wanted == *inForce {
				return cluster, nil
			}
		}
		if err == nil {
			_, err = o.Registry.Freeze(ctx, cluster, wanted)
		}
		if err != nil && !errors.Is(err, registry.ErrClusterChanged) {
			return cluster, err
		}
	}
	return record.ClusterView{}, registry.ErrClusterChanged
}

// EndFreeze waits for the fleet to put back what it knows. It ends the freeze if nothing can be missing,
// or once a skip has been added to every name. It is safe to interrupt and to repeat.
func (o *Operator) EndFreeze(ctx context.Context, request api.ThawRequest) (thawed api.Thawed, err error) {
	if request.Skip != nil && *request.Skip < 0 {
		return thawed, api.Refuse(api.BadRequest, "the skip cannot be negative")
	} else if request.Skip == nil && request.Match != "" {
		return thawed, api.Refuse(api.BadRequest, "a pattern needs a skip")
	}
	if request.Match == "*" { // every name, so the freeze ends
		request.Match = ""
	}
	cluster, refill, err := o.awaitRefill(ctx)
	if err != nil {
		return thawed, asRefusal(err)
	}
	thawed.Reported, thawed.Unheard = heardHosts(refill), append([]string{}, slices.Concat(refill.Missing, refill.Forgotten)...)
	frozen := cluster.Era.Frozen
	switch {
	case frozen == nil && !cluster.Era.Healed:
		return api.Thawed{}, api.Refuse(api.BadRequest, "the cluster is not frozen, so nothing was changed; to skip ahead anyway, run snowflaked freeze first")
	case frozen == nil:
		thawed.Healed = true
		return thawed, nil
	case frozen.Moving && !request.CancelMove: // only the refill may have shown that
		return api.Thawed{}, api.Refuse(api.BadRequest, "this cluster is frozen for a move, and after a thaw it would hand out the same numbers as the new one; "+
			"move the remaining hosts, or if none has moved, add --cancel-move")
	case tally.EndsByItself(frozen):
		thawed.Healed, request = true, api.ThawRequest{}
	case tally.NeedsSkip(*frozen):
		thawed.Gaps, thawed.StillFrozen = &refill.Gaps, request.Skip == nil
	}
	if request.Skip != nil {
		thawed.StillFrozen = request.Match != ""
		cluster, err = o.skip(ctx, cluster, request, tally.TrustsExpiries(*frozen, refill.Gaps), &thawed)
	}
	if err == nil && request.Skip != nil && !o.Registry.Embedded() {
		err = o.awaitBackupOfSkip(ctx)
	}
	if err == nil && !thawed.StillFrozen {
		if err = o.keepSlots(ctx, cluster, refill.InUse); err == nil {
			err = o.Registry.Thaw(ctx, cluster, refill, thawed.Healed)
		}
	}
	now, _ := o.Views.Read(ctx) // so that this host's status shows the thaw at once
	if err != nil && now.Era.Healed {
		thawed.Healed, thawed.StillFrozen, thawed.Gaps = true, false, nil
	} else if err != nil {
		return api.Thawed{}, api.Refuse(api.Uncertain, "the thaw did not finish; run it again if snowflaked status still shows the freeze: %v", err)
	}
	return thawed, nil
}

// awaitBackupOfSkip keeps a refill from taking a backup that lacks the skip for complete.
// Where no host keeps one, a loss asks for the skip again.
func (o *Operator) awaitBackupOfSkip(ctx context.Context) (err error) {
	const tries = 20 // for very many names, or for the lease of a host that has died
	for range tries {
		if _, err = o.askForConfirmation(ctx); err == nil {
			break
		}
	}
	return err
}

// awaitRefill returns once every live host has reported and the refill has used their reports, or no refill is under way.
func (o *Operator) awaitRefill(ctx context.Context) (cluster record.ClusterView, refill record.Refill, err error) {
	for start, era, enteredAt, wasAwaiting := time.Now(), "", time.Now(), false; ; {
		fleet, err := o.readFleet(ctx)
		if err != nil && time.Since(start) < reconnectTime && retry.Sleep(ctx, retryInterval/2) {
			continue
		}
		if cluster = fleet.Cluster; err != nil || !cluster.FrozenByLoss() || o.Registry.Embedded() {
			return cluster, record.Refill{}, err
		}
		gathered, err := o.Registry.ReadReports(ctx)
		if err != nil {
			return cluster, refill, err
		}
		if refill = (record.Refill{}); gathered.Refill.Era == cluster.Era.ID {
			refill = gathered.Refill
		}
		if era != cluster.Era.ID { // a further loss has emptied the list
			era, enteredAt = cluster.Era.ID, time.Now()
		}
		awaited := awaitedHosts(fleet, gathered, refill)
		if wasAwaiting && len(awaited) == 0 && !cluster.Era.Frozen.Refilled { // their leases have lapsed, as after an outage
			enteredAt = time.Now()
		}
		wasAwaiting = len(awaited) > 0
		switch {
		case gathered.Cluster.EraVersion != cluster.EraVersion:
		case !cluster.Refilling(), time.Since(enteredAt) > returnTime && len(awaited) == 0:
			return cluster, refill, nil
		case time.Since(start) > refillPatience:
			return cluster, refill, api.Refuse(api.BadRequest, "the refill has not ended in %s, so nothing was changed; see the logs of %q, or stop those hosts", refillPatience, awaited[:min(len(awaited), maxNamed)])
		}
		if !retry.Sleep(ctx, retryInterval/2+time.Duration(len(fleet.Slots))*time.Millisecond) {
			return cluster, refill, ctx.Err()
		}
	}
}

// awaitedHosts names the live hosts that have more to add.
func awaitedHosts(fleet record.Snapshot, gathered registry.Gathering, refill record.Refill) (hosts []string) {
	reported := map[string]bool{}
	for _, report := range gathered.Reports {
		for _, identity := range append(report.Answers, report.Identity) {
			reported[identity] = true
		}
	}
	for _, view := range fleet.Slots {
		// A lease from the snapshot soon lapses, unless its host is about to report.
		if view.Live() && !reported[view.Holder.Process] {
			hosts = append(hosts, view.Holder.Host)
		}
	}
	names := map[string]string{}
	for _, listed := range gathered.Roster.Listed {
		names[listed.Identity] = listed.Host
	}
	for identity := range gathered.Roster.Alive {
		if _, heard := refill.Heard[identity]; !heard || !fleet.Cluster.Era.Frozen.Refilled {
			hosts = append(hosts, names[identity])
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// skip adds to the names that match. It returns the view of the freeze in which it did.
func (o *Operator) skip(ctx context.Context, cluster record.ClusterView, request api.ThawRequest, trustsExpiries bool, done *api.Thawed) (_ record.ClusterView, err error) {
	frozen, pattern := *cluster.Era.Frozen, request.Match
	if pattern == "" {
		if pattern = "*"; *request.Skip == 0 {
			return cluster, nil
		}
	}
	if frozen.ID == "" { // it was begun by a daemon that gave freezes none
		frozen.ID = rand.Text()
		if _, err := o.Registry.Freeze(ctx, cluster, frozen); err != nil {
			return cluster, err
		}
		if cluster, err = o.Views.Read(ctx); err != nil {
			return cluster, err
		}
	}
	for space, count := range []*int{record.Counters: &done.Counters, record.Sequences: &done.Sequences} {
		for at := (registry.Cursor{}); !at.Done; {
			var page []record.Counter
			if page, at, err = o.Counters.List(ctx, record.Space(space), pattern, at); err != nil {
				return cluster, err
			}
			ops := make([]counter.Op, len(page))
			for i := range page {
				ops[i] = counter.SkipIn(frozen, page[i].CounterKey, *request.Skip, trustsExpiries)
			}
			if err := o.Counters.DoAll(ctx, ops); err != nil {
				return cluster, err
			}
			for i := range ops {
				if ops[i].Result.Changed {
					if *count++; !trustsExpiries && page[i].ExpiresMs != 0 {
						done.Persisted++
					}
				}
			}
		}
	}
	return cluster, nil
}

// Fill runs an import. A cluster that was created for it is frozen, and stays so unless it gets all of the export
// of a move, in this run or a later one. Fill returns why such a cluster is then still frozen.
func (o *Operator) Fill(ctx context.Context, source exportfile.Record, created bool, runImport func() error) (record.Reason, error) {
	reason, from := tally.ReasonForImport(source.Moving && source.Final, source.Made, o.Now()), "cluster "+source.ClusterID
	cluster, err := o.readCluster(ctx)
	if err == nil && created {
		cluster, err = o.freeze(ctx, reason, from, false)
	}
	if err == nil {
		err = runImport()
	}
	frozen := cluster.Era.Frozen
	switch {
	case frozen == nil || frozen.Reason != record.Filling && frozen.Reason != record.OldData:
		return "", err
	case err != nil || reason != record.Filling || frozen.Reason != reason || frozen.Cause != health.FreezeCause(reason, from) || frozen.Moving:
		return frozen.Reason, err
	}
	if frozen.ByHand != "" { // only that freeze remains
		remaining := *frozen
		remaining.Reason, remaining.Cause, remaining.ByHand = record.ByHand, frozen.ByHand, ""
		_, err := o.Registry.Freeze(ctx, cluster, remaining)
		return record.ByHand, err
	}
	if err := o.Registry.Thaw(ctx, cluster, record.Refill{}, false); err != nil {
		return frozen.Reason, err
	}
	return "", nil
}
