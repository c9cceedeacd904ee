package issuer

import (
	"errors"
	"math"
	"time"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/internal/health"
)

// verdict is a refusal, or else a time to wait, or else a tick to issue in.
type verdict struct {
	refusal health.Refusal
	wait    time.Duration
	tick    int64
}

// admit is the one gate that every ID passes. If it allows a tick, the cursor is in that tick.
func (i *Issuer) admit(now clockguard.Observation, firstOrder int) verdict {
	judged := i.judge(now)
	if judged.refusal != nil || judged.wait > 0 || judged.tick == i.cursor.tick {
		return judged
	}
	startMs := i.supply.Layout.StartOf(judged.tick)
	switch err := i.config.State.RecordIssued(startMs, now.Reading); {
	case errors.Is(err, statedir.ErrNotYet):
		return verdict{wait: time.Millisecond}
	case err != nil:
		return verdict{refusal: health.StorageFailed{Err: err}}
	}
	i.lastMs, i.cursor = startMs, i.cursorAt(judged.tick, firstOrder)
	return judged
}

// judge decides what a reading of the clock allows. It changes nothing.
func (i *Issuer) judge(now clockguard.Observation) verdict {
	layout := &i.supply.Layout
	switch {
	case i.stopped:
		return verdict{refusal: health.Stopping{}}
	case i.supply.Veto != nil && (now.Leap > 0 || i.supply.Veto.Code() == api.ClockBehind):
		return verdict{refusal: i.supply.Veto}
	case now.Leap > 0:
		return verdict{refusal: health.ClockJumped{By: now.Leap}}
	case layout.IsZero():
		return verdict{refusal: i.noSlot()}
	}
	tick := layout.TickAt(now.WallMs())
	switch lastTick := layout.TickAt(i.lastMs); {
	case tick < lastTick:
		return i.behind(now, layout.StartOf(lastTick), layout.StartOf(lastTick), health.LastID)
	case tick < 0:
		return i.behind(now, layout.StartOf(0), layout.StartOf(1), health.Epoch)
	case tick > layout.LastTick():
		return verdict{refusal: health.LayoutEnded{End: layout.End()}}
	}
	nextTick := int64(math.MaxInt64)
	for n := range i.spans {
		span := &i.spans[n]
		if span.covers(tick) {
			return verdict{tick: tick}
		}
		if tick < span.firstTick && span.firstTick <= span.lastTick {
			nextTick = min(nextTick, span.firstTick)
		}
	}
	if nextTick != math.MaxInt64 {
		return i.behind(now, layout.StartOf(nextTick-1), layout.StartOf(nextTick), health.SlotFloor)
	}
	return verdict{refusal: i.noSlot()}
}

// behind waits until resumeMs if the clock is only a little behind usedMs, and otherwise refuses.
func (i *Issuer) behind(now clockguard.Observation, usedMs, resumeMs int64, of health.UsedTime) verdict {
	gap := now.Until(usedMs)
	if gap <= i.config.MaxClockWait {
		return verdict{wait: now.Until(resumeMs)}
	}
	return verdict{refusal: health.ClockBehind{Gap: gap, Of: of, UsedMs: usedMs, StateDir: i.config.State.Path()}}
}

func (i *Issuer) noSlot() health.Refusal {
	switch {
	case i.supply.Veto != nil:
		return i.supply.Veto
	case len(i.spans) == 0:
		return health.NoSlot{Because: i.supply.Trouble}
	}
	var endMs int64
	for _, span := range i.spans {
		endMs = max(endMs, span.CeilingMs)
	}
	return health.ReservationEnded{AtMs: endMs, Because: i.supply.Trouble}
}
