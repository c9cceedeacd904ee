package client

import (
	"context"
	"sync"

	"snowflaked/api"
)

// maxSharedCount keeps a large draw, which waits for ticks, from delaying single IDs.
const maxSharedCount = 256

// sharedDraws lets concurrent calls share round trips. A call joins a request
// that has not been sent yet, so its IDs are always drawn after it began.
type sharedDraws struct {
	source source

	mu      sync.Mutex
	busy    bool
	waiting []*draw
}

func (s *sharedDraws) next(ctx context.Context) (api.ID, error) {
	runs, skip, err := s.join(ctx, 1)
	if err != nil {
		return 0, err
	}
	for ; skip >= runs[0].Count; runs = runs[1:] {
		skip -= runs[0].Count
	}
	return runs[0].First + api.ID(int64(skip)*runs[0].Step), nil
}

func (s *sharedDraws) nextRuns(ctx context.Context, count int) ([]api.Run, error) {
	runs, skip, err := s.join(ctx, count)
	if err != nil {
		return nil, err
	}
	_, runs = split(runs, skip)
	runs, _ = split(runs, count)
	return runs, nil
}

// join returns runs in which the count IDs after the first skip are the caller's.
func (s *sharedDraws) join(ctx context.Context, count int) (runs []api.Run, skip int, err error) {
	if err := ctx.Err(); err != nil {
		return nil, 0, err
	}
	timed := hasDeadline(ctx)
	s.mu.Lock()
	if !s.busy {
		// A lone caller makes the trip itself, which saves two goroutine switches.
		s.busy = true
		s.mu.Unlock()
		runs, err = s.source.draw(ctx, count, timed)
		if next := s.takeNext(); next != nil {
			go s.serve(next)
		}
		return runs, 0, err
	}
	if n := len(s.waiting); n == 0 || s.waiting[n-1].count+count > api.MaxBatch || s.waiting[n-1].overdue.Load() {
		s.waiting = append(s.waiting, newDraw(0, s.source.timeout()))
	}
	joined := s.waiting[len(s.waiting)-1]
	skip, joined.count = joined.count, joined.count+count
	joined.timed = joined.timed || timed
	s.mu.Unlock()
	if err := joined.wait(ctx, timed); err != nil {
		return nil, 0, err
	}
	return joined.runs, skip, nil
}

func (s *sharedDraws) takeNext() (next *draw) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.busy = len(s.waiting) > 0; s.busy {
		next, s.waiting = s.waiting[0], s.waiting[1:]
	}
	return next
}

func (s *sharedDraws) serve(next *draw) {
	for ; next != nil; next = s.takeNext() {
		next.runs, next.err = s.source.draw(context.Background(), next.count, next.timed)
		next.finish()
	}
}
