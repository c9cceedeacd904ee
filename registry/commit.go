package registry

import (
	"context"
	"errors"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// write is one transaction of an update.
type write struct {
	guards  []clientv3.Cmp
	changes []clientv3.Op
	// added lists the counters that are added to without comparing. The transaction reads them first.
	added []int
	// shares says of each of the others whether its new record is a shared one.
	shares []bool
}

// plan turns a decision into a transaction that applies only if the decision still holds.
func (u *update) plan(after []Counter) write {
	w := write{guards: []clientv3.Cmp{u.eraGuard()}, shares: make([]bool, len(after))}
	for i, key := range u.keys {
		before := &u.seen.Counters[i]
		unchanged := clientv3.Compare(clientv3.ModRevision(key), "=", before.stored.revision)
		switch {
		case before.stored.fence != 0:
			// Every write behind a fence removes it, so while it stands the counter is as it was read.
			unchanged = clientv3.Compare(clientv3.ModRevision(key+fencePart), "=", before.stored.fence)
		case isAddition(before, &after[i]):
			w.guards = append(w.guards, unchanged.WithRange(key+fencePart+"\x00"))
			w.changes = appendAddition(append(w.changes, u.get(i)), key, before, &after[i])
			w.added = append(w.added, i)
			continue
		case !u.registry.backend.Embedded:
			unchanged = unchanged.WithRange(key + partsEnd)
		}
		w.guards = append(w.guards, unchanged)
		w.shares[i] = u.shouldShare(before, &after[i])
		w.changes = u.appendReplacement(w.changes, i, &after[i], w.shares[i])
	}
	return w
}

// shouldShare keeps a shared counter so, and shares one that hosts have raced to add to.
func (u *update) shouldShare(before, after *Counter) bool {
	raced := before.stored.contended && !after.Exact && u.cluster.Format > firstFormat && !u.registry.backend.Embedded
	return fitsShared(after.Value) && (before.stored.shared || raced)
}

// appendReplacement appends the writes that leave a counter with a new record, or none, and no parts.
func (u *update) appendReplacement(ops []clientv3.Op, i int, after *Counter, shared bool) []clientv3.Op {
	key, before := u.keys[i], &u.seen.Counters[i].stored
	if after.Writes == 0 {
		if before.fence != 0 {
			ops = append(ops, clientv3.OpDelete(key+fencePart))
		}
		return ops
	}
	if before.hasParts || before.fence != 0 {
		ops = append(ops, clientv3.OpDelete(key+partPrefix, clientv3.WithRange(key+partsEnd)))
	}
	if after.Exists {
		ops = append(ops, clientv3.OpPut(key, after.encode(shared)))
	} else {
		ops = append(ops, clientv3.OpDelete(key))
	}
	return u.registry.appendReindexing(ops, after.Name, before.expiresMs, after.ExpiresMs)
}

// commit writes a decision if it still holds, and otherwise learns what has changed.
func (u *update) commit(ctx context.Context, after []Counter) (_ []Counter, done bool, err error) {
	w := u.plan(after)
	otherwise := u.appendReads(nil)
	// The embedded etcd answers every write, and is spared the receipt.
	withReceipt := !u.registry.backend.Embedded
	if withReceipt {
		if err := u.ensureReceipt(ctx, u.cluster.Era); err != nil {
			return nil, false, err
		}
		w.guards, w.changes = append(w.guards, u.guard()), append(w.changes, u.next())
		otherwise = append(otherwise, clientv3.OpGet(u.key))
	}
	otherwise = u.takeTurn(&w, otherwise)

	response, err := u.registry.txn(ctx, w.guards, w.changes, otherwise)
	switch {
	case errors.Is(err, ErrLeaseLost):
		u.lease = 0
		return nil, false, nil
	case err != nil && notApplied(err):
		return nil, false, err
	case err != nil && withReceipt:
		return u.resolve(ctx, w, after, err)
	case err != nil:
		return nil, false, UncertainError{err}
	case !response.Succeeded:
		found := rangesOf(response)
		if withReceipt {
			u.Writer.learn(found[len(found)-1])
		}
		if u.learn(found) {
			u.conflicts++
			u.registry.upgradeIfPossible(ctx, u.cluster)
		}
		return nil, false, nil
	}
	u.revision = response.Header.Revision
	return u.finish(ctx, w, after, rangesOf(response), response.Header.Revision)
}

// resolve goes on from a write that etcd did not answer.
func (u *update) resolve(ctx context.Context, w write, after []Counter, doubt error) (_ []Counter, done bool, err error) {
	appliedAt, err := u.settle(ctx)
	if err != nil {
		return nil, false, u.doubtOrLoss(ctx, doubt)
	}
	if appliedAt == 0 {
		return nil, false, pauseIfPassing(ctx, doubt)
	}
	// What the write read was lost with its answer, and is still in etcd's history.
	var gets []clientv3.Op
	for _, i := range w.added {
		gets = append(gets, u.get(i, clientv3.WithRev(appliedAt-1)))
	}
	var found keySets
	if len(gets) > 0 {
		if found, err = persist(ctx, func() (keySets, error) { return u.registry.read(ctx, gets...) }); err != nil {
			return nil, false, u.doubtOrLoss(ctx, doubt)
		}
	}
	return u.finish(ctx, w, after, found, appliedAt)
}

func (u *update) doubtOrLoss(ctx context.Context, doubt error) error {
	if errors.Is(u.checkHistory(ctx), ErrHistoryLost) {
		return ErrHistoryLost
	}
	return UncertainError{doubt}
}

// checkHistory returns nil if the etcd that has just answered is the one that the update began on.
func (u *update) checkHistory(ctx context.Context) error {
	era := u.cluster.Era
	if _, err := persist(ctx, func() (struct{}, error) { return struct{}{}, u.checkCluster(ctx) }); err != nil {
		return UncertainError{err}
	}
	if u.cluster.Era != era {
		return ErrHistoryLost
	}
	return nil
}

// finish works out the results of an applied write. found is what its additions added to.
func (u *update) finish(ctx context.Context, w write, after []Counter, found keySets, revision int64) (_ []Counter, done bool, err error) {
	if err := u.checkHistory(ctx); err != nil {
		return nil, false, err
	}
	if len(w.added) > 0 {
		for n, i := range w.added {
			u.seen.Counters[i] = counterOf(after[i].CounterKey, u.keys[i], found[n])
		}
		copy(after, u.seen.Counters)
		u.decider.Decide(after)
	}
	for i := range after {
		switch c := &after[i]; {
		case c.Writes == 0:
			c.stored.fence, c.stored.fencedBy = 0, ""
		case slices.Contains(w.added, i):
			c.stored.version, c.stored.hasParts = revision, true
		case c.Exists:
			c.stored = stored{revision: revision, version: revision, expiresMs: c.ExpiresMs, shared: w.shares[i]}
		default:
			c.stored = stored{}
		}
	}
	return after, true, nil
}
