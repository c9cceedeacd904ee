package fleet

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"snowflaked/clockguard"
	"snowflaked/registry"
	"snowflaked/registry/record"
	"snowflaked/registry/retry"
)

const (
	// stepCheckInterval is how soon a step of the clock leads to a survey.
	stepCheckInterval = 500 * time.Millisecond
	// margin leaves a confirmed clock room to drift until the next survey.
	margin = tolerance * 3 / 4
	// A member's clock shows whole seconds. Samples spread over a second find where they change.
	memberSamples  = 4
	memberPatience = time.Second
	// answerPatience also suits a responder that looks for questions only twice a second.
	answerPatience = 1500 * time.Millisecond
	answerPoll     = 100 * time.Millisecond
	// maxMarkAge is how old the clock reading in a live host's mark can be.
	maxMarkAge = clockguard.FarAhead
	// callSpacing is the average time between a host's calls for its checks.
	callSpacing = 30 * time.Second
	// questionSpacing is that between a fleet's questions, each of which costs every responder a write.
	questionSpacing = 25 * time.Second
	// Peers are asked this many times more rarely while etcd's only member confirms this host's clock.
	secondOpinionFactor = 6
	firstRetry          = time.Second
	// enoughPeers can outvote a host and a member that share one wrong clock.
	enoughPeers = 3
)

// surveyor decides when to look at the other clocks, and publishes what they show.
type surveyor struct {
	*Clock
	responder *clockResponder
	view      func() record.ClusterView
	lease     record.Lease // the latest that it has shown
	// fleetSize spaces out the work of each host, so that the fleet's total stays small.
	fleetSize int

	members map[string]clockSample
	// peers is empty while the members and the peers both confirm this host's clock.
	peers      []clockSample
	peersHeard int
	// membersAgreed is the members' verdict when the peers were last asked.
	membersAgreed bool

	// These are monotonic.
	checkAt, askAt time.Duration
	retry          time.Duration
}

func (s *surveyor) run(ctx context.Context) {
	for {
		now, last := s.local.Read(), s.estimate.Load()
		stepped := last != nil && last.stepped(now)
		newPeer := s.responder.newPeer.Swap(false) && s.peersHeard < enoughPeers
		if stepped || newPeer {
			s.checkAt, s.askAt, s.retry = now.Mono, now.Mono, 0
		}
		// A machine that was paused with its clocks stopped shows no step, but loses its lease.
		if lease := s.view().Self.Lease; lease != 0 && lease != s.lease {
			if s.lease != 0 {
				s.checkAt, s.askAt = now.Mono, now.Mono
			}
			s.lease = lease
		}
		wait := stepCheckInterval
		if now.Mono >= s.checkAt && s.survey(ctx, stepped) != nil {
			wait = max(wait, s.fleetInterval()/10)
		}
		if !retry.Sleep(ctx, wait) {
			return
		}
	}
}

// fleetInterval is the time between checks at which a fleet of up to 1,000 hosts makes about three a second.
func (s *surveyor) fleetInterval() time.Duration {
	return min(time.Duration(s.fleetSize)*300*time.Millisecond, 5*time.Minute)
}

// checkInterval is how often a host with nothing to do looks at the other clocks. A check is a read, and a request to each member.
func (s *surveyor) checkInterval() time.Duration {
	return max(s.fleetInterval(), time.Duration(1+max(len(s.members), 1))*callSpacing)
}

// questionInterval is how often it asks its peers. Their clocks drift by up to 360 ms in an hour.
func (s *surveyor) questionInterval() time.Duration {
	return min(max(time.Duration(s.fleetSize)*questionSpacing, 3*time.Minute), time.Hour)
}

