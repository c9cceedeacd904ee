package etcdconn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"snowflaked/registry/retry"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

const (
	// slowAfter is how long a member may say nothing before the others are asked.
	slowAfter = 300 * time.Millisecond
	// silenceGrace is the least time that a member gets to answer after another one has.
	silenceGrace = 400 * time.Millisecond
	// An etcd that has had no leader for longer than this has lost its quorum, and is not waited for.
	longestElection = 6 * time.Second
)

// members sends every request to one member for as long as that member is healthy.
type members struct {
	all        []*member
	prefix     string
	probe      *pb.TxnRequest
	dialer     *dialer
	reconnects *atomic.Uint64
	life       context.Context
	end        context.CancelFunc

	current    atomic.Pointer[member] // nil from a failure until a survey finds a healthy one
	expected   *atomic.Uint64         // the id of the etcd that the host knows, or 0
	chosen     atomic.Uint64          // the id of the etcd in use, or last in use
	surveyDue  instant
	leaderless instant // when a member began to report no leader

	mu     sync.Mutex
	survey *survey // the one under way
}

func newMembers(dialer *dialer, c *Conn) *members {
	s := &members{prefix: c.prefix, probe: c.probe(), dialer: dialer, reconnects: &c.reconnects, expected: &c.expected}
	s.life, s.end = context.WithCancel(context.Background())
	login := newLogin(s.life, dialer.settings)
	for _, url := range dialer.endpoints {
		s.all = append(s.all, newMember(url, s, dialer, login))
	}
	if len(s.all) == 1 {
		s.current.Store(s.all[0])
	}
	return s
}

func (s *members) close() {
	s.end()
	for _, member := range s.all {
		member.channel.Load().close()
	}
}

// deadline is when a call that began at start gives up.
func (s *members) deadline(start time.Time) time.Time {
	if len(s.all) > 1 || s.isLeaderless() {
		return start.Add(failoverTimeout)
	}
	return start.Add(CallTimeout)
}

// choose returns the member in use. After a failure it waits until one has shown that it has
// a quorum, since a write sent to any other would only end in doubt.
func (s *members) choose(ctx context.Context, start time.Time) (*member, error) {
	for {
		if current := s.current.Load(); current != nil {
			return current, ctx.Err()
		}
		survey := s.startSurvey()
		if !retry.SleepOrWake(ctx, time.Until(s.deadline(start)), survey.done) {
			return nil, fmt.Errorf("%w: %w", ctx.Err(), s.trouble())
		}
		finished := survey.finished()
		if finished && survey.winner != nil {
			s.current.CompareAndSwap(nil, survey.winner)
			s.reconsider()
		} else if finished && survey.hopeless || time.Now().After(s.deadline(start)) {
			return nil, s.trouble()
		}
	}
}

// distrust takes a member out of use.
func (s *members) distrust(member *member, cause error) {
	member.failure.Store(&cause)
	s.current.CompareAndSwap(member, nil)
	member.endTurn(cause)
}

// trouble says why no member is in use.
func (s *members) trouble() error {
	var all memberErrors
	for _, member := range s.all {
		failure := cmp.Or(s.whyStray(member), member.trouble(), errNoAnswer)
		if len(s.all) == 1 {
			return failure
		}
		all = append(all, fmt.Errorf("%s: %w", member.url, failure))
	}
	return all
}

// sentRequest is a request that a member has not answered yet.
type sentRequest struct {
	member            *member
	kind              requestKind
	callStart, sentAt time.Time
	term              uint64 // Raft's, as last seen before it was sent; 0 if unknown
}

// watch follows a slow request, and returns the reason for giving it up.
// A member that is only slow or far away gives no reason before the deadline.
func (s *members) watch(ctx context.Context, sent sentRequest) error {
	var survey *survey
	var newLeaderAt time.Time
	for member := sent.member; ; {
		now, answeredAt := time.Now(), member.answeredAt.get()
		if now.After(s.deadline(sent.callStart)) || sent.kind == atMostOnce && now.Sub(sent.sentAt) > CallTimeout {
			return errNoAnswer
		}

		// A request that the old leader had not committed is lost, and etcd does not say so.
		if newLeaderAt.IsZero() && sent.predates(member) {
			newLeaderAt = now
		}
		if !newLeaderAt.IsZero() && now.Sub(newLeaderAt) > slowAfter/2 {
			return rpctypes.ErrLeaderChanged
		}

		switch {
		case survey == nil && now.Sub(answeredAt) >= member.usualWait():
			survey = s.startSurvey()
		case survey == nil || !survey.finished():
		case survey.winner == nil || answeredAt.After(survey.began):
			survey = nil
		case now.Sub(survey.ended) > survey.grace(sent):
			s.current.CompareAndSwap(member, survey.winner)
			member.endTurn(errSilent)
			return errSilent
		}
		if !retry.Sleep(ctx, retryPause/2) {
			return nil
		}
	}
}

// predates reports whether the member has seen an election since the request was sent.
func (r sentRequest) predates(member *member) bool {
	return r.term != 0 && member.term.Load() > r.term
}

// instant is a time that goroutines share. It keeps the monotonic reading.
type instant struct{ sinceOrigin atomic.Int64 }

var origin = time.Now().Add(-time.Second)

func (i *instant) set(t time.Time) { i.sinceOrigin.Store(int64(t.Sub(origin))) }

func (i *instant) get() time.Time {
	if since := i.sinceOrigin.Load(); since != 0 {
		return origin.Add(time.Duration(since))
	}
	return time.Time{}
}

var (
	errNoAnswer = fmt.Errorf("no answer: %w", context.DeadlineExceeded)
	errSilent   = errors.New("one member stopped answering while another answers")
)
