package registry

import (
	"context"
	"errors"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// MaxUpdateKeys leaves room for the turn queues within maxTxnOps.
const MaxUpdateKeys = 100

const (
	maxTxnOps      = 128 // etcd's default
	updatePatience = 2 * CallTimeout
)

// UncertainError means that an update may have been applied, or may still be.
type UncertainError struct{ Cause error }

func (e UncertainError) Error() string { return "outcome unknown: " + e.Cause.Error() }

var errContended = errors.New("other hosts kept these counters busy for too long; try again")

// Update changes counters in one linearizable step, and returns them as they then are.
//
// guesses is what they are believed to be; a right guess makes a write one round trip.
// decide edits the counters and adds to Writes for each change. It is called again
// whenever they turn out to be different, and only its last call takes effect.
// After any error but an UncertainError, nothing was changed.
func (r *Registry) Update(ctx context.Context, guesses []Counter, decide func([]Counter)) ([]Counter, error) {
	u := update{registry: r, seen: guesses, keys: make([]string, len(guesses)), deadline: time.Now().Add(updatePatience)}
	for i, guess := range guesses {
		u.keys[i] = r.counterKey(guess.CounterKey)
	}
	if !r.backend.Embedded {
		u.turn = newTurn(r.prefix, u.keys)
	}
	for attempt := 0; time.Now().Before(u.deadline); attempt++ {
		work := slices.Clone(u.seen)
		decide(work)
		var err error
		switch writes := slices.ContainsFunc(work, func(c Counter) bool { return c.Writes > 0 }); {
		case writes || u.turn.held():
			// A first failure is usually a stale guess. A second means a rival.
			var applied bool
			if applied, err = u.commit(ctx, work, attempt > 0 || r.contended.Load()); applied {
				r.contended.Store(u.queued)
				return work, nil
			} else if err == nil {
				err = u.awaitTurn(ctx)
			}
		case attempt > 0:
			return work, nil
		default:
			err = u.refresh(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	_, _ = r.txn(ctx, nil, u.turn.leave(), nil) // failing that, the others remove the ticket
	return nil, errContended
}

type update struct {
	registry *Registry
	keys     []string
	seen     []Counter
	turn     turn
	queued   bool // it has had to wait for another host
	deadline time.Time
}

func (u *update) gets() []clientv3.Op {
	gets := make([]clientv3.Op, len(u.keys), len(u.keys)+1)
	for i, key := range u.keys {
		gets[i] = clientv3.OpGet(key)
	}
	return append(gets, u.turn.look()...)
}

func (u *update) learn(found keySets) {
	for i := range u.seen {
		u.seen[i] = counterOf(u.seen[i].CounterKey, found[i])
	}
	u.turn.learn(found[len(u.seen):])
}

func (u *update) refresh(ctx context.Context) error {
	found, err := u.registry.read(ctx, u.gets()...)
	if err == nil {
		u.learn(found)
	}
	return err
}

// commit writes work if nothing has changed, and otherwise learns what has.
func (u *update) commit(ctx context.Context, work []Counter, queue bool) (applied bool, err error) {
	guards, changes := u.turn.guards(), u.turn.leave()
	spareGuards := maxTxnOps - len(guards) - len(work)
	for i := range work {
		// Revisions repeat only after a restore, so the values are compared as far as there is room.
		guard := unchanged(u.keys[i], u.seen[i].Stored)
		guard = guard[:min(len(guard), 1+spareGuards)]
		guards, spareGuards = append(guards, guard...), spareGuards+1-len(guard)
		switch counter := &work[i]; {
		case counter.Writes == 0:
		case counter.Exists:
			counter.Stored.Value = counter.encode()
			changes = append(changes, clientv3.OpPut(u.keys[i], counter.Stored.Value))
		default:
			counter.Stored, changes = Version{}, append(changes, clientv3.OpDelete(u.keys[i]))
		}
	}
	var joins []clientv3.Op
	if queue {
		joins = u.turn.join()
	}
	response, err := u.registry.txn(ctx, guards, changes, append(joins, u.gets()...))
	switch {
	case err != nil && !notApplied(err):
		return false, UncertainError{err}
	case err != nil:
		return false, err
	case !response.Succeeded:
		u.learn(rangesOf(response)[len(joins):])
		return false, nil
	}
	for i := range work {
		if counter := &work[i]; counter.Writes > 0 && counter.Exists {
			counter.Stored.Revision = response.Header.Revision
		}
	}
	return true, nil
}

// awaitTurn returns when no ticket is ahead of ours, with the counters as they are then.
func (u *update) awaitTurn(ctx context.Context) error {
	var head int64
	var since time.Time
	for u.turn.held() && len(u.turn.ahead) > 0 && time.Now().Before(u.deadline) {
		if u.queued = true; u.turn.ahead[0] != head {
			head, since = u.turn.ahead[0], time.Now()
		}
		if time.Since(since) > turnLasts {
			if _, err := u.registry.txn(ctx, nil, u.turn.clear(), nil); err != nil {
				return err
			}
		} else if pause := time.Duration(len(u.turn.ahead)-1)*time.Millisecond/2 + time.Since(since)/8; pause >= time.Millisecond {
			time.Sleep(pause)
		}
		if err := u.refresh(ctx); err != nil {
			return err
		}
	}
	return nil
}
