package keeper

import (
	"context"
	"errors"
	"fmt"

	"snowflaked/api"
	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/internal/claim"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/record"
)

// releaseAttempts allows for earlier writes of ours that land in between.
const releaseAttempts = 3

// Release stops the issuer, gives back the time that it did not use, so that the slots are free at once,
// and leaves the list. If etcd does not answer or is being refilled, the claims are kept for the next start.
func (k *Keeper) Release(ctx context.Context) error {
	lastMs := k.Issuer.Stop()
	if len(k.held) == 0 && k.membership != joined || k.membership == away || k.Standalone && k.membership != joined {
		return nil // an embedded etcd that is still loading would only hold up the stop
	}
	snapshot, err := k.readHeld(ctx)
	if err != nil {
		k.noteFailedRead(ctx, err)
	} else {
		k.findTwinByMark(snapshot)
	}
	if k.giveWayToTwin() {
		return nil // the slots, the lease and the place on the list are the twin's
	}
	if err == nil && len(k.held) > 0 && !claim.MayRelease(snapshot.Cluster) {
		err = errors.Join(errors.New("etcd is being refilled"), k.revoke(ctx, k.lease)) // so that the refill does not wait for this process
	}
	if err == nil && len(k.held) > 0 {
		err = k.storeReleased(snapshot, lastMs)
	}
	if err != nil {
		return fmt.Errorf("keeping the slot for the next start: %w", err)
	}
	for n, held := range k.held {
		err = errors.Join(err, k.release(ctx, held, snapshot.Cluster, snapshot.Slots[n], lastMs))
	}
	if err == nil && snapshot.Cluster.Self.Listing.Created != 0 {
		err = k.Store.Leave(ctx)
	}
	if err == nil {
		err = k.revoke(ctx, k.lease)
	}
	if err != nil {
		return fmt.Errorf("the slot may stay taken until its reservation ends: %w", err)
	}
	return nil
}

// storeReleased keeps claim's rule 6.
func (k *Keeper) storeReleased(snapshot record.Snapshot, lastMs int64) error {
	var left []claim.Claim
	for n, held := range k.held {
		if held.Standing == claim.Retired {
			left = append(left, held.Claim)
		} else if c, kept := claim.AfterRelease(held.Claim, claim.ReleaseMark(held.Claim, snapshot.Slots[n], lastMs), k.Standalone); kept {
			left = append(left, c)
		}
	}
	k.State.Update(func(memo *statedir.Memo) { memo.Claims = encode(left) })
	err := k.Flush()
	if err != nil {
		k.State.Update(func(memo *statedir.Memo) { memo.Claims = encode(k.claims()) })
	}
	return err
}

func (k *Keeper) release(ctx context.Context, held *heldSlot, cluster record.ClusterView, view record.SlotView, lastMs int64) error {
	for attempt := 0; held.Standing != claim.Retired && view.Mark.Token == held.Token && attempt < releaseAttempts; attempt++ {
		markMs, token := claim.ReleaseMark(held.Claim, view, lastMs), ""
		if _, kept := claim.AfterRelease(held.Claim, markMs, k.Standalone); kept {
			token = held.Token
		}
		applied, err := k.Store.WriteSlot(ctx, k.signed(claim.Write(cluster, view, token, markMs, k.now.WallMs())))
		if err != nil {
			return err
		}
		if applied {
			k.Log.Info("released a slot", "slot", held.String())
			if view.Lease == k.lease {
				return nil
			}
			return k.revoke(ctx, view.Lease) // the dead process's, as the claim was resumed
		}
		snapshot, err := k.read(ctx, []api.Slot{held.Slot})
		if err != nil {
			return err
		}
		cluster, view = snapshot.Cluster, snapshot.Slots[0]
		if k.twin.Load() || claim.IsShared(held.Claim, held.writtenAs, cluster, view) {
			return errors.New("a twin of this process has the slot")
		}
	}
	return nil
}

func (k *Keeper) revoke(ctx context.Context, lease record.Lease) error {
	if lease == 0 {
		return nil
	}
	if err := k.Store.Revoke(ctx, lease); !errors.Is(err, etcdconn.ErrLeaseLost) {
		return err
	}
	return nil
}
