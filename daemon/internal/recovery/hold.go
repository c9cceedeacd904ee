package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/claim"
	"snowflaked/registry/record"
)

// changeHolds is the one way in which a command makes or ends holds. change gets the slots that the ranges name.
// It reports whether no backup has confirmed the change.
func (o *Operator) changeHolds(ctx context.Context, ranges api.SlotRanges, onlyImported bool, change func(record.ClusterView, []record.SlotView) error) (unconfirmed bool, err error) {
	if ranges == (api.SlotRanges{}) && !onlyImported {
		return false, errors.New("the request names no slots")
	}
	datacenters, err := record.ParseRanges(ranges.Datacenters)
	if err != nil {
		return false, err
	}
	workers, err := record.ParseRanges(ranges.Workers)
	if err != nil {
		return false, err
	}
	fleet, err := o.readFleet(ctx)
	if err != nil {
		return false, asRefusal(err)
	}
	pick := fleet.Select
	if onlyImported {
		pick = fleet.SelectImported
	}
	views, err := pick(datacenters, workers)
	if err == nil {
		err = change(fleet.Cluster, views)
	}
	return err == nil && o.awaitBackup(ctx), err
}

// Hold keeps daemons out of slots that another generator uses. If any is in use, it holds none.
func (o *Operator) Hold(ctx context.Context, request api.HoldRequest) (held api.Held, err error) {
	if len(request.Note) > maxNoteBytes || len(request.Host) > maxNoteBytes {
		return held, fmt.Errorf("a note is limited to %d bytes", maxNoteBytes)
	}
	unconfirmed, err := o.changeHolds(ctx, request.SlotRanges, false, func(cluster record.ClusterView, views []record.SlotView) error {
		if !request.Layout.IsZero() && request.Layout != cluster.Layout {
			return fmt.Errorf("the flags give layout %s, but the cluster has layout %s; a hold protects only IDs of the same layout", request.Layout, cluster.Layout)
		}
		if request.Exclusive {
			if err := checkExclusive(request, cluster, views); err != nil {
				return err
			}
		}
		held = api.Held{Layout: cluster.Layout, Count: len(views), First: views[0].Slot, UsedUntilMs: views[0].UntilMs()}
		return o.Registry.Hold(ctx, cluster, views, record.Holder{Host: request.Host, Since: o.Now().UTC().Truncate(time.Millisecond), Note: request.Note})
	})
	held.Unconfirmed = unconfirmed
	return held, err
}

// checkExclusive refuses a slot in which a new generator could repeat an ID. Registry.Hold refuses one that a daemon has.
func checkExclusive(request api.HoldRequest, cluster record.ClusterView, views []record.SlotView) error {
	view := views[0]
	switch {
	case len(views) > 1:
		return fmt.Errorf("that is %d slots; name one, with --datacenter and --worker", len(views))
	case !claim.MayAcquire(cluster):
		return errors.New("no slot can be taken now, as the cluster is new, is moving or has lost data; see snowflaked status, and try again when daemons can take slots")
	case view.Unreadable:
		return fmt.Errorf("the mark of slot %s is unreadable; choose another slot", view.Slot)
	case request.NeverUsed && view.MarkVersion.Exists():
		return fmt.Errorf("slot %s has been used, by %q; choose another slot", view.Slot, view.Mark.Host)
	case view.Held() && view.Holder.Note != request.Note:
		return fmt.Errorf("slot %s is held for %q, not for %q; choose another slot", view.Slot, view.Holder.Note, request.Note)
	case view.Held() && !request.Again:
		return fmt.Errorf("slot %s is held for %q; choose another slot, or add --again if this is that same database", view.Slot, view.Holder.Note)
	}
	return nil
}

// Unhold gives held slots back.
func (o *Operator) Unhold(ctx context.Context, request api.UnholdRequest) (done api.Unheld, err error) {
	moved := request.MovedFrom != ""
	_, err = o.changeHolds(ctx, request.SlotRanges, request.Imported || moved, func(cluster record.ClusterView, views []record.SlotView) error {
		if cluster.Refilling() {
			return errors.New("etcd has lost data, so it may not show a slot's latest hold; try again after the thaw")
		} else if moved {
			return o.unholdMoved(ctx, request, cluster, views, &done)
		}
		last, err := cluster.Layout.Decode(request.Above)
		if err == nil {
			done.Count, done.FreeAt, err = o.Registry.Unhold(ctx, cluster, views, o.Now(), last.Time())
		}
		return err
	})
	if err != nil && done.Count > 0 {
		err = fmt.Errorf("stopped after giving back %d slot(s): %w", done.Count, err)
	}
	return done, err
}

// unholdMoved ends the holds of the hosts that have left a cluster which is frozen for a move.
func (o *Operator) unholdMoved(ctx context.Context, request api.UnholdRequest, cluster record.ClusterView, views []record.SlotView, done *api.Unheld) error {
	if request.MovedFrom == cluster.ID {
		return errors.New("the export is of this same cluster; give export the old --etcd, and unhold the new one")
	}
	// Listing nothing would tell the operator that the move is complete.
	fromSource := func(view record.SlotView) bool { return view.Hold().Cluster == request.MovedFrom }
	if len(views) > 0 && !slices.ContainsFunc(views, fromSource) {
		return fmt.Errorf("slots are held for cluster %s, but the export is of cluster %s", api.Printable(views[0].Hold().Cluster), api.Printable(request.MovedFrom))
	}
	leftAt := map[api.Slot]time.Time{}
	for _, left := range request.Left {
		leftAt[left.Slot] = left.Until
	}
	for _, view := range views {
		if !fromSource(view) {
			continue
		}
		until, left := leftAt[view.Slot]
		if !left || view.Unreadable {
			done.Staying = append(done.Staying, api.SlotInfo{Slot: view.Slot, Host: view.Holder.Host, Held: true})
			continue
		}
		if _, err := o.Registry.EndHold(ctx, cluster, view, o.Now(), until); err != nil {
			return err
		}
		done.Count++
	}
	return nil
}
