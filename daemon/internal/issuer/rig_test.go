package issuer_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"snowflaked/api"
	"snowflaked/clockguard"
	"snowflaked/clockguard/statedir"
	"snowflaked/clockguard/statedir/statedirtest"
	"snowflaked/daemon/internal/claim"
	"snowflaked/daemon/internal/issuer"
)

const maxClockWait = 10 * time.Millisecond

var start = time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)

type manualClock struct{ clockguard.Reading }

func (c *manualClock) Read() clockguard.Reading { return c.Reading }

// rig is an issuer whose clock moves only when told.
type rig struct {
	*issuer.Issuer
	t      *testing.T
	layout api.Layout
	spans  []claim.Span
	clock  *manualClock
	disk   *statedirtest.Disk
	state  *statedir.State
}

// newRig supplies the slots, or else one, with all time from a second before start.
func newRig(t *testing.T, fields string, slots ...api.Slot) *rig {
	t.Helper()
	layout, err := api.ParseLayout(fields, "", "")
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, layout: layout, clock: &manualClock{clockguard.Reading{WallNs: start.UnixNano()}}, disk: &statedirtest.Disk{}}
	if len(slots) == 0 {
		slots = []api.Slot{{Worker: 3}}
	}
	for _, slot := range slots {
		r.spans = append(r.spans, claim.Span{Slot: slot, Token: slot.String(), FloorMs: start.UnixMilli() - 1000, CeilingMs: layout.End().UnixMilli()})
	}
	r.restart()
	return r
}

// restart is a crash and a new process on the same disk.
func (r *rig) restart() {
	var err error
	if r.state, err = statedir.Load(r.disk, r.clock); err != nil {
		r.t.Fatal(err)
	}
	r.state.FollowClock(r.clock.Reading, true)
	if err := r.state.Begin(statedir.Memo{}); err != nil {
		r.t.Fatal(err)
	}
	r.Issuer = issuer.New(issuer.Config{
		Watch: clockguard.NewWatch(r.clock), State: r.state, MaxClockWait: maxClockWait, Rand: rand.New(rand.NewPCG(1, 2)), Stepped: func() {},
	})
	r.supply()
}

func (r *rig) supply() { r.Supply(issuer.Supply{Layout: r.layout, Spans: r.spans}) }

func (r *rig) stepClock(by time.Duration) { r.clock.WallNs += by.Nanoseconds() }

// pass lets time go by, and serves what is waiting.
func (r *rig) pass(d time.Duration) {
	r.stepClock(d)
	r.clock.Mono += d
	r.Serve()
}

type order struct {
	issuer.Order
	done bool
}

func (r *rig) place(count int) *order {
	o := &order{}
	o.Done = func() { o.done = true }
	o.done = r.Place(&o.Order, count)
	return o
}

// ids returns the IDs of an order that must have been served.
func (r *rig) ids(o *order) (ids []api.ID) {
	if !o.done || o.Refusal != nil {
		r.t.Helper()
		r.t.Fatalf("the order was not served: done %t, refusal %v", o.done, o.Refusal)
	}
	for _, run := range o.Runs {
		ids = run.AppendTo(ids)
	}
	return ids
}

func (r *rig) next() api.ID { return r.ids(r.place(1))[0] }

func (r *rig) decode(id api.ID) api.Parts {
	parts, err := r.layout.Decode(id)
	if err != nil {
		r.t.Fatal(err)
	}
	return parts
}

func (r *rig) wantRefusal(o *order, code api.Code) {
	r.t.Helper()
	if !o.done || o.Refusal == nil || o.Refusal.Code != code || len(o.Runs) > 0 {
		r.t.Fatalf("want %s and no IDs; got done %t, refusal %v, runs %v", code, o.done, o.Refusal, o.Runs)
	}
}

func (r *rig) wantWaiting(o *order) {
	r.t.Helper()
	if o.done {
		r.t.Fatalf("the order should be waiting; got refusal %v, runs %v", o.Refusal, o.Runs)
	}
}

func (r *rig) wantIncreasing(ids ...api.ID) {
	r.t.Helper()
	for n := 1; n < len(ids); n++ {
		if ids[n] <= ids[n-1] {
			r.t.Fatalf("%d follows %d", ids[n], ids[n-1])
		}
	}
}
