package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"snowflaked/api"
	"snowflaked/registry"
)

// releaseAttempts allows for earlier writes of ours that land in between.
const releaseAttempts = 3

// Release stops the issuer and gives back the time that it did not use, so that the slots
// are free at once. If etcd does not answer, the claims are kept for the next start.
func (k *Keeper) Release(ctx context.Context) error {
	lastMs := k.Issuer.Stop()
	if len(k.seats) == 0 {
		return nil
	}
	snapshot, err := k.readSeats(ctx)
	if err == nil {
		err = k.State.EraseClaims() // rule 6
	}
	if err != nil {
		return fmt.Errorf("keeping the slot for the next start: %w", err)
	}
	for n, seat := range k.seats {
		err = errors.Join(err, k.release(ctx, seat, snapshot.Cluster, snapshot.Slots[n], lastMs))
	}
	if err != nil {
		return fmt.Errorf("the slot may stay taken until its reservation ends: %w", err)
	}
	return nil
}

func (k *Keeper) release(ctx context.Context, seat *seat, cluster registry.ClusterView, view registry.SlotView, lastMs int64) error {
	lease := seat.lease
	for attempt := 0; view.Mark.Token == seat.Token && attempt < releaseAttempts; attempt++ {
		lease = cmp.Or(view.Lease, lease)                                              // may be the dead process's, if the claim was resumed
		untilMs := max(seat.FloorMs, min(lastMs, max(seat.CeilingMs, view.UntilMs()))) // rule 5
		mark := registry.Mark{Until: utc(untilMs), Host: k.Self.Host, Clock: utc(k.Watch.Observe().WallMs())}
		applied, err := k.Store.WriteSlot(ctx, registry.SlotWrite{Cluster: cluster, Seen: view, Mark: mark})
		if err != nil {
			return err
		}
		if applied {
			k.Log.Info("released a slot", "slot", seat.String())
			break
		}
		snapshot, err := k.Store.ReadSlots(ctx, k.plan.layout, []api.Slot{seat.Slot})
		if err != nil {
			return err
		}
		cluster, view = snapshot.Cluster, snapshot.Slots[0]
	}
	if lease == 0 {
		return nil
	}
	if err := k.Store.Revoke(ctx, lease); !errors.Is(err, registry.ErrLeaseLost) {
		return err
	}
	return nil
}
