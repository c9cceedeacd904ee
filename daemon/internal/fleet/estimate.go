package fleet

import (
	"cmp"
	"slices"
	"time"

	"snowflaked/clockguard"
)

const (
	// tolerance is how wrong a confirmed clock can be. An expiry is judged twice, when it is set and
	// when it is read, so it comes at most twice this early.
	tolerance = time.Second
	// driftRatio is the time in which two sound clocks can drift apart by one unit: 100 ppm.
	driftRatio = 10_000
	// minStep is above the time that a busy host can lose between reading its two clocks.
	minStep = 100 * time.Millisecond
)

// clockSample says that another clock read between earliestMs and latestMs when this host's monotonic clock read at.
// It does not depend on this host's wall clock, so a step leaves it true.
type clockSample struct {
	earliestMs, latestMs int64
	at                   time.Duration
	// own marks an earlier setting of this host's clock, which cannot drift from the monotonic clock.
	own bool
}

// sampleOf is the sample of a clock that showed a time, cut down to its resolution, between two monotonic times.
func sampleOf(shown time.Time, resolution time.Duration, before, after time.Duration) clockSample {
	return clockSample{
		earliestMs: shown.UnixMilli(),
		latestMs:   shown.UnixMilli() + (resolution + after - before).Milliseconds() + 1,
		at:         after,
	}
}

// carriedTo moves a sample forward on the monotonic clock.
func (w clockSample) carriedTo(mono time.Duration) clockSample {
	passedMs := (mono - w.at).Milliseconds()
	w.earliestMs, w.latestMs, w.at = w.earliestMs+passedMs, w.latestMs+passedMs, mono
	if !w.own {
		w.earliestMs -= passedMs / driftRatio
		w.latestMs += passedMs / driftRatio
	}
	return w
}

// narrowed combines a sample with a later one of the same clock. If they contradict, that clock was stepped.
func (w clockSample) narrowed(later clockSample) clockSample {
	w = w.carriedTo(later.at)
	w.earliestMs, w.latestMs = max(w.earliestMs, later.earliestMs), min(w.latestMs, later.latestMs)
	if w.earliestMs > w.latestMs {
		return later
	}
	return w
}

func (w clockSample) holds(unixMs int64) bool { return w.earliestMs <= unixMs && unixMs <= w.latestMs }

func (w clockSample) middleMs() int64 { return w.earliestMs + (w.latestMs-w.earliestMs)/2 }

// estimate is what the other clocks showed at one survey. It is never changed.
type estimate struct {
	taken   clockguard.Reading
	samples []clockSample // by their middles
	// The samples' ends, each sorted from the one that would make an expiry soonest.
	earliestMs, latestMs []int64
}

func newEstimate(now clockguard.Reading, samples []clockSample) *estimate {
	e := &estimate{taken: now}
	for _, w := range samples {
		w = w.carriedTo(now.Mono)
		e.samples = append(e.samples, w)
		e.earliestMs, e.latestMs = append(e.earliestMs, w.earliestMs), append(e.latestMs, w.latestMs)
	}
	slices.SortFunc(e.samples, func(a, b clockSample) int { return cmp.Compare(a.middleMs(), b.middleMs()) })
	slices.Sort(e.earliestMs)
	slices.Reverse(e.earliestMs)
	slices.Sort(e.latestMs)
	return e
}

// aloneEstimate takes the clock as it is now for the only sample, so that a later step makes nothing early.
func aloneEstimate(now clockguard.Reading) *estimate {
	return newEstimate(now, []clockSample{{earliestMs: now.WallMs(), latestMs: now.WallMs(), at: now.Mono, own: true}})
}

// alone reports whether no other clock has been seen.
func (e *estimate) alone() bool { return e.samples[0].own }

// unaided is the estimate that follows this one when no other clock can be seen.
func (e *estimate) unaided(now clockguard.Reading) *estimate {
	median := e.samples[len(e.samples)/2].carriedTo(now.Mono)
	switch {
	case e.alone() && !e.stepped(now):
		return e
	case !e.alone() && (e.confirms(now, tolerance) || median.holds(now.WallMs())):
		return aloneEstimate(now)
	}
	// Nobody can say whether this host's clock is right or the sample was, so both stay possible.
	return newEstimate(now, []clockSample{median})
}

// stepped reports whether the wall clock has been stepped, or the host suspended, since the survey.
func (e *estimate) stepped(now clockguard.Reading) bool {
	return (time.Duration(now.WallNs-e.taken.WallNs) - (now.Mono - e.taken.Mono)).Abs() >= minStep
}

// majority returns the latest time that most clocks have reached, and the earliest that most have not passed.
// This host's clock is one of them. A majority of two clocks or more has a right one in it, so if only
// one is wrong, the true time lies between the two.
func (e *estimate) majority(now clockguard.Reading) clockSample {
	carried := func(n int) clockSample {
		return clockSample{earliestMs: e.earliestMs[n], latestMs: e.latestMs[n], at: e.taken.Mono, own: e.alone()}.carriedTo(now.Mono)
	}
	others, ownMs := len(e.samples), now.WallMs()
	needed := (others+1)/2 + 1

	withOwn := carried(needed - 2)
	agreed := clockSample{earliestMs: min(ownMs, withOwn.earliestMs), latestMs: max(ownMs, withOwn.latestMs), at: now.Mono}
	// The monotonic clock stops in suspend, which looks like a step. All the samples are then
	// behind together, so after a step they cannot outvote this host's clock.
	if needed <= others && !e.stepped(now) {
		withoutOwn := carried(needed - 1)
		agreed.earliestMs = max(agreed.earliestMs, withoutOwn.earliestMs)
		agreed.latestMs = min(agreed.latestMs, withoutOwn.latestMs)
	}
	return agreed
}

// confirms reports whether most clocks are known to be within the margin of this host's.
func (e *estimate) confirms(now clockguard.Reading, margin time.Duration) bool {
	agreed := e.majority(now)
	return now.WallMs()-agreed.earliestMs <= margin.Milliseconds() && agreed.latestMs-now.WallMs() <= margin.Milliseconds()
}

func (e *estimate) bounds(now clockguard.Reading) (earliestMs, latestMs int64) {
	if e.confirms(now, tolerance) {
		return now.WallMs(), now.WallMs()
	}
	agreed := e.majority(now)
	return agreed.earliestMs, agreed.latestMs
}

// offsetMs is how far this host's clock is ahead of the median clock. It is 0 if they cannot be told apart.
func (e *estimate) offsetMs(now clockguard.Reading) int64 {
	// With an even number of samples, this host's clock is the median if it lies between the middle two.
	lower := e.samples[(len(e.samples)-1)/2].carriedTo(now.Mono)
	upper := e.samples[len(e.samples)/2].carriedTo(now.Mono)
	ownMs := now.WallMs()
	if lower.holds(ownMs) || upper.holds(ownMs) {
		return 0
	}
	return ownMs - min(max(ownMs, lower.middleMs()), upper.middleMs())
}
