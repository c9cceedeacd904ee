package simulation

import (
	"context"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/registry"
)

// fakeEtcd is a keeper.Store that answers at once. TestFakeEtcdMatchesRealEtcd holds it to the real one.
// It never loses data, so revisions do not repeat and versions need no value.
type fakeEtcd struct {
	now       func() time.Duration
	revision  int64
	cluster   registry.ClusterView
	settling  registry.Lease
	slots     []registry.SlotView // sorted
	leases    []fakeLease
	lastLease registry.Lease
}

type fakeLease struct {
	id             registry.Lease
	ttl, renewedAt time.Duration
}

func newFakeEtcd(now func() time.Duration) *fakeEtcd { return &fakeEtcd{now: now} }

func (e *fakeEtcd) Name() string { return "the simulated etcd" }

func (e *fakeEtcd) nextVersion() registry.Version {
	e.revision++
	return registry.Version{Revision: e.revision}
}

func (e *fakeEtcd) CreateCluster(ctx context.Context, id string, layout api.Layout, settling time.Duration) error {
	lease, err := e.Grant(ctx, settling)
	if !e.cluster.Version.Exists() {
		record := registry.Cluster{Format: registry.Format, ID: id, Layout: layout}
		e.cluster, e.settling = registry.ClusterView{Cluster: record, Version: e.nextVersion(), Settling: true}, lease
	}
	return err
}

func (e *fakeEtcd) view(slot api.Slot) registry.SlotView {
	e.expireLeases()
	return registry.Snapshot{Slots: e.slots}.View(slot)
}

func (e *fakeEtcd) ReadSlots(_ context.Context, _ api.Layout, slots []api.Slot) (registry.Snapshot, error) {
	e.expireLeases()
	snapshot := registry.Snapshot{Cluster: e.cluster, Slots: make([]registry.SlotView, len(slots))}
	for n, slot := range slots {
		snapshot.Slots[n] = e.view(slot)
	}
	return snapshot, nil
}

func (e *fakeEtcd) ListSlots(context.Context) (registry.Snapshot, error) {
	e.expireLeases()
	return registry.Snapshot{Cluster: e.cluster, Slots: slices.Clone(e.slots)}, nil
}

func (e *fakeEtcd) WriteSlot(_ context.Context, write registry.SlotWrite) (bool, error) {
	view := e.view(write.Seen.Slot)
	if view.MarkVersion != write.Seen.MarkVersion || view.HolderVersion != write.Seen.HolderVersion || e.cluster.Version != write.Cluster.Version {
		return false, nil
	}
	if write.Holder != nil && e.findLease(write.Lease) < 0 {
		return false, registry.ErrLeaseLost
	}
	view.Mark, view.MarkVersion = write.Mark, e.nextVersion()
	if write.Holder != nil {
		view.Holder, view.HolderVersion, view.Lease = *write.Holder, view.MarkVersion, write.Lease
	}
	if n, found := slices.BinarySearchFunc(e.slots, view, func(a, b registry.SlotView) int { return a.Slot.Compare(b.Slot) }); found {
		e.slots[n] = view
	} else {
		e.slots = slices.Insert(e.slots, n, view)
	}
	return true, nil
}

func (e *fakeEtcd) Grant(_ context.Context, ttl time.Duration) (registry.Lease, error) {
	e.lastLease++
	e.leases = append(e.leases, fakeLease{id: e.lastLease, ttl: ttl, renewedAt: e.now()})
	return e.lastLease, nil
}

func (e *fakeEtcd) Renew(_ context.Context, lease registry.Lease) error {
	n := e.findLease(lease)
	if n < 0 {
		return registry.ErrLeaseLost
	}
	e.leases[n].renewedAt = e.now()
	return nil
}

func (e *fakeEtcd) Revoke(_ context.Context, lease registry.Lease) error {
	n := e.findLease(lease)
	if n < 0 {
		return registry.ErrLeaseLost
	}
	e.endLease(n)
	return nil
}

func (e *fakeEtcd) findLease(lease registry.Lease) int {
	e.expireLeases()
	return slices.IndexFunc(e.leases, func(l fakeLease) bool { return l.id == lease })
}

func (e *fakeEtcd) expireLeases() {
	now := e.now()
	for n, lease := range slices.Backward(e.leases) {
		if now-lease.renewedAt > lease.ttl {
			e.endLease(n)
		}
	}
}

func (e *fakeEtcd) endLease(n int) {
	id := e.leases[n].id
	e.leases = slices.Delete(e.leases, n, n+1)
	if id == e.settling {
		e.cluster.Settling = false
	}
	for n := range e.slots {
		if view := &e.slots[n]; view.Lease == id {
			view.Holder, view.HolderVersion, view.Lease = registry.Holder{}, registry.Version{}, 0
		}
	}
}
