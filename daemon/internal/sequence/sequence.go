// Package sequence serves dense integers from blocks that it reserves in etcd ahead of demand.
package sequence

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"snowflaked/api"
	"snowflaked/daemon/internal/counter"
	"snowflaked/registry"
	"snowflaked/registry/record"
)

const (
	minBlock = 100
	maxBlock = 10_000_000
	// A block is as large as the demand of about this long, which bounds both
	// the gap that a restart leaves and the outage that goes unnoticed.
	demandWindow = time.Minute
	// After a failure, fetching ahead pauses; an order that has to wait always fetches.
	prefetchPause = time.Second
	maxSequences  = 100_000
)

// Order is a request for numbers. It gets all of them or none, and can be placed again once it is done.
type Order struct {
	// Done is called when an order that had to wait is done. It must not block or call the Set.
	Done func()

	Runs    []api.Run
	Refusal *api.Refusal

	count int
}

// Config is what a Set needs.
type Config struct {
	Registry *registry.Registry
	Submit   func(...*counter.Job)
	// Ready returns an error until the daemon knows that it is in the right cluster.
	Ready func(context.Context) error
	// Latest returns the keeper's last view of the cluster, and News is signalled after each.
	Latest func() record.ClusterView
	News   <-chan struct{}
	Host   string
	// Reserve is how long blocks stay in use without word from etcd.
	Reserve func() time.Duration
}

// Set is a host's sequences. It is safe for concurrent use.
type Set struct {
	config Config
	wanted chan struct{}

	mu        sync.Mutex
	sequences map[string]*sequence
	// registeredUntil is how long whoever raises a floor will wait for this host. Past it no number is handed out.
	registeredUntil time.Time
	registeredAs    string
	// unregistered holds the sequences whose orders wait for that to be extended.
	unregistered map[*sequence]struct{}
}

type sequence struct {
	name     string
	blocks   []api.Run
	stock    int
	floor    int64 // no later block may start at or below it, even if etcd has lost data
	lowWater int
	waiting  []*Order
	fetching bool
	exact    bool // a full block would overflow, so fetch only what is needed
	failedAt time.Time
	drawn    int // since demandAt
	demand   float64
	demandAt time.Time
}

// NewSet returns a Set, which on an external etcd serves nothing until Run.
func NewSet(config Config) *Set {
	return &Set{config: config, wanted: make(chan struct{}, 1), sequences: map[string]*sequence{}, unregistered: map[*sequence]struct{}{}}
}

// Place orders count numbers and reports whether the order is already done.
// If not, it must be left alone until its Done is called.
func (s *Set) Place(order *Order, name []byte, count int) (done bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*order = Order{Done: order.Done, Runs: order.Runs[:0], count: count}
	seq := s.find(name)
	if done = len(seq.waiting) == 0 && seq.stock >= count && s.registered(); done {
		seq.fill(order)
	} else {
		seq.waiting = append(seq.waiting, order)
	}
	s.restock(seq)
	return done
}

// DropBlocks leaves this host's unused numbers as a gap.
func (s *Set) DropBlocks() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, seq := range s.sequences {
		seq.blocks, seq.stock = nil, 0
	}
}

func (s *Set) find(name []byte) *sequence {
	if seq := s.sequences[string(name)]; seq != nil {
		return seq
	}
	if len(s.sequences) >= maxSequences {
		for _, idle := range s.sequences { // starts at a random one, whose stock becomes a gap
			if !idle.fetching && len(idle.waiting) == 0 {
				delete(s.sequences, idle.name)
				break
			}
		}
	}
	seq := &sequence{name: string(name), demandAt: time.Now()}
	s.sequences[seq.name] = seq
	return seq
}

func (seq *sequence) keepAbove(floor int64, block api.Run) {
	if last := int64(block.First) + int64(block.Count-1); last > floor {
		if int64(block.First) <= floor {
			block.Take(int(floor-int64(block.First)) + 1)
		}
		seq.blocks, seq.stock = append(seq.blocks, block), seq.stock+block.Count
	}
}

func (seq *sequence) fill(order *Order) {
	for missing := order.count; missing > 0; {
		run := seq.blocks[0].Take(min(missing, seq.blocks[0].Count))
		if order.Runs, missing = append(order.Runs, run), missing-run.Count; seq.blocks[0].Count == 0 {
			seq.blocks = seq.blocks[1:]
		}
	}
	seq.stock, seq.drawn = seq.stock-order.count, seq.drawn+order.count
}

// nextBlockSize folds the numbers drawn since it was last called into a decaying sum.
func (seq *sequence) nextBlockSize() int {
	windows := max(time.Since(seq.demandAt).Seconds(), 1e-6) / demandWindow.Seconds()
	seq.demand = seq.demand*math.Exp(-windows) + float64(seq.drawn)*-math.Expm1(-windows)/windows
	seq.drawn, seq.demandAt = 0, time.Now()
	return int(min(max(seq.demand, minBlock), maxBlock))
}

func (s *Set) restock(seq *sequence) {
	if seq.fetching || len(seq.waiting) == 0 && (seq.stock > seq.lowWater || seq.exact || time.Since(seq.failedAt) < prefetchPause) {
		return
	}
	if !s.registered() {
		s.awaitRegistration(seq)
		return
	}
	needed := -seq.stock
	for _, order := range seq.waiting {
		needed += order.count
	}
	size := seq.nextBlockSize()
	seq.lowWater, seq.fetching = size/2, true
	if size = max(size, needed); seq.exact {
		size = max(seq.waiting[0].count-seq.stock, 1) // less would take the sequence back
	}
	reserve := Floor(seq.name, seq.floor)
	reserve.Value = int64(size)
	job := &counter.Job{Ops: []counter.Op{reserve}}
	job.Done = func() { s.fetched(seq, job) }
	s.config.Submit(job)
}

func (s *Set) fetched(seq *sequence, job *counter.Job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seq.fetching = false
	reserve := job.Ops[0]
	refusal := cmp.Or(job.Refusal, reserve.Result.Refusal)
	switch {
	case refusal == nil:
		last := reserve.Result.Value
		seq.keepAbove(seq.floor, api.Run{First: api.ID(last - reserve.Value + 1), Step: 1, Count: int(reserve.Value)})
		seq.floor = max(seq.floor, last)
	case refusal.Code == api.Exhausted && !seq.exact:
		seq.exact, refusal = true, nil
	case refusal.Code == api.Uncertain: // a block that nobody uses is only a gap
		refusal = api.Refuse(api.Unavailable, "etcd did not answer and this host's numbers are used up; none was handed out, so try again")
		fallthrough
	default:
		seq.failedAt = time.Now()
	}
	s.serve(seq, refusal)
}

// serve fills the waiting orders that it can. With a refusal, it ends the others.
func (s *Set) serve(seq *sequence, refusal *api.Refusal) {
	registered := s.registered()
	for len(seq.waiting) > 0 {
		order := seq.waiting[0]
		if order.count <= seq.stock && registered {
			seq.fill(order)
		} else if order.Refusal = refusal; refusal == nil {
			break
		}
		seq.waiting = seq.waiting[1:]
		order.Done()
	}
	s.restock(seq)
}
