package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/keeper"
	"snowflaked/registry"
	"snowflaked/registry/etcdtest"
)

// outlastsTheTest keeps real time out of the comparison: leases end by being revoked.
const outlastsTheTest = time.Hour

// side is one store, and the things of its own that operations refer to by index.
type side struct {
	store    keeper.Store
	settling func() registry.Lease
	leases   []registry.Lease
	reads    []registry.Snapshot
	versions []registry.Version // in the order first seen
}

// outcome is an operation's result, with leases and revisions numbered alike on both sides.
type outcome struct {
	Applied, LeaseLost bool
	Snapshot           registry.Snapshot
}

type operation struct {
	name string
	run  func(context.Context, *side) (outcome, error)
}

var (
	contractLayout = api.DefaultLayout()
	contractSlots  = []api.Slot{{Worker: 10}, {Datacenter: 1}, {Worker: 2}} // in no order
)

func (s *side) renumbered(snapshot registry.Snapshot) outcome {
	number := func(version *registry.Version) {
		if !version.Exists() {
			return
		}
		if version.Value = ""; !slices.Contains(s.versions, *version) {
			s.versions = append(s.versions, *version)
		}
		version.Revision = int64(slices.Index(s.versions, *version) + 1)
	}
	snapshot.Slots = append([]registry.SlotView{}, snapshot.Slots...)
	number(&snapshot.Cluster.Version)
	for n := range snapshot.Slots {
		view := &snapshot.Slots[n]
		number(&view.MarkVersion)
		number(&view.HolderVersion)
		view.Lease = registry.Lease(slices.Index(s.leases, view.Lease) + 1)
	}
	return outcome{Snapshot: snapshot}
}

// fromEnd returns the latest item for age 0, the one before for 1, and at most the oldest.
func fromEnd[T any](items []T, age int) T { return items[max(len(items)-1-age, 0)] }

var (
	readOp = operation{"read", func(ctx context.Context, s *side) (outcome, error) {
		snapshot, err := s.store.ReadSlots(ctx, contractLayout, contractSlots)
		s.reads = append(s.reads, snapshot)
		return s.renumbered(snapshot), err
	}}
	listOp = operation{"list", func(ctx context.Context, s *side) (outcome, error) {
		snapshot, err := s.store.ListSlots(ctx)
		return s.renumbered(snapshot), err
	}}
	grantOp = operation{"grant", func(ctx context.Context, s *side) (outcome, error) {
		lease, err := s.store.Grant(ctx, outlastsTheTest)
		s.leases = append(s.leases, lease)
		return outcome{}, err
	}}
	settleOp = operation{"end settling", func(ctx context.Context, s *side) (outcome, error) {
		return outcome{}, s.store.Revoke(ctx, s.settling())
	}}
)

func createOp(id string) operation {
	return operation{"create " + id, func(ctx context.Context, s *side) (outcome, error) {
		return outcome{}, s.store.CreateCluster(ctx, id, contractLayout, outlastsTheTest)
	}}
}

func renewOp(age int) operation {
	return operation{fmt.Sprint("renew lease of age ", age), func(ctx context.Context, s *side) (outcome, error) {
		return outcome{}, s.store.Renew(ctx, fromEnd(s.leases, age))
	}}
}

func revokeOp(age int) operation {
	return operation{fmt.Sprint("revoke lease of age ", age), func(ctx context.Context, s *side) (outcome, error) {
		return outcome{}, s.store.Revoke(ctx, fromEnd(s.leases, age))
	}}
}

// slotWrite is a write on the strength of an earlier read.
type slotWrite struct {
	slot, readAge, leaseAge, seconds int
	token                            string
	registers                        bool
}

