package registry

import (
	"context"
	"errors"
	"slices"
	"time"

	"snowflaked/registry/etcdconn"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// MaxUpdateKeys leaves room for an update's other comparisons within maxTxnOps.
const MaxUpdateKeys = 100

// updatePatience outlasts an election.
const updatePatience = 4500 * time.Millisecond

// UncertainError means that an update may have been applied, or may still be.
type UncertainError struct{ Cause error }

func (e UncertainError) Error() string { return "outcome unknown: " + e.Cause.Error() }

var (
	// ErrContended means that other hosts kept the counters busy until the update's time was up.
	ErrContended = errors.New("other hosts kept these counters busy for too long; try again")
	// ErrHistoryLost means that etcd lost history during an update, whose results must not be used.
	ErrHistoryLost = errors.New("etcd lost history during the command")

	errNotExamined = errors.New("the cluster's record is missing, is another cluster's, or cannot be written; see: snowflaked status")
)

// Decider says what an Update does.
type Decider interface {
	// Begin starts an attempt. Until the next, Decide must depend on nothing but its argument.
	Begin(ClusterView)
	// Decide edits the counters. Only its last call takes effect.
	Decide([]Counter)
}

// Known is counters as they were in one era.
type Known struct {
	Era      string
	Counters []Counter
}

// update is one run of Update.
type update struct {
	*Writer
	decider Decider
	cluster ClusterView
	seen    Known
	keys    []string
	// fresh is set once seen was read during this update, and is no longer a guess.
	fresh      bool
	conflicts  int
	answeredAt time.Time
	token      string // in this update's fences
	turn       turn

	awaitedFence int64
	awaitedSince time.Time
}

// Update changes counters in one linearizable step, and returns them as they then are.
//
// guesses is what they are believed to be. With a right guess, or any guess of a shared counter
// that is only added to, it takes one round trip.
// After any error but an UncertainError or ErrHistoryLost, nothing was changed.
func (w *Writer) Update(ctx context.Context, guesses Known, decider Decider) (Known, error) {
	ctx, cancel := context.WithTimeout(ctx, updatePatience)
	defer cancel()
	u := update{Writer: w, decider: decider, seen: guesses, keys: make([]string, len(guesses.Counters))}
	for i := range u.keys {
		u.keys[i] = w.registry.counterKey(guesses.Counters[i].CounterKey)
	}
	for ctx.Err() == nil {
		after, done, err := u.attempt(ctx)
		if err != nil && ctx.Err() != nil && u.wasOnlyContended(err) {
			break
		}
		// Only the winner of a race looks, or a whole fleet would list its slots at once.
		if done && u.conflicts > 0 {
			w.registry.upgradeIfPossible(ctx, u.cluster)
		}
		if done || err != nil {
			return Known{Era: u.seen.Era, Counters: after}, err
		}
	}
	return Known{}, ErrContended
}

// wasOnlyContended reports whether an update that ran out of time changed nothing, and was being answered until then.
func (u *update) wasOnlyContended(err error) bool {
	_, uncertain := errors.AsType[UncertainError](err)
	return !uncertain && !errors.Is(err, ErrHistoryLost) && time.Since(u.answeredAt) < etcdconn.CallTimeout/2
}

// attempt decides on what has been seen, and takes the one step that the decision needs next.
func (u *update) attempt(ctx context.Context) (after []Counter, done bool, err error) {
	if err := u.checkCluster(ctx); err != nil {
		return nil, false, err
	}
	u.decider.Begin(u.cluster)
	after = slices.Clone(u.seen.Counters)
	u.decider.Decide(after)
	writes := slices.ContainsFunc(after, func(c Counter) bool { return c.Writes > 0 })
	switch {
	case !writes && !u.holdsFence() && !u.turn.held():
		if u.fresh {
			return after, true, nil
		}
		return nil, false, u.refresh(ctx)
	case u.mustWait(ctx):
		// Trying for the fence at once, not after a read, gives a distant host its share of turns.
		if u.needsFence(after) {
			return nil, false, u.fence(ctx, after, true)
		}
		return nil, false, u.refresh(ctx)
	case u.needsFence(after) && slices.ContainsFunc(u.toFence(after), u.unfenced):
		return nil, false, u.fence(ctx, after, false)
	}
	return u.commit(ctx, after)
}

// checkCluster makes sure that etcd has been searched for lost history since it could last have lost any.
func (u *update) checkCluster(ctx context.Context) error {
	view := u.registry.trustedView()
	// No guard would notice the end of a freeze or of settling.
	if view == nil || u.cluster.Era == "" && (view.Freeze != nil || view.Settling) {
		read, err := u.registry.ReadCluster(ctx)
		if err != nil {
			return err
		}
		if !read.Examined {
			return errNotExamined
		}
		view = &read
	}
	u.cluster = *view
	if u.seen.Era != view.Era { // revisions repeat from one era to the next
		for i, guess := range u.seen.Counters {
			u.seen.Counters[i] = Counter{CounterKey: guess.CounterKey}
		}
		u.seen.Era, u.fresh = view.Era, false
	}
	return nil
}

func (u *update) eraGuards() []clientv3.Cmp {
	if u.registry.backend.Embedded { // its revisions cannot repeat while this process runs
		return []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(u.registry.eraKey()), "=", u.cluster.eraVersion.Revision)}
	}
	return unchanged(u.registry.eraKey(), u.cluster.eraVersion)
}

// get reads a counter's record and parts. The embedded etcd has one client, and so no shared counters.
func (u *update) get(i int, options ...clientv3.OpOption) clientv3.Op {
	if !u.registry.backend.Embedded {
		options = append(options, clientv3.WithRange(u.keys[i]+partsEnd))
	}
	return clientv3.OpGet(u.keys[i], options...)
}

// appendReads appends the reads that learn takes.
func (u *update) appendReads(ops []clientv3.Op) []clientv3.Op {
	for i := range u.keys {
		ops = append(ops, u.get(i))
	}
	ops = append(ops, clientv3.OpGet(u.registry.eraKey()))
	if u.takesTurns() {
		ops = append(ops, clientv3.OpGet(u.registry.turnsFolder(), clientv3.WithPrefix()), clientv3.OpGet(u.registry.clusterKey()))
	}
	return ops
}

// learn replaces what has been seen. It reports whether another host had changed a counter since it was read.
func (u *update) learn(found keySets) (conflict bool) {
	calmed := false
	for i := range u.keys {
		old := &u.seen.Counters[i]
		now := counterOf(old.CounterKey, u.keys[i], found[i])
		changed := now.stored.revision != old.stored.revision && (u.fresh || old.Exists)
		now.stored.contended = changed || old.stored.contended
		calmed = calmed || isCalmer(old.stored, now.stored)
		*old, conflict = now, conflict || changed
	}
	u.answeredAt = time.Now()
	if calmed {
		u.conflicts = 0
	}
	u.fresh = versionOf(found[len(u.keys)]) == u.cluster.eraVersion
	if !u.fresh {
		u.registry.witness.distrust()
	}
	if u.takesTurns() {
		u.turn.learn(found[len(u.keys)+1])
		if versionOf(found[len(u.keys)+2]) != u.cluster.Version { // the format may have changed
			u.registry.witness.distrust()
		}
	}
	return conflict
}

func (u *update) refresh(ctx context.Context) error {
	found, err := u.registry.read(ctx, u.appendReads(nil)...)
	if err == nil {
		u.learn(found)
	}
	return err
}
