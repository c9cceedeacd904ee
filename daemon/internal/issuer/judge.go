package issuer

import (
	"cmp"
	"math"
	"time"

	"snowflaked/api"
	"snowflaked/clockguard"
)

// verdict is a refusal, or else a time to wait, or else a tick to issue in.
type verdict struct {
	refusal *api.Refusal
	wait    time.Duration
	tick    int64
}

func refuse(code api.Code, format string, args ...any) verdict {
	return verdict{refusal: api.Refuse(code, format, args...)}
}

func formatMs(unixMs int64) string { return api.FormatTime(time.UnixMilli(unixMs)) }

// judge decides what a reading of the clock allows. It changes nothing.
func (i *Issuer) judge(now clockguard.Observation) verdict {
	layout := i.supply.Layout
	switch {
	case i.stopped:
		return refuse(api.NoSlot, "the daemon is stopping; connect again once it is back")
	case now.Leap > 0 && i.supply.Veto != nil:
		return verdict{refusal: i.supply.Veto}
	case now.Leap > 0:
		return refuse(api.ClockAhead, "the clock jumped %s forward and is being compared with the other hosts'; retry shortly", now.Leap.Round(time.Second))
	case layout.IsZero():
		return i.noSlot()
	}
	tick := layout.TickAt(now.WallMs())
	switch lastTick := layout.TickAt(i.lastMs); {
	case tick < lastTick:
		return i.behind(now, layout.StartOf(lastTick), layout.StartOf(lastTick), "the last issued ID")
	case tick < 0:
		return i.behind(now, layout.StartOf(0), layout.StartOf(1), "the layout's epoch")
	case tick > layout.LastTick():
		return refuse(api.Exhausted, "the layout's time ran out on %s; check the clock, or move to a new layout", api.FormatTime(layout.End()))
	}
	nextTick := int64(math.MaxInt64)
	for _, lane := range i.lanes {
		if lane.covers(tick) {
			return verdict{tick: tick}
		}
		if tick < lane.firstTick && lane.firstTick <= lane.lastTick {
			nextTick = min(nextTick, lane.firstTick)
		}
	}
	if nextTick != math.MaxInt64 {
		return i.behind(now, layout.StartOf(nextTick-1), layout.StartOf(nextTick), "the time last used in this slot")
	}
	return i.noSlot()
}

// behind waits until resumeMs if the clock is only a little behind markMs, and otherwise refuses.
func (i *Issuer) behind(now clockguard.Observation, markMs, resumeMs int64, what string) verdict {
	gap := now.Until(markMs)
	if gap <= i.config.MaxClockWait {
		return verdict{wait: now.Until(resumeMs)}
	}
	gap = max(gap.Round(time.Millisecond), time.Millisecond)
	remedy := "issuing resumes when it catches up"
	if gap > time.Minute {
		remedy = "correct the clock, or if it is right now, stop the daemon and run: snowflaked recover --state-dir " + i.config.State.Path()
	}
	return verdict{refusal: api.Refuse(api.ClockBehind, "the clock is %s behind %s (%s); %s", gap, what, formatMs(markMs), remedy).Lasting(gap)}
}

func (i *Issuer) noSlot() verdict {
	if i.supply.Veto != nil {
		return verdict{refusal: i.supply.Veto}
	}
	trouble := cmp.Or(i.supply.Trouble, "it is being renewed; retry shortly")
	if len(i.lanes) == 0 {
		return refuse(api.NoSlot, "this host has no slot: %s", trouble)
	}
	var endMs int64
	for _, lane := range i.lanes {
		endMs = max(endMs, lane.CeilingMs)
	}
	return refuse(api.NoSlot, "the reservation ran out at %s: %s", formatMs(endMs), trouble)
}

func storageRefusal(cause error) *api.Refusal {
	return api.Refuse(api.Storage, "cannot write the state file (%v); free or repair its disk, and issuing resumes", cause)
}
