package clustertest

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"snowflaked/api"
	"snowflaked/registry"
	"snowflaked/registry/record"
)

// traffic counts a fleet's calls to etcd, and limits how many are in flight.
type traffic struct {
	renewals, reads, listings, writes, grants, failures atomic.Int64

	inFlight chan struct{}
	// minLease keeps etcd, whose clock is real, from ending the leases of hosts whose clocks are paced.
	minLease time.Duration
}

func (t *traffic) admit(kind *atomic.Int64) (done func()) {
	kind.Add(1)
	t.inFlight <- struct{}{}
	return func() { <-t.inFlight }
}

func (t *traffic) observe(_ time.Duration, err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		t.failures.Add(1)
	}
}

type countedStore struct {
	*registry.Registry
	*traffic
}

func (s countedStore) Renew(ctx context.Context, lease record.Lease) error {
	defer s.admit(&s.renewals)()
	return s.Registry.Renew(ctx, lease)
}

func (s countedStore) ReadSlots(ctx context.Context, layout api.Layout, slots []api.Slot) (record.Snapshot, error) {
	defer s.admit(&s.reads)()
	return s.Registry.ReadSlots(ctx, layout, slots)
}

func (s countedStore) ListSlots(ctx context.Context) (record.Snapshot, error) {
	defer s.admit(&s.listings)()
	return s.Registry.ListSlots(ctx)
}

func (s countedStore) WriteSlot(ctx context.Context, write record.SlotWrite) (bool, error) {
	defer s.admit(&s.writes)()
	return s.Registry.WriteSlot(ctx, write)
}

func (s countedStore) Grant(ctx context.Context, ttl time.Duration) (record.Lease, error) {
	defer s.admit(&s.grants)()
	return s.Registry.Grant(ctx, max(ttl, s.minLease))
}
