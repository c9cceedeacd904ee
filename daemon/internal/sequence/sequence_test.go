package sequence

import (
	"fmt"
	"testing"

	"snowflaked/api"
	"snowflaked/daemon/internal/counter"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
)

// fixture is the sequences of a standalone host, whose fetches wait for the test. Package countersim tests those of a fleet.
type fixture struct {
	*testing.T
	*Set
	fetches []*counter.Job
	stored  int64
}

func begin(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{T: t}
	f.Set = NewSet(Config{
		Registry: registry.On(nil, etcdconn.Backend{Embedded: true}, ""),
		Submit:   func(jobs ...*counter.Job) { f.fetches = append(f.fetches, jobs...) },
	})
	return f
}

func (f *fixture) order(count int) *Order {
	order := &Order{Done: func() {}}
	f.Place(order, []byte("invoices"), count)
	return order
}

// answer ends the one fetch that is under way.
func (f *fixture) answer(refusal *api.Refusal) {
	f.Helper()
	if len(f.fetches) != 1 {
		f.Fatalf("%d fetches are under way", len(f.fetches))
	}
	job, op := f.fetches[0], &f.fetches[0].Ops[0]
	if f.fetches, job.Refusal = nil, refusal; refusal == nil {
		f.stored = max(f.stored, op.Floor) + op.Value
		op.Result.Value = f.stored
	}
	job.Done()
}

func (f *fixture) expect(order *Order, want string) {
	f.Helper()
	got := ""
	for _, run := range order.Runs {
		got += fmt.Sprintf("%d-%d ", run.First, int(run.First)+run.Count-1)
	}
	if order.Refusal != nil {
		got += string(order.Refusal.Code)
	}
	if got != want {
		f.Fatalf("got %q, want %q", got, want)
	}
}

func TestOrdersAreServedInTurnAndTheNextBlockIsFetchedAhead(t *testing.T) {
	f := begin(t)
	first, second := f.order(30), f.order(30)
	f.answer(nil)
	f.expect(first, "1-30 ")
	f.expect(second, "31-60 ")
	f.stored = 500 // other hosts' blocks
	f.answer(nil)
	f.expect(f.order(50), "61-100 501-510 ")
}

func TestOrderGetsAllOrNone(t *testing.T) {
	f := begin(t)
	f.order(1)
	f.answer(nil)
	large := f.order(1000)
	f.answer(api.Refuse(api.Uncertain, "etcd did not answer"))
	f.expect(large, string(api.Unavailable))
	f.expect(f.order(1), "2-2 ")
}

func TestFloorCutsBlocksInStockAndOnTheirWay(t *testing.T) {
	f := begin(t)
	first := f.order(1)
	f.dropUpTo(map[string]int64{"invoices": 10})
	f.answer(nil)
	f.expect(first, "11-11 ")
	f.dropUpTo(map[string]int64{"invoices": 20})
	f.expect(f.order(1), "21-21 ")
}

func TestHostNeverGoesBackToItsOwnBlocks(t *testing.T) {
	f := begin(t)
	f.order(1)
	f.answer(nil)
	f.DropBlocks()
	f.stored = 0 // etcd has lost it
	next := f.order(1)
	f.answer(nil)
	f.expect(next, "101-101 ")
}

func TestLastNumbersAreFetchedExactly(t *testing.T) {
	f, usedUp := begin(t), api.Refuse(api.Exhausted, "used up")
	fitting := f.order(3)
	f.answer(usedUp)
	f.answer(nil)
	f.expect(fitting, "1-3 ")
	beyond := f.order(1)
	f.answer(usedUp)
	f.expect(beyond, string(api.Exhausted))
}
