package countersim

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"snowflaked/daemon/internal/counter"
)

const roundTrip = 100 * time.Millisecond

// submitFromAfar submits jobs together that each read so many names of their own. It returns the count of those answered.
func (p *process) submitFromAfar(jobs, names int) *atomic.Int64 {
	p.locked(func() { p.script = func(*pb.TxnRequest) fate { return fate{answerDelay: roundTrip} } })
	answered, all := new(atomic.Int64), make([]*counter.Job, jobs)
	for n := range all {
		all[n] = &counter.Job{Done: func() { answered.Add(1) }}
		for name := range names {
			all[n].Ops = append(all[n].Ops, counter.Op{Kind: counter.Get, Key: named(fmt.Sprint(n, ":", name))})
		}
	}
	p.core.Counters.Submit(all...)
	return answered
}

func TestJobsThatFillATransactionEachRunSideBySide(t *testing.T) {
	pair(t, func(_ *world, a, _ *process) {
		a.mustAdd("orders")
		answered := a.submitFromAfar(5, counter.MaxKeys)
		if time.Sleep(roundTrip * 3 / 2); answered.Load() != 5 {
			t.Errorf("%d of 5 were answered in one round trip", answered.Load())
		}
	})
}

func TestJobIsAnsweredThoughTheRestOfItsCrowdDoesNotReturn(t *testing.T) {
	pair(t, func(_ *world, a, _ *process) {
		a.mustAdd("orders")
		a.submitFromAfar(10, 1)
		time.Sleep(roundTrip / 2)
		answered := a.submitFromAfar(1, 1) // its name is in flight
		if time.Sleep(2 * roundTrip); answered.Load() != 1 {
			t.Error("it is still waiting")
		}
	})
}
