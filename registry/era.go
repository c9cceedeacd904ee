package registry

import (
	"context"
	"slices"
	"time"

	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// EraGuards returns the comparisons that hold while the era's record is as a view shows it.
func (r *Registry) EraGuards(view record.ClusterView) []kv.Cmp {
	if !view.EraVersion.Exists() { // then nothing else would show that the whole cluster is gone
		return append(r.Unchanged(record.ClusterKey, view.Version), r.Unchanged(record.EraKey, view.EraVersion)...)
	}
	// The value names the era and the freeze, and both names are random.
	return []kv.Cmp{kv.One(r.Key(record.EraKey)).Value(kv.Is, view.EraVersion.Value)}
}

// writeInEra applies changes if the era is still as it was seen, and the further guards hold.
func (r *Registry) writeInEra(ctx context.Context, view record.ClusterView, guards []kv.Cmp, changes ...kv.Op) (record.Write, error) {
	result, err := r.Write(ctx, Txn{Self: &view.Self, When: append(r.EraGuards(view), guards...), Then: changes})
	if err == nil && !result.Applied {
		r.Doubt()
		return record.Write{}, ErrClusterChanged
	}
	return result.Write, err
}

// writeEachInEra applies the changes in as few transactions as etcd allows.
func (r *Registry) writeEachInEra(ctx context.Context, view record.ClusterView, changes []kv.Op) error {
	for some := range slices.Chunk(changes, MaxCompares) {
		if _, err := r.writeInEra(ctx, view, nil, some...); err != nil {
			return err
		}
	}
	return nil
}

// Touch makes a write that changes nothing but its receipt. It fails once a wipe has begun, as one that goes key by key takes the cluster record first.
func (r *Registry) Touch(ctx context.Context, view record.ClusterView) (record.Write, error) {
	return r.writeInEra(ctx, view, r.Unchanged(record.ClusterKey, view.Version))
}

// BeginEra writes the first era, or the frozen one that follows a loss. Losing the race to another host is no error.
// It leaves no receipt: the host's memory is of another history, and the era's own record shows if this is lost.
func (r *Registry) BeginEra(ctx context.Context, view record.ClusterView, era record.Era, stamp record.LogStamp) error {
	changes := []kv.Op{r.put(record.EraKey, record.Encode(era)), r.put(stampKey, record.Encode(stamp))}
	if era.Frozen != nil {
		shut, err := r.shutSlots(ctx, *era.Frozen, stamp)
		if err != nil {
			return err
		}
		changes = append(append(changes, shut...), r.put(beganKey, era.ID))
		for _, folder := range []string{record.ListFolder, aliveFolder, record.BackupsFolder, reportsFolder, stagedFolder} {
			changes = append(changes, r.removeAll(folder))
		}
	}
	_, err := r.send(ctx, r.EraGuards(view), changes, nil)
	return err
}

// shutSlots returns the write that stops new claims, if a freeze needs one. After a loss that lasts until
// every claim that etcd forgot has run out. A lease measures the time, so no host's clock can shorten it.
func (r *Registry) shutSlots(ctx context.Context, frozen record.Frozen, stamp record.LogStamp) ([]kv.Op, error) {
	switch {
	case r.Embedded():
		return nil, nil
	case frozen.Moving:
		return []kv.Op{r.put(settlingKey, `{"note":"the hosts are moving to another cluster: no slot can be acquired until snowflaked thaw"}`)}, nil
	}
	lease, err := r.grantReserve(ctx, stamp)
	const note = `{"note":"etcd lost history: only returning daemons are admitted until this key expires, or the freeze ends"}`
	return []kv.Op{r.putLeased(settlingKey, note, lease)}, err
}

func (r *Registry) grantReserve(ctx context.Context, stamp record.LogStamp) (record.Lease, error) {
	return r.Grant(ctx, max(time.Duration(stamp.ReserveMs)*time.Millisecond, time.Second))
}

// Restamp replaces the stamp. A longer reserve prolongs the wait for slots after a loss.
func (r *Registry) Restamp(ctx context.Context, view record.ClusterView, stamp record.LogStamp) error {
	changes := []kv.Op{r.put(stampKey, record.Encode(stamp))}
	if stamp.ReserveMs > view.Stamp.ReserveMs && view.Settling && view.FrozenByLoss() {
		shut, err := r.shutSlots(ctx, *view.Era.Frozen, stamp)
		if err != nil {
			return err
		}
		changes = append(changes, shut...)
	}
	// Like an era, a stamp is only ever written to an etcd that has just been examined.
	_, err := r.send(ctx, slices.Concat(r.EraGuards(view), r.Unchanged(stampKey, view.StampVersion)), changes, nil)
	return err
}

// Freeze begins a freeze, or changes the one that view shows.
func (r *Registry) Freeze(ctx context.Context, view record.ClusterView, frozen record.Frozen) (record.Write, error) {
	changes := []kv.Op{r.putFrozen(view, frozen)}
	if frozen.Moving {
		shut, _ := r.shutSlots(ctx, frozen, view.Stamp) // it needs no lease, so it cannot fail
		changes = append(changes, shut...)
	}
	return r.writeInEra(ctx, view, nil, changes...)
}

func (r *Registry) putFrozen(view record.ClusterView, frozen record.Frozen) kv.Op {
	return r.put(record.EraKey, record.Encode(record.Era{ID: view.Era.ID, Earlier: view.Era.Earlier, Frozen: &frozen}))
}

// Thaw ends the freeze that view shows, and the wait for slots.
// If that cuts a refill short, its outcome is kept for the hosts that come later.
func (r *Registry) Thaw(ctx context.Context, view record.ClusterView, refill record.Refill, healed bool) error {
	era := record.Era{ID: view.Era.ID, Earlier: view.Era.Earlier, Healed: healed}
	changes := []kv.Op{r.put(record.EraKey, record.Encode(era)), r.remove(settlingKey), r.removeAll(reportsFolder), r.removeAll(stagedFolder)}
	if view.Refilling() {
		changes = append(changes, r.put(record.SkipsFolder+era.ID, record.Encode(record.Skip{Refill: refill, After: era.Earlier})))
	}
	_, err := r.writeInEra(ctx, view, nil, changes...)
	return err
}