func writeOp(w slotWrite) operation {
	return operation{fmt.Sprintf("write %+v", w), func(ctx context.Context, s *side) (outcome, error) {
		seen := fromEnd(s.reads, w.readAge)
		seen.Cluster.Layout = contractLayout // it names the keys, even if the read found no record
		mark := registry.Mark{Until: origin.Add(time.Duration(w.seconds) * time.Second), Token: w.token, Host: "host", Clock: origin}
		write := registry.SlotWrite{Cluster: seen.Cluster, Seen: seen.Slots[w.slot], Mark: mark}
		if w.registers {
			write.Holder, write.Lease = &registry.Holder{Host: "host", Since: origin, Process: w.token}, fromEnd(s.leases, w.leaseAge)
		}
		applied, err := s.store.WriteSlot(ctx, write)
		return outcome{Applied: applied}, err
	}}
}

func scriptedOperations() []operation {
	acquire, extend := slotWrite{token: "a", seconds: 1, registers: true}, slotWrite{token: "a", seconds: 2}
	return []operation{
		readOp, listOp, grantOp, createOp("first"), createOp("second"),
		writeOp(acquire), // the cluster record has changed since the read
		readOp, settleOp, writeOp(acquire), writeOp(acquire), listOp,
		readOp, writeOp(extend), readOp, writeOp(extend), // the same value takes a new revision
		writeOp(slotWrite{token: "a", seconds: 1}), // so a late write of the same claim fails
		readOp, renewOp(0), revokeOp(0), renewOp(0), revokeOp(0),
		writeOp(extend), writeOp(acquire), // the slot key has gone: the guard fails before the lease is looked at
		readOp, writeOp(acquire), listOp, // the lease has gone: not even the mark is written
		grantOp, writeOp(acquire), readOp, grantOp, writeOp(acquire), // the key moves to another lease
		revokeOp(1), readOp, writeOp(slotWrite{seconds: 1}), listOp, revokeOp(0), listOp,
	}
}

func randomOperation(random *rand.Rand) operation {
	switch n := random.IntN(16); {
	case n < 5:
		return readOp
	case n == 5:
		return listOp
	case n == 6:
		return grantOp
	case n == 7:
		return renewOp(random.IntN(3))
	case n == 8:
		return revokeOp(random.IntN(3))
	}
	return writeOp(slotWrite{
		slot: random.IntN(len(contractSlots)), readAge: random.IntN(2) * random.IntN(4), leaseAge: random.IntN(3),
		seconds: random.IntN(3), token: []string{"", "a", "b"}[random.IntN(3)], registers: random.IntN(2) == 0,
	})
}

func TestFakeEtcdMatchesRealEtcd(t *testing.T) {
	cluster, fake := etcdtest.Start(t, 1), newFakeEtcd(func() time.Duration { return 0 })
	fakeSide := &side{store: fake, settling: func() registry.Lease { return fake.settling }}
	realSide := &side{store: cluster.Registry(), settling: func() registry.Lease {
		found, err := cluster.Client().Get(t.Context(), registry.DefaultPrefix+"/settling")
		if err != nil || len(found.Kvs) != 1 {
			t.Fatalf("no settling key: %v", err)
		}
		return registry.Lease(found.Kvs[0].Lease)
	}}
	operations, random := scriptedOperations(), rand.New(rand.NewPCG(*firstSeed, 0))
	for range 400 {
		operations = append(operations, randomOperation(random))
	}
	for n, op := range operations {
		run := func(s *side) outcome {
			result, err := op.run(t.Context(), s)
			if result.LeaseLost = errors.Is(err, registry.ErrLeaseLost); err != nil && !result.LeaseLost {
				t.Fatalf("operation %d, %s: %v", n, op.name, err)
			}
			return result
		}
		if got, want := run(fakeSide), run(realSide); !reflect.DeepEqual(got, want) {
			t.Fatalf("operation %d, %s, with -seed %d:\nfake: %+v\nreal: %+v", n, op.name, *firstSeed, got, want)
		}
	}
	if len(realSide.versions) < 20 {
		t.Errorf("only %d writes were seen to apply, which compares too little", len(realSide.versions))
	}
}
