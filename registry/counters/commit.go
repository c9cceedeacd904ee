package counters

import (
	"context"
	"errors"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"

	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// rightGuessesToExpect is how many writes in a row must apply before the next is expected to, and goes without the reads for its failure.
// Those are a third of a request, and a write that fails without them costs a round trip.
const rightGuessesToExpect = 20

// write is one transaction of an update.
type write struct {
	registry.Txn
	// added lists the counters that are added to without comparing. The transaction reads them first.
	added []int
	// shares says of each of the others whether its new record is a shared one.
	shares []bool
}

// plan turns a decision into a transaction that applies only if the decision still holds.
func (u *update) plan(after []record.Counter) write {
	w := write{Txn: registry.Txn{Self: &u.cluster.Self, Updates: !u.PutsBack || !u.cluster.Refilling(), When: u.Registry.EraGuards(u.cluster)}, shares: make([]bool, len(after))}
	if w.Expected = !u.fresh && u.guessedRight.Load() >= rightGuessesToExpect; !w.Expected {
		w.Otherwise = u.reads()
	}
	for i, key := range u.keys {
		before := &u.seen.Counters[i]
		adds := u.isAddition(i, after)
		compared, revision := u.keysOf(i), before.Stored.Revision
		switch {
		case before.Stored.Fence != 0:
			// Every other write behind a fence removes it, so while it stands the counter is as it was read.
			compared, revision = kv.One(key+fencePart), before.Stored.Fence
		case adds:
			compared.End = key + fencePart + "\x00"
		}
		w.When = append(w.When, compared.Revision(kv.Is, revision))
		// Even behind a fence an addition leaves the record alone, since a new one fails every other host's addition.
		if adds {
			w.Then = appendAddition(append(w.Then, u.keysOf(i).Get()), key, before, &after[i])
			w.added = append(w.added, i)
			continue
		}
		w.shares[i] = u.shouldShare(before, &after[i])
		w.Then = u.appendReplacement(w.Then, i, &after[i], w.shares[i])
	}
	return w
}

// tooLarge reports whether etcd would refuse a write for its additions, each of which repeats a name many times.
// Without additions every write fits.
func (w write) tooLarge() bool {
	return len(w.added) > 0 && (len(w.Then) >= registry.MaxOps || proto.Size(&pb.TxnRequest{Compare: w.When, Success: w.Then, Failure: w.Otherwise}) > registry.MaxTxnBytes)
}

// shouldShare keeps a shared counter so, and shares one that hosts have raced to add to.
func (u *update) shouldShare(before, after *record.Counter) bool {
	raced := before.Stored.Contended && !after.Exact && !u.Registry.Embedded()
	return record.FitsShared(after.Value) && (before.Stored.Shared || raced)
}

// appendReplacement appends the writes that leave a counter with a new record, or none, and no parts.
func (u *update) appendReplacement(ops []kv.Op, i int, after *record.Counter, shared bool) []kv.Op {
	key, before := u.keys[i], &u.seen.Counters[i].Stored
	if after.Writes == 0 {
		if before.Fence != 0 {
			ops = append(ops, kv.One(key+fencePart).Delete())
		}
		return ops
	}
	if before.HasParts || before.Fence != 0 {
		ops = append(ops, kv.Keys{Key: key + registry.PartSeparator, End: key + partsEnd}.Delete())
	}
	if after.Exists {
		ops = append(ops, kv.Put(key, encode(after, shared), 0))
	} else {
		ops = append(ops, kv.One(key).Delete())
	}
	return u.appendReindexing(ops, after.Name, before.ExpiresMs, after.ExpiresMs)
}

// commit writes a decision if it still holds, and otherwise learns what has changed.
func (u *update) commit(ctx context.Context, after []record.Counter) (_ []record.Counter, done bool, err error) {
	w := u.plan(after)
	if w.tooLarge() {
		u.exact = true
		return nil, false, nil
	}
	u.decider.Sending(u.seen.Counters, after)
	result, err := u.send(ctx, w)
	switch {
	case err != nil:
		return nil, false, err
	case result.Applied:
		u.guessedRight.Add(1)
		return u.finish(ctx, w, after, result)
	}
	if u.guessedRight.Store(0); result.Found == nil {
		return nil, false, u.refresh(ctx)
	} else if u.learn(result.Found) {
		u.conflicts++
	}
	return nil, false, nil
}

// send returns the zero Result for a write that went unanswered and was not applied.
func (u *update) send(ctx context.Context, w write) (registry.Result, error) {
	lane, err := u.Registry.TakeLane(ctx)
	if err != nil {
		return registry.Result{}, err
	}
	result, err := lane.Write(ctx, w.Txn)
	switch {
	case err == nil || etcdconn.NotApplied(err) || errors.Is(err, registry.ErrStale) || errors.Is(err, registry.ErrHistoryLost):
		lane.Release()
		return result, err
	case u.Registry.Embedded(): // it leaves no receipt
		lane.Release()
		return result, UncertainError{err}
	}
	return u.resolveUnknownWrite(ctx, lane, w, err)
}

// resolveUnknownWrite goes on from a write that etcd did not answer. It releases the lane.
func (u *update) resolveUnknownWrite(ctx context.Context, lane *registry.Lane, w write, doubt error) (registry.Result, error) {
	doubted, taken, err := lane.Resolve(ctx)
	lane.Release()
	switch {
	case err != nil:
		return registry.Result{}, u.doubtOrLoss(ctx, doubt)
	case !u.Rules.WasApplied(doubted, taken.Receipt):
		// A restored etcd says so too.
		if err := u.checkHistory(ctx); err != nil || etcdconn.IsTransient(doubt) {
			return registry.Result{}, err
		}
		return registry.Result{}, doubt
	}
	// What the write read was lost with its answer, and is still in etcd's history.
	result := registry.Result{Applied: true, Write: taken.Write}
	var gets []kv.Op
	for _, i := range w.added {
		gets = append(gets, u.keysOf(i).GetWith(&pb.RangeRequest{Revision: taken.Write.Revision - 1}))
	}
	if len(gets) > 0 {
		if result.Found, err = etcdconn.RetryTransient(ctx, func() (registry.Found, error) { return u.Registry.ReadTested(ctx, gets...) }); err != nil {
			return registry.Result{}, u.doubtOrLoss(ctx, doubt)
		}
	}
	return result, nil
}

func (u *update) doubtOrLoss(ctx context.Context, doubt error) error {
	if errors.Is(u.checkHistory(ctx), registry.ErrHistoryLost) {
		return registry.ErrHistoryLost
	}
	return UncertainError{doubt}
}

// checkHistory returns nil if the etcd that has just answered is the one that the update began on.
func (u *update) checkHistory(ctx context.Context) error {
	if u.Registry.Reconnects() != u.cluster.Reconnects {
		u.Registry.Doubt() // a view from over the new connection may have been read before this answer came
	}
	now, err := etcdconn.RetryTransient(ctx, func() (record.ClusterView, error) { return u.Cluster(ctx) })
	switch {
	case err != nil:
		return UncertainError{err}
	case now.Self.Identity != u.cluster.Self.Identity || now.Era.ID != u.cluster.Era.ID:
		return registry.ErrHistoryLost
	}
	return nil
}

// finish works out the results of an applied write.
func (u *update) finish(ctx context.Context, w write, after []record.Counter, result registry.Result) (_ []record.Counter, done bool, err error) {
	if err := u.checkHistory(ctx); err != nil {
		return nil, false, err
	}
	if u.written = result.Write; len(w.added) > 0 {
		for n, i := range w.added {
			u.seen.Counters[i] = Of(after[i].CounterKey, result.Found[n])
		}
		copy(after, u.seen.Counters)
		u.decider.Decide(after)
	}
	revision := result.Write.Revision
	for i := range after {
		switch c := &after[i]; {
		case c.Writes == 0:
			c.Stored.Fence, c.Stored.FencedBy = 0, ""
		case slices.Contains(w.added, i):
			c.Stored.Version, c.Stored.HasParts = revision, true
			c.Stored.Fence, c.Stored.FencedBy = 0, ""
		case c.Exists:
			c.Stored = record.StoredCounter{Revision: revision, Version: revision, ExpiresMs: c.ExpiresMs, Repair: c.Repair, Shared: w.shares[i]}
		default:
			c.Stored = record.StoredCounter{}
		}
	}
	return after, true, nil
}
