// Package etcdconn reaches etcd: it chooses the member to ask, logs in, and explains errors.
package etcdconn

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"snowflaked/registry/retry"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

const (
	// CallTimeout is how long a server may take to answer.
	CallTimeout = 2 * time.Second
	// failoverTimeout bounds a call that has other members to try, or an election to wait for.
	failoverTimeout = 3800 * time.Millisecond
	retryPause      = 50 * time.Millisecond
)

// Conn is the Etcd of a real server.
type Conn struct {
	backend Backend
	prefix  string
	observe func(took time.Duration, err error)
	members atomic.Pointer[members] // nil for the embedded etcd
	gauges  gaugeCache

	reconnects, expected atomic.Uint64
	closed               atomic.Bool
}

// Open connects on first use, so that a daemon starts while etcd is down. The prefix ends in a slash.
// observe is told of every call.
func Open(backend Backend, prefix string, observe func(took time.Duration, err error)) *Conn {
	c := &Conn{backend: backend, prefix: prefix, observe: observe}
	if backend.KeepHistoryFor != nil {
		backend.KeepHistoryFor(prefix + ExportingFolder)
	}
	if backend.remote != nil {
		c.members.Store(newMembers(backend.remote, c))
	}
	if backend.builtIn != nil {
		backend.builtIn.Opened(c)
	}
	return c
}

// probe is the cheapest read that only a member with a quorum answers.
func (c *Conn) probe() *pb.TxnRequest { return countAt(c.prefix+"cluster", 0) }

func countAt(key string, revision int64) *pb.TxnRequest {
	count := &pb.RangeRequest{Key: []byte(key), Revision: revision, CountOnly: true}
	return &pb.TxnRequest{Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestRange{RequestRange: count}}}}
}

// Close ends the connections.
func (c *Conn) Close() {
	c.closed.Store(true)
	if members := c.members.Load(); members != nil {
		members.close()
	}
}

// Reconnects implements Etcd.
func (c *Conn) Reconnects() uint64 { return c.reconnects.Load() }

// Txn implements Etcd.
func (c *Conn) Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	kind := repeatable
	if changesKeys(request) {
		kind = atMostOnce
	}
	return call(ctx, c, kind, func(ctx context.Context, server Server) (*pb.TxnResponse, error) { return server.Txn(ctx, request) })
}

func changesKeys(request *pb.TxnRequest) bool {
	changes := func(op *pb.RequestOp) bool {
		if nested := op.GetRequestTxn(); nested != nil {
			return changesKeys(nested)
		}
		return op.GetRequestRange() == nil
	}
	return slices.ContainsFunc(request.Success, changes) || slices.ContainsFunc(request.Failure, changes)
}

// requestKind says whether a request may be sent again after it may have been applied.
type requestKind int

const (
	repeatable requestKind = iota
	atMostOnce
)

// call runs a request to its end, on as many members as that takes.
func call[Response any](ctx context.Context, c *Conn, kind requestKind, request func(context.Context, Server) (Response, error)) (response Response, err error) {
	start := time.Now()
	if members := c.members.Load(); members == nil {
		ctx, cancel := context.WithTimeout(ctx, CallTimeout)
		defer cancel()
		response, err = request(ctx, c.backend.Local)
	} else {
		err = members.send(ctx, start, kind, func(ctx context.Context, server Server) (err error) {
			response, err = request(ctx, server)
			return err
		})
	}
	err = c.explain(err)
	c.observe(time.Since(start), err)
	return response, err
}

// send tries one member after another. It repeats an atMostOnce request only if it was not applied.
func (s *members) send(ctx context.Context, start time.Time, kind requestKind, request func(context.Context, Server) error) error {
	s.surveyIfDue(start)
	for attempts := 1; ; attempts++ {
		member, err := s.choose(ctx, start)
		if err != nil {
			return unsentError{err}
		}
		err = s.attempt(ctx, member, start, kind, request)
		if err == nil || ctx.Err() != nil || !isMemberFault(err) {
			return err
		}
		if !errors.Is(err, rpctypes.ErrLeaderChanged) && !errors.Is(err, errLoginPending) {
			s.distrust(member, err)
		}
		if kind == atMostOnce && !NotApplied(err) {
			return err
		}
		var pause time.Duration
		if attempts > 1 {
			pause = retry.Jitter(retryPause * time.Duration(attempts))
		}
		if time.Until(s.deadline(start)) < pause+retryPause || !retry.Sleep(ctx, pause) {
			return err
		}
	}
}

// attempt sends a request to one member, and gives it up when there is reason to.
func (s *members) attempt(ctx context.Context, member *member, start time.Time, kind requestKind, request func(context.Context, Server) error) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	sent := sentRequest{member: member, kind: kind, callStart: start, sentAt: time.Now(), term: member.term.Load()}
	watcher := time.AfterFunc(member.usualWait(), func() { giveUp(s.watch(ctx, sent)) })
	defer watcher.Stop()
	return request(ctx, member)
}
