package etcdconn

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"snowflaked/registry/retry"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// standbyInterval is how often the members that are not in use hear from a working daemon. Each member
// forgets a login that it has not seen for five minutes, and a failover must not make a whole fleet log in.
const standbyInterval = 2 * time.Minute

// survey asks every member for a linearizable read. All calls that need one share it.
type survey struct {
	began time.Time
	done  chan struct{}
	// These are set once done is closed.
	winner   *member // the first to answer
	hopeless bool    // every member refused, for a reason that waiting will not end
	ended    time.Time
}

func (v *survey) finished() bool {
	select {
	case <-v.done:
		return true
	default:
		return false
	}
}

// grace is how much longer than the winner the request's member may take.
func (v *survey) grace(sent sentRequest) time.Duration {
	if sent.predates(v.winner) { // the winner's time was that of an election
		return slowAfter / 2
	}
	return max(silenceGrace, v.ended.Sub(v.began))
}

func (s *members) surveyIfDue(now time.Time) {
	if len(s.all) > 1 && now.After(s.surveyDue.get()) && s.current.Load() != nil {
		s.startSurvey()
	}
}

// startSurvey returns the survey under way, or starts one.
func (s *members) startSurvey() *survey {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.survey == nil {
		s.survey = &survey{began: time.Now(), done: make(chan struct{})}
		s.surveyDue.set(s.survey.began.Add(standbyInterval/2 + retry.Jitter(standbyInterval/2)))
		go s.runSurvey(s.survey)
	}
	return s.survey
}

// runSurvey finishes at the first answer. The other probes run on, to record their members' health.
func (s *members) runSurvey(survey *survey) {
	ctx, cancel := context.WithTimeoutCause(s.life, failoverTimeout, errNoAnswer)
	defer cancel()
	var once sync.Once
	finish := func(winner *member, hopeless bool) {
		once.Do(func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			survey.winner, survey.hopeless, survey.ended = winner, hopeless, time.Now()
			s.survey = nil
			close(survey.done)
		})
	}
	var refusing, checked atomic.Int64
	allHeard := func() bool { return checked.Load() == int64(len(s.all)) || time.Since(survey.began) > CallTimeout }
	var probes sync.WaitGroup
	for _, member := range s.all {
		probes.Go(func() {
			noteChecked := sync.OnceFunc(func() { checked.Add(1) })
			noteRefusal := sync.OnceFunc(func() {
				if refusing.Add(1) == int64(len(s.all)) {
					finish(nil, true)
				}
			})
			for {
				err := s.check(ctx, member)
				if noteChecked(); err == nil {
					err = s.admit(ctx, member, allHeard)
				}
				if err == nil {
					finish(member, false)
				} else if !s.mayPass(err) {
					noteRefusal()
				}
				if !retry.SleepOrWake(ctx, retry.Jitter(2*retryPause), survey.done) || survey.finished() {
					return
				}
			}
		})
	}
	for retry.SleepOrWake(ctx, slowAfter, survey.done) && !survey.finished() {
		s.redial(survey)
	}
	if survey.finished() && survey.hopeless {
		s.redial(survey)
	}
	probes.Wait()
	finish(nil, s.life.Err() != nil)
}

func (s *members) redial(survey *survey) {
	for _, member := range s.all {
		if member.answeredAt.get().Before(survey.began) {
			member.redial()
		}
	}
}

// mayPass reports whether a member that failed a probe is worth waiting for.
func (s *members) mayPass(err error) bool {
	if errors.Is(err, rpctypes.ErrNoLeader) {
		if !s.isLeaderless() {
			s.leaderless.set(time.Now())
		}
		return time.Since(s.leaderless.get()) < longestElection
	}
	return !isAny(err, errUnreachable, errLearner, errOtherEtcd)
}

// isLeaderless reports whether a member has said that it has no leader, and none has answered since.
func (s *members) isLeaderless() bool {
	since := s.leaderless.get()
	return !since.IsZero() && !slices.ContainsFunc(s.all, func(m *member) bool { return m.answeredAt.get().After(since) })
}
