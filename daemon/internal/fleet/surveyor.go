package fleet

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"snowflaked/clockguard"
	"snowflaked/registry"
)

const (
	// stepCheckInterval is how soon a step of the clock leads to a survey.
	stepCheckInterval = 500 * time.Millisecond
	// margin leaves a confirmed clock room to drift until the next survey.
	margin = tolerance * 3 / 4
	// A member's clock shows whole seconds. Samples spread over a second find where they change.
	memberSamples  = 4
	memberPatience = time.Second
	answerPatience = 3 * answerInterval
	answerPoll     = 100 * time.Millisecond
	// maxMarkAge is how old the clock reading in a live host's mark can be.
	maxMarkAge = clockguard.FarAhead
	// Peers are asked once in so many checks: asking costs etcd writes, and looking at its members does not.
	checksPerQuestion = 12
	// checksPerSecondOpinion applies instead while etcd's only member confirms this host's clock.
	checksPerSecondOpinion = 72
	firstRetry             = time.Second
	// enoughPeers can outvote a host and a member that share one wrong clock.
	enoughPeers = 3
)

// surveyor decides when to look at the other clocks, and publishes what they show.
type surveyor struct {
	*Clock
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
		newPeer := s.newPeer.Swap(false) && s.peersHeard < enoughPeers
		if stepped || newPeer {
			s.checkAt, s.askAt, s.retry = now.Mono, now.Mono, 0
		}
		wait := stepCheckInterval
		if now.Mono >= s.checkAt && s.survey(ctx, stepped) != nil {
			wait = s.checkInterval() / 10
		}
		if !pause(ctx, wait) {
			return
		}
	}
}

// survey publishes a new estimate. After an error the last one stands.
func (s *surveyor) survey(ctx context.Context, stepped bool) error {
	start := s.local.Read()
	size, err := s.store.CountHolders(ctx)
	if err != nil {
		return err
	}
	s.fleetSize.Store(int64(size))

	members := s.surveyMembers(ctx)
	membersAgree := s.confirmedBy(members)
	// One member may share this host's machine, and so its wrong clock. Two cannot both.
	settled := membersAgree && len(members) > 1
	ask := !settled && (start.Mono >= s.askAt || membersAgree != s.membersAgreed)
	if ask {
		s.peers = s.askPeers(ctx)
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
	now, interval := s.local.Read(), s.checkInterval()
	interval -= rand.N(interval / 4) // hosts that start together drift apart
	s.checkAt = now.Mono + interval
	if !asked {
		return
	}
	wait := checksPerQuestion * interval
	switch estimate := s.estimate.Load(); {
	case !estimate.confirms(now, margin) || estimate.alone():
		// An answer may only have been slow, or the other hosts may be about to step too.
		s.retry = min(max(2*s.retry, firstRetry), wait)
		wait = s.retry
	case len(s.peers) == 0:
		s.retry, wait = 0, checksPerSecondOpinion*interval
	default:
		s.retry = 0
	}
	s.askAt = now.Mono + wait
	s.checkAt = min(s.checkAt, s.askAt)
}

// surveyMembers samples the members' clocks until they confirm this host's, or more samples would not help.
func (s *surveyor) surveyMembers(ctx context.Context) (samples []clockSample) {
	for sample := 1; ; sample++ {
		samples = s.sampleMembers(ctx)
		precise := !slices.ContainsFunc(samples, func(w clockSample) bool { return w.latestMs-w.earliestMs > margin.Milliseconds() })
		if precise || s.confirmedBy(samples) || sample == memberSamples || !pause(ctx, time.Second/memberSamples) {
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

// askPeers returns the clocks of the seated hosts that answer in time, and clears the seats of the others.
// An etcd that fails gives fewer samples, and is no error: it may only be full.
func (s *surveyor) askPeers(ctx context.Context) []clockSample {
	isPeer := func(seat registry.ClockSeat) bool { return seat.Version.Exists() && seat.Process != s.process }
	first, err := s.store.ReadClockBoard(ctx)
	if err != nil || !slices.ContainsFunc(first.Seats[:], isPeer) {
		return nil
	}
	asked := s.local.Read().Mono
	question, err := s.store.AskTime(ctx)
	if err != nil {
		return nil
	}
	answers := map[string]clockSample{}
	var silent []registry.ClockSeat
	for deadline := s.local.Read().Mono + answerPatience; pause(ctx, answerPoll); {
		late := s.local.Read().Mono > deadline
		board, err := s.store.ReadClockBoard(ctx)
		if err != nil {
			return slices.Collect(maps.Values(answers))
		}
		silent = nil
		for _, seat := range board.Seats {
			if _, heard := answers[seat.Process]; heard || !isPeer(seat) {
				continue
			}
			if seat.Answers(question) {
				answers[seat.Process] = sampleOf(seat.Clock, time.Millisecond, asked, s.local.Read().Mono)
			} else {
				silent = append(silent, seat)
			}
		}
		if late || len(silent) == 0 {
			break
		}
	}
	for _, seat := range silent {
		_ = s.store.ClearClockSeat(ctx, seat) // failing that, the next question does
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
