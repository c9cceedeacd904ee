package issuer_test

import (
	"slices"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/issuer"
)

func TestTickYieldsAllItsIDsUnderLoad(t *testing.T) {
	for _, count := range []int{1, 100, 5000} {
		r := newRig(t, "twitter")
		const ticks = 6
		var orders []*order
		for range (ticks + 1) * 4096 / count {
			orders = append(orders, r.place(count))
		}
		for range 2 * ticks {
			r.pass(time.Millisecond)
		}
		perTick := map[int64]int{}
		for _, o := range orders {
			for _, id := range r.ids(o) {
				perTick[r.decode(id).UnixMs-start.UnixMilli()]++
			}
		}
		for tick := int64(1); tick < ticks; tick++ { // the load is not known when the first opens
			if perTick[tick] != 4096 {
				t.Errorf("orders of %d: tick %d gave %d IDs", count, tick, perTick[tick])
			}
		}
	}
}

func TestSlotsAreWalkedInTheOrderOfTheirBits(t *testing.T) {
	a, b, c := api.Slot{Datacenter: 0, Worker: 9}, api.Slot{Datacenter: 1, Worker: 2}, api.Slot{Datacenter: 2, Worker: 5}
	for layout, want := range map[string][]api.Slot{"twitter": {a, b, c}, "magic": {b, c, a}} {
		r := newRig(t, layout, c, a, b)
		ids := r.ids(r.place(3 * 4096))
		r.wantIncreasing(ids...)
		if got := []api.Slot{r.decode(ids[0]).Slot, r.decode(ids[4096]).Slot, r.decode(ids[2*4096]).Slot}; !slices.Equal(got, want) {
			t.Errorf("%s: walked %v, want %v", layout, got, want)
		}
	}
}

func TestNewClaimStartsOnANewTick(t *testing.T) {
	r := newRig(t, "twitter")
	before := r.next()
	r.spans[0].Slot, r.spans[0].Token = api.Slot{Worker: 1}, "lower"
	r.supply()
	waiting := r.place(1)
	r.wantWaiting(waiting)
	r.pass(time.Millisecond)
	r.wantIncreasing(before, r.ids(waiting)[0])
}

func TestSmallOrderGoesAheadOfBatches(t *testing.T) {
	r := newRig(t, "twitter")
	batch, small := r.place(api.MaxBatch), r.place(1)
	r.wantWaiting(small)
	r.pass(time.Millisecond)
	r.ids(small)
	r.wantWaiting(batch)
}

func TestBatchesLeaveRoomOnlyWhileSmallOrdersKeepComing(t *testing.T) {
	r := newRig(t, "twitter")
	batch := r.place(api.MaxBatch)
	r.place(1)
	r.pass(time.Millisecond)
	for range 3 {
		r.pass(time.Millisecond)
		r.ids(r.place(1)) // served within the tick that the batch has already drawn on
	}
	for range 20 {
		r.pass(time.Millisecond)
	}
	if last := batch.Runs[len(batch.Runs)-2]; last.Count != r.layout.PerTick() {
		t.Errorf("long after the last small order, a tick gave the batch %d", last.Count)
	}
}

func TestSmallOrdersDoNotStarveABatch(t *testing.T) {
	r := newRig(t, "twitter")
	var last *order
	for range 1000 {
		last = r.place(256)
	}
	batch := r.place(4096)
	r.pass(time.Millisecond)
	r.pass(time.Millisecond)
	r.wantIncreasing(r.ids(batch)...)
	r.wantWaiting(last)
}

func TestOrderGetsAllItsIDsOrNone(t *testing.T) {
	for name, c := range map[string]struct {
		interrupt func(*rig)
		want      api.Code
	}{
		"the clock steps back": {func(r *rig) { r.stepClock(-time.Second) }, api.ClockBehind},
		"the span ends":        {func(r *rig) { r.spans[0].CeilingMs = start.UnixMilli(); r.supply() }, api.NoSlot},
		"the disk fails":       {func(r *rig) { r.disk.Failure = errDiskFull; _ = r.state.Flush() }, api.Storage},
		"the daemon stops":     {func(r *rig) { r.Stop() }, api.NoSlot},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "twitter")
			partlyDrawn := r.place(4097)
			r.wantWaiting(partlyDrawn)
			c.interrupt(r)
			r.pass(time.Millisecond)
			r.wantRefusal(partlyDrawn, c.want)
			if issued := r.Report().Issued; issued != 0 {
				t.Errorf("%d IDs are counted as issued", issued)
			}
		})
	}
}

func TestCancelledOrderGivesWay(t *testing.T) {
	r := newRig(t, "twitter")
	cancelled, behind := r.place(api.MaxBatch), r.place(4096)
	if !r.Cancel(&cancelled.Order) {
		t.Error("a waiting order could not be cancelled")
	}
	r.pass(time.Millisecond)
	r.ids(behind)
	r.wantWaiting(cancelled) // its Done is never called
}

func TestBatchesFinishInTurn(t *testing.T) {
	r := newRig(t, "twitter")
	var batches []*order
	for range 10 {
		batches = append(batches, r.place(3*4096))
	}
	for n, batch := range batches[:9] {
		r.wantWaiting(batch)
		for range min(3, n+2) {
			r.pass(time.Millisecond)
		}
		r.ids(batch)
	}
}

func TestBacklogPastTheLimitIsRefusedAtOnceUntilItShrinks(t *testing.T) {
	r := newRig(t, "sonyflake") // 25,600 IDs a second
	first, second, third := r.place(api.MaxBatch), r.place(api.MaxBatch), r.place(api.MaxBatch)
	r.wantWaiting(second)
	r.wantRefusal(third, api.Unavailable)
	r.wantWaiting(r.place(1)) // it goes ahead of the batches
	r.pass(r.layout.Tick())
	for range third.Refusal.RetryAfter()/r.layout.Tick() + 2 {
		r.pass(r.layout.Tick())
	}
	r.wantWaiting(r.place(api.MaxBatch))

	r.wantRefusal(r.place(api.MaxBatch), api.Unavailable)
	r.Cancel(&second.Order)
	r.Cancel(&first.Order)
	r.wantWaiting(r.place(api.MaxBatch))
}

func TestIssuingDoesNotAllocate(t *testing.T) {
	r := newRig(t, "twitter")
	var reused issuer.Order
	allocations := testing.AllocsPerRun(200, func() {
		r.pass(time.Millisecond)
		for range 3 { // the first opens a tick, the others find it open
			if !r.Place(&reused, 1) || reused.Refusal != nil {
				t.Fatalf("not served: %v", reused.Refusal)
			}
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations a tick", allocations)
	}
}
