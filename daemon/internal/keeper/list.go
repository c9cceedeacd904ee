package keeper

import (
	"context"
	"errors"
	"slices"
	"time"

	"snowflaked/clockguard/statedir"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/record"
)

// maxIdentities bounds the earlier ones whose keys a process removes. Those of any others are struck off in time.
const maxIdentities = 8

// presence is the process's one lease, and its place on the list of hosts.
type presence struct {
	// lease holds its slot keys and all else that says that it is alive.
	lease     record.Lease
	renewedAt time.Duration

	identity string
	listedAt int64
	// reconnects is the count at its last write of its own keys.
	reconnects uint64
	// doubtful lists identities that the original of this directory may still be running under.
	doubtful []string
	// awaitingSince is when it began to wait for a backup, if it is waiting.
	awaitingSince time.Duration
	awaiting      bool
}

func (k *Keeper) renewLease(ctx context.Context) error {
	if k.lease == 0 || k.now.Mono-k.renewedAt < k.LeaseTTL/6 {
		return nil
	}
	switch err := k.Store.Renew(ctx, k.lease); {
	case errors.Is(err, etcdconn.ErrLeaseLost):
		k.lease = 0
	case err != nil:
		return err
	}
	k.renewedAt = k.now.Mono
	return nil
}

func (k *Keeper) takeLease(ctx context.Context) (err error) {
	if k.lease == 0 {
		k.lease, err = k.Store.Grant(ctx, k.LeaseTTL)
		k.renewedAt = k.now.Mono
	}
	return err
}

// giveWayToTwin drops the claims if the process has found a twin, and reports whether it has. It needs no etcd.
func (k *Keeper) giveWayToTwin() bool {
	if !k.twin.Swap(false) {
		return false
	}
	k.Log.Error("another process is running from this one's memory, as after a virtual machine is forked or reverted; giving up its slots and blocks")
	k.held, k.lease = nil, 0
	k.State.Update(func(memo *statedir.Memo) { memo.Identities, memo.Avoid, memo.Slots = nil, memo.Slots, nil })
	k.publish()
	k.store()
	return true
}

// followIdentity takes note of a new identity or a new place on the list. The old lease lapses with the old identity's keys.
func (k *Keeper) followIdentity(self record.Presence) {
	k.giveWayToTwin()
	if self.Identity != k.identity {
		k.identity, k.lease = self.Identity, 0
	}
	if self.Listing.Created != k.listedAt {
		k.listedAt = self.Listing.Created
		for _, held := range k.held {
			held.backup = markBackup{}
		}
	}
}

// enlist keeps the process on the list, and reports whether it had to write.
func (k *Keeper) enlist(ctx context.Context, cluster record.ClusterView) (wrote bool, err error) {
	if k.Standalone || !cluster.Examined {
		return false, nil
	}
	memo, self := k.State.Memo(), cluster.Self
	entry := registry.Enlistment{
		Listing:  record.Listing{Host: k.Self.Host, Counting: memo.Counting || k.counting.Load()},
		Alive:    record.Alive{Willing: k.CanBackUp != nil && k.CanBackUp(), Member: k.Member},
		Ended:    slices.DeleteFunc(slices.Clone(memo.Identities), func(identity string) bool { return identity == self.Identity }),
		Doubtful: k.doubtful,
	}
	listed := self.Listing.Created != 0 && self.Listing.Counting == entry.Listing.Counting
	alive := k.lease != 0 && self.Lease == k.lease && self.Alive.Willing == entry.Alive.Willing
	// A forked machine loses its connections. Writing then lets a twin show itself at once.
	if listed && alive && k.reconnects == cluster.Reconnects {
		return false, nil
	}
	if err := k.takeLease(ctx); err != nil {
		return false, err
	}
	k.State.Update(func(memo *statedir.Memo) {
		memo.Identities = append(slices.Clone(entry.Ended[max(len(entry.Ended)-maxIdentities, 0):]), self.Identity)
		memo.Counting = entry.Listing.Counting
	})
	entry.Lease = k.lease
	switch err = k.Store.Enlist(ctx, cluster, entry); {
	case errors.Is(err, etcdconn.ErrLeaseLost):
		k.lease = 0
	case err == nil:
		k.doubtful, k.reconnects = nil, cluster.Reconnects
		k.State.Update(func(memo *statedir.Memo) { memo.Identities = []string{self.Identity} })
	}
	return true, err
}

// StartCounting has the process marked on the list as one that counts. It is safe to call from any goroutine.
func (k *Keeper) StartCounting() {
	if !k.counting.Load() && !k.counting.Swap(true) {
		k.Hurry()
	}
}

// awaitBackup brings the next round forward while the process waits for a backup, and less so the longer that takes.
func (k *Keeper) awaitBackup(cluster record.ClusterView) {
	const soonest = 20 * time.Millisecond
	waits := cluster.Self.Listing.Counting && !cluster.Self.BackedUp || slices.ContainsFunc(k.held, func(h *heldSlot) bool { return h.backup.holdsBack })
	if waits && !k.awaiting {
		k.awaitingSince = k.now.Mono
	}
	if k.awaiting = waits; waits {
		k.wakeIn(k.jitter(soonest + (k.now.Mono-k.awaitingSince)/4))
	}
}
