//go:build !portable

package respd

import "testing"

func TestBusyLoopGivesItsProcessorBackOnceNothingComes(t *testing.T) {
	p, err := newPoller()
	if err != nil {
		t.Fatal(err)
	}
	defer p.close()
	p.spare, p.pace = true, maxPace
	for waits := 0; p.pace >= busyPace; waits++ {
		if events, err := p.wait(nil, -1); err != nil || len(events) > 0 || waits > maxPace/longWaitCost {
			t.Fatalf("wait %d gave %v, %v at a pace of %d", waits, events, err, p.pace)
		}
	}
}
