package clockguard

import (
	"testing"
	"time"
)

type setClock struct{ now Reading }

func (c *setClock) Read() Reading { return c.now }

func TestWatchTellsStepsFromPassingTime(t *testing.T) {
	clock := &setClock{Reading{WallNs: 1_700_000_000 * 1e9}}
	watch := NewWatch(clock)
	for _, c := range []struct {
		what         string
		passes, step time.Duration
		trust        bool
		steps        uint64
		leap         time.Duration
	}{
		{what: "a quiet day", passes: 24 * time.Hour, step: 50 * time.Millisecond},
		{what: "a step under the limit", step: 4*time.Minute - 50*time.Millisecond, steps: 1},
		{what: "small steps add up", step: 4 * time.Minute, steps: 2, leap: 8 * time.Minute},
		{what: "a correction ends the leap", step: -8 * time.Minute, steps: 3},
		{what: "a step back", step: -time.Hour, steps: 4},
		{what: "and forward again", step: time.Hour, steps: 5, leap: time.Hour, trust: true},
		{what: "once trusted", passes: time.Second, steps: 5},
	} {
		clock.now = Reading{WallNs: clock.now.WallNs + int64(c.passes+c.step), Mono: clock.now.Mono + c.passes}
		seen := watch.Observe()
		if seen.Steps.Forward+seen.Steps.Backward != c.steps || seen.Leap != c.leap {
			t.Errorf("%s: %+v", c.what, seen)
		}
		if c.trust {
			watch.Trust(seen.Reading)
		}
	}
}
