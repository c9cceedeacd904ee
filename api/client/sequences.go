package client

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"snowflaked/api"
)

// NextSeq returns the next number of a sequence: unique in the cluster, and increasing on this host.
// With SequenceMaxAge, it increases only within this Client.
func (c *Client) NextSeq(ctx context.Context, name string) (int64, error) {
	if s := c.sequences.recent.Load(); s != nil && s.name == name {
		if number, ok := s.window.Load().take(); ok {
			return int64(number), nil
		}
	}
	return c.nextSeq(ctx, name)
}

func (c *Client) nextSeq(ctx context.Context, name string) (int64, error) {
	if c.sequences.maxAge <= 0 {
		reply, err := c.askAny(ctx, "NEXTSEQ", name)
		return reply.Int, err
	}
	if number, ok := c.sequences.takeOne(name); ok {
		return int64(number), nil
	}
	runs, err := retry(ctx, c, func() ([]api.Run, error) { return c.sequences.take(ctx, name, 1) })
	if err != nil {
		return 0, err
	}
	return int64(runs[0].First), nil
}

// NextSeqN returns n numbers of a sequence, up to api.MaxBatch. They increase, but may have gaps.
func (c *Client) NextSeqN(ctx context.Context, name string, n int) ([]int64, error) {
	if n < 1 || n > api.MaxBatch {
		return nil, api.Refuse(api.BadRequest, "the count must be from 1 to %d, not %d", api.MaxBatch, n)
	}
	numbers := make([]int64, 0, n)
	if c.sequences.maxAge <= 0 {
		reply, err := c.askAny(ctx, "NEXTSEQ", name, strconv.Itoa(n))
		if err != nil {
			return nil, err
		}
		for _, item := range reply.Items {
			numbers = append(numbers, item.Int)
		}
		return numbers, nil
	}
	runs, err := retry(ctx, c, func() ([]api.Run, error) { return c.sequences.take(ctx, name, n) })
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		for i := range int64(run.Count) {
			numbers = append(numbers, int64(run.First)+i*run.Step)
		}
	}
	return numbers, nil
}

// SeqFloor raises a sequence. Once it has returned nil, no host gives a number at or below value,
// and nor does this Client. Another client still may, for as long as its SequenceMaxAge.
// After an error some hosts still may, and the call is safe to repeat.
func (c *Client) SeqFloor(ctx context.Context, name string, value int64) error {
	_, err := c.askAny(ctx, "SEQFLOOR", name, decimal(value))
	if s, ok := c.sequences.byName.Load(name); ok {
		s.(*sequence).discard()
	}
	return err
}

// sequences holds a lookahead for each sequence in use.
type sequences struct {
	daemons daemons
	maxAge  time.Duration
	byName  sync.Map // of *sequence
	// recent spares the busiest sequence the look-up, which costs several times as much as taking a number.
	recent atomic.Pointer[sequence]
}

// sequence is a lookahead whose window is used without a clock read, which would cost ten times the rest.
// A timer closes the window instead. Of SequenceMaxAge, half is for a number's time in stock,
// a quarter for the timer's period, and a quarter for the timer to be late.
type sequence struct {
	*lookahead
	name  string
	timer *time.Timer // nil while there is no stock; guarded by mu
}

func (all *sequences) find(name string) *sequence {
	found, ok := all.byName.Load(name)
	if !ok {
		s := &sequence{name: name, lookahead: newLookahead(sequenceSource(all.daemons, name), all.maxAge/2)}
		s.stocking = func() { all.scheduleSweep(s) }
		found, _ = all.byName.LoadOrStore(name, s)
	}
	return found.(*sequence)
}

func (all *sequences) takeOne(name string) (api.ID, bool) {
	s := all.find(name)
	if number, ok := s.window.Load().take(); ok {
		return number, true
	}
	all.recent.Store(s)
	return s.takeOne()
}

func (all *sequences) take(ctx context.Context, name string, count int) ([]api.Run, error) {
	for {
		if runs, err := all.find(name).take(ctx, count); !errors.Is(err, errRetired) {
			return runs, err
		}
	}
}

// scheduleSweep needs the sequence's lock.
func (all *sequences) scheduleSweep(s *sequence) {
	if s.timer == nil {
		s.timer = time.AfterFunc(all.maxAge/4, func() { all.sweep(s) })
	}
}

// sweep closes the window, and forgets a sequence that has fallen out of use.
func (all *sequences) sweep(s *sequence) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer = nil
	s.dropStale(s.now())
	switch {
	case s.stocked > 0 || s.refill == nil && s.waiters > 0:
		all.scheduleSweep(s)
	case s.refill == nil: // else the refill's end schedules the next sweep
		s.retired = true
		all.byName.CompareAndDelete(s.name, s)
	}
}

func (all *sequences) discard() {
	all.byName.Range(func(_, s any) bool {
		s.(*sequence).discard()
		return true
	})
}
