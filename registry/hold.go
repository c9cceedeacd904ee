package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"snowflaked/api"
)

const (
	// handoverMargin covers the clock of the generator that has just left a held slot.
	handoverMargin = time.Minute
	maxHolds       = 1 << 16
)

// Select returns a view of every slot in the ranges, whether it has keys or not.
func (s Snapshot) Select(datacenters, workers Ranges) ([]SlotView, error) {
	pool, err := NewPool(s.Cluster.Layout, datacenters, workers)
	if err != nil {
		return nil, err
	}
	if pool.Size() > maxHolds {
		return nil, fmt.Errorf("%s is %d slots; name %d at most at a time", pool, pool.Size(), maxHolds)
	}
	views := make([]SlotView, pool.Size())
	for n := range views {
		views[n] = s.View(pool.At(n))
	}
	return views, nil
}

// Hold fences off slots for generators that etcd cannot see. If any is in use, it holds none.
func (r *Registry) Hold(ctx context.Context, cluster ClusterView, views []SlotView, holder Holder) error {
	views = slices.DeleteFunc(slices.Clone(views), SlotView.Held)
	for _, view := range views {
		if view.Live() {
			return fmt.Errorf("slot %s is in use by %q; stop that daemon or move it with --worker first", view.Slot, view.Holder.Host)
		} else if !view.Free(holder.Since.UnixMilli()) {
			return fmt.Errorf("slot %s is reserved by %q until %s; hold it after that", view.Slot, view.Mark.Host, api.FormatTime(view.Mark.Until))
		}
	}
	for _, view := range views {
		key, _ := r.slotKeys(cluster.Layout, view.Slot)
		if err := r.operate(ctx, cluster, view, clientv3.OpPut(key, encode(holder))); err != nil {
			return err
		}
	}
	return nil
}

// Unhold removes the holds among the slots. It returns how many, and when daemons can have them:
// a little after now, or after usedUntil if the other generator's IDs are dated later.
func (r *Registry) Unhold(ctx context.Context, cluster ClusterView, views []SlotView, now, usedUntil time.Time) (count int, freeAt time.Time, err error) {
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
func (r *Registry) EndHold(ctx context.Context, cluster ClusterView, view SlotView, now, usedUntil time.Time) (freeAt time.Time, err error) {
	holder, mark := r.slotKeys(cluster.Layout, view.Slot)
	freeAt = time.UnixMilli(max(view.UntilMs(), usedUntil.UnixMilli())).UTC()
	raised := Mark{Until: freeAt, Host: cmp.Or(view.Holder.Host, view.Mark.Host), Clock: now.UTC().Truncate(time.Millisecond)}
	return freeAt, r.operate(ctx, cluster, view, clientv3.OpPut(mark, encode(raised)), clientv3.OpDelete(holder))
}

// InUse reports whether a daemon is alive in the slot, or may be issuing in it while cut off.
func (s SlotView) InUse(nowMs int64) bool {
	return s.Live() || s.Mark.Token != "" && s.UntilMs() > nowMs
}

// Hold is the record of a held slot.
type Hold struct {
	Holder
	// Cluster is set by an import, for a slot that a host of that other cluster was using.
	Cluster string `json:"cluster,omitempty"`
	// Until is how far that host had reserved. The slot's mark could not come down again when the host stops sooner.
	Until time.Time `json:"until,omitzero"`
}

// Hold returns the slot's hold, or the zero one.
func (s SlotView) Hold() (hold Hold) {
	if s.Held() {
		hold, _ = decode[Hold]("", s.HolderVersion) // a key put by hand still fences the slot
	}
	return hold
}

// ImportedHold returns the hold for a slot that a host of another cluster may still be using.
func ImportedHold(host, clusterID string, since, until time.Time) Hold {
	return Hold{Holder{Host: host, Since: since, Note: "in use in cluster " + clusterID}, clusterID, until.UTC()}
}

// SelectImported returns the slots in the ranges that have an ImportedHold.
func (s Snapshot) SelectImported(datacenters, workers Ranges) ([]SlotView, error) {
	pool, err := NewPool(s.Cluster.Layout, datacenters, workers)
	return slices.DeleteFunc(slices.Clone(s.Slots), func(view SlotView) bool {
		return !pool.Has(view.Slot) || view.Hold().Cluster == ""
	}), err
}

// RaiseSlot makes a slot that is not in use taken until mark's time at least, and adds hold unless it is nil
// or the slot has one. It reports which of them it changed.
func (r *Registry) RaiseSlot(ctx context.Context, cluster ClusterView, view SlotView, mark Mark, hold *Hold) (raised, held bool, err error) {
	holderKey, markKey := r.slotKeys(cluster.Layout, view.Slot)
	held = hold != nil && !view.Held()
	raised = mark.Until.UnixMilli() > view.UntilMs() && !view.Unreadable
	inHold := hold != nil && hold.Cluster != "" && (held || hold.Cluster == view.Hold().Cluster)
	if inHold {
		raised = raised && hold.Until.After(view.Hold().Until)
	}
	var changes []clientv3.Op
	if held || raised && inHold {
		changes = append(changes, clientv3.OpPut(holderKey, encode(*hold)))
	}
	if raised && !inHold {
		changes = append(changes, clientv3.OpPut(markKey, encode(mark)))
	}
	if len(changes) == 0 {
		return false, false, nil
	}
	return raised, held, r.operate(ctx, cluster, view, changes...)
}

func (r *Registry) operate(ctx context.Context, cluster ClusterView, view SlotView, changes ...clientv3.Op) error {
	applied, err := r.changeSlot(ctx, cluster, view, changes...)
	if err == nil && !applied {
		return fmt.Errorf("slot %s changed meanwhile; run the command again", view.Slot)
	}
	return err
}