// survey publishes a new estimate. After an error the last one stands.
func (s *surveyor) survey(ctx context.Context, stepped bool) error {
	start := s.local.Read()
	replies, err := s.store.ReadClockReplies(ctx)
	if err != nil {
		return err
	}
	s.fleetSize = replies.Holders
	s.responder.review(replies)

	members := s.surveyMembers(ctx)
	membersAgree := s.confirmedBy(members)
	// One member may share this host's machine, and so its wrong clock. Two cannot both.
	settled := membersAgree && len(members) > 1
	ask := !settled && (start.Mono >= s.askAt || membersAgree != s.membersAgreed)
	if ask {
		s.peers = s.askPeers(ctx, replies)
		s.peersHeard = len(s.peers)
		// Just after a step, this host's own mark would pass for a peer's.
		if len(members)+len(s.peers) == 0 && !stepped {
			if s.peers, err = s.readMarks(ctx); err != nil {
				return err
			}
		}
	}
	s.membersAgreed = membersAgree
	if settled || membersAgree && s.confirmedBy(slices.Concat(members, s.peers)) {
		s.peers = nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	s.publish(s.estimateFrom(start, slices.Concat(members, s.peers)))
	s.schedule(ask)
	return nil
}

func (s *surveyor) confirmedBy(samples []clockSample) bool {
	now := s.local.Read()
	return len(samples) > 0 && newEstimate(now, samples).confirms(now, margin)
}

func (s *surveyor) estimateFrom(start clockguard.Reading, samples []clockSample) *estimate {
	now, last := s.local.Read(), s.estimate.Load()
	if len(samples) > 0 {
		// The estimate keeps the setting that the clock had at the start, so that a step or a suspend in between still shows.
		now.WallNs = start.WallNs + int64(now.Mono-start.Mono)
		return newEstimate(now, samples)
	}
	if last == nil {
		return aloneEstimate(now)
	}
	return last.unaided(now)
}

func (s *surveyor) schedule(asked bool) {
	now := s.local.Read()
	s.checkAt = now.Mono + spread(s.checkInterval())
	if !asked {
		return
	}
	wait := spread(s.questionInterval())
	switch estimate := s.estimate.Load(); {
	case !estimate.confirms(now, margin) || estimate.alone():
		// An answer may only have been slow, or the other hosts may be about to step too.
		s.retry = min(max(2*s.retry, firstRetry), wait)
		wait = s.retry
	case len(s.peers) == 0:
		s.retry, wait = 0, secondOpinionFactor*wait
	default:
		s.retry = 0
	}
	s.askAt = now.Mono + wait
	s.checkAt = min(s.checkAt, s.askAt)
}

// spread shortens an interval by up to a quarter, so that hosts that start together drift apart.
func spread(interval time.Duration) time.Duration { return interval - rand.N(interval/4) }

// surveyMembers samples the members' clocks until they confirm this host's, or more samples would not help.
func (s *surveyor) surveyMembers(ctx context.Context) (samples []clockSample) {
	for sample := 1; ; sample++ {
		samples = s.sampleMembers(ctx)
		precise := !slices.ContainsFunc(samples, func(w clockSample) bool { return w.latestMs-w.earliestMs > margin.Milliseconds() })
		if precise || s.confirmedBy(samples) || sample == memberSamples || !retry.Sleep(ctx, time.Second/memberSamples) {
			return samples
		}
	}
}

func (s *surveyor) sampleMembers(ctx context.Context) []clockSample {
	ctx, cancel := context.WithTimeout(ctx, memberPatience)
	defer cancel()
	members := map[string]clockSample{}
	clocks, _ := s.store.MemberClocks(ctx) // members that cannot be read are no samples
	for _, member := range clocks {
		mono := s.local.Read().Mono
		seen := sampleOf(member.Date, time.Second, mono-time.Since(member.Sent), mono-time.Since(member.Received))
		if earlier, ok := s.members[member.URL]; ok {
			seen = earlier.narrowed(seen)
		}
		members[member.URL] = seen
	}
	s.members = members
	return slices.Collect(maps.Values(members))
}

// askPeers returns the clocks of the responders that answer in time, and clears the keys of the others.
// An etcd that fails gives fewer samples, and is no error: it may only be full.
func (s *surveyor) askPeers(ctx context.Context, known registry.ClockReplies) []clockSample {
	isPeer := func(key registry.ResponderKey) bool { return key.Version.Exists() && key.Process != s.store.Identity() }
	if !slices.ContainsFunc(known.Keys[:], isPeer) {
		return nil
	}
	asked := s.local.Read().Mono
	question, err := s.store.AskTime(ctx)
	if err != nil {
		return nil
	}
	answers := map[string]clockSample{}
	var silent []registry.ResponderKey
	for deadline := s.local.Read().Mono + answerPatience; retry.Sleep(ctx, answerPoll); {
		late := s.local.Read().Mono > deadline
		replies, err := s.store.ReadClockReplies(ctx)
		if err != nil {
			return slices.Collect(maps.Values(answers))
		}
		silent = nil
		for _, key := range replies.Keys {
			if _, heard := answers[key.Process]; heard || !isPeer(key) {
				continue
			}
			if key.Answers(question) {
				answers[key.Process] = sampleOf(key.Clock, time.Millisecond, asked, s.local.Read().Mono)
			} else {
				silent = append(silent, key)
			}
		}
		if late || len(silent) == 0 {
			break
		}
	}
	for _, key := range silent {
		if s.store.ClearResponderKey(ctx, key) == nil { // failing that, the next question does
			retry.Signal(s.responder.wake)
		}
	}
	return slices.Collect(maps.Values(answers))
}

// readMarks is the last resort, for peers that do not answer. The readings in their marks are minutes
// old, so they can contradict this host's clock but never confirm it.
func (s *surveyor) readMarks(ctx context.Context) ([]clockSample, error) {
	snapshot, err := s.store.ListSlots(ctx)
	if err != nil {
		return nil, err
	}
	now, byProcess := s.local.Read(), map[string]clockSample{}
	for _, view := range snapshot.Slots {
		if view.Live() && !view.Mark.Clock.IsZero() {
			byProcess[view.Holder.Process] = sampleOf(view.Mark.Clock, maxMarkAge, now.Mono, now.Mono)
		}
	}
	samples := slices.Collect(maps.Values(byProcess))
	contradicting := slices.DeleteFunc(slices.Clone(samples), func(w clockSample) bool {
		return w.earliestMs-tolerance.Milliseconds() <= now.WallMs() && now.WallMs() <= w.latestMs
	})
	// One of the marks may be this host's own.
	if 2*len(contradicting) < len(samples) {
		return nil, nil
	}
	return contradicting, nil
}
