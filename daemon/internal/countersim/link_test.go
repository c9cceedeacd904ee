package countersim

import (
	"context"
	"strings"
	"time"

	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdfake"
	"snowflaked/registry/record"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// fate is what the network does to one call.
type fate struct {
	lostRequest, lostAnswer bool
	// Either delay may outlast the caller's patience.
	requestDelay, answerDelay time.Duration
}

// link is one process's etcdconn.Etcd. Like the real connection, it waits for etcd, and sends a call once.
type link struct {
	*process
	etcdfake.Roomy
}

func (l link) reachable() bool {
	now := l.now()
	return !l.dead && now >= l.cutOffUntil && now >= l.downUntil
}

// connect returns false if etcd cannot be reached. A process learns of a restart only here.
func (l link) connect() (connection uint64, connected bool) {
	l.locked(func() {
		if connected = l.reachable(); connected {
			l.connection = l.etcd.Reconnects()
		} else if l.now() < l.cutOffUntil {
			l.troubledAt = append(l.troubledAt, l.now())
		}
		connection = l.connection
	})
	return connection, connected
}

func (l link) draw(request *pb.TxnRequest) (f fate) {
	l.locked(func() {
		if l.script != nil {
			f = l.script(request)
		} else if r := l.rand; l.now() < l.badLinkUntil && r.IntN(l.troubledOne) == 0 {
			delay := between(r, 10*time.Millisecond, pick(r, 200*time.Millisecond, 3*time.Second, 8*time.Second))
			f = pick(r, fate{lostRequest: true}, fate{lostAnswer: true}, fate{requestDelay: delay}, fate{answerDelay: delay})
			l.troubledAt = append(l.troubledAt, l.now())
		}
		f.requestDelay += between(l.rand, l.latency/10, l.latency)
		f.answerDelay += between(l.rand, l.latency/10, l.latency)
	})
	return f
}

// call has etcd run apply, under the lock, if the request arrives. request is nil unless it is a transaction.
func call[Result *pb.TxnResponse | record.Lease | uint64](ctx context.Context, l link, request *pb.TxnRequest, apply func() (Result, error)) (none Result, _ error) {
	ctx, cancel := context.WithTimeout(ctx, etcdconn.CallTimeout)
	defer cancel()
	connection, connected := l.connect()
	for ; !connected || ctx.Err() != nil; connection, connected = l.connect() {
		if !sleep(ctx, 100*time.Millisecond) {
			return none, rpctypes.ErrNoLeader
		}
	}
	var result Result
	var err error
	f, answered := l.draw(request), make(chan struct{})
	go func() {
		time.Sleep(f.requestDelay)
		arrived := false
		l.locked(func() {
			if arrived = !f.lostRequest && connection == l.etcd.Reconnects(); arrived {
				result, err = apply()
				l.observeEtcd()
			}
		})
		if arrived && !f.lostAnswer {
			time.Sleep(f.answerDelay)
			close(answered)
		}
	}()
	select {
	case <-answered:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// puts reports whether a transaction, if its guards hold, puts a key that begins so.
func puts(request *pb.TxnRequest, beginning string) bool {
	for _, op := range request.GetSuccess() {
		if strings.HasPrefix(string(op.GetRequestPut().GetKey()), prefix+beginning) {
			return true
		}
	}
	return false
}

func (l link) Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	return call(ctx, l, request, func() (*pb.TxnResponse, error) {
		response, err := l.etcd.Txn(ctx, request)
		switch {
		case err != nil || !response.Succeeded:
		case puts(request, "reported/"):
			l.reportedAt = append(l.reportedAt, l.now())
		case puts(request, "blocks/"):
			l.forgotten = false
		}
		return response, err
	})
}

func (link) Watch(context.Context, int64, []etcdconn.KeyRange, func([]*mvccpb.Event) bool) error {
	return etcdfake.ErrWouldWait
}

func (l link) Grant(ctx context.Context, ttl time.Duration) (record.Lease, error) {
	return call(ctx, l, nil, func() (record.Lease, error) { return l.etcd.Grant(ctx, ttl) })
}

func (l link) Renew(ctx context.Context, lease record.Lease) error {
	_, err := call(ctx, l, nil, func() (record.Lease, error) { return lease, l.etcd.Renew(ctx, lease) })
	return err
}

func (l link) Revoke(ctx context.Context, lease record.Lease) error {
	_, err := call(ctx, l, nil, func() (record.Lease, error) { return lease, l.etcd.Revoke(ctx, lease) })
	return err
}

func (l link) LogIndex(ctx context.Context) (uint64, error) {
	return call(ctx, l, nil, func() (uint64, error) {
		if l.hidesLog {
			return 0, nil
		}
		return l.etcd.LogIndex(ctx)
	})
}

func (l link) Reconnects() (connection uint64) {
	l.locked(func() { connection = l.connection })
	return connection
}

func (link) Close() {}
