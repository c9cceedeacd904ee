package fleet

import (
	"math/rand/v2"
	"testing"
	"time"

	"snowflaked/clockguard"
)

const trueStartMs = 1_800_000_000_000

func reading(mono, wrongBy time.Duration) clockguard.Reading {
	return clockguard.Reading{WallNs: int64(trueStartMs*time.Millisecond + mono + wrongBy), Mono: mono}
}

// seen is a clock that is wrong by the given amount, known to within 200 ms either way.
func seen(wrongBy time.Duration) clockSample {
	ms := reading(0, wrongBy).WallMs()
	return clockSample{earliestMs: ms - 200, latestMs: ms + 200}
}

func survey(own time.Duration, others ...time.Duration) *estimate {
	var samples []clockSample
	for _, wrongBy := range others {
		samples = append(samples, seen(wrongBy))
	}
	return newEstimate(reading(0, own), samples)
}

func expectSafe(t *testing.T, e *estimate, now clockguard.Reading, trueMs int64) {
	t.Helper()
	if earliestMs, latestMs := e.bounds(now); earliestMs > trueMs+1000 || latestMs < trueMs-1000 {
		t.Fatalf("the bounds are %+d and %+d ms from the true time, at %+v with %+v", earliestMs-trueMs, latestMs-trueMs, now, e)
	}
}

func TestOneWrongClockMakesNothingEarly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	wrong := func() time.Duration {
		scale := []time.Duration{3 * time.Second, time.Minute, 1000 * time.Hour}[random.IntN(3)]
		return time.Duration(random.Int64N(int64(2*scale))) - scale
	}
	for range 20_000 {
		clocks := make([]time.Duration, 2+random.IntN(8))
		culprit := random.IntN(len(clocks))
		clocks[culprit] = wrong()
		e := survey(clocks[0], clocks[1:]...)
		if culprit == 0 && random.IntN(2) == 0 {
			clocks[0] = wrong() // a step since the survey
		}
		later := time.Duration(random.Int64N(int64(time.Hour)))
		now, trueMs := reading(later, clocks[0]), reading(later, 0).WallMs()
		expectSafe(t, e, now, trueMs)
		expectSafe(t, e.unaided(now), now, trueMs)

		if earliestMs, latestMs := e.bounds(now); culprit != 0 && len(clocks) > 2 && (earliestMs != trueMs || latestMs != trueMs) {
			t.Fatalf("a right clock among %v has bounds %+d and %+d", clocks, earliestMs-trueMs, latestMs-trueMs)
		}
	}
}

func TestSuspendDoesNotLetOldSamplesOutvoteTheClock(t *testing.T) {
	e, resumed := survey(0, 0, 0, 0, 0), reading(time.Second, time.Hour)
	expectSafe(t, e, resumed, resumed.WallMs())
	expectSafe(t, e.unaided(resumed), resumed, resumed.WallMs())
}

func TestLoneClockIsExactUntilItIsStepped(t *testing.T) {
	const month = 30 * 24 * time.Hour
	e := aloneEstimate(reading(0, 0))
	for _, wrongBy := range []time.Duration{0, time.Hour, -time.Hour, 0} {
		now, trueMs := reading(month, wrongBy), reading(month, 0).WallMs()
		e = e.unaided(now)
		expectSafe(t, e, now, trueMs)
		if earliestMs, latestMs := e.bounds(now); wrongBy == 0 && (earliestMs != trueMs || latestMs != trueMs) {
			t.Errorf("the bounds are %+d and %+d", earliestMs-trueMs, latestMs-trueMs)
		}
	}
}

func TestOffsetIsFromTheMedianClock(t *testing.T) {
	const s = time.Second
	for _, test := range []struct {
		own    time.Duration
		others []time.Duration
		wantMs int64
	}{
		{0, []time.Duration{100 * time.Millisecond}, 0},
		{0, []time.Duration{20 * s}, -20_000},
		{0, []time.Duration{0, -20 * s}, 0},
		{0, []time.Duration{240 * s, -20 * s}, 0},
		{0, []time.Duration{240 * s, 0, -20 * s}, 0},
		{-20 * s, []time.Duration{0, 0}, -20_000},
		{20 * s, []time.Duration{0, 0, 90 * s}, 20_000},
	} {
		if got := survey(test.own, test.others...).offsetMs(reading(time.Minute, test.own)); got != test.wantMs {
			t.Errorf("%v among %v is off by %d ms, want %d", test.own, test.others, got, test.wantMs)
		}
	}
}

func BenchmarkBounds(b *testing.B) {
	clock := NewClock(clockguard.SystemClock(), nil)
	clock.publish(survey(0, 0, 0, 0, 0, 0))
	for b.Loop() {
		clock.Bounds()
	}
}
