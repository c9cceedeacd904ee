package counters

import (
	"context"
	"errors"
	"slices"
	"time"

	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
	"snowflaked/registry/retry"
)

// MaxUpdateKeys leaves room for an update's other comparisons.
const MaxUpdateKeys = registry.MaxCompares - 2

// updatePatience outlasts an election.
const updatePatience = 4500 * time.Millisecond

// UncertainError means that an update may have been applied, or may still be.
type UncertainError struct{ Cause error }

func (e UncertainError) Error() string { return "outcome unknown: " + e.Cause.Error() }

// ErrContended means that other hosts kept the counters busy until the update's time was up.
var ErrContended = errors.New("other hosts kept these counters busy for too long; try again")

// Decider says what an Update does.
type Decider interface {
	// Begin starts an attempt. Until the next, Decide must depend on nothing but its argument.
	Begin(record.ClusterView)
	// Decide edits the counters. Only its last call takes effect.
	Decide([]record.Counter)
	// Sending is given each decision before etcd is. No earlier one of the update has been applied.
	Sending(before, after []record.Counter)
}

// Known is counters as they were in one era.
type Known struct {
	Era      string
	Counters []record.Counter
}

// Updated is the counters after an update.
type Updated struct {
	Known
	// Before is what the update found. Write is zero if it wrote nothing.
	Before []record.Counter
	Write  record.Write
}

// Size returns how many counters the update wrote, and how many bytes their names have.
func (u Updated) Size() (written, nameBytes int) {
	for i := range u.Counters {
		if counter := &u.Counters[i]; counter.Writes > 0 {
			written, nameBytes = written+1, nameBytes+len(counter.Name)
		}
	}
	return written, nameBytes
}

// update is one run of Update.
type update struct {
	*Store
	decider Decider
	cluster record.ClusterView
	seen    Known
	keys    []string
	// fresh is set once seen was read during this update, and is no longer a guess.
	fresh      bool
	conflicts  int
	answeredAt time.Time
	token      string // in this update's fences
	// exact is set if additions would make the transaction too large.
	exact   bool
	written record.Write

	awaitedFence int64
	awaitedSince time.Time
}

// Update changes counters in one linearizable step.
//
// guesses is what they are believed to be. With a right guess, or any guess of a shared counter
// that is only added to, it takes one round trip.
// After any error but an UncertainError or registry.ErrHistoryLost, nothing was changed.
func (s *Store) Update(ctx context.Context, guesses Known, decider Decider) (Updated, error) {
	ctx, cancel := retry.WithPatience(ctx, updatePatience)
	defer cancel()
	u := update{Store: s, decider: decider, seen: guesses, keys: make([]string, len(guesses.Counters))}
	for i := range u.keys {
		u.keys[i] = s.Registry.Key(guesses.Counters[i].Path())
	}
	for ctx.Err() == nil {
		after, done, err := u.attempt(ctx)
		if errors.Is(err, registry.ErrStale) {
			continue // the next attempt reads the cluster first
		}
		if err != nil && ctx.Err() != nil && u.wasOnlyContended(err) {
			break
		}
		if done || err != nil {
			return Updated{Known: Known{Era: u.seen.Era, Counters: after}, Before: u.seen.Counters, Write: u.written}, err
		}
	}
	return Updated{}, ErrContended
}

// wasOnlyContended reports whether an update that ran out of time changed nothing, and was being answered until then.
func (u *update) wasOnlyContended(err error) bool {
	_, uncertain := errors.AsType[UncertainError](err)
	return !uncertain && !errors.Is(err, registry.ErrHistoryLost) && time.Since(u.answeredAt) < etcdconn.CallTimeout/2
}

// attempt decides on what has been seen, and takes the one step that the decision needs next.
func (u *update) attempt(ctx context.Context) (after []record.Counter, done bool, err error) {
	if err := u.checkCluster(ctx); err != nil {
		return nil, false, err
	}
	u.decider.Begin(u.cluster)
	after = slices.Clone(u.seen.Counters)
	u.decider.Decide(after)
	writes := slices.ContainsFunc(after, func(c record.Counter) bool { return c.Writes > 0 })
	switch {
	case !writes && !u.holdsFence():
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

func (u *update) checkCluster(ctx context.Context) error {
	view, err := u.Cluster(ctx)
	if err != nil {
		return err
	}
	if u.cluster = view; u.seen.Era != view.Era.ID { // revisions repeat from one era to the next
		for i, guess := range u.seen.Counters {
			u.seen.Counters[i] = record.Counter{CounterKey: guess.CounterKey}
		}
		u.seen.Era, u.fresh = view.Era.ID, false
	}
	return nil
}

func (u *update) isAddition(i int, after []record.Counter) bool {
	return !u.exact && u.Rules.IsAddition(&u.seen.Counters[i], &after[i])
}

// keysOf returns a counter's record and parts. The embedded etcd has one client, and so no shared counters.
func (u *update) keysOf(i int) kv.Keys {
	if u.Registry.Embedded() {
		return kv.One(u.keys[i])
	}
	return kv.Keys{Key: u.keys[i], End: u.keys[i] + partsEnd}
}

// reads returns the reads that learn takes.
func (u *update) reads() []kv.Op {
	ops := make([]kv.Op, 0, len(u.keys)+1)
	for i := range u.keys {
		ops = append(ops, u.keysOf(i).Get())
	}
	return append(ops, kv.One(u.Registry.Key(record.EraKey)).Get())
}

// learn replaces what has been seen. It reports whether another host had changed a counter since it was read.
func (u *update) learn(found registry.Found) (conflict bool) {
	reset := false
	for i := range u.keys {
		old := &u.seen.Counters[i]
		now := Of(old.CounterKey, found[i])
		changed := now.Stored.Revision != old.Stored.Revision && (u.fresh || old.Exists)
		now.Stored.Contended = changed || old.Stored.Contended
		reset = reset || resetsConflictCount(old.Stored, now.Stored)
		*old, conflict = now, conflict || changed
	}
	u.answeredAt = time.Now()
	if reset {
		u.conflicts = 0
	}
	if u.fresh = found.One(len(u.keys)).Value == u.cluster.EraVersion.Value; !u.fresh {
		u.Registry.Doubt()
	}
	return conflict
}

func (u *update) refresh(ctx context.Context) error {
	found, err := u.Registry.ReadTested(ctx, u.reads()...)
	if err == nil {
		u.learn(found)
	}
	return err
}
