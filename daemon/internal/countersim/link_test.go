package countersim

import (
	"context"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdfake"
	"snowflaked/registry/kv"
	"snowflaked/registry/record"
)

// fate is what the network does to one call.
type fate struct {
	lostRequest, lostAnswer bool
	// refused has etcd answer with an error that is not worth a retry.
	refused bool
	// Either delay may outlast the caller's patience.
	requestDelay, answerDelay time.Duration
}

// link is one process's etcdconn.Etcd. Like the real connection, it waits for etcd, and sends a call once.
type link struct {
	*process
	etcdfake.Roomy
}

// reachable needs the lock.
func (l link) reachable() bool {
	now := l.now()
	return !l.dead.Load() && now >= l.cutOffUntil && now >= l.uses.downUntil
}

// connect returns nil if etcd cannot be reached. A process learns of a restart only here.
func (l link) connect() (to *site, connection uint64) {
	l.awaitResume()
	l.locked(func() {
		if l.reachable() {
			to, connection = l.uses, l.uses.connection()
			if !l.hidesRestarts || l.connected>>32 != to.id {
				l.connected = connection
			}
		}
	})
	return to, connection
}

func (l link) awaitResume() {
	l.until(never/2, func() bool { return l.now() >= l.pausedUntil || l.dead.Load() })
}

func (l link) draw(request *pb.TxnRequest) (f fate) {
	l.locked(func() {
		if l.script != nil {
			f = l.script(request)
		} else if r := l.rand; l.now() < l.badLinkUntil && r.IntN(l.troubledOne) == 0 {
			delay := between(r, 10*time.Millisecond, pick(r, 200*time.Millisecond, 3*time.Second, 8*time.Second))
			f = pick(r, fate{lostRequest: true}, fate{lostAnswer: true}, fate{requestDelay: delay}, fate{answerDelay: delay})
		}
		f.requestDelay += between(l.rand, l.latency/10, l.latency)
		f.answerDelay += between(l.rand, l.latency/10, l.latency)
	})
	return f
}

// call has etcd run apply, under the lock, if the request arrives. request is nil unless it is a transaction.
func call[Result *pb.TxnResponse | record.Lease | uint64](ctx context.Context, l link, request *pb.TxnRequest, apply func(*site) (Result, error)) (none Result, _ error) {
	ctx, cancel := context.WithTimeout(ctx, etcdconn.CallTimeout)
	defer cancel()
	to, connection := l.connect()
	for ; to == nil || ctx.Err() != nil; to, connection = l.connect() {
		if !sleep(ctx, 100*time.Millisecond) {
			return none, rpctypes.ErrNoLeader
		}
	}
	var result Result
	err := rpctypes.ErrPermissionDenied
	f, answered := l.draw(request), make(chan struct{})
	time.AfterFunc(f.requestDelay, func() {
		l.locked(func() {
			if f.lostRequest || connection != to.connection() {
				return
			}
			if !f.refused {
				result, err = apply(to)
			}
			if !f.lostAnswer {
				time.AfterFunc(f.answerDelay, func() { close(answered) })
			}
		})
	})
	select {
	case <-answered:
	case <-ctx.Done():
	}
	l.awaitResume()
	select {
	case <-answered:
		return result, err
	default:
		return none, ctx.Err()
	}
}

// puts reports whether a transaction, if its guards hold, puts a key that begins so.
func puts(request *pb.TxnRequest, beginning string) bool {
	return slices.ContainsFunc(request.GetSuccess(), func(op *pb.RequestOp) bool {
		inner := op.GetRequestTxn()
		return strings.HasPrefix(string(op.GetRequestPut().GetKey()), prefix+beginning) || inner != nil && puts(inner, beginning)
	})
}

func (l link) Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	var wroteAt time.Duration
	response, err := call(ctx, l, request, func(s *site) (*pb.TxnResponse, error) {
		before := s.etcd.Revision()
		response, err := s.etcd.Txn(ctx, request)
		if err != nil {
			return nil, err
		}
		copies := len(request.Success) == 1 && request.Success[0].GetRequestRange().GetRevision() != 0
		touches := response.Succeeded && len(request.Success) == 1 && len(request.Success[0].GetRequestTxn().GetCompare()) == 3 && len(request.Success[0].GetRequestTxn().GetSuccess()) == 1
		l.forked = l.forked || (copies || touches) && l.lossIsPending(s)
		if response.Header.ClusterId = s.id; response.Header.Revision > before {
			l.forgotten = l.forgotten && !puts(request, "blocks/")
			if receipts, _ := s.etcd.Events(response.Header.Revision, rangesOf(record.ReceiptsFolder)); len(receipts) > 0 {
				wroteAt = l.now()
			}
			l.observeWrite(s, l.process)
		}
		return response, nil
	})
	if err == nil && !l.dead.Load() {
		l.locked(func() { l.wroteAt = max(l.wroteAt, wroteAt) })
	}
	return response, err
}

// Watch looks again after each write, and now and then for lapsed leases. On a link that is cut it is silent.
func (l link) Watch(ctx context.Context, from int64, ranges []kv.Watched, deliver func([]*mvccpb.Event) bool) error {
	var watched *site
	connection, err := call(ctx, l, nil, func(s *site) (uint64, error) {
		if watched = s; from == 0 {
			from = s.etcd.Revision() + 1
		}
		if l.mayNotWatch {
			return 0, rpctypes.ErrPermissionDenied
		}
		return s.connection(), nil
	})
	for err == nil {
		var events []*mvccpb.Event
		var changed <-chan struct{}
		var latency time.Duration
		l.awaitResume()
		l.locked(func() {
			switch changed, latency = watched.changed, l.latency; {
			case !l.reachable():
			case l.uses.connection() != connection:
				err = rpctypes.ErrNoLeader
			default:
				events, err = watched.etcd.Events(from, ranges)
				from = max(from, watched.etcd.Revision()+1)
			}
		})
		if err != nil || len(events) > 0 && deliver(events) {
			return err
		}
		select {
		case <-changed:
			sleep(ctx, latency)
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
		err = ctx.Err()
	}
	return err
}

func (l link) Grant(ctx context.Context, ttl time.Duration) (record.Lease, error) {
	return call(ctx, l, nil, func(s *site) (record.Lease, error) { return s.etcd.Grant(ctx, ttl) })
}

func (l link) Renew(ctx context.Context, lease record.Lease) error {
	_, err := call(ctx, l, nil, func(s *site) (record.Lease, error) { return lease, s.etcd.Renew(ctx, lease) })
	return err
}

func (l link) Revoke(ctx context.Context, lease record.Lease) error {
	_, err := call(ctx, l, nil, func(s *site) (record.Lease, error) { return lease, s.etcd.Revoke(ctx, lease) })
	return err
}

func (l link) LogIndex(ctx context.Context) (uint64, error) {
	return call(ctx, l, nil, func(s *site) (uint64, error) {
		if l.hidesLog {
			return 0, nil
		}
		return s.etcd.LogIndex(ctx)
	})
}

func (l link) Reconnects() (count uint64) {
	l.locked(func() { count = l.connected + l.breaks<<16 })
	return count
}

func (link) Close() {}
