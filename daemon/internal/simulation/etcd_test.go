package simulation

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/api"
	"snowflaked/clockguard/statedir"
	"snowflaked/clockguard/statedir/statedirtest"
	"snowflaked/daemon/internal/keeper"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdfake"
	"snowflaked/registry/record"
)

// snapshot is etcd as it was.
type snapshot struct {
	etcdfake.Snapshot
	revision int64
}

// open returns an etcd of its own, in which no time passes.
func (s snapshot) open() *etcdfake.Etcd {
	etcd := etcdfake.New(func() time.Duration { return 0 })
	etcd.RollBack(s.Snapshot)
	return etcd
}

func (w *world) registryOn(etcd etcdconn.Etcd) *registry.Registry {
	return registry.On(etcd, etcdconn.Backend{Name: "the simulated etcd", Embedded: w.standalone}, registry.DefaultPrefix)
}

// startEtcd gives etcd a log of some length, as one that is in use has.
func (w *world) startEtcd() {
	w.etcd = etcdfake.New(w.elapsed)
	for range 100 {
		_ = w.etcd.Revoke(context.Background(), must(w.etcd.Grant(context.Background(), 0)))
	}
	w.observer = w.registryOn(w.etcd)
}

// view reads etcd as an operator would, past every fault.
func (w *world) view(slot api.Slot) record.SlotView {
	return must(w.observer.ReadSlots(context.Background(), w.settings.Layout, []api.Slot{slot})).Slots[0]
}

func (w *world) cluster() record.ClusterView {
	return must(w.observer.ReadCluster(context.Background()))
}

func (w *world) saveEtcd() *snapshot { return &snapshot{w.etcd.Save(), w.etcd.Revision()} }

// loss is one way for etcd to forget.
type loss struct {
	kind fault
	// bump is added to the revision, and other programs make otherWrites before any host does.
	bump        int64
	otherWrites int
}

// loseHistory makes etcd forget, provided that every host could notice. A host that remembers nothing
// of what was lost, finds no other sign, and gets to etcd before the others, is beyond every design.
func (h *host) loseHistory(kind fault) {
	w := h.world
	l := loss{kind: kind, otherWrites: pick(w, 0, 200)}
	if kind == etcdRestored {
		l.bump = pick[int64](w, 0, 1000)
	}
	cluster := w.checkFreeze()
	if w.lossUnrecorded || cluster.Era.ID == "" {
		return
	}
	receiptsAlone := false
	for _, witness := range w.hosts {
		seen := keeper.SeenOf(witness.flushed().Seen())
		byReceipt, byOtherSign := w.signsOf(l, seen)
		if seen.Era != cluster.Era.ID || !byReceipt && !byOtherSign {
			return
		}
		receiptsAlone = receiptsAlone || !byOtherSign
	}
	switch kind {
	case etcdRestored:
		w.etcd.Restore(w.snapshot.Snapshot, l.bump)
	case etcdRolledBack:
		w.etcd.RollBack(w.snapshot.Snapshot)
	default:
		w.etcd.Wipe()
	}
	for n := range l.otherWrites {
		put := &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: []byte("/other"), Value: []byte(strconv.Itoa(n))}}
		must(w.etcd.Txn(context.Background(), &pb.TxnRequest{Success: []*pb.RequestOp{{Request: put}}}))
	}
	w.lossUnrecorded = true
	w.backup.noteLoss(cluster)
	w.seeIf(lossShownByReceiptsAlone, receiptsAlone)
	h.suffer(kind, fmt.Sprintf("bumped by %d, with %d writes of others", l.bump, l.otherWrites))
	// The worst follows if a host is cut off in a slot that etcd has forgotten, while others look for one.
	if w.oneIn(2) {
		h.cutOff(w.now + w.between(0, longestDelay))
		w.orderTogether(w.hosts...)
	}
}

// signsOf says how a host could notice a loss, worked out apart from the daemon.
func (w *world) signsOf(l loss, seen record.Seen) (byReceipt, byOtherSign bool) {
	if l.kind == etcdWiped {
		return false, true
	}
	old := w.registryOn(w.snapshot.open())
	receipts := must(old.ReadReceipts(context.Background(), "any"))
	byReceipt = slices.ContainsFunc(seen.Writes, func(write record.Write) bool { return receipts[write.Lane].Puts < write.Puts })

	// Leases that run out and writes that arrive late move a restored etcd on by less than this.
	const margin = 16
	byEra := must(old.ReadCluster(context.Background())).Era.ID != seen.Era
	byRevision := seen.Revision >= w.snapshot.revision+l.bump+int64(l.otherWrites)+margin
	byLog := l.kind == etcdRestored && seen.LogIndex >= uint64(l.otherWrites)+4*margin
	return byReceipt, byEra || byRevision || byLog
}

// flushed returns what a power cut would leave.
func (h *host) flushed() *statedir.State {
	state, err := statedir.Load(&statedirtest.Disk{State: h.disk.State}, h.clock)
	if err != nil {
		return &statedir.State{}
	}
	return state
}

// checkFreeze holds the hosts to one freeze for each loss, and to none at any other time. It returns what it has read.
func (w *world) checkFreeze() record.ClusterView {
	cluster := w.cluster()
	if era := cluster.Era; !slices.Contains(w.eras, era.ID) && era.ID != "" {
		// A standalone host that ends just as it has recorded a loss records it again. One thaw still ends both.
		again := w.standalone && w.frozen
		if w.eras = append(w.eras, era.ID); era.Frozen != nil && !w.lossUnrecorded && !again {
			w.violate("false alarm: %s", era.Frozen.Cause)
		}
		w.lossUnrecorded = w.lossUnrecorded && era.Frozen == nil
	}
	w.frozen = cluster.Era.Frozen != nil
	return cluster
}
