package claim

import (
	"cmp"
	"maps"
	"slices"

	"snowflaked/clockguard"
	"snowflaked/registry/record"
)

// Comparison is a host's clock against its live peers'.
type Comparison struct {
	Peers    int
	Behind   int   // how many of them read more than FarAhead earlier
	Later    int   // how many of them read more than FarAhead later
	MedianMs int64 // of their readings
}

// Ahead reports whether at least two, and most, of the peers find the clock far ahead.
// Such a clock must reserve nothing: its mark would take the slot out of use until that time.
func (c Comparison) Ahead() bool { return c.Behind >= 2 && 2*c.Behind > c.Peers }

// Lagging reports whether at least two, and most, of the peers find the clock far behind.
// Its IDs would be unique, but dated long ago. An old reading only understates the lag.
func (c Comparison) Lagging() bool { return c.Later >= 2 && 2*c.Later > c.Peers }

// CompareClocks compares nowMs with the readings that live peers left in their marks.
func CompareClocks(nowMs int64, others []record.SlotView) Comparison {
	latest := map[string]int64{} // by process, so that a host with many slots counts once
	for _, view := range others {
		if view.Live() && view.MarkVersion.Exists() && !view.Unreadable {
			peer := cmp.Or(view.Holder.Process, view.Slot.String())
			latest[peer] = max(latest[peer], view.Mark.Clock.UnixMilli())
		}
	}
	readings := slices.Sorted(maps.Values(latest))
	comparison := Comparison{Peers: len(readings)}
	for _, peerMs := range readings {
		if nowMs-peerMs > clockguard.FarAhead.Milliseconds() {
			comparison.Behind++
		}
		if peerMs-nowMs > clockguard.FarAhead.Milliseconds() {
			comparison.Later++
		}
	}
	if len(readings) > 0 {
		comparison.MedianMs = readings[len(readings)/2]
	}
	return comparison
}
