package simulation

import (
	"bytes"
	"context"
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"snowflaked/api"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdfake"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

var errNoAnswer = errors.New("etcd did not answer")

// link is the etcdconn.Etcd of one process: the way to etcd, with all that can happen on it.
type link struct {
	*process
	etcdfake.Roomy
}

// exchange suspends the keeper for one call. A request once sent arrives whatever becomes
// of its sender, unless etcd is inside the sender.
func exchange[Reply any](ctx context.Context, l link, name string, request func(*etcdfake.Etcd) (Reply, error)) (Reply, error) {
	var none Reply
	if l.rehearsal != nil {
		return request(l.rehearsal)
	}
	if ctx.Err() != nil || l.dead || l.burnFuse() {
		return none, errNoAnswer
	}
	w := l.world
	there, arrives, answered := 100*time.Microsecond+w.upTo(20*time.Millisecond), true, true
	if w.now < l.partitionedUntil {
		arrives, answered = false, false
	} else if kind := pick(w, lostRequest, lateRequest, lostReply); w.enabled[kind] && w.oneIn(w.callsOdds) {
		l.suffer(kind, name)
		arrives, answered = kind != lostRequest, false
		if kind == lateRequest {
			there = etcdconn.CallTimeout + w.upTo(longestDelay)
		}
	}
	var reply Reply
	var err error
	returned := false
	if arrives {
		w.after(there, func() {
			if before := w.etcd.Revision(); !w.standalone || !l.dead {
				reply, err = request(w.etcd)
				w.seeIf(lateWriteApplied, returned && w.etcd.Revision() > before)
			}
		})
	}
	if answered {
		l.suspend(there + w.upTo(20*time.Millisecond))
	} else {
		l.suspend(pick(w, etcdconn.CallTimeout, w.upTo(etcdconn.CallTimeout))) // a broken connection fails early
	}
	if returned = true; !answered || ctx.Err() != nil || l.dead {
		return none, errNoAnswer
	}
	l.reachedEtcd = true
	return reply, err
}

func (l link) command(ctx context.Context, name string, request func(*etcdfake.Etcd) error) error {
	_, err := exchange(ctx, l, name, func(etcd *etcdfake.Etcd) (struct{}, error) { return struct{}{}, request(etcd) })
	return err
}

func (l link) Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	l.noteReceipts(request)
	return exchange(ctx, l, "transaction", func(etcd *etcdfake.Etcd) (*pb.TxnResponse, error) { return etcd.Txn(ctx, request) })
}

func (l link) noteReceipts(request *pb.TxnRequest) {
	for _, op := range request.GetSuccess() {
		if put := op.GetRequestPut(); bytes.Contains(put.GetKey(), []byte(record.ReceiptsFolder)) {
			l.receipts[string(put.GetValue())] = true
		}
		l.noteReceipts(op.GetRequestTxn())
	}
}

func (link) Watch(context.Context, int64, []kv.Watched, func([]*mvccpb.Event) bool) error {
	return etcdfake.ErrWouldWait
}

func (l link) Grant(ctx context.Context, ttl time.Duration) (record.Lease, error) {
	return exchange(ctx, l, "grant", func(etcd *etcdfake.Etcd) (record.Lease, error) { return etcd.Grant(ctx, ttl) })
}

func (l link) Renew(ctx context.Context, lease record.Lease) error {
	return l.command(ctx, "renew", func(etcd *etcdfake.Etcd) error { return etcd.Renew(ctx, lease) })
}

func (l link) Revoke(ctx context.Context, lease record.Lease) error {
	return l.command(ctx, "revoke", func(etcd *etcdfake.Etcd) error { return etcd.Revoke(ctx, lease) })
}

func (l link) LogIndex(ctx context.Context) (uint64, error) {
	if l.world.hidesLogIndex {
		return 0, nil
	}
	return exchange(ctx, l, "status", func(etcd *etcdfake.Etcd) (uint64, error) { return etcd.LogIndex(ctx) })
}

func (l link) Reconnects() uint64 { return l.world.etcd.Reconnects() + l.reconnects }

func (l link) Close() {}

// watchedStore is the real registry. It notes what passes, for the promises to be checked against.
type watchedStore struct {
	*registry.Registry
	p *process
}

func (p *process) watchKeeper() {
	p.keeper.Store = watchedStore{p.registry, p}
	onView := p.keeper.Detector.OnView
	p.keeper.Detector.OnView = func(view record.ClusterView) {
		p.unexamined()
		onView(view)
	}
}

func (s watchedStore) ReadSlots(ctx context.Context, layout api.Layout, slots []api.Slot) (record.Snapshot, error) {
	snapshot, err := s.Registry.ReadSlots(ctx, layout, slots)
	if err == nil {
		s.p.noteTwinsWrite(snapshot.Cluster)
		s.p.unexamined = func() { s.p.noteRead(snapshot) }
	}
	return snapshot, err
}

func (s watchedStore) ListSlots(ctx context.Context) (record.Snapshot, error) {
	listing, err := s.Registry.ListSlots(ctx)
	if err == nil {
		s.p.noteTwinsWrite(listing.Cluster)
		s.p.unexamined = func() { s.p.notePeers(listing) }
		if listing.Cluster.Era.ID == "" { // then it may be used unexamined
			s.p.unexamined()
		}
	}
	return listing, err
}

func (s watchedStore) WriteSlot(ctx context.Context, write record.SlotWrite) (bool, error) {
	p, w := s.p, s.p.world
	p.noteWrite(write)
	applied, err := s.Registry.WriteSlot(ctx, write)
	if w.trace != nil && !p.dead {
		w.logf(p.name, "marks %s until %s for claim %d: applied %t, error %v", write.Seen.Slot, moment(write.Mark.Until.UnixMilli()), w.bids[write.Mark.Token].number, applied, err)
	}
	w.seeIf(slotReleased, applied && write.Mark.Token == "")
	w.seeIf(slotChangedHands, applied && write.Seen.MarkVersion.Exists() && write.Seen.Mark.Host != write.Mark.Host)
	w.seeIf(markPutBack, applied && write.Cluster.Settling && write.Seen.Mark.Token != write.Mark.Token)
	return applied, err
}
