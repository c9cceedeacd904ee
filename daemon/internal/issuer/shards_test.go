package issuer_test

import (
	"math"
	"testing"
	"time"

	"snowflaked/api"
)

// unevenness is how many standard deviations the chi-square of id % shards lies above that of a fair die.
func unevenness(ids []api.ID, shards int) float64 {
	counts := make([]int, shards)
	for _, id := range ids {
		counts[id%api.ID(shards)]++
	}
	expected, chiSquare := float64(len(ids))/float64(shards), 0.0
	for _, count := range counts {
		chiSquare += (float64(count) - expected) * (float64(count) - expected) / expected
	}
	freedom := float64(shards - 1)
	return (chiSquare - freedom) / math.Sqrt(2*freedom)
}

// When a caller's period is a multiple of the number of shards, the time bits add nothing to the spread.
func TestLowRatesSpreadEvenlyOverShards(t *testing.T) {
	for _, period := range []time.Duration{time.Millisecond, time.Second, time.Hour} {
		t.Run("every "+period.String(), func(t *testing.T) {
			r := newRig(t, "twitter")
			ids := make([]api.ID, 20_000)
			for n := range ids {
				r.pass(period)
				ids[n] = r.next()
			}
			for shards := 2; shards <= 1024; shards++ {
				if deviations := unevenness(ids, shards); deviations > 6 {
					t.Errorf("id %% %d is uneven by %.0f standard deviations", shards, deviations)
				}
			}
		})
	}
}

func TestSpreadingMakesNoSteadyLoadWait(t *testing.T) {
	for _, perTick := range []int{100, 1000, 1500, 2047, 2048, 4096} {
		r := newRig(t, "twitter")
		r.ids(r.place(perTick))
		for range 20 {
			r.pass(time.Millisecond)
			r.next()
			r.ids(r.place(perTick - 1))
		}
	}
}
