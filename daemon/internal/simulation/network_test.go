package simulation

import (
	"context"
	"errors"
	"time"

	"snowflaked/api"
	"snowflaked/registry"
)

var errNoAnswer = errors.New("etcd did not answer")

// link is the keeper.Store of one process: the way to etcd, with all that can happen on it.
type link struct{ *process }

// exchange suspends the keeper for one call. A request once sent arrives whatever becomes of its sender.
func exchange[Reply any](ctx context.Context, l link, name string, request func() (Reply, error)) (Reply, error) {
	var none Reply
	if ctx.Err() != nil || l.dead || l.burnFuse() {
		return none, errNoAnswer
	}
	w := l.world
	there, arrives, answered := 100*time.Microsecond+w.upTo(20*time.Millisecond), true, true
	if w.now < l.partitionedUntil {
		arrives, answered = false, false
	} else if kind := pick(w, lostRequest, lateRequest, lostReply); w.enabled[kind] && w.oneIn(w.callsOdds) {
		l.suffer(kind, name)
		arrives, answered = kind != lostRequest, false
		if kind == lateRequest {
			there = registry.CallTimeout + w.upTo(longestDelay)
		}
	}
	var reply Reply
	var err error
	if arrives {
		w.after(there, func() { reply, err = request() })
	}
	if answered {
		l.suspend(there + w.upTo(20*time.Millisecond))
	} else {
		l.suspend(pick(w, registry.CallTimeout, w.upTo(registry.CallTimeout))) // a broken connection fails early
	}
	if !answered || ctx.Err() != nil || l.dead {
		return none, errNoAnswer
	}
	l.reachedEtcd = true
	return reply, err
}

func (l link) command(ctx context.Context, name string, request func() error) error {
	_, err := exchange(ctx, l, name, func() (struct{}, error) { return struct{}{}, request() })
	return err
}

func (l link) Name() string { return l.world.etcd.Name() }

func (l link) CreateCluster(ctx context.Context, id string, layout api.Layout, settling time.Duration) error {
	return l.command(ctx, "create cluster", func() error { return l.world.etcd.CreateCluster(ctx, id, layout, settling) })
}

func (l link) ReadSlots(ctx context.Context, layout api.Layout, slots []api.Slot) (registry.Snapshot, error) {
	return exchange(ctx, l, "read", func() (registry.Snapshot, error) { return l.world.etcd.ReadSlots(ctx, layout, slots) })
}

func (l link) ListSlots(ctx context.Context) (registry.Snapshot, error) {
	return exchange(ctx, l, "list", func() (registry.Snapshot, error) { return l.world.etcd.ListSlots(ctx) })
}

func (l link) WriteSlot(ctx context.Context, write registry.SlotWrite) (bool, error) {
	w, returned := l.world, false
	applied, err := exchange(ctx, l, "write", func() (bool, error) {
		applied, err := w.etcd.WriteSlot(ctx, write)
		if w.trace != nil {
			w.logf("etcd", "%s marks %s until %s, token %.6q: applied %t", l.name, write.Seen.Slot, moment(write.Mark.Until.UnixMilli()), write.Mark.Token, applied)
		}
		if applied {
			w.seeIf(lateWriteApplied, returned)
			w.seeIf(slotReleased, write.Mark.Token == "")
			w.seeIf(slotChangedHands, write.Seen.MarkVersion.Exists() && write.Seen.Mark.Host != write.Mark.Host)
		}
		return applied, err
	})
	if returned = true; applied {
		l.acknowledged = append(l.acknowledged, write)
	}
	return applied, err
}

func (l link) Grant(ctx context.Context, ttl time.Duration) (registry.Lease, error) {
	return exchange(ctx, l, "grant", func() (registry.Lease, error) { return l.world.etcd.Grant(ctx, ttl) })
}

func (l link) Renew(ctx context.Context, lease registry.Lease) error {
	return l.command(ctx, "renew", func() error { return l.world.etcd.Renew(ctx, lease) })
}

func (l link) Revoke(ctx context.Context, lease registry.Lease) error {
	return l.command(ctx, "revoke", func() error { return l.world.etcd.Revoke(ctx, lease) })
}
