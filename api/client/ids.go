package client

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"snowflaked/api"
)

// Next returns a new ID. Without MaxAge it was drawn after the call began.
func (c *Client) Next(ctx context.Context) (api.ID, error) {
	if c.ahead != nil {
		if id, ok := c.ahead.takeOne(); ok {
			return id, nil
		}
	}
	return retry(ctx, c, func() (api.ID, error) {
		if c.ahead == nil {
			return c.shared.next(ctx)
		}
		runs, err := c.ahead.take(ctx, 1)
		if err != nil {
			return 0, err
		}
		return runs[0].First, nil
	})
}

// NextN returns n new IDs in increasing order.
func (c *Client) NextN(ctx context.Context, n int) ([]api.ID, error) {
	runs, err := c.NextRuns(ctx, n)
	if err != nil {
		return nil, err
	}
	ids := make([]api.ID, 0, n)
	for _, run := range runs {
		ids = run.AppendTo(ids)
	}
	return ids, nil
}

// NextRuns is NextN without spelling the IDs out.
func (c *Client) NextRuns(ctx context.Context, n int) (runs []api.Run, err error) {
	if n < 1 {
		return nil, api.Refuse(api.BadRequest, "the count must be at least 1, not %d", n)
	}
	for n > 0 {
		count := min(n, c.batch.get())
		more, err := retry(ctx, c, func() ([]api.Run, error) { return c.drawBatch(ctx, count) })
		if err != nil {
			return nil, err
		}
		runs = append(runs, more...)
		n -= count
	}
	return runs, nil
}

func (c *Client) drawBatch(ctx context.Context, count int) (runs []api.Run, err error) {
	if count > maxSharedCount {
		began := time.Now()
		defer func() {
			if err == nil {
				c.batch.adjust(count, time.Since(began), c.shared.source.timeout())
			}
		}()
	}
	switch {
	case c.ahead != nil:
		return c.ahead.take(ctx, count)
	case count <= maxSharedCount:
		return c.shared.nextRuns(ctx, count)
	default:
		return c.shared.source.draw(ctx, count, hasDeadline(ctx))
	}
}

// batchSize is the most IDs to ask for at once. A slow layout takes seconds for api.MaxBatch,
// which would look like a daemon that hangs, so the size follows the pace of the answers.
type batchSize struct{ size atomic.Int64 }

const minBatchSize = 2 * maxSharedCount

func (b *batchSize) get() int { return max(int(b.size.Load()), minBatchSize) }

// adjust aims at answers that take a small part of the timeout, as other callers may slow them down.
func (b *batchSize) adjust(count int, took, timeout time.Duration) {
	switch {
	case took > timeout/16:
		b.size.Store(int64(count / 2))
	case took < timeout/32 && count == b.get():
		b.size.Store(int64(min(2*count, api.MaxBatch)))
	}
}

// split returns the first n IDs of runs and the rest. It leaves runs as they are.
func split(runs []api.Run, n int) (head, rest []api.Run) {
	rest = slices.Clone(runs)
	for n > 0 {
		run := rest[0].Take(min(n, rest[0].Count))
		if head, n = append(head, run), n-run.Count; rest[0].Count == 0 {
			rest = rest[1:]
		}
	}
	return head, rest
}
