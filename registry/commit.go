package registry

import (
	"context"
	"errors"
	"slices"

	"snowflaked/registry/etcdconn"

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
	// reconnects is from before it was sent.
	reconnects uint64
}

// plan turns a decision into a transaction that applies only if the decision still holds.
func (u *update) plan(after []Counter) write {
	w := write{guards: u.eraGuards(), shares: make([]bool, len(after)), reconnects: u.registry.Reconnects()}
	spareGuards := MaxUpdateKeys - len(u.keys)
	for i, key := range u.keys {
		before := &u.seen.Counters[i]
		unchanged := clientv3.Compare(clientv3.ModRevision(key), "=", before.stored.revision)
		adds := isAddition(before, &after[i])
		switch {
		case before.stored.fence != 0:
			// A daemon of format 1 with no slot may outlast the upgrade for a moment, and it knows no fences.
			if !before.stored.shared && spareGuards > 0 {
				w.guards, spareGuards = append(w.guards, unchanged), spareGuards-1
			}
			// Every other write behind a fence removes it, so while it stands the counter is as it was read.
			unchanged = clientv3.Compare(clientv3.ModRevision(key+fencePart), "=", before.stored.fence)
		case adds:
			unchanged = unchanged.WithRange(key + fencePart + "\x00")
		case !u.registry.backend.Embedded:
			unchanged = unchanged.WithRange(key + partsEnd)
		}
		w.guards = append(w.guards, unchanged)
		// Even behind a fence an addition leaves the record alone, since a new one fails every other host's addition.
		if adds {
			w.changes = appendAddition(append(w.changes, u.get(i)), key, before, &after[i])
			w.added = append(w.added, i)
			continue
		}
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
	// The embedded etcd answers every write, and is spared the receipt.
	withReceipt := !u.registry.backend.Embedded
	if withReceipt && !u.hasReceipt(u.cluster.Era) {
		// The lease may come from a restored etcd. The next attempt looks, before a new stub can hide the loss.
		return nil, false, u.takeReceipt(ctx, u.cluster.Era)
	}
	w := u.plan(after)
	otherwise := u.appendReads(nil)
	if withReceipt {
		w.guards, w.changes = append(w.guards, u.guard()), u.appendReceipt(w.changes)
		otherwise = append(otherwise, clientv3.OpGet(u.key))
	}
	otherwise = u.takeTurn(&w, otherwise)

	response, err := u.registry.txn(ctx, w.guards, w.changes, otherwise)
	switch {
	case errors.Is(err, etcdconn.ErrLeaseLost):
		u.lease = 0
		return nil, false, nil
	case err != nil && etcdconn.NotApplied(err):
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
		}
		return nil, false, nil
	}
	return u.finish(ctx, w, after, rangesOf(response), response.Header.Revision)
}

// resolve goes on from a write that etcd did not answer.
func (u *update) resolve(ctx context.Context, w write, after []Counter, doubt error) (_ []Counter, done bool, err error) {
	appliedAt, err := u.settle(ctx)
	if err != nil {
		return nil, false, u.doubtOrLoss(ctx, doubt)
	}
	if appliedAt == 0 {
		if !etcdconn.IsTransient(doubt) {
			return nil, false, doubt
		}
		return nil, false, nil
	}
	// What the write read was lost with its answer, and is still in etcd's history.
	var gets []clientv3.Op
	for _, i := range w.added {
		gets = append(gets, u.get(i, clientv3.WithRev(appliedAt-1)))
	}
	var found keySets
	if len(gets) > 0 {
		if found, err = etcdconn.RetryTransient(ctx, func() (keySets, error) { return u.registry.read(ctx, gets...) }); err != nil {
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
	if _, err := etcdconn.RetryTransient(ctx, func() (struct{}, error) { return struct{}{}, u.checkCluster(ctx) }); err != nil {
		return UncertainError{err}
	}
	if u.cluster.Era != era {
		return ErrHistoryLost
	}
	return nil
}

// confirm returns nil if the results of a write that was applied at a revision may be used.
func (u *update) confirm(ctx context.Context, w write, revision int64) error {
	if u.registry.backend.Embedded {
		return u.checkHistory(ctx)
	}
	era, applied := u.cluster.Era, u.applied(revision)
	// The answer may be from before a restore in which another call has found nothing missing.
	if u.registry.Reconnects() != w.reconnects {
		if err := u.registry.verifyWrite(ctx, era, applied); err != nil {
			return UncertainError{err}
		}
	}
	err := u.checkHistory(ctx)
	if err == nil {
		u.registry.witness.noteWrite(era, applied)
	}
	return err
}

// finish works out the results of an applied write. found is what its additions added to.
func (u *update) finish(ctx context.Context, w write, after []Counter, found keySets, revision int64) (_ []Counter, done bool, err error) {
	if err := u.confirm(ctx, w, revision); err != nil {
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
			c.stored.fence, c.stored.fencedBy = 0, ""
		case c.Exists:
			c.stored = stored{revision: revision, version: revision, expiresMs: c.ExpiresMs, shared: w.shares[i]}
		default:
			c.stored = stored{}
		}
	}
	return after, true, nil
}
