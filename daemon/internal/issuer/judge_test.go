package issuer_test

import (
	"strings"
	"testing"
	"time"

	"snowflaked/api"
)

func TestClockBehindByTheLimitIsWaitedOut(t *testing.T) {
	r := newRig(t, "twitter")
	before := r.next()
	r.stepClock(-maxClockWait)
	waiting := r.place(1)
	if wait := r.Serve(); wait != maxClockWait {
		t.Errorf("asked to wait %s, want %s", wait, maxClockWait)
	}
	r.pass(maxClockWait - time.Nanosecond)
	r.wantWaiting(waiting)
	r.pass(time.Nanosecond)
	r.wantIncreasing(before, r.ids(waiting)[0])
}

func TestClockBehindByMoreIsRefusedUntilItCatchesUp(t *testing.T) {
	for _, gap := range []time.Duration{maxClockWait + time.Nanosecond, 16 * time.Millisecond, 8 * time.Hour} {
		t.Run(gap.String(), func(t *testing.T) {
			r := newRig(t, "twitter")
			before := r.next()
			r.stepClock(-gap)
			refused := r.place(1)
			r.wantRefusal(refused, api.ClockBehind)
			if got, want := refused.Refusal.RetryAfter(), gap.Round(time.Millisecond); got != want {
				t.Errorf("told to retry in %s, want %s", got, want)
			}
			if strings.Contains(refused.Refusal.Message, "recover") != (gap > time.Minute) {
				t.Errorf("only a long gap should suggest recover: %v", refused.Refusal)
			}
			r.pass(gap)
			r.wantIncreasing(before, r.next())
		})
	}
}

func TestLeapForwardIsRefused(t *testing.T) {
	r := newRig(t, "twitter")
	before := r.next()
	r.stepClock(time.Hour)
	r.wantRefusal(r.place(1), api.ClockAhead)
	r.stepClock(-time.Hour)
	r.wantIncreasing(before, r.next())
}

func TestSpanIsComparedInWholeTicks(t *testing.T) {
	r := newRig(t, "sonyflake")
	r.spans[0].FloorMs, r.spans[0].CeilingMs = start.UnixMilli()+1, start.UnixMilli()+21
	r.supply()
	r.pass(9 * time.Millisecond) // past the floor, but in its tick
	first := r.place(1)
	r.wantWaiting(first)
	r.pass(time.Millisecond)
	if got := r.decode(r.ids(first)[0]).Time().Sub(start); got != 10*time.Millisecond {
		t.Errorf("the first ID is of start+%s, want the tick after the floor's", got)
	}
	r.pass(19 * time.Millisecond) // past the ceiling, but in its tick
	r.next()
	r.pass(time.Millisecond)
	r.wantRefusal(r.place(1), api.NoSlot)
}

func TestLayoutRunsOutAfterItsLastTick(t *testing.T) {
	r := newRig(t, "twitter")
	r.pass(r.layout.End().Sub(start) - time.Millisecond)
	if id := r.next(); r.layout.TickAt(r.decode(id).UnixMs) != r.layout.LastTick() {
		t.Errorf("%d is not of the last tick", id)
	}
	waiting := r.place(2 * r.layout.PerTick())
	r.pass(time.Millisecond)
	r.wantRefusal(waiting, api.Exhausted)
	r.wantRefusal(r.place(1), api.Exhausted)
}

func TestWithdrawnSpanIsNotUsedEvenWithinTheTick(t *testing.T) {
	r := newRig(t, "twitter")
	r.next()
	r.spans = nil
	r.supply()
	r.wantRefusal(r.place(1), api.NoSlot)
}
