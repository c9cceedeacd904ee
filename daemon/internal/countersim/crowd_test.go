package countersim

import (
	"sync"
	"testing"
)

const crowdSize = 100

// crowdAdds has every host add to a counter at once.
func (w *world) crowdAdds(name string, rounds int, amount func(host, round int) int64) {
	var crowd sync.WaitGroup
	for n, h := range w.hosts {
		crowd.Go(func() {
			for round := range rounds {
				if _, refusal := h.running.add(name, amount(n, round)); refusal != nil {
					w.t.Errorf("%s: %v", h.running.name, refusal)
					return
				}
			}
		})
	}
	crowd.Wait()
}

func one(_, _ int) int64 { return 1 }

// A host that has lost several races takes the fence. If it then wrote a new record, the others would lose one more.
func TestCrowdGoesBackToAddingAfterABurstOfOtherChanges(t *testing.T) {
	t.Parallel()
	simulate(t, 1, crowdSize, func(w *world) {
		const changers, tooLargeToAdd = 12, 1 << 31
		recordWrites := func() (count int64) {
			w.locked(func() { count = w.keys("counters/orders")[0].Version })
			return count
		}
		w.crowdAdds("orders", 5, one)
		before := recordWrites()
		w.crowdAdds("orders", 20, func(host, round int) int64 {
			if host < changers && round == 1 {
				return tooLargeToAdd
			}
			return 1
		})
		if count := recordWrites() - before; count != changers {
			t.Errorf("%d changes wrote the record %d times", changers, count)
		}
	})
}
