package claim

import (
	"time"

	"snowflaked/api"
)

// crowdedLead is the first lead where slots are scarce. A host that dies young then frees its slot soon.
const crowdedLead = 30 * time.Second

// FirstLead returns how far ahead a new claim reserves, when so many of a pool's slots are taken by others.
func FirstLead(reserve time.Duration, taken, poolSize int) time.Duration {
	if 2*taken > poolSize {
		return min(crowdedLead, reserve)
	}
	return reserve
}

// NextLead returns the lead of the next extension.
func NextLead(lead, reserve time.Duration) time.Duration { return min(2*lead, reserve) }

// ExtendIn returns how long it is until a quarter of the lead is used, given the time that is left.
func ExtendIn(left, lead time.Duration) time.Duration { return max(left, 0) - lead*3/4 }

// Wanted returns the ceiling that a lead asks for.
func Wanted(layout api.Layout, nowMs int64, lead time.Duration) int64 {
	return min(nowMs+lead.Milliseconds(), layout.End().UnixMilli())
}
