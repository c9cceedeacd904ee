package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// handoverMargin covers the clock of the generator that has just left a held slot.
const handoverMargin = time.Minute

// Hold fences off slots for generators that etcd cannot see. If any is in use, it holds none.
func (r *Registry) Hold(ctx context.Context, cluster record.ClusterView, views []record.SlotView, holder record.Holder) error {
	for _, view := range views {
		if view.Held() {
			continue
		} else if view.Live() {
			return fmt.Errorf("slot %s is in use by %q; stop that daemon or move it with --worker first", view.Slot, view.Holder.Host)
		} else if !view.Free(holder.Since.UnixMilli()) {
			return fmt.Errorf("slot %s is reserved by %q until %s; hold it after that", view.Slot, view.Mark.Host, api.FormatTime(view.Mark.Until))
		}
	}
	for _, view := range views {
		key, _ := record.SlotPaths(cluster.Layout, view.Slot)
		value := record.Encode(holder)
		if view.Held() { // it may be a snapshot's that has ended since, which a refill would remove
			value = renewed(view, holder.Since)
		}
		if err := r.operate(ctx, cluster, view, r.put(key, value)); err != nil {
			return err
		}
	}
	return nil
}

// renewed returns a slot's hold as one made now, so that no claim takes it for an older one that had ended.
func renewed(view record.SlotView, now time.Time) string {
	hold := view.Hold()
	hold.Since, hold.Backup = now, record.Write{}
	return record.Encode(hold)
}

// Unhold removes the holds among the slots. It returns how many, and when daemons can have them:
// a little after now, or after usedUntil if the other generator's IDs are dated later.
func (r *Registry) Unhold(ctx context.Context, cluster record.ClusterView, views []record.SlotView, now, usedUntil time.Time) (count int, freeAt time.Time, err error) {
	for _, view := range views {
		if !view.Held() || view.Unreadable {
			continue
		}
		until := slices.MaxFunc([]time.Time{view.Hold().Until, now.Add(handoverMargin), usedUntil.Add(handoverMargin)}, time.Time.Compare)
		if until, err = r.EndHold(ctx, cluster, view, now, until); err != nil {
			return count, freeAt, err
		}
		if count++; until.After(freeAt) {
			freeAt = until
		}
	}
	if count == 0 {
		return 0, freeAt, errors.New("none of these slots is held; see: snowflaked slots")
	}
	return count, freeAt, nil
}

// EndHold removes a slot's hold, given the time up to which its other user may have made IDs. It returns when the slot is free.
func (r *Registry) EndHold(ctx context.Context, cluster record.ClusterView, view record.SlotView, now, usedUntil time.Time) (freeAt time.Time, err error) {
	holder, mark := record.SlotPaths(cluster.Layout, view.Slot)
	freeAt = time.UnixMilli(max(view.UntilMs(), usedUntil.UnixMilli())).UTC()
	raised := record.Mark{Until: freeAt, Host: cmp.Or(view.Holder.Host, view.Mark.Host), Clock: now.UTC().Truncate(time.Millisecond), Era: cluster.Era.ID}
	return freeAt, r.operate(ctx, cluster, view, r.put(mark, record.Encode(raised)), r.remove(holder))
}

// RaiseSlot makes a slot that is not in use taken until mark's time at least, and adds hold unless it is nil
// or the slot has one. It reports which of them it changed.
func (r *Registry) RaiseSlot(ctx context.Context, cluster record.ClusterView, view record.SlotView, mark record.Mark, hold *record.Hold) (raised, held bool, err error) {
	holderKey, markKey := record.SlotPaths(cluster.Layout, view.Slot)
	held = hold != nil && !view.Held()
	raised = mark.Until.UnixMilli() > view.UntilMs() && !view.Unreadable
	inHold := hold != nil && hold.Cluster != "" && (held || hold.Cluster == view.Hold().Cluster)
	if inHold {
		raised = raised && hold.Until.After(view.Hold().Until)
	}
	var changes []kv.Op
	if held || raised && inHold {
		changes = append(changes, r.put(holderKey, record.Encode(*hold)))
	} else if hold != nil && cluster.Refilling() { // as in Hold
		changes = append(changes, r.put(holderKey, renewed(view, hold.Since)))
	}
	if raised && !inHold {
		changes = append(changes, r.put(markKey, record.Encode(mark)))
	}
	if len(changes) == 0 {
		return false, false, nil
	}
	return raised, held, r.operate(ctx, cluster, view, changes...)
}

func (r *Registry) operate(ctx context.Context, cluster record.ClusterView, view record.SlotView, changes ...kv.Op) error {
	applied, err := r.changeSlot(ctx, cluster, view, nil, changes...)
	if err == nil && !applied {
		return fmt.Errorf("slot %s changed meanwhile; run the command again", view.Slot)
	}
	return err
}
