package fleet

import (
	"context"
	"sync/atomic"
	"time"

	"snowflaked/registry"
	"snowflaked/registry/record"
	"snowflaked/registry/retry"
)

// clockResponder takes a free responder's key, and answers the other hosts' questions while it has one.
// It asks etcd nothing while there is nothing to do: with a key it watches, and without one it waits for wake.
type clockResponder struct {
	*Clock
	// wake makes it read the keys again.
	wake chan struct{}
	// newPeer is set when another host has taken a key.
	newPeer atomic.Bool
	seen    atomic.Pointer[registry.ClockReplies]

	hasKey bool
	last   record.ClockReply // its latest that etcd took
}

// run calls ready after its first try at a key.
func (r *clockResponder) run(ctx context.Context, ready func()) {
	pace := retry.Pace{First: answerPatience / 3, Most: 5 * time.Second}
	for ctx.Err() == nil {
		var replies registry.ClockReplies
		pace.Until(ctx, func() bool {
			defer ready()
			var err error
			replies, err = r.store.ReadClockReplies(ctx)
			r.last.After = -1 // etcd may have lost it
			return err == nil && r.answer(ctx, replies) == nil
		})
		if !r.hasKey {
			retry.SleepOrWake(ctx, time.Hour, r.wake)
		} else if r.follow(ctx, replies) != nil {
			retry.Sleep(ctx, retry.Jitter(pace.First))
		}
	}
	if r.hasKey {
		r.leave(ctx)
	}
}

// follow answers each question as it is asked, until it has no key or is woken.
func (r *clockResponder) follow(ctx context.Context, replies registry.ClockReplies) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-r.wake:
			cancel()
		case <-ctx.Done():
		}
	}()
	return r.store.FollowClockReplies(ctx, replies, func(replies registry.ClockReplies) (done bool) {
		return r.answer(ctx, replies) != nil || !r.hasKey
	})
}

// answer writes the time if there is a new question, or a free key for a host that has none.
func (r *clockResponder) answer(ctx context.Context, replies registry.ClockReplies) error {
	r.note(replies)
	identity := r.store.Identity()
	key, found := replies.KeyOf(identity)
	// A watch may not show this host's last reply yet.
	if r.hasKey = found; found && (key.After == replies.Question || r.last.After == replies.Question) {
		return nil
	}
	if !found && r.last.Process != "" {
		key, found = replies.KeyOf(r.last.Process) // its identity has changed
	}
	if !found {
		key, found = replies.KeyOf("")
	}
	// Even a write that fails may take the key.
	if r.hasKey = found; !found {
		return nil
	}
	reply := record.ClockReply{Process: identity, Clock: time.UnixMilli(r.local.Read().WallMs()).UTC(), After: replies.Question}
	applied, err := r.store.AnswerTime(ctx, key, reply)
	if applied { // if not, the key has changed, and the watch will say how
		r.last = reply
	}
	return err
}

// note looks for new peers. It is safe to call from any goroutine.
func (r *clockResponder) note(replies registry.ClockReplies) {
	before := r.seen.Swap(&replies)
	for n, key := range replies.Keys {
		if key.Process != "" && key.Process != r.store.Identity() && before != nil && key.Process != before.Keys[n].Process {
			r.newPeer.Store(true)
		}
	}
}

// review takes somebody else's read, which may show a free key, or a question that a stalled watch has missed.
func (r *clockResponder) review(replies registry.ClockReplies) {
	r.note(replies)
	own, hasKey := replies.KeyOf(r.store.Identity())
	if _, free := replies.KeyOf(""); hasKey && own.After != replies.Question || !hasKey && free {
		retry.Signal(r.wake)
	}
}

// leave spares the next host that asks its wait for an answer. Failing that, that host clears the key.
func (r *clockResponder) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leavePatience)
	defer cancel()
	replies, err := r.store.ReadClockReplies(ctx)
	if key, found := replies.KeyOf(r.store.Identity()); err == nil && found {
		_ = r.store.ClearResponderKey(ctx, key)
	}
}
