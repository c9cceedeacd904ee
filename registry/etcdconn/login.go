package etcdconn

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"snowflaked/registry/retry"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/metadata"
)

// A login costs etcd a password hash, even after its caller has given up. So it outlives
// the call that needs it, and one that comes to nothing is followed by a growing pause.
const (
	loginTimeout    = 2 * time.Minute
	firstLoginPause = 500 * time.Millisecond
	lastLoginPause  = 30 * time.Second
)

var errLoginPending = errors.New("the login has not been answered yet")

// requireLeader makes a member without a leader refuse a request at once, unapplied.
var requireLeader = metadata.Pairs(rpctypes.MetadataRequireLeaderKey, rpctypes.MetadataHasLeader)

// token is the outcome of a login. Every member honours it.
type token struct {
	text       string // empty if etcd asked for no login
	issuedAt   time.Time
	acceptedAt instant
}

// attach returns the context for a request. A nil token is that of a daemon with no user.
func (t *token) attach(ctx context.Context) context.Context {
	ctx = metadata.NewOutgoingContext(ctx, requireLeader)
	if t == nil || t.text == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, t.text)
}

// isStale reports whether a new login can do better than this token. Once logins are turned on,
// a request with no token runs as the name in the client's certificate, and is denied as that user.
func (t *token) isStale(err error) bool {
	return t != nil && (isStaleToken(err) || t.text == "" && isDenial(err))
}

// noteAccepted is for transactions and watches. etcd answers some other calls without looking at the token.
func (t *token) noteAccepted() {
	if t != nil {
		t.acceptedAt.set(time.Now())
	}
}

func (t *token) lastKnownGood() time.Time {
	if accepted := t.acceptedAt.get(); !accepted.IsZero() {
		return accepted
	}
	return t.issuedAt
}

// login holds the one token that all calls and streams share.
type login struct {
	life     context.Context
	settings External
	token    atomic.Pointer[token]

	mu        sync.Mutex
	pending   map[*member]*loginAttempt
	renewed   chan struct{} // closed and replaced with each new token
	pause     time.Duration
	notBefore time.Time
	failure   error  // why there is a pause
	password  string // the one last tried
}

type loginAttempt struct {
	done chan struct{}
	err  error
}

func newLogin(life context.Context, settings External) *login {
	return &login{life: life, settings: settings, pending: map[*member]*loginAttempt{}, renewed: make(chan struct{})}
}

func (l *login) needed() bool { return l.settings.User != "" }

// await returns the token, logging in at the member if there is none. It returns nil if no user is set.
func (l *login) await(ctx context.Context, at *member) (*token, error) {
	for {
		if token := l.token.Load(); token != nil || !l.needed() {
			return token, nil
		}
		attempt, renewed, err := l.begin(at)
		if err != nil {
			return nil, err
		}
		if attempt == nil {
			continue
		}
		select {
		case <-renewed:
		case <-attempt.done:
			if attempt.err != nil {
				return nil, attempt.err
			}
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", errLoginPending, context.Cause(ctx))
		}
	}
}

// begin returns the attempt under way at the member, or starts one. It returns none if a token has just come.
func (l *login) begin(at *member) (_ *loginAttempt, renewed <-chan struct{}, _ error) {
	password, err := l.settings.password()
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.token.Load() != nil:
		return nil, nil, nil
	case l.pending[at] != nil:
		return l.pending[at], l.renewed, nil
	case err != nil:
		return nil, nil, err
	case password == l.password && time.Now().Before(l.notBefore):
		return nil, nil, l.failure
	}
	attempt := &loginAttempt{done: make(chan struct{})}
	l.pending[at], l.password = attempt, password
	go l.run(at, password, attempt)
	return attempt, l.renewed, nil
}

func (l *login) run(at *member, password string, attempt *loginAttempt) {
	ctx, cancel := context.WithTimeoutCause(l.life, loginTimeout, errNoAnswer)
	defer cancel()
	// No token goes along: etcd 3.4 refuses a login that carries an expired one.
	request, response := &pb.AuthenticateRequest{Name: l.settings.User, Password: password}, &pb.AuthenticateResponse{}
	err := at.invoke(metadata.NewOutgoingContext(ctx, requireLeader), pb.Auth_Authenticate_FullMethodName, request, response)

	l.mu.Lock()
	defer l.mu.Unlock()
	defer close(attempt.done)
	delete(l.pending, at)
	switch {
	case err == nil || errors.Is(err, rpctypes.ErrAuthNotEnabled):
		l.accept(response.Token)
	case NotApplied(err) && isMemberFault(err): // nothing was hashed
		attempt.err = err
	default:
		attempt.err = err
		l.backOff(err)
	}
}

func (l *login) accept(text string) {
	l.token.Store(&token{text: text, issuedAt: time.Now()})
	close(l.renewed)
	l.renewed = make(chan struct{})
}

func (l *login) backOff(cause error) {
	l.pause = min(max(2*l.pause, firstLoginPause), lastLoginPause)
	l.notBefore, l.failure = time.Now().Add(retry.Jitter(l.pause)), cause
	if isMemberFault(cause) {
		l.failure = fmt.Errorf("%w: %w", errLoginPending, cause)
	}
}

// discard drops a token that etcd no longer takes. One that never worked counts as a failed login.
func (l *login) discard(stale *token) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.token.CompareAndSwap(stale, nil) {
		return
	}
	if stale.acceptedAt.get().IsZero() {
		l.backOff(rpctypes.ErrInvalidAuthToken)
	} else {
		l.pause, l.notBefore = 0, time.Time{}
	}
}

// isStaleToken reports whether a request was turned away unapplied, and a new login can do better.
func isStaleToken(err error) bool {
	return isAny(err, rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthOldRevision, rpctypes.ErrUserEmpty)
}

// ignoresLogin reports whether a user is set and etcd asks for none. The token cannot tell, as such an etcd takes any.
// A read with no token may also pass on a client certificate. A login with no name then tells, and costs etcd no hash.
func (m *member) ignoresLogin(ctx context.Context, read *pb.TxnRequest) bool {
	ctx = metadata.NewOutgoingContext(ctx, requireLeader)
	if !m.login.needed() || m.invoke(ctx, pb.KV_Txn_FullMethodName, read, &pb.TxnResponse{}) != nil {
		return false
	}
	err := m.invoke(ctx, pb.Auth_Authenticate_FullMethodName, &pb.AuthenticateRequest{}, &pb.AuthenticateResponse{})
	return errors.Is(err, rpctypes.ErrAuthNotEnabled)
}
