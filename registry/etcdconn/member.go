package etcdconn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
)

// member is the Server at one URL. It uses gRPC directly: etcd's client would
// retry, pick members and log in by rules of its own.
type member struct {
	url        string
	group      *members
	dialer     *dialer
	login      *login
	channel    atomic.Pointer[channel]
	changes    connectionChanges
	redialedAt instant

	etcdID     atomic.Uint64 // as last answered over this connection, or 0
	answeredAt instant       // when it last showed that it has a quorum
	term       atomic.Uint64
	probeTime  atomic.Int64          // how long its last answer to a probe took
	failure    atomic.Pointer[error] // nil if it has answered since
	turn       atomic.Pointer[turn]
}

// turn ends when a member goes out of use, and its watches with it.
type turn struct {
	context.Context
	end context.CancelCauseFunc
}

func (m *member) endTurn(cause error) {
	ctx, end := context.WithCancelCause(context.Background())
	if last := m.turn.Swap(&turn{ctx, end}); last != nil {
		last.end(cause)
	}
}

func newMember(url string, group *members, dialer *dialer, login *login) *member {
	m := &member{url: url, group: group, dialer: dialer, login: login}
	m.endTurn(nil)
	m.channel.Store(m.newChannel())
	return m
}

// usualWait is how long an answer may take without being suspicious.
func (m *member) usualWait() time.Duration {
	return slowAfter + min(time.Duration(m.probeTime.Load()), slowAfter)
}

func (m *member) noteAnswer(header *pb.ResponseHeader) {
	m.answeredAt.set(time.Now())
	m.failure.Store(nil)
	if term := header.GetRaftTerm(); term != 0 {
		m.term.Store(term)
	}
}

// checkHealth sends a probe. It never logs in: etcd refuses a user only after
// it has confirmed its quorum, so a refusal is as good as an answer.
func (m *member) checkHealth(ctx context.Context) (etcdID uint64, err error) {
	start, response := time.Now(), &pb.TxnResponse{}
	err = m.withToken(ctx, m.login.token.Load(), func(ctx context.Context) error {
		return m.invoke(ctx, pb.KV_Txn_FullMethodName, m.group.probe, response)
	})
	if err != nil && !isDenial(err) {
		m.failure.Store(&err)
		return 0, err
	}
	m.noteAnswer(response.Header)
	m.probeTime.Store(int64(time.Since(start)))
	return response.GetHeader().GetClusterId(), nil
}

// loggedIn runs a request with the shared token, and once more with a new one if etcd turns that away.
// It returns the token that was used, which is nil if no user is set.
func (m *member) loggedIn(ctx context.Context, request func(context.Context) error) (*token, error) {
	for retried := false; ; retried = true {
		token, err := m.login.await(ctx, m)
		if err != nil {
			return nil, unsentError{err}
		}
		err = m.withToken(ctx, token, request)
		if retried || !token.isStale(err) {
			return token, err
		}
	}
}

func (m *member) withToken(ctx context.Context, token *token, request func(context.Context) error) error {
	start := time.Now()
	err := request(token.attach(ctx))
	switch {
	case token == nil:
	case token.isStale(err):
		m.login.discard(token)
	case errors.Is(err, errNoAnswer) && time.Since(start) > CallTimeout/2 && m.changes.connectedAt.get().After(token.lastKnownGood()):
		// A token names a place in the log. A restored etcd does not refuse it, but waits to get there.
		m.login.discard(token)
	}
	return err
}

func (m *member) invoke(ctx context.Context, method string, request, response any) error {
	channel := m.channel.Load()
	err := channel.invoke(ctx, method, request, response)
	if !isMemberFault(err) || m.channel.Load() == channel {
		return err
	}
	if NotApplied(err) {
		return unsentError{errSilent}
	}
	return errSilent
}

// unsent describes the failure of a request that never had a connection to go out on.
func unsent(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return unsentError{context.Cause(ctx)}
	}
	return unsentError{fmt.Errorf("%w: %s", errUnreachable, status.Convert(err).Message())}
}

// translate turns gRPC's error into etcd's, or into the reason why the request was given up.
func translate(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case rpctypes.ErrorDesc(err) == rpctypes.ErrorDesc(rpctypes.ErrGRPCNotSupportedForLearner): // its code differs between versions
		return errLearner
	case rpctypes.ErrorDesc(err) == errDropped.Error():
		return errDropped
	}
	return rpctypes.Error(err)
}

// Txn implements Server.
func (m *member) Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	response := &pb.TxnResponse{}
	token, err := m.loggedIn(ctx, func(ctx context.Context) error { return m.invoke(ctx, pb.KV_Txn_FullMethodName, request, response) })
	if err == nil {
		err = m.group.checkAnswer(response.Header)
	}
	if err != nil {
		return nil, err
	}
	m.noteAnswer(response.Header)
	token.noteAccepted()
	return response, nil
}

// Compact implements Server.
func (m *member) Compact(ctx context.Context, request *pb.CompactionRequest) (*pb.CompactionResponse, error) {
	return ask[pb.CompactionResponse](ctx, m, pb.KV_Compact_FullMethodName, request)
}

// LeaseGrant implements Server.
func (m *member) LeaseGrant(ctx context.Context, request *pb.LeaseGrantRequest) (*pb.LeaseGrantResponse, error) {
	return ask[pb.LeaseGrantResponse](ctx, m, pb.Lease_LeaseGrant_FullMethodName, request)
}

// LeaseRevoke implements Server.
func (m *member) LeaseRevoke(ctx context.Context, request *pb.LeaseRevokeRequest) (*pb.LeaseRevokeResponse, error) {
	return ask[pb.LeaseRevokeResponse](ctx, m, pb.Lease_LeaseRevoke_FullMethodName, request)
}

// Status implements Server.
func (m *member) Status(ctx context.Context, request *pb.StatusRequest) (*pb.StatusResponse, error) {
	return ask[pb.StatusResponse](ctx, m, pb.Maintenance_Status_FullMethodName, request)
}

func ask[Response, Request any](ctx context.Context, m *member, method string, request *Request) (*Response, error) {
	response := new(Response)
	_, err := m.loggedIn(ctx, func(ctx context.Context) error { return m.invoke(ctx, method, request, response) })
	if err != nil {
		return nil, err
	}
	return response, nil
}

// openStream sends the requests on a stream of their own, which lasts until ctx ends.
func openStream[Request any](ctx context.Context, m *member, method string, requests ...*Request) (grpc.ClientStream, error) {
	channel := m.channel.Load()
	if channel.dialErr != nil {
		return nil, unsent(ctx, channel.dialErr)
	}
	stream, err := channel.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return nil, unsent(ctx, err)
	}
	for _, request := range requests {
		if err := stream.SendMsg(request); err != nil && !errors.Is(err, io.EOF) { // RecvMsg gives the cause of an EOF
			return nil, translate(ctx, err)
		}
	}
	return stream, nil
}

// trouble returns why the member is not healthy, or nil if it was when last asked.
func (m *member) trouble() error {
	if failure := m.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}
