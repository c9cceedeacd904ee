package sequence

import (
	"context"
	"errors"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/record"
	"snowflaked/registry/retry"
)

// A host hands out numbers only while it is registered in etcd as a holder of blocks. Whoever raises
// a floor waits for every registered host, so one that is cut off either delays the floor or has stopped.

const (
	retryInterval    = time.Second
	renewalsPerLease = 10
	minLease         = 5 * time.Second
)

func (s *Set) registered() bool { return s.config.Registry.Embedded() || isAhead(s.registeredUntil) }

// isAhead asks both clocks, since the monotonic one stops while a host is suspended.
func isAhead(end time.Time) bool {
	now := time.Now()
	return now.Before(end) && now.UnixNano() < end.UnixNano()
}

func (s *Set) awaitRegistration(seq *sequence) {
	if len(seq.waiting) == 0 {
		return
	}
	s.unregistered[seq] = struct{}{}
	retry.Signal(s.wanted)
}

// registration is the state of Run.
type registration struct {
	*Set
	holder    record.BlockHolder
	lease     record.Lease
	ttl       time.Duration
	renewedAt time.Time
	// extendedTo is the end of the last registration that was confirmed.
	extendedTo time.Time
	begun      bool
	// era is that of the last registration, and absent is set if etcd has lacked it since.
	era    record.Era
	absent bool
}

// Run registers the host when its first number is asked for, and from then on applies other hosts' floors.
func (s *Set) Run(ctx context.Context) {
	if s.config.Registry.Embedded() {
		return
	}
	r := registration{Set: s, holder: record.BlockHolder{Host: s.config.Host}}
	defer r.leave(ctx)
	var retried <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wanted:
		case <-retried:
		case <-s.config.News:
			if !r.begun || r.isUpToDate(s.config.Latest()) {
				continue
			}
		}
		err := r.confirm(ctx)
		s.serveUnregistered(err)
		if retried = time.After(retryInterval); err == nil {
			retried = time.After(r.ttl / renewalsPerLease)
		}
	}
}

// isUpToDate reports whether a view shows the registration, and no floor or thaw that is new to it.
func (r *registration) isUpToDate(view record.ClusterView) bool {
	isShown := view.Self.Identity == r.holder.Process && view.Self.BlocksLease == r.lease
	return isShown && view.LastFloor == r.holder.Floors && view.FrozenByLoss() == r.era.FrozenByLoss()
}

// confirm extends the registration, once every floor up to now has been applied.
func (r *registration) confirm(ctx context.Context) error {
	store := r.config.Registry
	if err := r.config.Ready(ctx); err != nil {
		return err
	}
	era := store.Seen().Era
	if identity := store.Identity(); identity != r.holder.Process { // the old lease may be a twin's too
		r.holder.Process, r.lease = identity, 0
	}
	if err := r.keepLease(ctx); err != nil {
		return err
	}
	last, present, err := store.LastFloor(ctx, r.holder.Process, r.lease)
	if err != nil {
		return err
	}
	switch {
	case !r.begun: // every block that it takes from now on is above these floors
		r.holder.Era, r.holder.Floors = era, last
	case r.holder.Era != era || last < r.holder.Floors:
		r.holder.Era, r.holder.Floors, present = era, 0, false
	}
	if !present {
		// Floors that were raised meanwhile did not wait for this host.
		r.absent = true
		r.extendTo(time.Time{})
		if err := r.put(ctx, r.holder); err != nil {
			return err
		}
		r.begun = true
		if last, _, err = store.LastFloor(ctx, r.holder.Process, r.lease); err != nil {
			return err
		}
	}
	if err := r.applyFloors(ctx, last); err != nil {
		return err
	}
	view := r.config.Latest()
	if view.Era.ID != era {
		return registry.ErrStale
	}
	// This comes last, since the registration can run out during any call above.
	if !isAhead(r.extendedTo) || r.absent && tally.MayHaveMissedAFloor(r.era, view) {
		r.DropBlocks()
	}
	r.era, r.absent, r.extendedTo = view.Era, false, r.renewedAt.Add(r.ttl)
	r.extendTo(r.extendedTo)
	return nil
}

func (r *registration) keepLease(ctx context.Context) (err error) {
	askedAt := time.Now()
	// After a step of the wall clock only a new reading makes registered true again.
	if age := askedAt.Sub(r.renewedAt); r.lease != 0 && max(age, askedAt.Round(0).Sub(r.renewedAt)) < r.ttl/renewalsPerLease {
		return nil
	}
	if r.lease != 0 {
		err = r.config.Registry.Renew(ctx, r.lease)
	}
	if r.lease == 0 || errors.Is(err, etcdconn.ErrLeaseLost) {
		r.ttl = max(r.config.Reserve(), minLease)
		r.lease, err = r.config.Registry.Grant(ctx, r.ttl)
	}
	if err == nil {
		r.renewedAt = askedAt
	}
	return err
}

func (r *registration) put(ctx context.Context, holder record.BlockHolder) error {
	err := r.config.Registry.PutBlockHolder(ctx, holder, r.lease)
	if errors.Is(err, etcdconn.ErrLeaseLost) {
		r.lease, r.absent = 0, true
		if err = r.keepLease(ctx); err == nil {
			err = r.config.Registry.PutBlockHolder(ctx, holder, r.lease)
		}
	}
	return err
}

func (r *registration) applyFloors(ctx context.Context, last int64) error {
	if last == r.holder.Floors {
		return nil
	}
	floors, err := r.config.Registry.Floors(ctx, r.holder.Floors)
	if err != nil {
		return err
	}
	r.dropUpTo(floors)
	applied := r.holder
	applied.Floors = last
	if err = r.put(ctx, applied); err == nil {
		r.holder = applied
	}
	return err
}

func (r *registration) extendTo(until time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	identity := r.config.Registry.Identity()
	if until.IsZero() || r.holder.Process != identity {
		r.registeredUntil = time.Time{}
		return
	}
	r.registeredUntil, r.registeredAs = until, identity
}

// EndOutdatedRegistration ends one that was made under an earlier identity. After a refill no floor waits for that.
func (s *Set) EndOutdatedRegistration() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.registeredAs != s.config.Registry.Identity() {
		s.registeredUntil = time.Time{}
	}
}

// serveUnregistered goes on with the orders that waited for an attempt to register.
func (s *Set) serveUnregistered(failure error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var refusal *api.Refusal
	if failure != nil {
		refusal = api.Refuse(api.Unavailable, "no number was handed out, as this host cannot learn of new floors: %v", failure)
	}
	waiting := s.unregistered
	s.unregistered = map[*sequence]struct{}{}
	for seq := range waiting {
		s.serve(seq, refusal)
	}
}

// leave lets floors stop waiting for this host.
func (r *registration) leave(ctx context.Context) {
	r.extendTo(time.Time{})
	if r.lease != 0 {
		_ = r.config.Registry.Revoke(context.WithoutCancel(ctx), r.lease) // failing that, the next process removes the key
	}
}
