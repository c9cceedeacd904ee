package client

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"snowflaked/api"
	"snowflaked/api/resp"
)

// draw is one request for numbers that several calls wait for, and its outcome.
type draw struct {
	count int
	timed bool // whether one of the calls has a deadline
	runs  []api.Run
	err   error

	// Calls with a deadline wait for done. The others share one timer, and wait for doneOrOverdue.
	done, doneOrOverdue chan struct{}
	overdue             atomic.Bool
	timer               *time.Timer
	timeout             time.Duration
}

func newDraw(count int, timeout time.Duration) *draw {
	d := &draw{count: count, timeout: timeout, done: make(chan struct{}), doneOrOverdue: make(chan struct{})}
	d.timer = time.AfterFunc(timeout, func() {
		d.overdue.Store(true)
		close(d.doneOrOverdue)
	})
	return d
}

// finish wakes the calls, which then read runs and err.
func (d *draw) finish() {
	close(d.done)
	if d.timer.Stop() {
		close(d.doneOrOverdue)
	}
}

// wait is told whether the context has a deadline.
func (d *draw) wait(ctx context.Context, timed bool) error {
	over := d.doneOrOverdue
	if timed {
		over = d.done
	}
	if ctx.Done() == nil { // a plain receive is half the cost of a select
		<-over
	} else {
		select {
		case <-over:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if !timed && d.overdue.Load() {
		return silence(d.timeout)
	}
	return d.err
}

// timedDrawLimit is when a request for numbers is tried again on a new connection, however far off
// its caller's deadline is. Other calls queue behind it, and a TCP connection can die unnoticed.
const timedDrawLimit = 30 * time.Second

// source is where runs of IDs, or of one sequence's numbers, come from.
type source struct {
	daemons daemons
	lane    laneID
	words   func(count string) []string
}

func idSource(from daemons) source {
	return source{from, idLane, func(count string) []string { return []string{"NEXTRUNS", count} }}
}

func sequenceSource(from daemons, name string) source {
	return source{from, otherLane, func(count string) []string { return []string{"NEXTSEQ", name, count, "RUNS"} }}
}

func (s source) timeout() time.Duration { return s.daemons.own().timeout }

func (s source) isClosed() bool { return s.daemons.own().isClosed() }

// draw asks once for n numbers. It is told whether they are for a call with a deadline.
func (s source) draw(ctx context.Context, n int, timed bool) ([]api.Run, error) {
	limit := s.timeout()
	if timed {
		limit = max(limit, timedDrawLimit)
	}
	reply, err := s.daemons.send(ctx, request{words: s.words(strconv.Itoa(n)), lane: s.lane, limit: limit})
	if err != nil {
		return nil, err
	}
	runs := make([]api.Run, len(reply.Items))
	for i, item := range reply.Items {
		if len(item.Items) != 3 || item.Items[2].Int < 1 {
			return nil, resp.ErrMalformed
		}
		first, err := api.ParseID(item.Items[0].Text)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", resp.ErrMalformed, err)
		}
		runs[i] = api.Run{First: first, Step: item.Items[1].Int, Count: int(item.Items[2].Int)}
		n -= runs[i].Count
	}
	if n != 0 {
		return nil, resp.ErrMalformed
	}
	return runs, nil
}
